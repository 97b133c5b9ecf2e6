#include "orchestrator/client/job_finder.hpp"

#include <algorithm>
#include <thread>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/copies.hpp"

namespace trun {
namespace {

constexpr Duration listing_patience = 2s;
// At a job's end its logs are copied unasked, unless more than this is missing.
constexpr std::uint64_t unasked_log_bytes_max = std::uint64_t{64} << 20;

bool may_change(const Record& record) { return record.submission && !record.submission->is_final; }

std::string marker_of(const Record& record, std::uint32_t attempt) {
  return formatted("{}/{}", RecordPaths(record.id).attempt_folder(attempt), whole_logs_marker);
}

/// A voter on this machine keeps the record up to date by itself.
bool is_kept_here(Record& record) {
  const VoterRole role = role_of_voter(record.id);
  if (role < VoterRole::headless) return false;
  record.submission.value().lacks_head = role == VoterRole::headless;
  return true;
}

}  // namespace

DialOptions dial_for(const Record& record, DialOptions dial) {
  if (dial.via == Via::automatic && !record.via_exec.empty()) {
    dial.via = Via::exec;
    dial.exec_words = record.via_exec;
  } else if (dial.via == Via::automatic && record.via_openssh) {
    dial.via = Via::ssh;
  }
  return dial;
}

HostCalls& JobFinder::calls(const Record* record) {
  if (!calls_) calls_.emplace(record != nullptr ? dial_for(*record, reach_.dial) : reach_.dial);
  return *calls_;
}

HostIndex JobFinder::index_of(const Record& record, const Host& host) {
  const auto listed = std::ranges::find(reach_.hosts, host.name, &Host::name);
  return calls(&record).index_of(listed == reach_.hosts.end() ? host : *listed);
}

JobNews JobFinder::empty_news(const Record& record) {
  JobNews news{.first_attempt = record.status.attempt};
  const Submission& submission = record.submission.value();
  for (const Host& host : submission.hosts) {
    news.hosts.insert(host.name == submission.head ? news.hosts.begin() : news.hosts.end(),
                      index_of(record, host));
  }
  // Another machine may know the same hosts by other names.
  for (const Host& host : reach_.hosts) {
    const bool is_known = std::ranges::count(submission.hosts, host.name, &Host::name) > 0;
    if (!is_known && holders_[record.id].contains(host.name))
      news.hosts.push_back(index_of(record, host));
  }
  return news;
}

void JobFinder::discover() {
  if (std::exchange(has_discovered_, true) || reach_.hosts.empty()) return;
  HostCalls& hosts = calls(nullptr);
  std::map<std::string, JobNews> found;
  std::set<HostIndex> awaited;
  std::set<HostIndex> unanswered;
  for (const Host& listed : reach_.hosts) {
    const HostIndex host = hosts.index_of(listed);
    awaited.insert(host);
    unanswered.insert(host);
    hosts.ask(host, ReadRecords{}, [&, host](std::optional<FromAgent> answer) {
      awaited.erase(host);
      if (!answer) return;
      unanswered.erase(host);
      for (auto& [job, copy] : std::get<RecordCopies>(*answer).jobs) {
        found[job].copies[host] = std::move(copy);
        holders_[job].insert(hosts.host(host).name);
      }
    });
  }
  hosts.wait(Instant::max(), [&] { return awaited.empty() || !found.empty(); });
  hosts.wait(Clock::now() + listing_patience, [&] { return awaited.empty(); });
  hosts.forget();
  for (const HostIndex host : unanswered) {
    print_note(formatted("{}: {}", hosts.host(host).name, first_line(hosts.failure_of(host))));
  }
  for (const auto& [job, news] : found) static_cast<void>(take_news(job, news));
}

Record JobFinder::find(const std::string& reference, Ranks ranks) {
  discover();
  Record record = find_record(reference);
  if (!may_change(record) || is_kept_here(record)) {
    if (ranks == Ranks::live) refresh_ranks(record);
    return record;
  }
  std::map<std::string, JobNews> jobs{{record.id, empty_news(record)}};
  poll_hosts(calls(&record), jobs, reach_.dial.connect_timeout + 1s);
  record = take_news(record.id, news_[record.id] = std::move(jobs.begin()->second));
  if (!may_change(record)) fetch_logs(record, 0, record.status.attempt, unasked_log_bytes_max);
  return record;
}

RecordListing JobFinder::list() {
  discover();
  RecordListing listing = list_records();
  std::map<std::string, JobNews> jobs;
  for (Record& record : listing.records) {
    if (may_change(record) && !is_kept_here(record)) jobs[record.id] = empty_news(record);
  }
  if (jobs.empty()) return listing;
  poll_hosts(calls(nullptr), jobs, listing_patience);
  for (Record& record : listing.records) {
    if (!jobs.contains(record.id)) continue;
    try {
      record = take_news(record.id, news_[record.id] = std::move(jobs.at(record.id)));
      if (!may_change(record)) fetch_logs(record, 0, record.status.attempt, unasked_log_bytes_max);
    } catch (const Error& error) {
      listing.failures.push_back(error.text());
    }
  }
  return listing;
}

void JobFinder::pause(Duration time) {
  if (calls_) {
    calls_->wait(Clock::now() + time, [] { return false; });
  } else {
    std::this_thread::sleep_for(time);
  }
}

std::vector<std::string> JobFinder::fetch_logs(const Record& record, std::uint32_t first,
                                               std::uint32_t last, std::uint64_t bytes_max) {
  const std::map<std::uint32_t, std::string>& log_hosts = record.status.log_hosts;
  std::map<std::string, std::vector<std::uint32_t>> attempts_by_host;
  for (std::uint32_t attempt = first; attempt <= last && !log_hosts.empty(); ++attempt) {
    const auto later = log_hosts.upper_bound(attempt);
    if (later == log_hosts.begin() || is_regular_file(marker_of(record, attempt))) continue;
    attempts_by_host[std::prev(later)->second].push_back(attempt);
  }
  std::vector<std::string> notes;
  for (const auto& [name, attempts] : attempts_by_host) {
    const std::vector<Host>& hosts = record.submission.value().hosts;
    const auto login = std::ranges::find(hosts, name, &Host::name);
    if (login == hosts.end()) continue;
    const HostIndex host = index_of(record, *login);
    // Logs that nobody has asked for are not worth a wait for a host that may be down.
    const bool is_likely_down = bytes_max != UINT64_MAX && !news_[record.id].copies.contains(host);
    if (is_likely_down || fetch_from(host, record, attempts, bytes_max)) continue;
    notes.push_back(formatted("the logs of {} {} are on {}, and may be missing here: {}",
                              attempts.size() == 1 ? "attempt" : "attempts",
                              format_ranges(attempts), name,
                              first_line(calls(&record).failure_of(host))));
  }
  return notes;
}

bool JobFinder::fetch_from(HostIndex host, const Record& record,
                           const std::vector<std::uint32_t>& attempts, std::uint64_t bytes_max) {
  // A rank that floods must not keep the reader from what has come so far.
  for (std::uint64_t left = UINT64_MAX; left > 0;) {
    const auto answer = calls(&record).call(host, request_for_logs(record.id, attempts));
    if (!answer || !std::get<LogPieces>(*answer).has_record) return false;
    const auto& logs = std::get<LogPieces>(*answer);
    store_log_pieces(record.id, logs.pieces);
    if (logs.bytes_left > bytes_max || logs.bytes_left >= std::exchange(left, logs.bytes_left))
      return true;
  }
  // The last lines of an attempt may reach the disk after the news of the next one.
  if (may_change(record)) return true;
  for (const std::uint32_t attempt : attempts) replace_file(marker_of(record, attempt), "");
  return true;
}

std::optional<std::string> JobFinder::ask_head(const Record& record, const std::string& request) {
  if (role_of_voter(record.id) == VoterRole::head) return ask_job({record.id, request}).text;
  if (!news_[record.id].head()) {
    std::map<std::string, JobNews> jobs{{record.id, empty_news(record)}};
    poll_hosts(calls(&record), jobs, reach_.dial.connect_timeout + 1s);
    news_[record.id] = std::move(jobs.begin()->second);
  }
  const std::optional<HostIndex> head = news_[record.id].head();
  const auto answer = head ? calls(&record).call(*head, AskJob{record.id, request}) : std::nullopt;
  return answer ? std::get<JobAnswer>(*answer).text : std::nullopt;
}

bool JobFinder::stop(const Record& record) {
  const AskJob request{record.id, std::string(control::stop)};
  bool is_told = ask_job(request).text.has_value();
  for (const auto& [host, copy] : news_[record.id].copies) {
    if (copy.role < VoterRole::headless) continue;
    const auto answer = calls(&record).call(host, request);
    is_told = is_told || (answer && std::get<JobAnswer>(*answer).text);
  }
  return is_told;
}

}  // namespace trun
