#include "transport/connect/tls_stream.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::string_view key_identity = "trun";
// After this many records, other connections get their turn.
constexpr int records_per_turn = 16;

unsigned give_key(SSL* session, unsigned char* key, unsigned room) {
  const auto& own = *static_cast<const std::string*>(SSL_get_app_data(session));
  if (own.size() > room) return 0;
  std::ranges::copy(own, key);
  return static_cast<unsigned>(own.size());
}

unsigned client_key(SSL* session, const char* /*hint*/, char* identity, unsigned /*identity_room*/,
                    unsigned char* key, unsigned room) {
  identity[key_identity.copy(identity, key_identity.size())] = '\0';
  return give_key(session, key, room);
}

unsigned server_key(SSL* session, const char* /*identity*/, unsigned char* key, unsigned room) {
  return give_key(session, key, room);
}

SSL_CTX* make_tls_context() {
  // A host's own configuration may name modules, which a static binary cannot load.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  SSL_CTX* const context = SSL_CTX_new(TLS_method());
  if (context == nullptr) throw Error(ErrorCode::system, "cannot start OpenSSL");
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
  SSL_CTX_set_psk_client_callback(context, client_key);
  SSL_CTX_set_psk_server_callback(context, server_key);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  return context;
}

class TlsStream final : public ByteStream {
 public:
  TlsStream(EventLoop& loop, Descriptor socket, TlsRole role, std::string_view secret)
      : key_(from_hex(digest_of(formatted("trun link key {}", secret))).value()),
        socket_(std::move(socket)),
        watcher_(loop, socket_.get()) {
    static SSL_CTX* const context = make_tls_context();
    session_.reset(SSL_new(context));
    if (!session_) throw Error(ErrorCode::system, "cannot start OpenSSL");
    SSL_set_app_data(session_.get(), &key_);
    SSL_set_fd(session_.get(), socket_.get());
    if (role == TlsRole::client) {
      // No certificate is trusted, so a server that offers one in place of the key is refused.
      SSL_set_verify(session_.get(), SSL_VERIFY_PEER, nullptr);
      SSL_set_connect_state(session_.get());
    } else {
      SSL_set_accept_state(session_.get());
    }
    watcher_.when_writable([this] { shake_hands(); });
  }

  std::size_t write_some(std::string_view bytes) override {
    is_write_due_ = !is_open_;
    std::size_t taken = 0;
    while (is_open_ && taken < bytes.size()) {
      std::size_t count = 0;
      ERR_clear_error();
      if (SSL_write_ex(session_.get(), &bytes[taken], bytes.size() - taken, &count) == 1) {
        taken += count;
        continue;
      }
      // A broken connection swallows the bytes, and the reading side reports it.
      if (SSL_get_error(session_.get(), 0) != SSL_ERROR_WANT_WRITE) return bytes.size();
      watcher_.when_writable([this] { report_writable(); });
      break;
    }
    return taken;
  }

 private:
  void shake_hands() {
    ERR_clear_error();
    const int result = SSL_do_handshake(session_.get());
    if (result != 1) {
      wait_or_end(result, [this] { shake_hands(); });
      return;
    }
    is_open_ = true;
    if (is_write_due_) report_writable();
    read();
  }

  void read() {
    // A whole record fits, so OpenSSL never holds bytes that the socket no longer shows.
    std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> buffer;
    for (int turn = 0; turn < records_per_turn; ++turn) {
      if (silent()) return;
      std::size_t count = 0;
      ERR_clear_error();
      if (SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &count) != 1) {
        wait_or_end(0, [this] { read(); });
        return;
      }
      report_data({buffer.data(), count});
    }
    watcher_.when_readable([this] { read(); });
  }

  void wait_or_end(int result, Callback again) {
    const int system_error = errno;
    const int error = SSL_get_error(session_.get(), result);
    if (error == SSL_ERROR_WANT_READ) {
      watcher_.when_readable(std::move(again));
    } else if (error == SSL_ERROR_WANT_WRITE) {
      watcher_.when_writable(std::move(again));
    } else if (error == SSL_ERROR_SYSCALL && system_error != 0) {
      report_end({.reason = errno_text(system_error)});
    } else if (error == SSL_ERROR_SSL && !is_open_) {
      report_end({.reason = "it does not have the job's key"});
    } else {
      report_end({.reason = "the connection closed"});
    }
  }

  std::string key_;
  Descriptor socket_;
  Watcher watcher_;
  std::unique_ptr<SSL, decltype(&SSL_free)> session_{nullptr, SSL_free};
  bool is_open_ = false;
  bool is_write_due_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> open_tls(EventLoop& loop, Descriptor socket, TlsRole role,
                                     std::string_view secret) {
  return std::make_unique<TlsStream>(loop, std::move(socket), role, secret);
}

}  // namespace trun
