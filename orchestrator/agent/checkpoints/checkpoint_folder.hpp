// A host's checkpoint folder. It blocks, so it runs off the event loop.
#pragma once

#include "orchestrator/agent/checkpoints/read_lease.hpp"
#include "orchestrator/files/generation_store.hpp"
#include "orchestrator/files/listing.hpp"

namespace trun {

/// Lists a folder, which may be missing, with the time of change of each entry. Throws Error.
[[nodiscard]] std::vector<SeenFile> list_checkpoint_folder(const std::string& folder);

/// Only `restore` writes to the folder. Every method throws Error.
class CheckpointFolder {
 public:
  /// `generations` must outlive this.
  CheckpointFolder(std::string folder, std::string job, GenerationStore& generations)
      : folder_(std::move(folder)), job_(std::move(job)), generations_(generations) {}

  [[nodiscard]] FolderView look(const LookAtFolder& order);
  [[nodiscard]] FilesCaptured capture(const CaptureFiles& order);
  /// Makes the folder equal to the announced generation. Returns where it has moved other files to,
  /// if it has. A damaged file is dropped from the store, and is then missing in the folder.
  [[nodiscard]] std::string restore(std::uint32_t attempt);

 private:
  /// What is known of a file for as long as its time of change stays the same.
  struct Known {
    std::int64_t changed = 0;
    FileEntry entry{};  ///< It has a digest once it has been captured or restored.
    SeenFile::State state = SeenFile::State::closed;
    bool is_judged = false;
  };
  struct History {
    bool was_saved = false;  ///< It has been seen closed, with content.
    std::optional<Instant> open_since{};
  };

  [[nodiscard]] std::string path_of(const std::string& path) const { return folder_ + "/" + path; }
  /// Keeps other jobs out of the folder, for as long as this lives.
  void claim();
  [[nodiscard]] Known& known(const SeenFile& file);
  void judge(SeenFile& file);
  void find_logs(std::vector<SeenFile>& files);
  [[nodiscard]] bool has_read_restored() const;
  /// Returns nothing if the file has changed.
  [[nodiscard]] std::optional<FileEntry> capture_file(const SeenFile& file, const ReadLease& lease);

  [[nodiscard]] std::string make_equal(const Generation& generation, std::uint32_t attempt);
  [[nodiscard]] bool is_equal(const SeenFile& found, const FileEntry& wanted);
  void move_aside(const std::string& path, const std::string& aside) const;
  /// Returns false if the store's copy is damaged.
  [[nodiscard]] bool put_in_place(const FileEntry& file);
  void set_times(const Manifest& files);

  std::string folder_;
  std::string job_;
  GenerationStore& generations_;
  std::string own_folder_;  ///< It lies beside the folder, and holds the lock and what was moved.
  Descriptor lock_;
  std::map<std::string, Known> known_;
  std::map<std::string, History> histories_;
  std::set<std::string> logs_;
  std::map<std::string, std::int64_t> at_start_;
  std::set<std::string> ever_seen_;
  std::string last_view_;
  std::vector<std::string> restored_;
};

}  // namespace trun
