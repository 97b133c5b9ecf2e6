#include "transport/connect/ssh/route_memory.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// After this long, libssh gets another try, because it is the faster.
constexpr double route_memory_seconds = 24 * 3600;

std::string route_marker(const SshSettings& settings) {
  std::string name = formatted("{}@{}:{}", settings.user, settings.hostname, settings.port);
  std::ranges::replace(name, '/', '_');
  return formatted("{}/needs-ssh/{}", cache_folder(), name);
}

}  // namespace

bool login_needs_openssh(const SshSettings& settings) {
  const auto has_certificate = [](const std::string& key) {
    return !key.empty() && is_regular_file(key + "-cert.pub");
  };
  if (has_certificate(settings.target.identity) ||
      std::ranges::any_of(settings.identity_files, has_certificate))
    return true;
  struct stat marker{};
  return ::stat(route_marker(settings).c_str(), &marker) == 0 &&
         wall_time() - static_cast<double>(marker.st_mtime) < route_memory_seconds;
}

void remember_need_for_openssh(const SshSettings& settings) {
  const std::string path = route_marker(settings);
  if (make_folders(parent_folder(path), 0700)) replace_file(path, "");
}

}  // namespace trun
