#include "orchestrator/agent/inspect/hook_answers.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace trun {
namespace {

using HookJson = nlohmann::json;

/// Hosts keep the same file in different folders, and equal stacks must read alike.
std::string frame_line(std::string_view function, std::string_view file, std::string_view line) {
  constexpr std::string_view packages = "-packages/";
  const std::size_t in_package = file.rfind(packages);
  file.remove_prefix(in_package == std::string_view::npos ? file.rfind('/') + 1
                                                          : in_package + packages.size());
  return formatted("{} ({}:{})\n", printable(function, 80), printable(file, 100), line);
}

std::optional<TorchCall> call_at(const HookJson& group, const char* key) {
  if (!group.contains(key)) return std::nullopt;
  const HookJson& call = group.at(key);
  return TorchCall{printable(call.at("operation").get<std::string>(), 60),
                   printable(call.at("sizes").get<std::string>()),
                   call.at("sequence").get<std::uint64_t>(), call.at("began").get<std::int64_t>()};
}

TorchGroup read_group(const HookJson& group) {
  return {.name = printable(group.at("name").get<std::string>()),
          .description = printable(group.at("description").get<std::string>(), 60),
          .runs = group.at("runs").get<std::vector<std::uint32_t>>(),
          .uses_p2p = group.at("uses_p2p").get<bool>(),
          .latest = call_at(group, "latest"),
          .open = call_at(group, "open"),
          .sequences = group.value("sequences", std::vector<std::uint64_t>()),
          .times = group.value("times", std::vector<std::int64_t>()),
          .kinds = group.value("kinds", std::vector<std::uint32_t>())};
}

}  // namespace

std::optional<HookAnswer> parse_hook_answer(std::string_view line) try {
  if (!line.starts_with('{')) return std::nullopt;
  const HookJson json = HookJson::parse(line);
  HookAnswer answer{json.value("thread", 0), json.contains("finished")};
  answer.store = json.value("store", "");
  TorchState& state = answer.state;
  state.finished = json.value("finished", std::uint64_t{0});
  state.asked_at = json.value("asked_at", std::int64_t{0});
  state.answered_at = json.value("answered_at", std::int64_t{0});
  if (json.contains("groups")) {
    auto& groups = state.groups.emplace();
    for (const HookJson& group : json.at("groups")) groups.push_back(read_group(group));
  }
  for (const HookJson& frame : json.value("frames", HookJson::array())) {
    state.frames += frame_line(frame.at(0).get<std::string>(), frame.at(1).get<std::string>(),
                               std::to_string(frame.at(2).get<int>()));
  }
  return answer;
} catch (const HookJson::exception&) {
  return HookAnswer{};  // A file's name may be no valid text.
}

/// A frame reads like `  File "a.py", line 3 in main`, and the main thread comes last.
std::string frames_in_dump(std::string_view dump) {
  constexpr std::string_view start = "  File \"";
  constexpr std::string_view middle = "\", line ";
  constexpr std::string_view before_name = " in ";
  std::string frames;
  for (const std::string_view line : split(dump, '\n')) {
    if (line.ends_with("(most recent call first):")) frames.clear();
    const std::size_t file_end = line.rfind(middle);
    const std::size_t name = line.find(before_name, file_end);
    if (!line.starts_with(start) || file_end < start.size() || name == std::string_view::npos)
      continue;
    const std::size_t number = file_end + middle.size();
    frames += frame_line(line.substr(name + before_name.size()),
                         line.substr(start.size(), file_end - start.size()),
                         printable(line.substr(number, name - number), 10));
  }
  return frames;
}

}  // namespace trun
