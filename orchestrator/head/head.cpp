// The launcher of a submitted job, as the voter on its head runs it.
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/offered_files.hpp"
#include "orchestrator/head/state_record.hpp"
#include "orchestrator/head/voter.hpp"
#include "orchestrator/head/voter_dial.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/task_files/task_job.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/protocol/channel.hpp"

namespace trun {
namespace {

// The state carries so many attempts, for voters that have missed some.
constexpr std::size_t attempts_carried = 8;
constexpr int beats_per_lease = 10;

class VoterLink final : public HeadLink {
 public:
  VoterLink(const HeadStart& start, Progress progress, JobSpec& spec, Descriptor socket)
      : start_(start),
        news_(start.news),
        progress_(std::move(progress)),
        spec_(spec),
        socket_(std::move(socket)) {}

  void attach(EventLoop& loop, Handlers handlers) override {
    loop_ = &loop;
    const auto on_news = [this, handlers = std::move(handlers)](std::string_view bytes) {
      news_ = WireReader(bytes).read<HeadNews>();
      std::set<HostIndex> silent = news_.silent;
      std::erase_if(silent,
                    [this](HostIndex host) { return host >= spec_.host_list.hosts.size(); });
      handlers.on_silent_hosts(std::move(silent));
      if (news_.is_stopped) handlers.on_stop();
      handlers.on_committed(news_.committed);
    };
    // Without its voter, a head has no right to go on.
    channel_.emplace(loop, std::make_unique<DescriptorStream>(loop, duplicate(socket_.get())),
                     description_bytes_max, Channel::Handlers{on_news, [](const std::string&) {
                                                                std::_Exit(exit_status::host);
                                                              }});
    beat_timer_.emplace(loop);
    beat();
  }

  void detach() override {
    dials_.clear();
    beat_timer_.reset();
    channel_.reset();
  }

  std::uint64_t publish(const Record& record, const std::optional<Plan>& usual) override {
    return send(encode_progress(record, usual), has_ended(record.status.state));
  }

  void dial(HostIndex host, Dialer::Done done) override {
    const Member& member = news_.members.at(host);
    UseSource endpoint = member.endpoint;
    if (member.id == start_.self) endpoint.address = loopback_address.text();
    loop_->retire(std::move(dials_[host]));
    dials_[host] =
        std::make_unique<VoterDial>(*loop_,
                                    VoterDial::Target{endpoint,
                                                      {start_.self, member.id, start_.term},
                                                      spec_.token,
                                                      start_.description.connect_timeout},
                                    std::move(done));
  }

  bool add_new_hosts() override {
    std::vector<Host>& hosts = spec_.host_list.hosts;
    if (hosts.size() == news_.members.size()) return false;
    while (hosts.size() < news_.members.size()) hosts.push_back(news_.members[hosts.size()].host);
    return true;
  }

  /// Reports a job that cannot even be launched.
  void give_up(Record record, const Error& error) {
    record.status.state = State::failed;
    record.status.exit_code = error.exit_status();
    record.status.failure = {FailureKind::usage, error.exit_status(), error.text()};
    FrameEncoder encoder;
    encoder.push(Lane::control,
                 share(encode(Publish{++serial_, encode_progress(record, {}), true})));
    while (!encoder.is_empty()) {
      const std::string_view bytes = encoder.pending();
      write_all(socket_.get(), bytes);
      encoder.consume(bytes.size());
    }
    wait_for(socket_.get(), 0, 1s);
  }

  [[nodiscard]] bool has_begun() const { return loop_ != nullptr; }

 private:
  std::string encode_progress(const Record& record, const std::optional<Plan>& usual) {
    progress_.job_file = job_file_text(record);
    // The wait before the first attempt does not count for --timeout.
    if (record.status.ranks.empty()) progress_.began = wall_time();
    if (record.world_size > 0)
      progress_.ranks_files[record.status.attempt] = ranks_file_text(record);
    if (progress_.ranks_files.size() > attempts_carried)
      progress_.ranks_files.erase(progress_.ranks_files.begin());
    progress_.exit_code = record.status.failure ? record.status.failure->exit_code : 0;
    progress_.usual = usual;
    return encode(progress_);
  }

  std::uint64_t send(std::string progress, bool has_result) {
    channel_.value().send(Lane::control,
                          share(encode(Publish{++serial_, std::move(progress), has_result})));
    return serial_;
  }

  void beat() {
    channel_.value().send(Lane::control, share(encode(Publish{})));
    beat_timer_.value().start(spec_.timing.host_timeout / beats_per_lease, [this] { beat(); });
  }

  const HeadStart& start_;
  HeadNews news_;
  Progress progress_;
  JobSpec& spec_;
  Descriptor socket_;
  EventLoop* loop_ = nullptr;
  std::optional<Channel> channel_;
  std::optional<Timer> beat_timer_;
  std::map<HostIndex, std::unique_ptr<VoterDial>> dials_;
  std::uint64_t serial_ = 0;
};

JobSpec spec_for_head(const HeadStart& start, const Progress& progress) {
  JobSpec spec = start.description.spec;
  spec.launch = Launch::as_head;
  HostIndex own{};
  for (const Member& member : start.news.members) {
    if (member.id == start.self) own = HostIndex(spec.host_list.hosts.size());
    spec.host_list.hosts.push_back(member.host);
  }
  spec.head = spec.host_list.hosts.at(own).name;
  spec.takeover = {.status = record_in(progress).status,
                   .usual = progress.usual,
                   .elapsed = progress.ranks_files.empty()
                                  ? 0ms
                                  : duration_of_seconds(wall_time() - progress.began),
                   .is_stopped = start.news.is_stopped};
  const auto offered = std::make_shared<OfferedFiles>();
  offered->offer_whole(Store(start.data_folder));
  spec.offered = offered;
  return spec;
}

int launch_as_head(JobSpec& spec, const HeadStart& start, const LaunchOptions& options) {
  const std::optional<TaskFiles>& files = start.description.task_files;
  if (!files) return launch(spec, options).exit_status;
  if (::chdir(start.folder.c_str()) != 0) throw_errno("cannot enter " + start.folder);
  const Descriptor tasks = memory_file(files->tasks);
  return TaskJob(formatted("/proc/self/fd/{}", tasks.get()), files->results, false)
      .launch(spec, options);
}

}  // namespace

int run_head() {
  ::prctl(PR_SET_NAME, "trun-head");
  const Descriptor order(head_start_descriptor);
  ::fcntl(order.get(), F_SETFD, FD_CLOEXEC);
  const std::string bytes = read_all(order.get(), description_bytes_max).value_or("");
  const auto start = WireReader(bytes).read<HeadStart>();
  Descriptor socket = duplicate(STDIN_FILENO);
  ::dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO);

  auto progress = WireReader(start.progress).read<Progress>();
  if (progress.began == 0) progress.began = wall_time();
  JobSpec spec = spec_for_head(start, progress);
  const Record record = record_in(progress);
  VoterLink voter(start, std::move(progress), spec, std::move(socket));
  LaunchOptions options;
  options.console.shown_ranks.emplace();
  options.console.log_bytes_max = record.log_bytes_max;
  options.head = &voter;
  options.first_record = record;
  options.first_record->launcher_host = machine_name();
  options.first_record->launcher_pid = ::getpid();
  options.first_record->submission = Submission{spec.head};
  options.head_folder = start.folder;
  options.silent_hosts = start.news.silent;
  try {
    return launch_as_head(spec, start, options);
  } catch (const Error& error) {
    if (!voter.has_begun()) voter.give_up(record, error);
    throw;
  }
}

}  // namespace trun
