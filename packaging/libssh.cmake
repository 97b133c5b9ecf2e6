# Defines the target `ssh_libraries`: libssh, OpenSSL, zlib and zstd, static unless sanitizers are on.
add_library(ssh_libraries INTERFACE)

if(TRUN_SANITIZE)
  target_link_libraries(ssh_libraries INTERFACE ssh ssl crypto z zstd)
  return()
endif()

find_library(LIBSSH_ARCHIVE libssh.a REQUIRED)
find_library(LIBSSL_ARCHIVE libssl.a REQUIRED)
find_library(LIBCRYPTO_ARCHIVE libcrypto.a REQUIRED)
target_link_libraries(ssh_libraries INTERFACE ${LIBSSH_ARCHIVE} ${LIBSSL_ARCHIVE}
                      ${LIBCRYPTO_ARCHIVE} ${LIBZ_ARCHIVE} ${LIBZSTD_ARCHIVE})

# Debian's libssh.a refers to GSSAPI, which has no static library. Those symbols are read from the
# archive rather than listed here, because they change with libssh's version.
execute_process(COMMAND ${CMAKE_NM} --undefined-only ${LIBSSH_ARCHIVE}
                OUTPUT_VARIABLE undefined_symbols ERROR_QUIET)
string(REGEX MATCHALL " U (gss|GSS)_[A-Za-z0-9_]+" gssapi_symbols "${undefined_symbols}")
list(REMOVE_DUPLICATES gssapi_symbols)
list(TRANSFORM gssapi_symbols REPLACE " U (.*)" "LINKER:--defsym=\\1=trun_without_gssapi")
target_link_options(ssh_libraries INTERFACE ${gssapi_symbols} -static-pie
                    LINKER:-z,pack-relative-relocs)
# This is not set for every target, because the files that the binary unpacks use each host's
# own glibc.
set(GLIBC_FOLDER "" CACHE PATH "A folder with another libc.a to link into the binary")
add_library(static_link OBJECT ${PROJECT_SOURCE_DIR}/transport/connect/static_link.cpp)
target_link_libraries(ssh_libraries INTERFACE static_link $<TARGET_OBJECTS:static_link>)
if(GLIBC_FOLDER)
  target_link_options(ssh_libraries INTERFACE -B${GLIBC_FOLDER})
  return()
endif()

# libc.a makes the linker warn that these functions load shared libraries, which static_link.cpp
# prevents. The linker cannot silence one warning, so it gets a copy of libc.a without the sections
# that hold these. The code is the same, and any other warning still shows.
set(safe_functions dlopen getaddrinfo gethostbyname getpwnam getpwnam_r getpwuid getpwuid_r
                   getprotobynumber getservbyname)
list(TRANSFORM safe_functions PREPEND --remove-section=.gnu.warning. OUTPUT_VARIABLE removals)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libc.a
                OUTPUT_VARIABLE system_libc OUTPUT_STRIP_TRAILING_WHITESPACE)
set(quiet_folder ${PROJECT_BINARY_DIR}/glibc)
add_custom_command(OUTPUT ${quiet_folder}/libc.a DEPENDS ${system_libc}
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${quiet_folder}
                   COMMAND ${CMAKE_OBJCOPY} ${removals} ${system_libc} ${quiet_folder}/libc.a)
add_custom_target(quiet_libc DEPENDS ${quiet_folder}/libc.a)
add_dependencies(ssh_libraries quiet_libc)
target_link_options(ssh_libraries INTERFACE -L${quiet_folder})
