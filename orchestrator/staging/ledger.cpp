#include "orchestrator/staging/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "transport/descriptor.hpp"
#include "transport/digest.hpp"
#include "transport/folders.hpp"

namespace trun {
namespace {

constexpr std::uint32_t ledger_version = 1;
constexpr std::size_t ledger_bytes_max = std::size_t{256} << 20;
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
                              const struct stat& status) const {
  Entry entry{.type = status.st_mode & S_IFMT};
  if (S_ISLNK(status.st_mode)) {
    entry.digest.resize(PATH_MAX);
    entry.digest.resize(static_cast<std::size_t>(
        std::max<ssize_t>(::readlink(full_path.c_str(), entry.digest.data(), PATH_MAX), 0)));
  }
  if (!S_ISREG(status.st_mode)) return entry;
  entry.stamp = stamp_of(status);
  const auto known = entries_.find(name);
  const bool untouched =
      known != entries_.end() && !entry.stamp.empty() && known->second.stamp == entry.stamp;
  entry.digest = untouched ? known->second.digest : digest_of_file(full_path).value_or("");
  return entry;
}

void Ledger::set(const std::string& name, Entry entry) {
  Entry& kept = entries_[name];
  changed_ = changed_ || kept.fields() != entry.fields();
  kept = std::move(entry);
}

bool Ledger::save() {
  if (!std::exchange(changed_, false)) return true;
  WireWriter writer;
  writer.put(ledger_version);
  writer.put(entries_);
  return replace_file(path_, writer.take());
}

}  // namespace trun
