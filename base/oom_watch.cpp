#include "base/oom_watch.hpp"

#include <algorithm>
#include <optional>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t kernel_file_bytes_max = std::size_t{256} << 10;

std::optional<std::uint64_t> oom_kills_in(const std::string& path) {
  const std::string text = read_file(path, kernel_file_bytes_max).value_or("");
  const auto words = split_words(text);
  const auto label = std::ranges::find(words, "oom_kill");
  return words.end() - label >= 2 ? parse_unsigned(label[1]) : std::nullopt;
}

std::string find_oom_counter() {
  const std::string groups = read_file("/proc/self/cgroup", kernel_file_bytes_max).value_or("");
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

}  // namespace trun
