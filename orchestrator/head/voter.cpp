// Performs what VoterMachine decides, and tells it what happens.
#include "orchestrator/head/voter.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/inspect/host_claims.hpp"
#include "orchestrator/agent/inspect/host_facts.hpp"
#include "orchestrator/agent/keeper/descendants.hpp"
#include "orchestrator/agent/staging/shipment_fetch.hpp"
#include "orchestrator/head/agent_session.hpp"
#include "orchestrator/head/head_process.hpp"
#include "orchestrator/head/state_record.hpp"
#include "orchestrator/head/voter_address.hpp"
#include "orchestrator/head/voter_links.hpp"
#include "orchestrator/launcher/notifier.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/copies.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/succession/voter_machine.hpp"
#include "transport/connect/own_binary.hpp"
#include "transport/io/background_thread.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// A new head waits this long for the voters beyond its quorum, so that it knows who is silent.
constexpr Duration roll_call = 150ms;
constexpr Duration leave_poll_interval = 20ms;
constexpr Duration leave_margin = 2s;

/// Hosts may share the folder, and then one must not put an older record over another's.
void write_record(const std::string& job, StateStamp stamp, const Variables& files) try {
  if (const auto text = read_file(RecordPaths(job).submission_file(), description_bytes_max)) {
    const Submission stored = parse_submission_file(*text);
    if (StateStamp{stored.term, stored.serial} > stamp) return;
  }
  store_record_files(job, files);
} catch (const Error&) {
  return;  // The other voters keep the record too.
}

