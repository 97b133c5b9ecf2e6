// What a host can tell of a rank's failure.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace trun {

/// Watches the kernel's count of OOM kills: that of this process's cgroup, or else the host's.
class OomWatch {
 public:
  OomWatch();

  /// Called every few seconds, so that an old kill is not taken for the cause of a new failure.
  void sample() { older_ = std::exchange(newer_, count()); }
  [[nodiscard]] bool has_struck() const { return count() > older_; }

 private:
  [[nodiscard]] std::uint64_t count() const;

  std::string path_;
  std::uint64_t newer_;
  std::uint64_t older_;
};

/// The traceback in the error file that PyTorch's `@record` writes, if there is one.
[[nodiscard]] std::optional<std::string> read_error_file(const std::string& path);

}  // namespace trun
