#include "orchestrator/agent/post_mortem.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "transport/descriptor.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t file_bytes_max = std::size_t{256} << 10;

std::optional<std::uint64_t> oom_kills_in(const std::string& path) {
  const std::string text = read_file(path, file_bytes_max).value_or("");
  const auto words = split_words(text);
  const auto label = std::ranges::find(words, "oom_kill");
  return words.end() - label >= 2 ? parse_unsigned(label[1]) : std::nullopt;
}

std::string find_oom_counter() {
  const std::string groups = read_file("/proc/self/cgroup", file_bytes_max).value_or("");
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 3 || (fields[1] != "memory" && !fields[1].empty())) continue;
    std::string path = fields[1].empty()
                           ? formatted("/sys/fs/cgroup{}/memory.events", fields[2])
                           : formatted("/sys/fs/cgroup/memory{}/memory.oom_control", fields[2]);
    if (oom_kills_in(path)) return path;
  }
  return "/proc/vmstat";
}

}  // namespace

OomWatch::OomWatch() : path_(find_oom_counter()), newer_(count()), older_(newer_) {}

std::uint64_t OomWatch::count() const { return oom_kills_in(path_).value_or(0); }

std::optional<std::string> read_error_file(const std::string& path) {
  using Json = nlohmann::ordered_json;
  const auto text = is_regular_file(path) ? read_file(path, file_bytes_max) : std::nullopt;
  if (!text) return std::nullopt;
  const Json file = Json::parse(*text, nullptr, false);
  for (const char* place : {"/message/extraInfo/py_callstack", "/message/message", "/message"}) {
    const Json::json_pointer pointer(place);
    if (file.contains(pointer) && file[pointer].is_string())
      return file[pointer].get<std::string>();
  }
  return std::nullopt;
}

}  // namespace trun
