#include "orchestrator/client/record_poll.hpp"

#include <algorithm>

#include "base/descriptor.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/copies.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

constexpr Duration head_start = 700ms;
constexpr Duration stragglers_wait = 1500ms;

std::optional<Submission> submission_in(const RecordCopy& copy) {
  if (!copy.files.contains("submission.json") || !copy.files.contains("job.json"))
    return std::nullopt;
  return parse_submission_file(copy.files.at("submission.json"));
}

bool is_settled(const JobNews& news) {
  return news.head() || std::ranges::any_of(news.copies, [](const auto& item) {
           const auto submission = submission_in(item.second);
           return submission && submission->is_final;
         });
}

/// Of equally new copies, a live voter's is the better, and then that of one which has given up.
auto merit_of(const RecordCopy& copy) {
  const Submission submission = submission_in(copy).value_or(Submission{});
  const bool has_end =
      submission.term > 0 && has_ended(parse_job_file(copy.files.at("job.json")).status.state);
  return std::tuple(submission.is_final, submission.term, submission.serial, copy.role, has_end);
}

}  // namespace

std::optional<HostIndex> JobNews::head() const {
  for (const auto& [host, copy] : copies) {
    if (copy.role == VoterRole::head) return host;
  }
  return std::nullopt;
}

void poll_hosts(HostCalls& calls, std::map<std::string, JobNews>& jobs, Duration patience) {
  std::set<std::pair<HostIndex, std::string>> asked;
  std::size_t awaited = 0;
  bool has_answer = false;
  const auto ask = [&](std::size_t hosts_of_each) {
    std::map<HostIndex, ReadRecords> questions;
    for (const auto& [job, news] : jobs) {
      for (std::size_t at = 0; at < std::min(hosts_of_each, news.hosts.size()) && !is_settled(news);
           ++at) {
        if (asked.emplace(news.hosts[at], job).second)
          questions[news.hosts[at]].jobs[job] = news.first_attempt;
      }
    }
    for (auto& [index, question] : questions) {
      ++awaited;
      calls.ask(index, std::move(question), [&, host = index](std::optional<FromAgent> answer) {
        --awaited;
        if (!answer) return;
        for (auto& [job, copy] : std::get<RecordCopies>(*answer).jobs) {
          has_answer = has_answer || !copy.files.empty();
          if (jobs.contains(job)) jobs.at(job).copies[host] = std::move(copy);
        }
      });
    }
  };
  const auto is_done = [&] {
    return awaited == 0 ||
           std::ranges::all_of(jobs, [](const auto& item) { return is_settled(item.second); });
  };
  const Instant deadline = Clock::now() + patience;
  ask(1);
  calls.wait(std::min(deadline, Clock::now() + head_start), is_done);
  ask(SIZE_MAX);
  calls.wait(deadline, [&] { return has_answer || is_done(); });
  calls.wait(std::min(deadline, Clock::now() + stragglers_wait), is_done);
  calls.forget();
}

Record take_news(const std::string& job, const JobNews& news) {
  const auto best = std::ranges::max_element(
      news.copies, {}, [](const auto& item) { return merit_of(item.second); });
  const std::optional<Submission> told =
      best == news.copies.end() ? std::nullopt : submission_in(best->second);
  const auto stored_text = read_file(RecordPaths(job).submission_file(), SIZE_MAX);
  const Submission stored = stored_text ? parse_submission_file(*stored_text) : Submission{};
  const bool is_news = told && (told->is_final || std::pair(told->term, told->serial) >=
                                                      std::pair(stored.term, stored.serial));
  if (is_news) store_record_files(job, best->second.files);

  Record record = find_record(job);
  Submission& submission = record.submission.value();
  if (submission.is_final) return record;
  VoterRole liveliest = VoterRole::gone;
  for (const auto& [host, copy] : news.copies) liveliest = std::max(liveliest, copy.role);
  if (const auto head = news.head()) take_live_ranks(record, news.copies.at(*head).live_ranks);
  submission.lacks_head = liveliest == VoterRole::headless;
  submission.is_stale = liveliest < VoterRole::headless && !has_ended(record.status.state);
  submission.is_head_silent = liveliest == VoterRole::follower && !has_ended(record.status.state);
  // The hosts that have not answered could not even keep a head that they had.
  const std::size_t unknown =
      submission.hosts.size() - std::min(submission.hosts.size(), news.copies.size());
  if (liveliest != VoterRole::gone || news.copies.empty() ||
      (unknown > 0 && 2 * unknown >= submission.voters.size())) {
    return record;
  }
  submission.is_stale = false;
  submission.is_final = true;
  end_without_head(record, record.status.state == State::stopped ? State::stopped : State::lost);
  return record;
}

}  // namespace trun
