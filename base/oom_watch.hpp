// Tells whether the kernel has killed a process for want of memory.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace trun {

/// Watches the kernel's count of OOM kills: that of this process's cgroup, or else the host's.
class OomWatch {
 public:
  OomWatch();

  /// Call this every few seconds, so that an old kill is not taken for the cause of a new failure.
  void sample() { older_ = std::exchange(newer_, count()); }
  /// Forgets all kills so far.
  void reset() { older_ = newer_ = count(); }
  [[nodiscard]] bool has_struck() const { return count() > older_; }

 private:
  [[nodiscard]] std::uint64_t count() const;

  std::string path_;
  std::uint64_t newer_;
  std::uint64_t older_;
};

}  // namespace trun
