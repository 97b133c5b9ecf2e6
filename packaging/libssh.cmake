# Defines the target `ssh_libraries`: libssh and what it needs, static unless sanitizers are on.
add_library(ssh_libraries INTERFACE)

if(TRUN_SANITIZE)
  target_link_libraries(ssh_libraries INTERFACE ssh crypto)
  return()
endif()

find_library(LIBSSH_ARCHIVE libssh.a REQUIRED)
find_library(LIBCRYPTO_ARCHIVE libcrypto.a REQUIRED)
find_library(LIBZ_ARCHIVE libz.a REQUIRED)
find_library(LIBZSTD_ARCHIVE libzstd.a) # OpenSSL 3.2 and later may need it.
target_link_libraries(ssh_libraries INTERFACE ${LIBSSH_ARCHIVE} ${LIBCRYPTO_ARCHIVE} ${LIBZ_ARCHIVE})
if(LIBZSTD_ARCHIVE)
  target_link_libraries(ssh_libraries INTERFACE ${LIBZSTD_ARCHIVE})
endif()

# Debian's libssh.a refers to GSSAPI, which has no static library. Those symbols are read from the
# archive rather than listed here, because they change with libssh's version.
execute_process(COMMAND ${CMAKE_NM} --undefined-only ${LIBSSH_ARCHIVE}
                OUTPUT_VARIABLE undefined_symbols ERROR_QUIET)
string(REGEX MATCHALL " U (gss|GSS)_[A-Za-z0-9_]+" gssapi_symbols "${undefined_symbols}")
list(REMOVE_DUPLICATES gssapi_symbols)
list(TRANSFORM gssapi_symbols REPLACE " U (.*)" "LINKER:--defsym=\\1=trun_without_gssapi")
target_link_options(ssh_libraries INTERFACE ${gssapi_symbols} -static-pie
                    LINKER:-z,pack-relative-relocs)
# Not for every target: the files that the binary unpacks use each host's own glibc.
set(GLIBC_FOLDER "" CACHE PATH "A folder with another libc.a to link into the binary")
if(GLIBC_FOLDER)
  target_link_options(ssh_libraries INTERFACE -B${GLIBC_FOLDER})
endif()
target_sources(ssh_libraries INTERFACE ${PROJECT_SOURCE_DIR}/transport/static_link.cpp)
