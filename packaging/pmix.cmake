# Defines the target `pmix_libraries`: PMIx's server, with hwloc and libevent, all static.
find_path(PMIX_HEADERS pmix_server.h REQUIRED
          PATH_SUFFIXES ../lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
find_library(PMIX_ARCHIVE libpmix.a REQUIRED PATH_SUFFIXES pmix2/lib)
find_library(HWLOC_ARCHIVE libhwloc.a REQUIRED)
find_library(EVENT_ARCHIVE libevent_core.a REQUIRED)
find_library(EVENT_THREADS_ARCHIVE libevent_pthreads.a REQUIRED)

# PMIx believes whatever a caller of its port says of itself. This copy has no port, and takes the
# callers that the agent has admitted; see orchestrator/agent/pmix/admitted_callers.cpp.
set(portless_pmix ${PROJECT_BINARY_DIR}/libpmix.a)
add_custom_command(OUTPUT ${portless_pmix} DEPENDS ${PMIX_ARCHIVE}
                   COMMAND ${CMAKE_OBJCOPY} --redefine-sym listen=trun_pmix_listen
                           --redefine-sym accept=trun_pmix_accept --redefine-sym send=trun_pmix_send
                           ${PMIX_ARCHIVE} ${portless_pmix})
add_custom_target(portless_pmix DEPENDS ${portless_pmix})

add_library(pmix_libraries INTERFACE)
add_dependencies(pmix_libraries portless_pmix)
target_include_directories(pmix_libraries SYSTEM INTERFACE ${PMIX_HEADERS})
target_link_libraries(pmix_libraries INTERFACE ${portless_pmix} ${HWLOC_ARCHIVE}
                      ${EVENT_THREADS_ARCHIVE} ${EVENT_ARCHIVE} ${LIBZ_ARCHIVE} ssh_libraries)

# These have no static library, and the helper turns off the parts that call them.
set(absent munge_decode munge_encode munge_strerror udev_new udev_unref udev_device_unref
           udev_device_get_property_value udev_device_new_from_subsystem_sysname)
list(TRANSFORM absent REPLACE ".+" "LINKER:--defsym=\\0=trun_pmix_absent")
target_link_options(pmix_libraries INTERFACE ${absent})
