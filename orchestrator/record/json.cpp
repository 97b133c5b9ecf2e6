#include "orchestrator/record/json.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace trun {
namespace {

using Json = nlohmann::ordered_json;
// Reading needs no order of keys, and an ordered object copies all its values whenever it grows.
using ParsedJson = nlohmann::json;

constexpr std::array<std::string_view, 9> state_names{"queued",     "starting", "running",
                                                      "restarting", "stopping", "succeeded",
                                                      "failed",     "stopped",  "lost"};
constexpr std::array<std::string_view, 5> kind_names{"rank", "timeout", "host", "usage",
                                                     "interrupted"};

/// Bytes that are not UTF-8, which arguments may hold, become U+FFFD.
std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
std::optional<T> optional_at(const ParsedJson& object, const char* key) {
  const ParsedJson& value = object.at(key);
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

template <class Enum>
Enum enum_at(const ParsedJson& object, const char* key, std::span<const std::string_view> names) {
  const auto name = object.at(key).get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(ErrorCode::system, formatted("it is damaged: {} is {}", key, quote(name)));
  }
  return static_cast<Enum>(found - names.begin());
}

Json json_of(const std::optional<Failure>& failure) {
  if (!failure) return nullptr;
  return {{"kind", kind_names.at(static_cast<std::size_t>(failure->kind))},
          {"rank", or_null(failure->rank)},
          {"host", or_null(failure->host)},
          {"reason", failure->reason}};
}

std::optional<Failure> failure_at(const ParsedJson& job, const char* key) {
  const ParsedJson failure = job.value(key, ParsedJson());
  if (failure.is_null()) return std::nullopt;
  return Failure{.kind = enum_at<FailureKind>(failure, "kind", kind_names),
                 .reason = failure.at("reason").get<std::string>(),
                 .rank = optional_at<Rank>(failure, "rank"),
                 .host = optional_at<std::string>(failure, "host")};
}

Json json_of(const JobFolder& folder) {
  const Host& host = folder.host;
  return {{"host", host.name},        {"folder", folder.path}, {"since", folder.since},
          {"local", host.is_local},   {"user", host.user},     {"port", host.port},
          {"identity", host.identity}};
}

JobFolder read_folder(const ParsedJson& json) {
  JobFolder folder;
  json.at("host").get_to(folder.host.name);
  json.at("folder").get_to(folder.path);
  json.at("since").get_to(folder.since);
  json.at("local").get_to(folder.host.is_local);
  json.at("user").get_to(folder.host.user);
  json.at("port").get_to(folder.host.port);
  json.at("identity").get_to(folder.host.identity);
  return folder;
}

Json json_of(const std::optional<CheckpointStatus>& checkpoint) {
  if (!checkpoint) return nullptr;
  Json json{{"generation", checkpoint->generation},
            {"time", checkpoint->time},
            {"bytes", checkpoint->bytes},
            {"hosts", Json::array()},
            {"copies", checkpoint->copies},
            {"best_effort", checkpoint->is_best_effort},
            {"announced", checkpoint->is_announced},
            {"stores", Json::array()}};
  for (const JobFolder& holder : checkpoint->holders) {
    json["hosts"].push_back(holder.host.name);
    json["stores"].push_back(json_of(holder));
  }
  return json;
}

std::optional<CheckpointStatus> read_checkpoint(const ParsedJson& json) {
  if (json.is_null()) return std::nullopt;
  CheckpointStatus checkpoint;
  json.at("generation").get_to(checkpoint.generation);
  json.at("time").get_to(checkpoint.time);
  json.at("bytes").get_to(checkpoint.bytes);
  json.at("copies").get_to(checkpoint.copies);
  checkpoint.is_announced = json.value("announced", false);
  json.at("best_effort").get_to(checkpoint.is_best_effort);
  for (const ParsedJson& holder : json.at("stores"))
    checkpoint.holders.push_back(read_folder(holder));
  return checkpoint;
}

Json json_of(const std::optional<QueueStatus>& queue) {
  if (!queue) return nullptr;
  return {{"position", queue->position}, {"reason", queue->reason}, {"since", queue->since}};
}

Json summary_of(const Record& record) {
  return {{"id", record.id},
          {"name", record.name.empty() ? Json() : Json(record.name)},
          {"state", name_of(record.status.state)},
          {"exit_code", or_null(record.status.exit_code)},
          {"command", record.command},
          {"started", record.started},
          {"world_size", record.world_size},
          {"host_count", record.host_count},
          {"queue", json_of(record.status.queue)}};
}

Json details_of(const Record& record) {
  Json job = summary_of(record);
  job["updated"] = record.updated;
  job["folder"] = record.folder;
  job["launcher"] = {{"host", record.launcher_host}, {"pid", record.launcher_pid}};
  job["attempt"] = record.status.attempt;
  job["waiting"] = nullptr;
  job["failure"] = json_of(record.status.failure);
  job["restarted_after"] = json_of(record.status.restarted_after);
  job["max_log_size"] = or_null(record.log_bytes_max);
  job["stragglers"] = record.status.stragglers;
  job["suspended"] = record.status.suspended;
  job["checkpoint_folder"] =
      record.status.checkpoint_folder.empty() ? Json() : Json(record.status.checkpoint_folder);
  job["checkpoint"] = json_of(record.status.checkpoint);
  job["outputs"] = Json::array();
  for (const JobFolder& folder : record.status.folders) job["outputs"].push_back(json_of(folder));
  if (const auto& tasks = record.status.tasks) {
    job["tasks"] = {{"succeeded", tasks->succeeded},
                    {"failed", tasks->failed},
                    {"running", tasks->running},
                    {"total", or_null(tasks->total)}};
  }
  if (const auto& waiting = record.status.waiting) {
    job["waiting"] = {{"name", waiting->name},
                      {"description", waiting->description},
                      {"seconds", std::chrono::duration<double>(waiting->waited).count()},
                      {"missing", waiting->missing},
                      {"details", waiting->details}};
  }
  return job;
}

Json ranks_of(const Record& record) {
  constexpr std::size_t keys_max = 14;
  Json ranks = Json::array();
  for (const RankStatus& rank : record.status.ranks) {
    Json& entry = ranks.emplace_back(Json::object());
    entry.get_ref<Json::object_t&>().reserve(keys_max);
    entry["rank"] = ranks.size() - 1;
    entry["host"] = rank.host;
    entry["pid"] = or_null(rank.pid);
    entry["state"] = name_of(rank.state);
    entry["exit_code"] = or_null(rank.exit_code);
    entry["role"] = rank.role.empty() ? Json() : Json(rank.role);
    entry["role_rank"] = rank.index_in_role;
    entry["wait_percent"] = or_null(rank.wait_percent);
    if (rank.last_output) {
      entry["last_line"] = last_line(rank.tail);
      entry["last_line_seconds"] =
          std::chrono::duration<double>(elapsed(*rank.last_output, Clock::now())).count();
    }
    if (const auto& usage = rank.usage) {
      entry["cpu_percent"] = usage->cpu_percent;
      entry["memory_bytes"] = usage->memory_bytes;
      entry["gpu_percent"] = or_null(usage->gpu_percent);
      entry["gpu_memory_bytes"] = or_null(usage->gpu_memory_bytes);
    }
  }
  return ranks;
}

template <class Result>
Result parse_versioned(std::string_view text, Result (*read)(const ParsedJson&)) {
  try {
    const ParsedJson json = ParsedJson::parse(text);
    const int version = json.at("version").get<int>();
    if (version > record_version) {
      throw Error(ErrorCode::system,
                  formatted("it has format version {}, and this trun reads up to {}; upgrade trun",
                            version, record_version));
    }
    return read(json);
  } catch (const ParsedJson::exception& error) {
    const std::string_view what = error.what();
    throw Error(ErrorCode::system, "it is damaged:" + printable(what.substr(what.find(']') + 1)));
  }
}

Record read_job(const ParsedJson& job) {
  Record record;
  job.at("id").get_to(record.id);
  record.name = optional_at<std::string>(job, "name").value_or("");
  job.at("command").get_to(record.command);
  job.at("folder").get_to(record.folder);
  job.at("launcher").at("host").get_to(record.launcher_host);
  job.at("launcher").at("pid").get_to(record.launcher_pid);
  job.at("started").get_to(record.started);
  job.at("updated").get_to(record.updated);
  job.at("world_size").get_to(record.world_size);
  job.at("host_count").get_to(record.host_count);
  if (job.contains("max_log_size"))
    record.log_bytes_max = optional_at<std::uint64_t>(job, "max_log_size");
  JobStatus& status = record.status;
  status.state = enum_at<State>(job, "state", state_names);
  status.exit_code = optional_at<int>(job, "exit_code");
  job.at("attempt").get_to(status.attempt);
  if (const ParsedJson& waiting = job.at("waiting"); !waiting.is_null()) {
    status.waiting = {.name = waiting.at("name").get<std::string>(),
                      .description = waiting.at("description").get<std::string>(),
                      .waited = duration_of_seconds(waiting.at("seconds").get<double>()),
                      .missing = waiting.at("missing").get<std::vector<Rank>>(),
                      .details = waiting.value("details", "")};
  }
  status.failure = failure_at(job, "failure");
  status.restarted_after = failure_at(job, "restarted_after");
  status.suspended = job.value("suspended", false);
  for (const ParsedJson& folder : job.value("outputs", ParsedJson::array())) {
    status.folders.push_back(read_folder(folder));
  }
  if (job.contains("checkpoint")) {
    status.checkpoint_folder = optional_at<std::string>(job, "checkpoint_folder").value_or("");
    status.checkpoint = read_checkpoint(job.at("checkpoint"));
  }
  if (job.contains("log_hosts")) job.at("log_hosts").get_to(status.log_hosts);
  if (const ParsedJson queue = job.value("queue", ParsedJson()); !queue.is_null()) {
    status.queue = {queue.at("position").get<std::uint32_t>(),
                    queue.at("reason").get<std::string>(), queue.at("since").get<double>()};
  }
  status.stragglers = job.value("stragglers", std::vector<Rank>());
  status.attempt_started = job.value("attempt_started", 0.0);
  status.ticket = job.value("ticket", std::uint64_t{0});
  record.via_openssh = job.value("via_openssh", false);
  record.has_transcripts = job.value("transcripts", 0) == 1;
  record.via_exec = job.value("via_exec", std::vector<std::string>());
  if (const auto tasks = job.find("tasks"); tasks != job.end()) {
    status.tasks = {
        tasks->at("succeeded").get<std::uint64_t>(), tasks->at("failed").get<std::uint64_t>(),
        tasks->at("running").get<std::uint64_t>(), optional_at<std::uint64_t>(*tasks, "total")};
  }
  return record;
}

std::vector<RankStatus> read_ranks(const ParsedJson& file) {
  std::vector<RankStatus> ranks;
  for (const ParsedJson& rank : file.at("ranks")) {
    ranks.push_back({.host = rank.at("host").get<std::string>(),
                     .state = enum_at<State>(rank, "state", state_names),
                     .pid = optional_at<int>(rank, "pid"),
                     .exit_code = optional_at<int>(rank, "exit_code"),
                     .tail = rank.value("last_line", "")});
    if (rank.contains("role"))
      ranks.back().role = optional_at<std::string>(rank, "role").value_or("");
    ranks.back().index_in_role =
        rank.value("role_rank", static_cast<std::uint32_t>(ranks.size() - 1));
    if (rank.contains("wait_percent"))
      ranks.back().wait_percent = optional_at<std::uint32_t>(rank, "wait_percent");
    if (rank.contains("last_line_seconds")) {
      ranks.back().last_output =
          Clock::now() - duration_of_seconds(rank.at("last_line_seconds").get<double>());
    }
    if (!rank.contains("cpu_percent")) continue;
    ranks.back().usage = {.cpu_percent = rank.at("cpu_percent").get<std::uint32_t>(),
                          .memory_bytes = rank.at("memory_bytes").get<std::uint64_t>(),
                          .gpu_percent = optional_at<std::uint32_t>(rank, "gpu_percent"),
                          .gpu_memory_bytes = optional_at<std::uint64_t>(rank, "gpu_memory_bytes")};
  }
  return ranks;
}

AttemptEnd read_attempt_end(const ParsedJson& file) {
  return {failure_at(file, "failure"), file.value("concluded", false), file.value("started", 0.0),
          file.value("updated", 0.0)};
}

}  // namespace

