#include "orchestrator/record/json.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "transport/text.hpp"

namespace trun {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 8> state_names{
    "starting", "running", "restarting", "stopping", "succeeded", "failed", "stopped", "lost"};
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
std::optional<T> optional_at(const Json& object, const char* key) {
  const Json& value = object.at(key);
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

template <class Enum>
Enum enum_at(const Json& object, const char* key, std::span<const std::string_view> names) {
  const auto name = object.at(key).get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(exit_status::host, formatted("it is damaged: {} is {}", key, quote(name)));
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

std::optional<Failure> failure_at(const Json& job, const char* key) {
  const Json failure = job.value(key, Json());
  if (failure.is_null()) return std::nullopt;
  return Failure{.kind = enum_at<FailureKind>(failure, "kind", kind_names),
                 .reason = failure.at("reason").get<std::string>(),
                 .rank = optional_at<Rank>(failure, "rank"),
                 .host = optional_at<std::string>(failure, "host")};
}

Json summary_of(const Record& record) {
  return {{"id", record.id},
          {"name", record.name.empty() ? Json() : Json(record.name)},
          {"state", name_of(record.status.state)},
          {"exit_code", or_null(record.status.exit_code)},
          {"command", record.command},
          {"started", record.started},
          {"world_size", record.world_size},
          {"host_count", record.host_count}};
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
  job["suspended"] = record.status.suspended;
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
                      {"missing", waiting->missing}};
  }
  return job;
}

Json ranks_of(const Record& record) {
  Json ranks = Json::array();
  for (const RankStatus& rank : record.status.ranks) {
    ranks.push_back({{"rank", ranks.size()},
                     {"host", rank.host},
                     {"pid", or_null(rank.pid)},
                     {"state", name_of(rank.state)},
                     {"exit_code", or_null(rank.exit_code)}});
    Json& entry = ranks.back();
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
Result parse_versioned(std::string_view text, Result (*read)(const Json&)) {
  try {
    const Json json = Json::parse(text);
    const int version = json.at("version").get<int>();
    if (version > record_version) {
      throw Error(exit_status::host,
                  formatted("it has format version {}, and this trun reads up to {}; upgrade trun",
                            version, record_version));
    }
    return read(json);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw Error(exit_status::host, "it is damaged:" + printable(what.substr(what.find(']') + 1)));
  }
}

Record read_job(const Json& job) {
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
  JobStatus& status = record.status;
  status.state = enum_at<State>(job, "state", state_names);
  status.exit_code = optional_at<int>(job, "exit_code");
  job.at("attempt").get_to(status.attempt);
  if (const Json& waiting = job.at("waiting"); !waiting.is_null()) {
    status.waiting = {.name = waiting.at("name").get<std::string>(),
                      .description = waiting.at("description").get<std::string>(),
                      .waited = duration_of_seconds(waiting.at("seconds").get<double>()),
                      .missing = waiting.at("missing").get<std::vector<Rank>>()};
  }
  status.failure = failure_at(job, "failure");
  status.restarted_after = failure_at(job, "restarted_after");
  status.suspended = job.value("suspended", false);
  if (const auto tasks = job.find("tasks"); tasks != job.end()) {
    status.tasks = {
        tasks->at("succeeded").get<std::uint64_t>(), tasks->at("failed").get<std::uint64_t>(),
        tasks->at("running").get<std::uint64_t>(), optional_at<std::uint64_t>(*tasks, "total")};
  }
  return record;
}

std::vector<RankStatus> read_ranks(const Json& file) {
  std::vector<RankStatus> ranks;
  for (const Json& rank : file.at("ranks")) {
    ranks.push_back({.host = rank.at("host").get<std::string>(),
                     .state = enum_at<State>(rank, "state", state_names),
                     .pid = optional_at<int>(rank, "pid"),
                     .exit_code = optional_at<int>(rank, "exit_code"),
                     .tail = rank.value("last_line", "")});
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

}  // namespace

std::string_view name_of(State state) { return state_names.at(static_cast<std::size_t>(state)); }

std::string job_file_text(const Record& record) {
  Json job{{"version", record_version}};
  job.update(details_of(record));
  return text_of(job);
}

std::string ranks_file_text(const Record& record) {
  return text_of({{"version", record_version},
                  {"ranks", ranks_of(record)},
                  {"failure", json_of(record.status.failure)}});
}

Record parse_job_file(std::string_view text) { return parse_versioned(text, read_job); }

std::vector<RankStatus> parse_ranks_file(std::string_view text) {
  return parse_versioned(text, read_ranks);
}

std::string status_json(const Record& record) {
  Json job = details_of(record);
  job["ranks"] = ranks_of(record);
  return text_of(job);
}

std::string job_list_json(std::span<const Record> records) {
  Json jobs = Json::array();
  for (const Record& record : records) jobs.push_back(summary_of(record));
  return text_of({{"jobs", jobs}});
}

std::string plan_json(const Plan& plan) {
  Json ranks = Json::array();
  for (Rank rank = 0; rank < plan.world_size(); ++rank) {
    ranks.push_back({{"rank", rank},
                     {"host", plan.node_of(rank).name},
                     {"local_rank", plan.ranks[rank].local_rank},
                     {"node_rank", plan.ranks[rank].node},
                     {"gpus", plan.gpus_of(rank)}});
  }
  return text_of({{"world_size", plan.world_size()}, {"ranks", ranks}});
}

}  // namespace trun
