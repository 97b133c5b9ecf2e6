#include "orchestrator/pull/pull.hpp"

#include <algorithm>
#include <thread>

#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/launcher/host_query.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/pull/checkpoint_choice.hpp"
#include "orchestrator/pull/round.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {
namespace {

constexpr const char* results_folder = "trun-results";
constexpr Duration watch_interval = 2s;
// A file that changes while it travels is listed and fetched again, but not for ever.
constexpr int rounds_max = 3;
constexpr std::size_t blocks_in_flight = 32;

/// Returns when the next job of this machine began to write in the same folder.
std::int64_t next_use_of(const JobFolder& folder, const std::vector<Record>& records) {
  std::int64_t next = INT64_MAX;
  for (const Record& record : records) {
    for (const JobFolder& other : record.status.folders) {
      if (other.host.name == folder.host.name && other.path == folder.path &&
          other.since > folder.since) {
        next = std::min(next, other.since);
      }
    }
  }
  return next;
}

/// Returns the records of the jobs that began after this one had ended.
std::vector<Record> later_jobs(const Record& job) {
  if (!has_ended(job.status.state)) return {};
  std::vector<Record> records = list_records().records;
  std::erase_if(records, [&](const Record& other) { return other.started < job.updated; });
  return records;
}

std::string data_folder_of(const JobStatus& status, const std::string& host) {
  if (!status.checkpoint) return "";
  const std::vector<JobFolder>& holders = status.checkpoint->holders;
  const auto found =
      std::ranges::find(holders, host, [](const JobFolder& each) { return each.host.name; });
  return found == holders.end() ? "" : found->path;
}

class Pull {
 public:
  Pull(JobFinder& finder, Record record, const PullOptions& options)
      : finder_(finder),
        record_(std::move(record)),
        options_(options),
        folder_(options.destination.empty() ? formatted("{}/{}", results_folder, record_.id)
                                            : options.destination) {}

  int run() {
    while (options_.watch && !has_ended(record_.status.state)) {
      if (!record_.status.folders.empty()) run_round();
      if (result_.files > 0) report();
      pause();
      record_ = finder_.find(record_.id);
    }
    if (record_.status.folders.empty() && !has_ended(record_.status.state)) {
      throw UsageError(formatted("job {} has not started yet", record_.id), "--watch waits for it");
    }
    if (record_.status.folders.empty()) {
      throw UsageError(
          formatted("job {} has started no rank, or ran under a trun that kept no note "
                    "of its folders",
                    record_.id));
    }
    for (int round = 0; round < rounds_max; ++round) {
      run_round();
      if (result_.missed.empty() || !problems_.empty()) break;
    }
    report();
    return conclude();
  }

 private:
  void pause() {
    const auto sleep = [] { std::this_thread::sleep_for(watch_interval); };
    if (query_) {
      query_->run_beside(sleep);
    } else {
      sleep();
    }
  }

  /// Dials again if a host was lost, or the job has moved to others.
  void connect() {
    std::vector<Host> hosts;
    for (const JobFolder& folder : places_of(record_.status)) {
      const auto listed = std::ranges::find(options_.hosts, folder.host.name, &Host::name);
      hosts.push_back(listed == options_.hosts.end() ? folder.host : *listed);
      hosts.back().workdir.clear();
    }
    if (query_ && query_->failures().empty() &&
        std::ranges::equal(hosts, spec_.host_list.hosts, {}, &Host::name, &Host::name)) {
      return;
    }
    query_.reset();
    spec_.id = record_.id;
    spec_.token = random_hex(16);
    spec_.command = {"trun"};
    spec_.host_list.hosts = std::move(hosts);
    spec_.request.gpus_per_rank = 0;
    spec_.timing.host_timeout = options_.host_timeout;
    query_.emplace(spec_, options_.launch, false);
  }

  std::vector<HostOutputs> list() {
    const std::vector<JobFolder> folders = places_of(record_.status);
    const std::vector<Record> later = later_jobs(record_);
    std::map<HostIndex, ToAgent> questions;
    for (HostIndex host{}; host < folders.size(); ++host) {
      const JobFolder& folder = folders[host];
      questions.emplace(
          host, ListOutputs{folder.path, folder.since, next_use_of(folder, later), options_.paths,
                            record_.id, data_folder_of(record_.status, folder.host.name)});
    }
    std::map<HostIndex, Outputs> answers;
    query_->ask(questions, [&](HostIndex host, FromAgent& message) {
      auto* outputs = std::get_if<Outputs>(&message);
      if (outputs == nullptr) return false;
      check_manifest(outputs->files);
      check_manifest(outputs->generation_files);
      answers[host] = std::move(*outputs);
      return true;
    });
    std::vector<HostOutputs> hosts;
    std::vector<Outputs> in_order;
    const auto window =
        static_cast<std::uint32_t>(std::max<std::size_t>(blocks_in_flight / folders.size(), 1));
    for (auto& [host, outputs] : answers) {
      const std::string& name = folders[host].host.name;
      note_findings(name, outputs);
      std::erase_if(outputs.files, [](const FileEntry& file) { return S_ISDIR(file.mode); });
      hosts.push_back({name, std::move(outputs.files), query_->link_to(host, window)});
      in_order.push_back(std::move(outputs));
    }
    // A path that is named is fetched as it is, for as long as its hosts can be reached.
    const bool wants_generation = options_.paths.empty() || !query_->failures().empty();
    generation_ =
        wants_generation ? prefer_generation(record_.status, options_.paths, in_order, hosts) : 0;
    if (generation_ > 0) {
      has_outputs_ = true;
      paths_found_.insert(options_.paths.begin(), options_.paths.end());
    }
    return hosts;
  }

