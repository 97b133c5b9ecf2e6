#include "orchestrator/files/ledger.hpp"

#include <fcntl.h>

#include <array>
#include <filesystem>
#include <utility>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "orchestrator/files/content.hpp"
#include "orchestrator/files/store.hpp"

namespace trun {
namespace {

constexpr std::uint32_t ledger_version = 1;
constexpr std::size_t ledger_bytes_max = manifest_bytes_max;
// A file could change again within its file system's clock tick, and keep its stamp.
constexpr double settling_seconds = 2;

std::string stamp_of(const struct stat& status) {
  if (wall_time() - static_cast<double>(status.st_ctim.tv_sec) < settling_seconds) return "";
  const std::array<std::int64_t, 5> numbers{status.st_size, status.st_ctim.tv_sec,
                                            status.st_ctim.tv_nsec, status.st_mtim.tv_sec,
                                            static_cast<std::int64_t>(status.st_ino)};
  return {reinterpret_cast<const char*>(numbers.data()), sizeof numbers};
}

}  // namespace

Ledger::Ledger(std::string path) : path_(std::move(path)) {
  const std::string bytes = read_file(path_, ledger_bytes_max).value_or("");
  try {
    WireReader reader(bytes);
    if (!bytes.empty() && reader.read<std::uint32_t>() == ledger_version) reader.get(entries_);
  } catch (const ProtocolError&) {
    entries_.clear();
  }
}

Ledger::Entry Ledger::look_at(const std::string& name, const std::string& full_path,
                              const struct stat& status, std::string_view expected) const {
  Entry entry{.type = status.st_mode & S_IFMT};
  if (S_ISLNK(status.st_mode)) {
    std::error_code unreadable;
    entry.digest = std::filesystem::read_symlink(full_path, unreadable);
  }
  if (!S_ISREG(status.st_mode)) return entry;
  const auto known = entries_.find(name);
  const Entry& earlier = known == entries_.end() ? entry : known->second;
  for (const std::string_view digest : {expected, std::string_view(earlier.digest)}) {
    if (!digest.empty() && is_sealed(status, digest)) return {std::string(digest), S_IFREG};
  }
  entry.stamp = stamp_of(status);
  if (known != entries_.end() && !entry.stamp.empty() && earlier.stamp == entry.stamp) {
    entry.digest = earlier.digest;
    return entry;
  }
  ContentHash hash(ContentHash::holes_in(expected.ends_with('z') ? expected : earlier.digest));
  const Descriptor file = open_file(full_path, O_RDONLY | O_NONBLOCK);
  if (file && hash.add_file(file.get(), static_cast<std::uint64_t>(status.st_size))) {
    entry.digest = hash.finish();
  }
  return entry;
}

void Ledger::set(const std::string& name, Entry entry) {
  Entry& kept = entries_[name];
  changed_ = changed_ || kept.fields() != entry.fields();
  kept = std::move(entry);
}

bool Ledger::save() {
  if (!changed_) return true;
  changed_ = false;
  WireWriter writer;
  writer.put(ledger_version);
  writer.put(entries_);
  return replace_file(path_, writer.take());
}

}  // namespace trun
