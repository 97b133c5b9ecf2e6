#include "orchestrator/hosts/load.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/hosts/host_collector.hpp"
#include "orchestrator/hosts/host_file.hpp"

namespace trun {
namespace {

bool looks_like_file(const std::string& text) {
  static constexpr std::array endings{".toml", ".tml",  ".txt", ".yaml",    ".yml",    ".json",
                                      ".conf", ".cfg",  ".ini", ".list",    ".lst",    ".csv",
                                      "hosts", "nodes", "file", "hostlist", "machines"};
  const std::string lower = lowercase(text);
  if (contains(text, "/")) return true;
  return text.find_first_of(",:@") == std::string::npos &&
         std::ranges::any_of(endings, [&](const char* ending) { return lower.ends_with(ending); });
}

}  // namespace

HostList load_hosts(const std::string& file_or_list, const std::string& home) {
  if (looks_like_file(file_or_list) || is_regular_file(file_or_list)) {
    const std::string path =
        file_or_list.starts_with("~/") ? home + file_or_list.substr(1) : file_or_list;
    const auto text = read_file(path, host_file_bytes_max);
    if (text) return parse_host_file(*text, path, home);
    const std::string reason = errno == EFBIG
                                   ? "it is over the limit of " + format_bytes(host_file_bytes_max)
                                   : errno_text(errno);
    throw UsageError(formatted("cannot read the host file {}: {}", quote(path), reason),
                     "--hosts takes a host file, or a list such as gpu[1-4]:8,big");
  }
  try {
    HostCollector collector;
    collector.add_list(file_or_list, {}, "");
    return {.hosts = collector.take()};
  } catch (const UsageError& error) {
    throw UsageError(formatted("--hosts: {}", std::string_view(error.what())));
  }
}

}  // namespace trun