  void note_findings(const std::string& host, const Outputs& outputs) {
    if (outputs.problem) problems_.push_back(formatted("{}: {}", host, outputs.problem->text()));
    if (!outputs.unreadable.empty()) {
      problems_.push_back(formatted("{}: cannot read {}", host, list_some(outputs.unreadable, 3)));
    }
    if (outputs.later_files > 0) {
      say_once(formatted("{}: left out {} that a later job wrote in the same folder", host,
                         count_of(outputs.later_files, "file")));
    }
    paths_found_.insert(outputs.paths_found.begin(), outputs.paths_found.end());
    has_outputs_ = has_outputs_ || !outputs.files.empty();
  }

  void run_round() {
    problems_.clear();
    connect();
    const std::vector<HostOutputs> hosts = list();
    RoundResult round;
    if (has_outputs_) query_->run_beside([&] { round = pull_round(destination(), hosts); });
    for (const auto& [host, reason] : query_->failures()) {
      const std::string text = formatted("{}: {}", spec_.host_list.hosts[host].name, reason.text());
      if (generation_ == 0 || !round.missed.empty()) {
        problems_.push_back(text);
      } else {
        say_once(
            text +
            "\nthe checkpoint is whole without it, but any other file that it wrote is missing");
      }
    }
    for (const std::string& problem : problems_) say_once(problem);
    if (destination_ && problems_.empty()) destination_->discard_stored_content();
    if (!round.is_hidden_from_git && round.files > 0) {
      say_once(
          formatted("{} has a .gitignore of its own, so git may list the pulled files", folder_));
    }
    result_.files += round.files;
    result_.bytes += round.bytes;
    result_.missed = std::move(round.missed);
    if (round.renamed.empty()) return;
    say_once(formatted("files that differ from another of the same name are kept as {}",
                       list_some(round.renamed, 4)));
  }

  Destination& destination() {
    if (destination_) return *destination_;
    if (options_.destination.empty() && !is_folder(results_folder) &&
        make_folders(results_folder, 0777)) {
      replace_file(formatted("{}/.gitignore", results_folder), "*\n");
    }
    if (const auto earlier = destination_.emplace(folder_).switch_to(record_.id)) {
      say_once(
          formatted("{} holds results of job {}, and files of the same name replace them;\n"
                    "trun pull {} fetches those again",
                    printable(folder_), printable(*earlier), printable(*earlier)));
    }
    return *destination_;
  }

  void say_once(const std::string& text) {
    if (said_.insert(text).second) print_note(text);
  }

  void report() {
    if (result_.files > 0) {
      print(formatted("Pulled {} ({}) into {}{}\n", count_of(result_.files, "file"),
                      format_bytes(result_.bytes), printable(folder_, 1000),
                      generation_ == 0
                          ? ""
                          : formatted(", with generation {} of {}", generation_,
                                      printable(place_of_checkpoints(record_.status)))));
    } else if (has_outputs_ && problems_.empty() && result_.missed.empty()) {
      print(printable(folder_, 1000) + " is up to date\n");
    } else if (problems_.empty() && options_.paths.empty() && !has_outputs_) {
      print(formatted("Job {} has written nothing in {}\n", record_.id,
                      describe_folders(record_.status.folders)));
    }
    result_.files = result_.bytes = 0;
  }

  [[nodiscard]] int conclude() const {
    if (!problems_.empty()) {
      print_note("the results are not complete; run trun pull again to fetch the rest");
      return exit_status::host;
    }
    if (!result_.missed.empty()) {
      print_note("these kept changing, and were not fetched: " + list_some(result_.missed, 4));
      return exit_status::host;
    }
    for (const std::string& path : options_.paths) {
      if (paths_found_.contains(path)) continue;
      throw UsageError(
          formatted("no host has {} in {}", quote(path), describe_folders(record_.status.folders)));
    }
    return 0;
  }

  JobFinder& finder_;
  Record record_;
  const PullOptions& options_;
  std::string folder_;
  JobSpec spec_;
  std::optional<HostQuery> query_;
  std::optional<Destination> destination_;
  RoundResult result_;
  bool has_outputs_ = false;
  std::uint32_t generation_ = 0;  ///< The checkpoint folder is taken from this one, unless it is 0.
  std::vector<std::string> problems_;
  std::set<std::string> paths_found_;
  std::set<std::string> said_;
};

}  // namespace

int pull(JobFinder& finder, const Record& record, const PullOptions& options) {
  return Pull(finder, record, options).run();
}

}  // namespace trun
