#include "transport/connect/dialer.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/connect/bootstrap.hpp"
#include "transport/connect/exec_streams.hpp"
#include "transport/connect/own_binary.hpp"
#include "transport/connect/ssh/libssh_stream.hpp"
#include "transport/connect/ssh/openssh_stream.hpp"
#include "transport/connect/ssh/route_memory.hpp"

namespace trun {
namespace {

// Further hosts wait their turn, and their connect timeout starts with it.
constexpr std::size_t dials_at_once_max = 128;
constexpr Duration first_pause = 50ms;
constexpr Duration longest_pause = 1s;

std::string own_platform() {
  utsname system{};
  ::uname(&system);
  return formatted("{} {}", std::string_view(system.sysname), std::string_view(system.machine));
}

std::unique_ptr<ByteStream> open_local(EventLoop& loop) {
  return CommandStream::open(
      loop,
      {.program = own_binary_path(),
       .arguments = {"trun", std::string(agent_argument)},
       .dies_with_parent = false},  // It must outlive a killed launcher, to stop the ranks.
      [](int wait_status, std::string_view errors) {
        return StreamEnd{.reason = describe_agent_end(describe_exit(wait_status), errors)};
      });
}

}  // namespace

class Dialer::Dial {
 public:
  Dial(Dialer& dialer, std::optional<SshTarget> target, Done done)
      : dialer_(dialer),
        limit_(dialer.options_.connect_timeout),
        target_(std::move(target)),
        done_(std::move(done)),
        deadline_timer_(dialer.loop_),
        retry_timer_(dialer.loop_) {}

  void begin() {
    began_ = Clock::now();
    renew_deadline(limit_);
    if (!target_ || dialer_.options_.via >= Via::srun) {
      retry_timer_.start(0ms, [this] { connect(); });
      return;
    }
    if (!dialer_.lookup_) dialer_.lookup_.emplace(dialer_.loop_, limit_);
    dialer_.lookup_->find(*target_,
                          [this](const SshSettings& settings, const std::string& failure) {
                            if (!done_) return;
                            if (failure.empty()) {
                              choose_route(settings);
                            } else {
                              fail("ssh rejects its configuration: " + failure);
                            }
                          });
  }

  [[nodiscard]] std::size_t bytes_to_upload() const { return done_ ? upload_.size() : 0; }

  void cancel() {
    done_ = nullptr;
    deadline_timer_.cancel();
    retry_timer_.cancel();
    drop_stream();
  }

 private:
  [[nodiscard]] const std::string& ssh_program() const {
    return dialer_.lookup_.value().ssh_program();
  }

  void choose_route(const SshSettings& settings) {
    settings_ = settings;
    settings_.accept_new_keys |= dialer_.options_.accept_new_host_keys;
    const Via via = dialer_.options_.via;
    const bool may_choose = via == Via::automatic;
    through_openssh_ = via == Via::ssh || (may_choose && !settings.openssh_options.empty()) ||
                       (may_choose && !ssh_program().empty() && login_needs_openssh(settings));
    if (through_openssh_ && ssh_program().empty()) {
      fail("reaching it needs the ssh program, which is not on PATH; install the OpenSSH client");
    } else if (!through_openssh_ && settings.uses_proxy()) {
      fail("its SSH configuration names a proxy, which --via libssh cannot follow; use --via auto");
    } else {
      connect();
    }
  }

  void connect() {
    reader_ = {};
    cached_ = false;
    upload_ = {};
    try {
      stream_ = target_ ? open_remote() : open_local(dialer_.loop_);
    } catch (const Error& error) {
      finish(nullptr, error);
      return;
    }
    stream_->set_handlers({.on_data = [this](std::string_view bytes) { receive(bytes); },
                           .on_writable = [this] { upload(); },
                           .on_end = [this](const StreamEnd& end) { retry_or_fail(end); }});
  }

  std::unique_ptr<ByteStream> open_remote() {
    // A first handshake that stalls is given up in time for a second, longer one.
    const Duration spent = elapsed(began_, Clock::now());
    const Duration handshake_limit = spent < limit_ / 3 ? limit_ / 3 : limit_;
    const std::string command =
        bootstrap_command(own_build_id(), own_binary_bytes().size(), trust_cache_);
    if (dialer_.options_.via == Via::srun)
      return open_srun(dialer_.loop_, target_->name, dialer_.options_.srun_gres[target_->name],
                       command);
    if (dialer_.options_.via == Via::exec)
      return open_exec(dialer_.loop_, dialer_.options_.exec_words, target_->name, command);
    return through_openssh_
               ? open_openssh(dialer_.loop_, ssh_program(), settings_, command, handshake_limit)
               : open_libssh(dialer_.loop_, settings_, KnownHost(settings_, dialer_.known_hosts_),
                             command, handshake_limit);
  }

