// Decides whether the folders hold a new save that is over, and which files make it up.
#pragma once

#include "orchestrator/job/checkpoints/layouts.hpp"

namespace trun {

/// The files of a generation that is yet to be captured.
struct Candidate {
  FolderUnion fresh{};  ///< These are taken from the folders.
  Manifest carried{};   ///< These are being overwritten, so the last generation's stand for them.
  bool is_new = false;  ///< Without this, it is not worth a generation.
  Duration quiet_needed{};  ///< The folders must have been unchanged for so long.
  bool is_best_effort = false;
  std::string unfinished{};  ///< This path is left out or holds the save up, if any is or does.
};

/// It learns the program's way of saving, and keeps that from one attempt to the next.
class SaveJudge {
 public:
  /// Takes the folders as they are, because the ranks say that they are whole, or none runs.
  [[nodiscard]] Candidate take_all(const std::vector<HostView>& views) const;
  /// Takes what is over, by the frameworks' markers or as a best effort.
  [[nodiscard]] Candidate take_finished(const std::vector<HostView>& views,
                                        std::uint32_t world_size);

  /// The next save must differ from this one. `versions` are those of its fresh files.
  void note_saved(Manifest files, FileVersions versions, FileVersions whole_union);

 private:
  /// Files that belong to no framework's save.
  struct LooseFiles {
    std::vector<UnionFile> new_torch_files;
    std::vector<UnionFile> new_others;
    std::string open;
  };

  [[nodiscard]] bool is_new(const UnionFile& file) const;
  void carry_over(const std::set<std::string, std::less<>>& paths, Candidate& candidate) const;
  void learn(const LooseFiles& loose);
  void judge_loose_files(const LooseFiles& loose, Candidate& candidate);

  Manifest saved_files_;
  FileVersions saved_versions_;
  FileVersions union_at_save_;
  bool has_markers_ = false;
  /// A program that saves one torch file at a time has one such name, less its digits.
  std::set<std::pair<HostIndex, std::string>> torch_series_;
  bool has_saved_torch_file_ = false;
  bool saves_several_files_ = false;
};

}  // namespace trun
