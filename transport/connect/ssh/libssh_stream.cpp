#include "transport/connect/ssh/libssh_stream.hpp"

#include <libssh/callbacks.h>
#include <libssh/libssh.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/connect/ssh/known_hosts.hpp"
#include "transport/connect/ssh/libssh_login.hpp"
#include "transport/connect/ssh/libssh_options.hpp"
#include "transport/connect/ssh/tcp_dial.hpp"

namespace trun {
namespace {

// libssh reads 4 KiB in a poll. This many polls bound one turn, so that other hosts get theirs.
constexpr int polls_per_turn = 64;
constexpr std::size_t write_bytes_max = 32000;  // Within one SSH packet.
constexpr std::size_t error_bytes_max = 4096;   // Older stderr is dropped.

HostKey server_key(ssh_session session) {
  ssh_key key = nullptr;
  char* base64 = nullptr;
  HostKey result;
  if (ssh_get_server_publickey(session, &key) == SSH_OK &&
      ssh_pki_export_pubkey_base64(key, &base64) == SSH_OK) {
    result = {.type = ssh_key_type_to_char(ssh_key_type(key)), .base64 = base64};
  }
  ssh_string_free_char(base64);
  ssh_key_free(key);
  return result;
}

/// Almost any libssh call can read input and fire callbacks. So callbacks only take notes, and
/// turn() acts on them.
class LibsshStream final : public ByteStream {
 public:
  LibsshStream(EventLoop& loop, const SshSettings& settings, KnownHost known_host,
               std::string command, Duration limit)
      : loop_(loop),
        settings_(settings),
        command_(std::move(command)),
        known_host_(std::move(known_host)),
        login_(settings),
        deadline_(Clock::now() + limit),
        dial_(loop, settings.hostname, settings.port, limit,
              [this](Descriptor socket, const StreamEnd& failure) {
                socket ? begin_handshake(std::move(socket)) : report_end(failure);
              }),
        handshake_timer_(loop),
        next_turn_(loop) {}

  // No ssh_disconnect: it would leave unclear whether libssh has closed its copy of the socket.
  ~LibsshStream() override {
    if (event_ != nullptr) ssh_event_free(event_);
    ssh_free(session_);
  }

  std::size_t write_some(std::string_view bytes) override {
    std::size_t taken = 0;
    while (taken < bytes.size() && can_write()) {
      const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(
          {bytes.size() - taken, ssh_channel_window_size(channel_), write_bytes_max}));
      const int count = ssh_channel_write(channel_, &bytes[taken], size);
      if (count <= 0) break;
      taken += static_cast<std::size_t>(count);
    }
    writer_waits_ = taken < bytes.size();
    if (writer_waits_ || write_pending() || !inbox_.empty() || ended()) {
      next_turn_.start(0ms, [this] { turn(); });
    }
    return taken;
  }

 private:
  enum class Step : std::uint8_t { handshake, login, open_channel, run_command, streaming };

  void begin_handshake(Descriptor socket) {
    if (known_host_.has_certificate_authority()) {
      report_end({.reason = "its host key may be a certificate, which only ssh can check",
                  .retry = Retry::with_openssh});
      return;
    }
    session_ = ssh_new();
    if (!apply_settings(session_, settings_, known_host_.preferred_algorithms())) {
      report_end({.reason = "libssh cannot follow the SSH configuration: " + library_error(),
                  .retry = Retry::with_openssh});
      return;
    }
    socket_ = std::move(socket);
    watcher_.emplace(loop_, socket_.get());
    const socket_t library_socket = duplicate(socket_.get()).release();
    ssh_options_set(session_, SSH_OPTIONS_FD, &library_socket);
    ssh_set_blocking(session_, 0);
    handshake_timer_.start(elapsed(Clock::now(), deadline_), [this] {
      report_end(
          {.reason = formatted("port {} is open, but the SSH handshake timed out", settings_.port),
           .retry = Retry::until_deadline});
    });
    turn();
  }

  void turn() {
    if (silent()) return;
    for (int polls = 0; event_ != nullptr && polls < polls_per_turn; ++polls) {
      if (ssh_event_dopoll(event_, 0) != SSH_OK) break;
    }
    while (step_ != Step::streaming && take_step()) {
      step_ = static_cast<Step>(static_cast<int>(step_) + 1);
    }
    if (step_ == Step::streaming) deliver();
    if (silent()) return;
    if (step_ != Step::streaming) {
      // sshd sends small packets with Nagle's delay on; a delayed ACK would cost 40 ms each time.
      const int on = 1;
      ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
    }
    watcher_->when_readable([this] { turn(); });
    if (write_pending()) watcher_->when_writable([this] { turn(); });
  }

  /// True when the current step is complete.
  bool take_step() {
    switch (step_) {
      case Step::handshake:
        return succeeded(ssh_connect(session_)) && accept_host_key();
      case Step::login:
        return log_in();
      case Step::open_channel:
        return succeeded(ssh_channel_open_session(channel_));
      case Step::run_command:
        // A quick command may have ended by now; what it printed must still be delivered.
        return closed_ || succeeded(ssh_channel_request_exec(channel_, command_.c_str()));
      case Step::streaming:
        break;
    }
    return false;
  }