  void receive(std::string_view bytes) {
    using Signal = BootstrapReader::Signal;
    last_failure_.clear();
    reader_.feed(bytes);
    while (done_) {
      const Signal signal = reader_.next();
      if (signal == Signal::none) return;
      if (signal == Signal::agent_ready) {
        if (has_fallen_back_) remember_need_for_openssh(settings_);
        finish(std::move(stream_), {});
      } else if (signal == Signal::cached) {
        cached_ = true;
      } else if (signal == Signal::failed) {
        fail(reader_.detail(), "set TRUN_CACHE_DIR on the host to a folder that will do");
      } else if (reader_.detail() != own_platform()) {
        fail(formatted("it is {}, and this trun is built for {}", reader_.detail(), own_platform()),
             "all hosts of a job need the CPU type of the launch machine; --exclude leaves a host "
             "out");
      } else {
        upload_ = upload_bytes(reader_.packing());
        upload_began_ = Clock::now();
        upload();
      }
    }
  }

  void upload() {
    if (upload_.empty()) return;
    last_failure_ = "the upload of trun stalled";
    // A slow link may take any time, as long as it moves. What ssh and TCP have taken but not yet
    // delivered is a small part of the binary, so it needs less time than has been spent so far.
    renew_deadline(limit_ + std::chrono::floor<std::chrono::seconds>(Clock::now() - upload_began_));
    upload_.remove_prefix(stream_->write_some(upload_));
  }

  void retry_or_fail(const StreamEnd& end) {
    drop_stream();
    last_failure_ = end.reason;
    if (!reader_.noise().empty()) last_failure_ += "; the login printed: " + reader_.noise();
    const Duration spent = elapsed(began_, Clock::now());
    if (cached_ && trust_cache_) {
      trust_cache_ = false;  // The copy is damaged, or is for another host that shares the folder.
      connect();
    } else if (end.retry == Retry::with_openssh && dialer_.options_.via == Via::automatic &&
               !ssh_program().empty()) {
      through_openssh_ = has_fallen_back_ = true;
      connect();
    } else if (end.retry == Retry::until_deadline ||
               (end.retry == Retry::briefly && spent + pause_ < limit_ / 3)) {
      // The jitter keeps hosts behind one busy jump host from coming back together.
      const Duration jitter(Clock::now().time_since_epoch().count() % pause_.count());
      retry_timer_.start(pause_ / 2 + jitter, [this] { connect(); });
      pause_ = std::min(pause_ * 2, longest_pause);
    } else {
      fail(last_failure_, end.hint);
    }
  }

  void renew_deadline(Duration patience) {
    deadline_timer_.start(patience, [this, patience] {
      std::string reason = last_failure_;
      if (reason.empty()) reason = "the login timed out";
      if (last_failure_.empty() && !reader_.noise().empty()) {
        reason += "; it last printed: " + reader_.noise();
      }
      fail(formatted("{} (gave up after {}; see --connect-timeout)", reason,
                     format_duration(patience)));
    });
  }

  void drop_stream() {
    if (!stream_) return;
    stream_->silence();
    dialer_.loop_.retire(std::move(stream_));
  }

  void fail(const std::string& reason, std::string_view hint = {}) {
    finish(nullptr, Error(ErrorCode::system, reason, hint));
  }

  void finish(std::unique_ptr<ByteStream> stream, const Error& failure) {
    const Done done = std::move(done_);
    cancel();
    ++dialer_.ended_;
    dialer_.admit();
    done(std::move(stream), failure);
  }

  Dialer& dialer_;
  Duration limit_;
  std::optional<SshTarget> target_;
  Done done_;
  SshSettings settings_;
  bool through_openssh_ = false;
  bool has_fallen_back_ = false;
  bool trust_cache_ = true;
  Instant began_;
  Instant upload_began_;
  Duration pause_ = first_pause;
  std::string last_failure_;
  Timer deadline_timer_;
  Timer retry_timer_;

  std::unique_ptr<ByteStream> stream_;
  BootstrapReader reader_;
  bool cached_ = false;
  std::string_view upload_;
};

Dialer::Dialer(EventLoop& loop, DialOptions options) : loop_(loop), options_(std::move(options)) {}

Dialer::~Dialer() = default;

void Dialer::dial(std::optional<SshTarget> target, Done done) {
  dials_.push_back(std::make_unique<Dial>(*this, std::move(target), std::move(done)));
  admit();
}

void Dialer::cancel() {
  for (const auto& dial : dials_) dial->cancel();
  begun_ = ended_ = dials_.size();
}

std::uint64_t Dialer::bytes_to_upload() const {
  std::uint64_t bytes = 0;
  for (const auto& dial : dials_) bytes += dial->bytes_to_upload();
  return bytes;
}

void Dialer::admit() {
  while (begun_ < dials_.size() && begun_ - ended_ < dials_at_once_max) dials_[begun_++]->begin();
}

}  // namespace trun
