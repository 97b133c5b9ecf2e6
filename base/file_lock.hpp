// A lock between processes, which ends with its holder.
#pragma once

#include <cstdint>

#include "base/descriptor.hpp"

namespace trun {

/// Locks a whole file, also over NFS. On a file system without locks, taking one always succeeds.
class FileLock {
 public:
  enum class Kind : std::uint8_t { shared, exclusive };

  /// Makes the file and its folder if need be, and locks nothing yet. Throws Error.
  explicit FileLock(const std::string& path);

  [[nodiscard]] bool try_take(Kind kind) const;
  void take(Kind kind) const;
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  Descriptor file_;
};

}  // namespace trun