  bool succeeded(int result) {
    if (result == SSH_OK || result == SSH_AGAIN) return result == SSH_OK;
    const std::string error = library_error();
    const bool dropped = contains(error, "Socket error") || contains(error, "disconnected");
    report_end({.reason = dropped ? formatted("the server on port {} dropped the connection",
                                              settings_.port)
                                  : "the SSH connection failed: " + error,
                .retry = dropped ? Retry::until_deadline : Retry::with_openssh});
    return false;
  }

  bool accept_host_key() {
    handshake_timer_.cancel();
    const HostKey key = server_key(session_);
    const KeyFinding finding = known_host_.judge(key);
    if (finding.standing == KeyStanding::unknown && settings_.accept_new_keys) {
      if (!remember_host_key(settings_, key)) {
        report_end({.reason = formatted("cannot add its host key to {}: {}",
                                        settings_.user_known_hosts.front(), errno_text(errno))});
        return false;
      }
    } else if (finding.standing != KeyStanding::known) {
      report_end(describe_refusal(settings_, finding, fingerprint_of(key)));
      return false;
    }
    event_ = ssh_event_new();
    ssh_event_add_session(event_, session_);
    return true;
  }

  bool log_in() {
    const LibsshLogin::Progress progress = login_.advance(session_);
    // libssh goes on waiting when sshd hangs up after too many keys.
    if (progress == LibsshLogin::Progress::waiting && ssh_is_connected(session_) != 0) return false;
    if (progress == LibsshLogin::Progress::broken && contains(library_error(), "Socket error")) {
      return succeeded(SSH_ERROR);
    }
    if (progress != LibsshLogin::Progress::accepted) {
      StreamEnd refusal = describe_refused_login(settings_, login_.keys_tried());
      refusal.retry = Retry::with_openssh;
      report_end(refusal);
      return false;
    }
    channel_ = ssh_channel_new(session_);
    if (channel_ == nullptr) return succeeded(SSH_ERROR);
    listen_to_channel();
    return true;
  }

  void listen_to_channel() {
    ssh_callbacks_init(&callbacks_);
    callbacks_.userdata = this;
    callbacks_.channel_data_function = [](ssh_session, ssh_channel, void* data, std::uint32_t size,
                                          int is_stderr, void* context) {
      auto& self = *static_cast<LibsshStream*>(context);
      const std::string_view bytes(static_cast<const char*>(data), size);
      if (is_stderr != 0) {
        keep_end(self.errors_, bytes, error_bytes_max);
      } else {
        self.inbox_ += bytes;
      }
      return static_cast<int>(size);
    };
    callbacks_.channel_exit_status_function = [](ssh_session, ssh_channel, int status, void* self) {
      static_cast<LibsshStream*>(self)->ending_ = formatted("exited with status {}", status);
    };
    callbacks_.channel_exit_signal_function = [](ssh_session, ssh_channel, const char* signal, int,
                                                 const char*, const char*, void* self) {
      static_cast<LibsshStream*>(self)->ending_ = "was killed by SIG" + printable(signal);
    };
    callbacks_.channel_close_function = [](ssh_session, ssh_channel, void* self) {
      static_cast<LibsshStream*>(self)->closed_ = true;
    };
    ssh_set_channel_callbacks(channel_, &callbacks_);
  }

  void deliver() {
    while (!inbox_.empty()) {
      delivering_.swap(inbox_);  // A handler that writes may add to the inbox.
      report_data(delivering_);
      delivering_.clear();
    }
    if (ended()) {
      report_end({.reason = ending_.empty() ? "the SSH connection closed"
                                            : describe_agent_end(ending_, errors_)});
    } else if (writer_waits_ && can_write()) {
      writer_waits_ = false;
      report_writable();
    }
  }

  [[nodiscard]] bool ended() const { return closed_ || ssh_is_connected(session_) == 0; }
  [[nodiscard]] bool write_pending() const {
    return (ssh_get_status(session_) & SSH_WRITE_PENDING) != 0;
  }
  // libssh would buffer up to the peer's whole window, and heartbeats would wait behind that.
  [[nodiscard]] bool can_write() const {
    return step_ == Step::streaming && !ended() && ssh_channel_window_size(channel_) > 0 &&
           !write_pending();
  }
  [[nodiscard]] std::string library_error() const { return printable(ssh_get_error(session_)); }

  EventLoop& loop_;
  SshSettings settings_;
  std::string command_;
  KnownHost known_host_;
  LibsshLogin login_;
  Instant deadline_;
  TcpDial dial_;
  Descriptor socket_;
  std::optional<Watcher> watcher_;
  Timer handshake_timer_;
  Timer next_turn_;

  ssh_session session_ = nullptr;
  ssh_event event_ = nullptr;
  ssh_channel channel_ = nullptr;
  ssh_channel_callbacks_struct callbacks_{};
  Step step_ = Step::handshake;

  std::string inbox_;
  std::string delivering_;
  std::string errors_;
  std::string ending_;
  bool closed_ = false;
  bool writer_waits_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> open_libssh(EventLoop& loop, const SshSettings& settings,
                                        KnownHost known_host, std::string command,
                                        Duration handshake_limit) {
  return std::make_unique<LibsshStream>(loop, settings, std::move(known_host), std::move(command),
                                        handshake_limit);
}

}  // namespace trun