class Voter {
 public:
  explicit Voter(const StartVoter& order)
      : self_(order.id),
        folder_(order.folder),
        data_folder_(order.data_folder),
        description_(WireReader(order.description).read<JobDescription>()),
        machine_(self_, description_.first_state, spec().timing.host_timeout,
                 spec().timing.failure_grace, Clock::now()),
        links_(loop_, self_, spec().token, {order.address, order.port}, spec().timing.host_timeout,
               {.on_message =
                    [this](VoterId from, const VoterMessage& message) {
                      machine_.receive(from, message, Clock::now());
                      step();
                    },
                .on_refusal =
                    [this](VoterId member, bool refuses) {
                      machine_.note_refusal(member, refuses, Clock::now());
                    },
                .on_head =
                    [this](std::uint64_t term, std::unique_ptr<ByteStream> stream) {
                      open_session(term, std::move(stream));
                    },
                .on_fetcher =
                    [this](std::unique_ptr<Channel> caller) { files_.admit(std::move(caller)); }}),
        control_(loop_, control::of_voter(spec().id),
                 [this](const std::string& request) { serve(request); }) {
    for (const int signal : {SIGHUP, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
    for (const int signal : {SIGTERM, SIGINT}) loop_.on_signal(signal, [this] { leave(); });
    if (!state().members.empty()) write_record(spec().id, state().stamp, files_of(state(), spec()));
    description_.first_state = {};
  }

  void run() {
    step();
    loop_.run();
    writing_.stop();
  }

 private:
  [[nodiscard]] const JobSpec& spec() const { return description_.spec; }
  [[nodiscard]] const SharedState& state() const { return machine_.state(); }

  [[nodiscard]] const Member* member(VoterId id) const {
    const auto found = std::ranges::find(state().members, id, &Member::id);
    return found == state().members.end() ? nullptr : &*found;
  }

  void step() {
    if (is_leaving_) return;
    const Instant now = Clock::now();
    Instant due = machine_.tick(now);
    for (const auto& [to, message] : machine_.take_outbox()) {
      links_.send(to, member(to) != nullptr ? &member(to)->endpoint : nullptr, message);
    }
    if (machine_.end()) return leave();
    if (session_term_ != machine_.term()) session_.reset();
    if (session_) session_->cap_lease(machine_.lease_end());
    release_idle_claims(now);
    due = std::min(due, tend_launcher(now));
    save_record();
    timer_.start(std::chrono::ceil<Duration>(std::max(due, now) - now), [this] { step(); });
  }

  /// The claims last from one head's agent to the next, and no longer than a takeover.
  void release_idle_claims(Instant now) {
    const Timing& timing = spec().timing;
    if (session_ && session_->is_open()) session_seen_ = now;
    if (now - session_seen_ > 2 * timing.host_timeout + timing.failure_grace) claims_.reset();
  }

  void hold_claims(std::string_view bytes) {
    WireReader reader(bytes);
    const auto host = reader.read<HostIndex>();
    if (!claims_) claims_.emplace(spec().id, host, spec().name, spec().created_seconds());
    claims_->hold({.claims = reader.read<HoldClaims>().claims});
  }

  /// Returns when it is to be called again.
  Instant tend_launcher(Instant now) {
    if (launcher_ && (!machine_.is_head() || launcher_term_ != machine_.term())) drop_launcher();
    if (!machine_.is_head()) {
      elected_at_ = Instant::max();
    } else if (launcher_) {
      launcher_->tell(news(), machine_.committed());
    } else if (launcher_term_ != machine_.term()) {
      elected_at_ = std::min(elected_at_, now);
      if (!news().silent.empty() && now < elected_at_ + roll_call) return elected_at_ + roll_call;
      start_launcher();
      return now;
    }
    return Instant::max();
  }

  [[nodiscard]] HeadNews news() const {
    HeadNews news{.is_stopped = state().is_stopped, .members = state().members};
    for (HostIndex host{}; host < news.members.size(); ++host) {
      if (!machine_.is_heard(news.members[host].id)) news.silent.insert(host);
    }
    return news;
  }

  void start_launcher() {
    launcher_term_ = machine_.term();
    const auto on_exit = [this] {
      drop_launcher();
      machine_.note_launcher_gone(Clock::now());
      step();
    };
    const auto on_publish = [this](Publish publish) {
      machine_.note_launcher_alive(Clock::now());
      if (publish.serial != 0)
        machine_.publish(std::move(publish.progress), publish.has_result, Clock::now());
      return state().stamp;
    };
    machine_.note_launcher_alive(Clock::now());
    try {
      if (state().has_result) throw Error(ErrorCode::system, "the job is over");
      launcher_ = std::make_unique<HeadProcess>(
          loop_,
          HeadStart{description_, self_, launcher_term_, folder_, data_folder_, state().progress,
                    news()},
          HeadProcess::Handlers{on_publish, [this] { step(); }, on_exit});
    } catch (const Error&) {
      machine_.note_launcher_gone(Clock::now());
    }
  }

  void drop_launcher() {
    launcher_->kill();
    loop_.retire(std::move(launcher_));
  }

  void open_session(std::uint64_t term, std::unique_ptr<ByteStream> stream) {
    step();
    if (is_leaving_ || term != machine_.term() || machine_.lease_end() <= Clock::now()) {
      stream->silence();
      loop_.retire(std::move(stream));
      return;
    }
    session_term_ = term;
    try {
      session_ = std::make_unique<AgentSession>(loop_, std::move(stream), machine_.lease_end());
    } catch (const Error&) {
      session_.reset();  // The head tries again, and then does without this host.
    }
  }

  void save_record() {
    if (is_writing_ || !machine_.is_committed() || written_ == state().stamp ||
        state().members.empty())
      return;
    is_writing_ = true;
    written_ = state().stamp;
    writing_.run(
        [job = spec().id, stamp = written_, files = files_of(state(), spec())] {
          write_record(job, stamp, files);
          return true;
        },
        [this](bool /*is_done*/) {
          is_writing_ = false;
          save_record();
        });
  }

  void serve(const std::string& request) {
    step();
    control_.answer(request, answer_to(request));
    step();
  }

  [[nodiscard]] std::string answer_to(const std::string& request) {
    if (request == control::role) {
      const VoterRole role = machine_.is_head()      ? VoterRole::head
                             : machine_.lacks_head() ? VoterRole::headless
                                                     : VoterRole::follower;
      return std::string(control::role_names.at(static_cast<std::size_t>(role)));
    }
    if (request == control::stop) {
      machine_.ask_to_stop(Clock::now());
      return request;
    }
    if (request.starts_with(control::hold)) {
      hold_claims(std::string_view(request).substr(control::hold.size()));
      return "";
    }
    const std::string add = formatted("{}{}", control::add, own_build_id());
    if (request == formatted("{}{}", control::invite, own_build_id())) return encode(invitation());
    if (request.starts_with(add) && machine_.is_head()) {
      add_member(WireReader(std::string_view(request).substr(add.size())).read<Member>());
      return std::string(control::add);
    }
    const bool is_known = request.starts_with(control::add) || request.starts_with(control::invite);
    return std::string(is_known ? control::refused : control::unknown_request);
  }

  void add_member(Member newcomer) {
    if (is_on_loopback()) {
      Member own = *member(self_);
      own.endpoint.address = address_near(interface_addresses(), {newcomer.endpoint}, spec());
      machine_.add_member(std::move(own), Clock::now());
    }
    machine_.add_member(std::move(newcomer), Clock::now());
  }

  /// A job on one machine has no reason to use the network, until a host is added.
  [[nodiscard]] bool is_on_loopback() const {
    const Member* own = member(self_);
    return own != nullptr && own->endpoint.address == loopback_address.text();
  }

  [[nodiscard]] Invitation invitation() {
    Invitation invitation{description_, state().members};
    if (machine_.is_committed()) invitation.voters = state().voters;
    if (is_on_loopback()) invitation.holders = links_.listen_everywhere();
    for (const Member& each : state().members) {
      if (!machine_.is_heard(each.id)) continue;
      invitation.answering.insert(each.id);
      invitation.holders.push_back(each.endpoint);
    }
    return invitation;
  }

  void leave() {
    if (std::exchange(is_leaving_, true)) return;
    timer_.cancel();
    if (launcher_) drop_launcher();
    session_.reset();
    claims_.reset();
    writing_.stop();
    if (machine_.end() && !state().members.empty()) write_last_record(*machine_.end());
    const Instant deadline = Clock::now() + spec().timing.failure_grace + leave_margin;
    notifier_.when_idle([this, deadline] { await_descendants(deadline); });
  }

  void write_last_record(VoterMachine::End end) try {
    if (end == VoterMachine::End::finished)
      return write_record(spec().id, state().stamp, files_of(state(), spec()));
    // The job may have gone on elsewhere, and a shared folder then has a newer record.
    const Submission stored = find_record(spec().id).submission.value();
    if (StateStamp{stored.term, stored.serial} > state().stamp) return;
    Record record = record_in(state(), spec());
    end_without_head(record, end == VoterMachine::End::stopped ? State::stopped : State::lost);
    notifier_.notify(record, folder_);
  } catch (const Error&) {
    return;
  }

  void await_descendants(Instant deadline) {
    timer_.start(leave_poll_interval, [this, deadline] {
      if (descendants().empty() || Clock::now() >= deadline) {
        loop_.stop();
      } else {
        await_descendants(deadline);
      }
    });
  }

  EventLoop loop_;
  VoterId self_;
  std::string folder_;
  std::string data_folder_;
  JobDescription description_;
  VoterMachine machine_;
  VoterLinks links_;
  ControlPort control_;
  Timer timer_{loop_};
  Notifier notifier_{loop_, spec(), [](const std::string& /*warning*/) {}};

  std::unique_ptr<AgentSession> session_;
  std::uint64_t session_term_ = 0;
  Instant session_seen_;
  std::optional<HostClaims> claims_;
  std::unique_ptr<HeadProcess> launcher_;
  std::uint64_t launcher_term_ = 0;
  Instant elected_at_ = Instant::max();

  BackgroundThread serving_{loop_};
  ContentServer files_{loop_, serving_,
                       locate_arriving(Store(data_folder_), std::make_shared<CurrentShipment>())};

  BackgroundThread writing_{loop_};
  StateStamp written_;
  bool is_writing_ = false;
  bool is_leaving_ = false;
};

/// The locks that the voter has inherited must not pass on to ranks.
void keep_descriptors_from_children() {
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const auto number = static_cast<int>(parse_unsigned(name).value_or(0));
    if (number > STDERR_FILENO) ::fcntl(number, F_SETFD, FD_CLOEXEC);
  }
}

}  // namespace

int run_voter() {
  ::prctl(PR_SET_NAME, "trun-voter");
  adopt_orphans();
  raise_open_file_limit();
  keep_descriptors_from_children();
  std::optional<Voter> voter;
  VoterStarted answer;
  try {
    const std::string order = read_all(STDIN_FILENO, description_bytes_max).value_or("");
    voter.emplace(WireReader(order).read<StartVoter>());
  } catch (const Error& error) {
    answer.problem = error;
  }
  write_all(STDOUT_FILENO, encode(answer));
  const Descriptor nothing = open_file("/dev/null", O_RDWR);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(nothing.get(), descriptor);
  if (!voter) return exit_status::host;
  voter->run();
  static_cast<void>(kill_descendants([](pid_t, int, std::uint64_t) {}));
  std::_Exit(0);
}

}  // namespace trun
