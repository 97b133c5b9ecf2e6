#include "orchestrator/files/store.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/files/content.hpp"

namespace trun {
namespace {

/// This is FNV-1a, which is part of the store's format.
long checksum_of(std::string_view digest, std::int64_t size, std::int64_t seconds) {
  constexpr std::uint64_t prime = 0x100000001b3;
  std::uint64_t sum = 0xcbf29ce484222325;
  for (const char digit : digest) sum = (sum ^ static_cast<unsigned char>(digit)) * prime;
  for (const std::int64_t number : {size, seconds}) {
    sum = (sum ^ static_cast<std::uint64_t>(number)) * prime;
  }
  return static_cast<long>(sum % nanoseconds_per_second);
}

mode_t read_only(mode_t mode) { return (mode & 0555) | S_IRUSR; }

}  // namespace

std::string data_folder(const Environment& environment) {
  const auto chosen = environment.find("TRUN_DATA_DIR");
  std::string folder =
      chosen == environment.end() || chosen->second.empty() ? ".local/share/trun" : chosen->second;
  if (folder.starts_with('/')) return folder;
  if (home_folder().empty() && ::access("/", W_OK) != 0) {
    throw Error(
        ErrorCode::system,
        "the account has no home folder to copy files to; set HOME there, or use --workdir");
  }
  return home_folder() + "/" + (folder.starts_with("~/") ? folder.substr(2) : folder);
}

bool seal(int file, const FileEntry& entry) {
  struct stat status{};
  if (::fstat(file, &status) != 0) return false;
  timespec time = timespec_of(entry.modified);
  time.tv_nsec = checksum_of(entry.digest, status.st_size, time.tv_sec);
  const std::array times{time, time};
  return ::fchmod(file, read_only(entry.mode)) == 0 && ::futimens(file, times.data()) == 0;
}

bool is_sealed(const struct stat& status, std::string_view digest) {
  return S_ISREG(status.st_mode) &&
         status.st_mtim.tv_nsec == checksum_of(digest, status.st_size, status.st_mtim.tv_sec);
}

std::string Store::object_path(std::string_view digest) const {
  return formatted("{}/objects/{}/{}", folder_, digest.substr(0, 2), digest);
}

std::string Store::partial_folder(std::string_view shipment) const {
  return formatted("{}/partial/{}", folder_, shipment);
}

std::string Store::shipment_lock(std::string_view shipment) const {
  return formatted("{}/locks/{}", folder_, shipment);
}

bool Store::has(const FileEntry& entry, Check check) const {
  const std::string path = object_path(entry.digest);
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return false;
  if (check == Check::seal && is_sealed(status, entry.digest)) return true;
  if (static_cast<std::uint64_t>(status.st_size) != entry.size ||
      !has_content(path, entry.size, entry.digest)) {
    ::unlink(path.c_str());
    return false;
  }
  if (!is_sealed(status, entry.digest)) seal(open_file(path, O_RDONLY).get(), entry);
  return true;
}

void Store::admit(Descriptor file, const std::string& path, const FileEntry& entry) const {
  const std::string object = object_path(entry.digest);
  const auto move = [&] { return std::rename(path.c_str(), object.c_str()) == 0; };
  if (!seal(file.get(), entry) || ::close(file.release()) != 0 ||
      !(move() || (make_folders(parent_folder(object), 0700) && move()))) {
    throw_errno("cannot write to " + folder_);
  }
}

bool Store::add_copy(const std::string& source, const FileEntry& entry) const {
  const std::string folder = partial_folder("copies");
  const std::string path = formatted("{}/{}", folder, random_hex(8));
  const Descriptor from = open_file(source, O_RDONLY | O_NONBLOCK);
  Descriptor to;
  if (make_folders(folder, 0700)) to = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!to) throw_errno("cannot write to " + folder_);
  if (!from || !copy_content(from.get(), to.get(), entry.size) ||
      !has_content(path, entry.size, entry.digest)) {
    ::unlink(path.c_str());
    return false;
  }
  admit(std::move(to), path, entry);
  return true;
}

Descriptor Store::copy_out(const FileEntry& entry, const std::string& target) const {
  const Descriptor from = open_file(object_path(entry.digest), O_RDONLY);
  if (!from) return {};
  Descriptor to = open_file(target, O_WRONLY | O_CREAT | O_EXCL);
  return to && copy_content(from.get(), to.get(), entry.size) ? std::move(to) : Descriptor();
}

bool Store::link_out(const FileEntry& entry, const std::string& target) const {
  const std::string object = object_path(entry.digest);
  struct stat status{};
  if (::lstat(object.c_str(), &status) != 0) return false;
  // Links share their mode and time. Python trusts a .pyc file by the time of its source.
  const bool will_do =
      (status.st_mode & S_IXUSR) == (entry.mode & S_IXUSR) &&
      (!entry.path.ends_with(".py") || status.st_mtim.tv_sec == timespec_of(entry.modified).tv_sec);
  if (will_do && ::link(object.c_str(), target.c_str()) == 0) return true;
  const Descriptor copy = copy_out(entry, target);
  return copy && seal(copy.get(), entry);
}

std::uint64_t Store::free_bytes() const {
  struct statvfs disk{};
  if (!make_folders(folder_, 0700)) throw_errno("cannot write to " + folder_);
  if (::statvfs(folder_.c_str(), &disk) != 0 || disk.f_blocks == 0) return UINT64_MAX;
  return (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
}

void Store::require_room(std::uint64_t bytes, std::uint64_t files) const {
  constexpr std::uint64_t half_a_block = 2048;  // A file wastes this much on average.
  const std::uint64_t needed = bytes + files * half_a_block;
  const std::uint64_t free = free_bytes();
  if (needed <= free) return;
  throw Error(
      ErrorCode::system,
      formatted("no space left for the job's files: they need {} in {}, and {} is free",
                format_bytes(needed), parent_folder(folder_), format_bytes(free)),
      "trun clean --hosts frees what no job uses; -x TRUN_DATA_DIR=FOLDER picks another disk");
}

}  // namespace trun
