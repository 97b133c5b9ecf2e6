#include "orchestrator/agent/checkpoints/folder_record.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/checkpoints/checkpoint_folder.hpp"

namespace trun {
namespace {

constexpr std::size_t folder_record_bytes_max = 4096;

std::string state_of(const std::vector<SeenFile>& files) {
  WireWriter state;
  for (const SeenFile& file : files) state.put(file.entry);
  return digest_of(state.take());
}

}  // namespace

FolderRecord::FolderRecord(const std::string& data_folder, std::string folder)
    : path_(formatted("{}/checkpoints-v1/folders/{}.job", data_folder,
                      digest_of(folder).substr(0, 16))),
      folder_(std::move(folder)) {}

FolderRecord::LastJob FolderRecord::read() const try {
  const std::string bytes = read_file(path_, folder_record_bytes_max).value_or("");
  const auto stored = WireReader(bytes).read<Content>();
  struct stat record{};
  if (stored.version != content_.version || ::stat(path_.c_str(), &record) != 0) return {};
  const std::vector<SeenFile> files = list_checkpoint_folder(folder_);
  LastJob last{stored.job, stored.began, stored.final_state != state_of(files)};
  if (!stored.final_state.empty()) return last;
  // Without a final state, the job's own changes are those from before its agent was last alive.
  const std::int64_t end =
      nanoseconds_of(record.st_mtim) + std::chrono::nanoseconds(stored.margin).count();
  struct stat top{};
  last.has_changed_since =
      files.empty() ? stored.had_files
                    : (::stat(folder_.c_str(), &top) == 0 && nanoseconds_of(top.st_ctim) > end) ||
                          std::ranges::any_of(
                              files, [&](const SeenFile& file) { return file.changed > end; });
  return last;
} catch (const Error&) {
  return {};
}

void FolderRecord::note_use(const std::string& job, WallTime began, Duration margin) {
  const bool has_files = content_.had_files || !list_folder(folder_).empty();
  if (content_.job == job && content_.had_files == has_files) {
    ::utimensat(AT_FDCWD, path_.c_str(), nullptr, 0);
    return;
  }
  content_ = {.job = job, .began = began, .margin = margin, .had_files = has_files};
  replace_file(path_, encode(content_), Durability::on_disk);
}

void FolderRecord::note_end() try {
  if (content_.job.empty()) return;
  content_.final_state = state_of(list_checkpoint_folder(folder_));
  replace_file(path_, encode(content_));
} catch (const Error&) {
  return;
}

}  // namespace trun
