// Finds out whether a file is being written, and keeps it from being written while it is copied.
#pragma once

#include "base/descriptor.hpp"

namespace trun {

/// While this lives, a process that opens the file for writing waits, for up to the kernel's
/// lease-break-time of 45 s. Renaming and removing do not wait. On a file system without leases,
/// such as NFS, the file is merely open, and never seems to be written.
class ReadLease {
 public:
  explicit ReadLease(const std::string& path);

  /// The descriptor is negative, with errno set, if the file cannot be read.
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] bool is_being_written() const { return is_being_written_; }

 private:
  Descriptor file_;
  bool is_being_written_ = false;
};

}  // namespace trun
