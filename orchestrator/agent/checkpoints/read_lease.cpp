#include "orchestrator/agent/checkpoints/read_lease.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <csignal>

namespace trun {
namespace {

/// These refuse a lease with the same error as for a file that is being written.
bool is_on_network(int file) {
  struct statfs disk{};
  if (::fstatfs(file, &disk) != 0) return true;
  const auto type = static_cast<unsigned>(disk.f_type);
  return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

}  // namespace

ReadLease::ReadLease(const std::string& path) {
  // The time of access must show only what the ranks have read.
  file_ = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOATIME);
  if (!file_ && errno == EPERM) file_ = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file_ || is_on_network(file_.get())) return;
  // The kernel signals the holder when a writer waits. This signal does nothing by default.
  ::fcntl(file_.get(), F_SETSIG, SIGURG);
  is_being_written_ = ::fcntl(file_.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

}  // namespace trun