std::string_view name_of(State state) { return state_names.at(static_cast<std::size_t>(state)); }

std::string job_file_text(const Record& record) {
  Json job{{"version", record_version}};
  job.update(details_of(record));
  if (!record.status.log_hosts.empty()) job["log_hosts"] = record.status.log_hosts;
  job["attempt_started"] = record.status.attempt_started;
  job["ticket"] = record.status.ticket;
  job["via_openssh"] = record.via_openssh;
  job["via_exec"] = record.via_exec;
  if (record.has_transcripts) job["transcripts"] = 1;
  return text_of(job);
}

std::string ranks_file_text(const Record& record) {
  const JobStatus& status = record.status;
  return text_of({{"version", record_version},
                  {"started", status.attempt_started},
                  {"updated", record.updated},
                  {"failure", json_of(status.verdict ? status.verdict : status.failure)},
                  {"concluded", status.verdict.has_value() || has_ended(status.state)},
                  {"ranks", ranks_of(record)}});
}

Record parse_job_file(std::string_view text) { return parse_versioned(text, read_job); }

std::vector<RankStatus> parse_ranks_file(std::string_view text) {
  return parse_versioned(text, read_ranks);
}

AttemptEnd parse_attempt_end(std::string_view text) {
  return parse_versioned(text, read_attempt_end);
}

