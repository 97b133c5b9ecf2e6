#include "worker/pool/command_tasks/task_result.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "transport/protocol/command_tasks.hpp"

namespace trun {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json, Json::error_handler_t on_bad_text) {
  return json.dump(-1, ' ', false, on_bad_text);
}

bool is_utf8(const std::string& text) {
  return text_of(text, Json::error_handler_t::replace) ==
         text_of(text, Json::error_handler_t::ignore);
}

}  // namespace

std::string result_line(const TaskResult& result) {
  const TaskReport& report = result.report;
  Json line{{"task", result.task},           {"host", result.host},
            {"exit_code", report.exit_code}, {"stdout", report.out},
            {"stderr", report.err},          {"seconds", result.seconds},
            {"attempts", result.attempts},   {"version", task_result_version},
            {"number", result.number}};
  if (!report.error.empty()) line["error"] = report.error;
  if (report.truncated) line["truncated"] = true;
  if (!is_utf8(result.task)) line["task_hex"] = to_hex(result.task);
  return text_of(line, Json::error_handler_t::replace) + "\n";
}

}  // namespace trun
