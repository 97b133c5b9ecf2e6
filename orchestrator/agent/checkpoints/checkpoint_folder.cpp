#include "orchestrator/agent/checkpoints/checkpoint_folder.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/checkpoints/file_formats.hpp"
#include "orchestrator/agent/checkpoints/read_lease.hpp"
#include "orchestrator/files/content.hpp"
#include "orchestrator/files/output_listing.hpp"
#include "orchestrator/job/checkpoints/file_kinds.hpp"

namespace trun {
namespace {

constexpr Duration log_open_min = 2s;
constexpr std::size_t marker_bytes_max = 4096;
// So many files are held still from the start of a capture, and the rest when their turn comes.
constexpr std::size_t leases_max = 512;

bool is_log(const FileEntry& entry) { return (entry.traits & FileEntry::is_log) != 0; }

/// Returns a text that changes with all but the content of logs and the times of folders.
std::string summary_of(const FolderView& view) {
  WireWriter summary;
  for (const SeenFile& file : view.files) {
    summary.put(file.entry.path);
    summary.put(file.entry.traits);
    if (!is_log(file.entry) && !file.entry.is_folder()) summary.put(file);
  }
  return digest_of(summary.take());
}

}  // namespace

std::vector<SeenFile> list_checkpoint_folder(const std::string& folder) {
  Listing listing(Listing::OuterLinks::kept);
  std::map<std::string, std::int64_t> folder_times;
  const auto note = [&](const std::string& path, const struct stat& status) {
    if (S_ISDIR(status.st_mode)) folder_times[path] = nanoseconds_of(status.st_mtim);
    if (listing.entries.size() < checkpoint_entries_max) return false;
    throw Error(ErrorCode::system, formatted("{} is over the limit of {} files and folders",
                                             quote(folder), checkpoint_entries_max));
  };
  if (is_regular_file(folder)) {
    throw UsageError(formatted("--checkpoints needs a folder, and {} is a file", quote(folder)));
  }
  listing.add(folder, "", note);
  if (!listing.unreadable.empty()) {
    throw Error(ErrorCode::system, "cannot read " + listing.unreadable.front());
  }
  std::vector<SeenFile> files;
  files.reserve(listing.entries.size());
  for (FileEntry& entry : listing.entries) {
    if (entry.is_folder()) entry.modified = folder_times[entry.path];
    files.push_back({std::move(entry), listing.stamps[files.size()][1]});
  }
  return files;
}

FolderView CheckpointFolder::look(const LookAtFolder& order) {
  if (order.begins_attempt) claim();
  FolderView view{.files = list_checkpoint_folder(folder_)};
  if (order.begins_attempt) {
    at_start_.clear();
    ever_seen_.clear();
    histories_.clear();
    last_view_.clear();
    for (const SeenFile& file : view.files) at_start_[file.entry.path] = file.changed;
  }
  std::set<std::string> present;
  for (SeenFile& file : view.files) {
    const auto first = at_start_.find(file.entry.path);
    file.is_written = first == at_start_.end() || first->second != file.changed;
    present.insert(file.entry.path);
    if (file.entry.is_regular()) judge(file);
  }
  find_logs(view.files);
  std::erase_if(known_, [&](const auto& each) { return !present.contains(each.first); });
  std::erase_if(histories_, [&](const auto& each) { return !present.contains(each.first); });
  // A removed folder stands for all that it held.
  std::erase_if(ever_seen_, [&](const std::string& path) {
    const std::string folder(folder_part(path));
    return !folder.empty() && !present.contains(folder);
  });
  std::ranges::set_difference(ever_seen_, present, std::back_inserter(view.removed));
  ever_seen_.merge(present);
  view.has_read_restored = has_read_restored();
  const std::string summary = summary_of(view);
  if (std::exchange(last_view_, summary) == summary && !order.wants_all) {
    return {.is_as_before = true, .has_read_restored = view.has_read_restored};
  }
  return view;
}

CheckpointFolder::Known& CheckpointFolder::known(const SeenFile& file) {
  Known& kept = known_[file.entry.path];
  if (kept.changed != file.changed || kept.entry.size != file.entry.size) {
    kept = {file.changed, file.entry};
    kept.entry.digest.clear();
  }
  return kept;
}

void CheckpointFolder::judge(SeenFile& file) {
  const std::string& path = file.entry.path;
  if (is_named_like_log(path) || logs_.contains(path)) {
    file.entry.traits = FileEntry::is_log;
    return;
  }
  if (last_name(path) == "latest") {
    const ReadLease marker(path_of(path));
    file.entry.digest = trim(read_all(marker.descriptor(), marker_bytes_max).value_or(""));
  }
  // What was there at the start is taken as it is.
  if (!file.is_written) return;
  Known& kept = known(file);
  if (!kept.is_judged) {
    const ReadLease lease(path_of(path));
    const bool is_open = lease.descriptor() < 0 || lease.is_being_written();
    kept.state = is_open ? SeenFile::State::open : judge_format(lease.descriptor(), file.entry);
    // A write within the same tick of the clock would leave the time of change as it is.
    kept.is_judged = !is_open && file_clock() > file.changed;
  }
  file.state = kept.state;
}

// A text file is a log if it has stayed open for a while, in which another file was finished.
void CheckpointFolder::find_logs(std::vector<SeenFile>& files) {
  const Instant now = Clock::now();
  const bool has_finished_file = std::ranges::any_of(files, [](const SeenFile& file) {
    return file.is_written && file.entry.is_regular() && !is_log(file.entry) &&
           file.state != SeenFile::State::open;
  });
  for (SeenFile& file : files) {
    if (!file.is_written || is_log(file.entry) || !is_named_like_text(file.entry.path)) continue;
    History& history = histories_[file.entry.path];
    if (file.state != SeenFile::State::open) {
      // An empty file has saved nothing. Every new file seems closed in the moment of its creation.
      history.was_saved = history.was_saved || file.entry.size > 0;
      history.open_since.reset();
      continue;
    }
    if (!history.open_since) history.open_since = now;
    if (history.was_saved || !has_finished_file || now - *history.open_since < log_open_min) {
      continue;
    }
    logs_.insert(file.entry.path);
    file.entry.traits = FileEntry::is_log;
  }
}

bool CheckpointFolder::has_read_restored() const {
  struct statvfs disk{};
  if (::statvfs(folder_.c_str(), &disk) != 0 || (disk.f_flag & ST_NOATIME) != 0) return true;
  return std::ranges::any_of(restored_, [this](const std::string& path) {
    struct stat status{};
    return ::lstat(path_of(path).c_str(), &status) == 0 && status.st_atim.tv_sec != 0 &&
           at_start_.contains(path) && at_start_.at(path) == nanoseconds_of(status.st_ctim);
  });
}

FilesCaptured CheckpointFolder::capture(const CaptureFiles& order) {
  generations_.begin_capture(order.serial, order.still_needed);
  const Store& store = generations_.store();
  FilesCaptured captured;
  std::deque<std::pair<const SeenFile*, std::optional<ReadLease>>> due;
  std::uint64_t bytes = 0;
  for (const SeenFile& file : order.files) {
    check_stays_inside(file.entry.path);
    const FileEntry& earlier = known(file).entry;
    if (!earlier.digest.empty() && !is_log(file.entry)) {
      generations_.hold(earlier.digest);
      if (store.has(earlier, Store::Check::seal)) {
        captured.files.push_back(earlier);
        continue;
      }
    }
    auto& [seen, lease] = due.emplace_back(&file, std::nullopt);
    if (due.size() <= leases_max && !is_log(file.entry)) lease.emplace(path_of(file.entry.path));
    bytes += file.entry.size;
  }
  // The job's next save must still have room.
  store.require_room(2 * bytes, due.size());
  for (; !due.empty(); due.pop_front()) {
    auto& [file, lease] = due.front();
    if (!lease) lease.emplace(path_of(file->entry.path));
    const std::optional<FileEntry> entry = capture_file(*file, *lease);
    if (entry) captured.files.push_back(*entry);
    if (!entry && !is_log(file->entry)) return {.has_changed = true};
  }
  return captured;
}

std::optional<FileEntry> CheckpointFolder::capture_file(const SeenFile& file,
                                                        const ReadLease& lease) {
  FileEntry entry = file.entry;
  struct stat status{};
  const auto is_as_seen = [&] {
    return ::fstat(lease.descriptor(), &status) == 0 &&
           nanoseconds_of(status.st_mtim) == file.entry.modified &&
           static_cast<std::uint64_t>(status.st_size) == file.entry.size;
  };
  if (lease.descriptor() < 0) {
    if (errno == EACCES) throw_errno("cannot read " + quote(path_of(entry.path)));
    return std::nullopt;
  }
  // The ranks have said that the save is over, so text that they still hold open is a log.
  if (lease.is_being_written() && is_named_like_text(entry.path) &&
      !histories_[entry.path].was_saved) {
    logs_.insert(entry.path);
    entry.traits = FileEntry::is_log;
  }
  if (!is_as_seen() && !is_log(entry)) return std::nullopt;
  entry.size = static_cast<std::uint64_t>(status.st_size);
  entry.modified = nanoseconds_of(status.st_mtim);

  const Store& store = generations_.store();
  const std::string draft = store.partial_folder("capture") + "/draft";
  make_folders(parent_folder(draft), 0700);
  Descriptor copy = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC);
  const bool is_copied = copy && copy_and_hash(lease.descriptor(), copy.get(), entry);
  if (!is_copied || (!is_log(entry) && !is_as_seen())) {
    const int error = errno;
    ::unlink(draft.c_str());
    if (is_copied || error == ENODATA) return std::nullopt;
    throw Error(ErrorCode::system, formatted("cannot copy {} to {}: {}", quote(entry.path),
                                             store.folder(), errno_text(error)));
  }
  generations_.hold(entry.digest);
  store.admit(std::move(copy), draft, entry);
  if (!lease.is_being_written()) known(file).entry = entry;
  return entry;
}

}  // namespace trun
