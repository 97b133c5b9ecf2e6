set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(CUDA_HEADERS cuda.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(NCCL_HEADERS nccl.h HINTS ENV NCCL_HOME ${cuda_hints} PATH_SUFFIXES include)
option(TRUN_NCCL "Build the NCCL back end if the headers are there" ON)

# libtrun is unpacked on hosts that may lack these two, so it holds its own copies.
find_library(LIBZ_ARCHIVE libz.a REQUIRED)
find_library(LIBZSTD_ARCHIVE libzstd.a REQUIRED)
set(decoders ${LIBZ_ARCHIVE} ${LIBZSTD_ARCHIVE})

# These are objects, not archives, because libtrun needs all of their C ABI.
add_folder(worker/links OBJECTS USES transport_protocol)
add_folder(worker/core OBJECTS USES transport_protocol)
add_folder(worker/cpu OBJECTS)
add_folder(worker/loader OBJECTS USES ${decoders})
add_folder(worker/pool OBJECTS USES gpu)
set(worker_objects worker_links worker_core worker_cpu worker_loader worker_pool)
set(worker_objects ${worker_objects} PARENT_SCOPE)
# Without traps, the compiler may turn the kernels' choices into vector code.
set_source_files_properties(cpu/arithmetic.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
add_library(worker_without_gpu OBJECT nccl/absent.cpp)

if(NOT TRUN_WORKER_ONLY)
  add_folder(worker/pool/command_tasks USES transport_protocol)
endif()
add_folder(worker/bench USES transport_protocol EXCEPT gpu_main.cpp)
add_executable(trun-bench-nccl bench/gpu_main.cpp)

set(archives gpu transport_protocol transport_io base)
if(TRUN_NCCL AND CUDA_HEADERS AND NCCL_HEADERS)
  add_folder(gpu/loaded USES base ${CMAKE_DL_LIBS})
  add_folder(worker/nccl OBJECTS USES gpu_loaded EXCEPT absent.cpp)
  target_include_directories(gpu_loaded SYSTEM PUBLIC ${CUDA_HEADERS} ${NCCL_HEADERS})
  target_compile_definitions(gpu_loaded PUBLIC TRUN_WITH_NCCL=1)
  target_link_libraries(trun-bench-nccl PRIVATE gpu_loaded)
  set(device worker_nccl)
  list(PREPEND archives gpu_loaded)
else()
  message(WARNING "Building without the NCCL back end: it needs cuda.h and nccl.h (set CUDA_HOME "
                  "and NCCL_HOME). Launching jobs on GPUs needs neither.")
  set(device worker_without_gpu)
endif()

add_library(trun_shared SHARED)
set_target_properties(trun_shared PROPERTIES OUTPUT_NAME trun EXPORT_NAME trun SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(trun_shared PRIVATE ${worker_objects} ${device} ${archives})
target_include_directories(trun_shared INTERFACE $<INSTALL_INTERFACE:include>
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_options(trun_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete)

set_target_properties(trun-bench-nccl PROPERTIES SKIP_BUILD_RPATH ON)
target_link_libraries(trun-bench-nccl PRIVATE worker_bench trun_shared)
if(NOT TRUN_SANITIZE)
  # These two are unpacked on hosts whose libstdc++ may be older, or missing.
  foreach(target trun_shared trun-bench-nccl)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endforeach()
endif()

# One object in which only the C ABI is global, so that no name can clash with a user's.
set(archive_files ${archives})
list(TRANSFORM archive_files REPLACE ".+" "$<TARGET_FILE:\\0>")
set(objects ${worker_objects} ${device})
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/lib/libtrun.a
  COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o libtrun.o ${objects} ${archive_files}
          ${decoders}
  # objcopy hides no GNU_UNIQUE symbol, such as an inline variable, until it has been made weak.
  COMMAND ${CMAKE_OBJCOPY} --wildcard -W _ZZ* -W _ZN3fmt* -W _ZN4trun* -W _ZSt19piecewise_construct
          libtrun.o
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=trun_* libtrun.o
  COMMAND ${CMAKE_AR} rcs ${PROJECT_BINARY_DIR}/lib/libtrun.a libtrun.o
  DEPENDS ${objects} ${archives}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(trun_static ALL DEPENDS ${PROJECT_BINARY_DIR}/lib/libtrun.a)
