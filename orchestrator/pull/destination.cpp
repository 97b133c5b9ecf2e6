#include "orchestrator/pull/destination.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/content.hpp"
#include "orchestrator/files/listing.hpp"

namespace trun {
namespace {

constexpr std::string_view ignore_heading =
    "# trun pull wrote this, to keep its results out of git.\n";
constexpr std::string_view ledger_start = "ledger-";
constexpr int other_names_max = 1000;

/// Returns whether the folder was empty, or has only ever held pulled files.
bool prepare_folder(const std::string& folder, const std::string& state_folder) {
  if (!make_folders(folder, 0777) || !is_folder(folder)) {
    throw UsageError(formatted("cannot make the folder {}: {}", quote(folder),
                               errno == EEXIST ? "a file has that name" : errno_text(errno)));
  }
  if (std::filesystem::is_symlink(state_folder)) {
    throw UsageError(formatted("{} is a link; remove it", quote(state_folder)));
  }
  const std::string marker = state_folder + "/whole";
  return list_folder(folder).empty() ? replace_file(marker, "") : is_regular_file(marker);
}

std::string as_file_name(std::string host) {
  std::ranges::replace(host, '/', '_');
  return host;
}

std::string as_ignore_pattern(std::string_view path) {
  std::string pattern = "/";
  for (const char letter : path) {
    if (contains("\\*?[ ", std::string_view(&letter, 1))) pattern += '\\';
    pattern += letter == '\n' || letter == '\r' ? '?' : letter;
  }
  return pattern + "\n";
}

}  // namespace

Destination::Destination(std::string folder)
    : folder_(std::move(folder)),
      state_folder_(folder_ + "/.trun-pull"),
      store_(state_folder_),
      is_all_ours_(prepare_folder(folder_, state_folder_)),
      lock_(state_folder_ + "/lock") {
  if (!lock_.try_take(FileLock::Kind::exclusive)) {
    throw UsageError(formatted("another trun pull is writing to {}", quote(folder_)),
                     "end that one, or choose another folder with --to");
  }
  for (const std::string& name : list_folder(state_folder_)) {
    if (name.starts_with(ledger_start))
      static_cast<void>(ledger_of(name.substr(ledger_start.size())));
  }
  replace_file(state_folder_ + "/.gitignore", "*\n");
  static_cast<void>(hide_from_git_and_syncs());
}

std::optional<std::string> Destination::switch_to(const std::string& job) const {
  constexpr std::size_t id_bytes_max = 64;
  const std::string path = state_folder_ + "/job.v1";
  std::optional<std::string> earlier = read_file(path, id_bytes_max);
  if (earlier == job) return std::nullopt;
  replace_file(path, job);
  return earlier;
}

Ledger& Destination::ledger_of(const std::string& host) {
  const std::string name = as_file_name(host);
  const auto known = ledgers_.find(name);
  if (known != ledgers_.end()) return known->second;
  return ledgers_.try_emplace(name, formatted("{}/{}{}", state_folder_, ledger_start, name))
      .first->second;
}

std::optional<Destination::Arrival> Destination::place(const std::string& host,
                                                       const FileEntry& file) {
  for (const std::string_view name : split(file.path, '/')) {
    if (is_truns_own(name) || name == ".git") return std::nullopt;
  }
  std::string path = file.path;
  for (int tried = 0; tried < other_names_max; ++tried) {
    std::size_t end = find_obstacle(path);
    const Fit found = end == 0 ? fit(host, file, path) : Fit::taken;
    if (found != Fit::taken) given_out_[path] = &file;
    if (found == Fit::present) return std::nullopt;
    if (found != Fit::taken) return Arrival{host, &file, path, found == Fit::grown};
    if (end == 0) end = path.size();
    const std::string suffix = ".from-" + as_file_name(host);
    path.insert(end, contains(path.substr(0, end), suffix) ? "+" : suffix);
  }
  throw UsageError(formatted("too many files are in the way of {}", quote(path_of(file.path))));
}

std::size_t Destination::find_obstacle(const std::string& path) const {
  for (std::size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    struct stat status{};
    if (given_out_.contains(folder) ||
        (::lstat(path_of(folder).c_str(), &status) == 0 && !S_ISDIR(status.st_mode))) {
      return end;
    }
  }
  return 0;
}

void Destination::take_over(const std::string& path) {
  Ledger& own = ledger_of(checkpoint_owner);
  for (auto& [host, ledger] : ledgers_) {
    if (&ledger == &own || !ledger.entries().contains(path)) continue;
    own.set(path, ledger.entries().at(path));
    ledger.erase(path);
  }
}

Destination::Fit Destination::fit(const std::string& host, const FileEntry& file,
                                  const std::string& path) {
  const std::uint32_t type = file.mode & S_IFMT;
  if (const auto given = given_out_.find(path); given != given_out_.end()) {
    const FileEntry& other = *given->second;
    return other.digest == file.digest && (other.mode & S_IFMT) == type ? Fit::present : Fit::taken;
  }
  const auto inside = given_out_.lower_bound(path + "/");
  if (inside != given_out_.end() && is_within(inside->first, path)) return Fit::taken;
  struct stat status{};
  if (::lstat(path_of(path).c_str(), &status) != 0) return Fit::free;

  if (host == checkpoint_owner) take_over(path);
  Ledger& ledger = ledger_of(host);
  const auto written = ledger.entries().find(path);
  const bool is_ours = written != ledger.entries().end();
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (!is_ours && S_ISREG(status.st_mode) && size != file.size) return Fit::taken;
  Ledger::Entry there = ledger.look_at(path, path_of(path), status, file.digest);
  if (there.type == type && there.digest == file.digest) {
    if (is_ours) ledger.set(path, std::move(there));
    return Fit::present;
  }
  if (!is_ours || written->second.type != there.type || written->second.digest != there.digest) {
    return Fit::taken;
  }
  return there.type == S_IFREG && type == S_IFREG && size < file.size ? Fit::grown : Fit::free;
}

void Destination::install(const Arrival& arrival, bool is_last_use) {
  const FileEntry& file = *arrival.file;
  const std::string path = path_of(arrival.path);
  // A file system that ignores case can make a link of a folder that looked free.
  if (find_obstacle(arrival.path) != 0) throw UsageError(quote(path) + " lies behind a link");
  if (!make_folders(parent_folder(path), 0777)) throw_errno("cannot write " + quote(path));
  if (!arrival.may_have_grown || !append_in_place(arrival)) {
    std::string ready = state_folder_ + "/incoming";
    ::unlink(ready.c_str());
    bool is_made = true;
    if (S_ISLNK(file.mode)) {
      is_made = ::symlink(file.digest.c_str(), ready.c_str()) == 0;
    } else if (is_last_use) {
      ready = store_.object_path(file.digest);
    } else {
      is_made = static_cast<bool>(store_.copy_out(file, ready));
    }
    if (!is_made || std::rename(ready.c_str(), path.c_str()) != 0) {
      throw_errno("cannot write " + quote(path));
    }
  }
  if (S_ISREG(file.mode)) {
    const std::array times{timespec_of(file.modified), timespec_of(file.modified)};
    ::chmod(path.c_str(), (file.mode & 0755) | S_IRUSR);
    ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }
  ledger_of(arrival.host).set(arrival.path, {file.digest, file.mode & S_IFMT});
}

// A reader such as TensorBoard keeps a log open, and would never see a new file of the same name.
bool Destination::append_in_place(const Arrival& arrival) const {
  const std::string object = store_.object_path(arrival.file->digest);
  const Descriptor old_file = open_file(path_of(arrival.path), O_WRONLY | O_NOFOLLOW);
  const Descriptor new_file = open_file(object, O_RDONLY);
  struct stat status{};
  if (!old_file || ::fstat(old_file.get(), &status) != 0 || status.st_nlink > 1) return false;
  auto offset = static_cast<std::uint64_t>(status.st_size);
  const std::string& old_digest =
      ledgers_.at(as_file_name(arrival.host)).entries().at(arrival.path).digest;
  if (!has_content(object, offset, old_digest)) return false;
  for (std::string buffer; offset < arrival.file->size;) {
    const auto chunk = read_chunk(new_file.get(), offset, arrival.file->size, buffer);
    if (!chunk || !append_chunk(old_file.get(), offset, *chunk)) return false;
    offset += chunk->length;
  }
  return true;
}

bool Destination::commit() {
  given_out_.clear();
  for (auto& [host, ledger] : ledgers_) {
    if (!ledger.save()) throw_errno("cannot write to " + quote(state_folder_));
  }
  return hide_from_git_and_syncs();
}

void Destination::discard_stored_content() const { remove_tree(store_.folder()); }

bool Destination::hide_from_git_and_syncs() const {
  std::string patterns(ignore_heading);
  if (is_all_ours_) {
    patterns += "*\n";
  } else {
    patterns += "/.gitignore\n";
    for (const auto& [host, ledger] : ledgers_) {
      for (const auto& [path, entry] : ledger.entries()) patterns += as_ignore_pattern(path);
    }
  }
  const std::string own_copy = state_folder_ + "/ignore";
  const std::string for_git = path_of(".gitignore");
  const auto written = read_file(own_copy, manifest_bytes_max);
  const auto present = read_file(for_git, manifest_bytes_max);
  const bool is_ours = present ? present == written : !std::filesystem::is_symlink(for_git);
  if (written != patterns) replace_file(own_copy, patterns);
  if (is_ours && present != patterns) replace_file(for_git, patterns);
  return is_ours || (is_all_ours_ && present.value_or("").starts_with(ignore_heading));
}

}  // namespace trun