std::string submission_file_text(const Submission& submission) {
  Json hosts = Json::array();
  for (const Host& host : submission.hosts) hosts.push_back(json_of(JobFolder{host, ""}));
  return text_of({{"version", submission_version},
                  {"head", submission.head},
                  {"term", submission.term},
                  {"serial", submission.serial},
                  {"hosts", hosts},
                  {"voters", submission.voters},
                  {"own_folder", submission.own_folder},
                  {"final", submission.is_final}});
}

Submission parse_submission_file(std::string_view text) {
  static_assert(submission_version == record_version);
  return parse_versioned<Submission>(text, [](const ParsedJson& json) {
    Submission submission;
    json.at("head").get_to(submission.head);
    json.at("term").get_to(submission.term);
    json.at("serial").get_to(submission.serial);
    for (const ParsedJson& host : json.at("hosts"))
      submission.hosts.push_back(read_folder(host).host);
    json.at("voters").get_to(submission.voters);
    json.at("own_folder").get_to(submission.own_folder);
    json.at("final").get_to(submission.is_final);
    return submission;
  });
}

std::string status_json(const Record& record, std::span<const std::optional<Failure>> attempts) {
  Json job = details_of(record);
  job["head"] = record.submission ? Json(record.submission->head) : Json();
  if (const auto& submission = record.submission) {
    job["voters"] = submission->voters;
    job["stale"] = submission->may_be_outdated();
    job["trouble"] = submission->lacks_head ? Json(describe_lack_of_head(record)) : Json();
  }
  Json& listed = job["attempts"] = Json::array();
  for (const std::optional<Failure>& failure : attempts) {
    listed.push_back({{"attempt", listed.size()}, {"failure", json_of(failure)}});
  }
  job["ranks"] = ranks_of(record);
  return text_of(job);
}

std::string job_list_json(std::span<const Record> records) {
  Json jobs = Json::array();
  for (const Record& record : records) {
    jobs.push_back(summary_of(record));
    if (record.submission) jobs.back()["stale"] = record.submission->may_be_outdated();
  }
  return text_of({{"jobs", jobs}});
}

std::string plan_json(const Plan& plan) {
  Json ranks = Json::array();
  for (Rank rank{}; rank < plan.world_size(); ++rank) {
    if (plan.role_of(rank).is_single) continue;
    ranks.push_back({{"rank", plan.ranks[rank].index_in_role},
                     {"host", plan.node_of(rank).name},
                     {"local_rank", plan.ranks[rank].slot},
                     {"node_rank", plan.ranks[rank].node},
                     {"gpus", plan.gpus_of(rank)}});
    if (!plan.worlds.empty()) ranks.back()["role"] = plan.role_of(rank).name;
  }
  return text_of({{"world_size", ranks.size()}, {"ranks", ranks}});
}

}  // namespace trun
