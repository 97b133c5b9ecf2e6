// What glibc, OpenSSL and libssh need in order to be safe in a static program. Each of them would
// otherwise load one of the host's shared libraries, and that crashes.
#include <nss.h>
#include <openssl/crypto.h>

#include <cstdlib>

extern "C" {

/// Stands in for every GSSAPI function that libssh.a names; see packaging/libssh.cmake.
/// trun never asks libssh for Kerberos: that goes through the system's ssh.
[[noreturn]] void trun_without_gssapi() { std::abort(); }

/// The priority puts this before libssh's own constructor, which starts OpenSSL.
[[gnu::constructor(101)]] void trun_keep_to_built_in_modules() {
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("hosts", "files dns");
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
}
}
