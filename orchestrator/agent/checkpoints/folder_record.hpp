// Remembers which job last used a checkpoint folder on this host, and how it left the folder.
#pragma once

#include "transport/protocol/agent/checkpoints.hpp"

namespace trun {

/// A record that cannot be read or written only makes the next job take the folder as it is.
class FolderRecord {
 public:
  FolderRecord(const std::string& data_folder, std::string folder);

  struct LastJob {
    std::string id{};
    WallTime began = 0;
    bool has_changed_since = false;
  };
  [[nodiscard]] LastJob read() const;

  /// Says that the job is using the folder now. Its ranks end within `margin` of the last such
  /// call.
  void note_use(const std::string& job, WallTime began, Duration margin);
  /// Says that no rank of the job is left. It does nothing unless the job has used the folder.
  void note_end();

 private:
  struct Content {
    std::uint32_t version = 1;
    std::string job{};
    WallTime began = 0;
    Duration margin{};
    bool had_files = false;
    std::string final_state{};  ///< This is empty if the agent did not live to the end.
    TRUN_FIELDS(version, job, began, margin, had_files, final_state)
  };

  std::string path_;
  std::string folder_;
  Content content_;
};

}  // namespace trun
