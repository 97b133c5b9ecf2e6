#include "orchestrator/job/checkpoints/layouts.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "orchestrator/job/checkpoints/file_kinds.hpp"

namespace trun {
namespace {

std::string path_in(std::string_view folder, std::string_view name) {
  return formatted("{}{}{}", folder, folder.empty() ? "" : "/", name);
}

/// Judges the saves of one union of folders.
class SaveFinder {
 public:
  SaveFinder(const FolderUnion& files, std::uint32_t world_size)
      : files_(files), world_size_(world_size) {}

  Saves find() {
    const bool has_trainer = std::ranges::any_of(
        files_, [](const auto& item) { return last_name(item.first) == "trainer_state.json"; });
    for (const auto& [path, file] : files_) {
      const std::string_view name = last_name(path);
      const std::string folder(folder_part(path));
      if (is_trainer_folder(path) && has_trainer && file.seen->entry.is_folder()) {
        add(path, &SaveFinder::is_whole_by_trainer);
      } else if (is_trainer_folder(folder) && is_trainer_file(name)) {
        add(folder, &SaveFinder::is_whole_by_trainer);
      } else if (name.ends_with(".distcp")) {
        add(folder, &SaveFinder::is_whole_by_metadata);
      } else if (name.ends_with("_model_states.pt") || name.ends_with("_optim_states.pt")) {
        add(folder, &SaveFinder::is_whole_by_latest);
      } else if (name.ends_with(".ckpt") && file.seen->state == SeenFile::State::torch_file) {
        saves_[path] = true;
      }
    }
    // DeepSpeed's marker lies beside its saves, and must never name one that is left out.
    for (const auto& [marker, is_whole] : deepspeed_markers_) saves_[marker] = is_whole;
    return std::move(saves_);
  }

 private:
  static bool is_trainer_folder(std::string_view path) {
    constexpr std::string_view start = "checkpoint-";
    const std::string_view name = last_name(path);
    return name.starts_with(start) && parse_unsigned(name.substr(start.size()));
  }

  static bool is_trainer_file(std::string_view name) {
    return name.ends_with("config.json") || name.ends_with(".safetensors") ||
           name.starts_with("pytorch_model") || name == "training_args.bin" ||
           name.starts_with("rng_state") || name.starts_with("random_states_");
  }

  /// Returns all that a folder holds, but for folders and logs.
  [[nodiscard]] std::vector<UnionFile> files_in(const std::string& folder) const {
    const std::string start = path_in(folder, "");
    std::vector<UnionFile> found;
    for (auto at = files_.lower_bound(start); at != files_.end() && at->first.starts_with(start);
         ++at) {
      if (!at->second.seen->entry.is_folder() && !at->second.is_log()) found.push_back(at->second);
    }
    return found;
  }

  [[nodiscard]] const UnionFile* find_file(std::string_view folder, std::string_view name) const {
    const auto found = files_.find(path_in(folder, name));
    return found != files_.end() && found->second.seen->entry.size > 0 ? &found->second : nullptr;
  }

  /// A save in which this attempt wrote nothing is taken as it is.
  void add(const std::string& folder, bool (SaveFinder::*is_whole)(const std::string&)) {
    if (saves_.contains(folder)) return;
    const std::vector<UnionFile> files = files_in(folder);
    const bool is_old = !files.empty() && std::ranges::none_of(files, [](const UnionFile& file) {
      return file.seen->is_written;
    });
    saves_[folder] = is_old || ((this->*is_whole)(folder) &&
                                std::ranges::all_of(files, &UnionFile::is_closed_and_whole));
  }

  [[nodiscard]] bool has_each_ranks(const std::string& folder, std::string_view start,
                                    std::string_view end) const {
    return std::ranges::all_of(std::views::iota(0U, world_size_), [&](std::uint32_t rank) {
      const UnionFile* file = find_file(folder, formatted("{}{}{}", start, rank, end));
      return file != nullptr && file->seen->is_written;
    });
  }

  /// No barrier puts the other ranks' files before rank 0's marker.
  bool is_whole_by_trainer(const std::string& folder) {
    const UnionFile* marker = find_file(folder, "trainer_state.json");
    if (marker == nullptr) return has_each_ranks(folder, "random_states_", ".pkl");
    const bool has_states = find_file(folder, "rng_state_0.pth") != nullptr;
    return marker->seen->is_written &&
           (!has_states || has_each_ranks(folder, "rng_state_", ".pth"));
  }

  /// Another save into the same folder overwrites the shards under the old marker.
  bool is_whole_by_metadata(const std::string& folder) {
    const UnionFile* marker = find_file(folder, ".metadata");
    return marker != nullptr && std::ranges::none_of(files_in(folder), [&](const UnionFile& file) {
             return file.seen->entry.path.ends_with(".distcp") && file.is_later_than(*marker);
           });
  }

  bool is_whole_by_latest(const std::string& folder) {
    const UnionFile* marker = find_file(folder_part(folder), "latest");
    if (marker == nullptr) return false;
    const std::vector<UnionFile> files = files_in(folder);
    const auto is_later = [&](const UnionFile& file) { return file.is_later_than(*marker); };
    const bool is_marked = marker->is_closed_and_whole() && std::ranges::none_of(files, is_later);
    // An unmarked save of another name is the next one, and leaves the marker true.
    const bool is_named = marker->seen->entry.digest == last_name(folder);
    if (is_named) {
      deepspeed_markers_[marker->seen->entry.path] =
          is_marked && std::ranges::all_of(files, &UnionFile::is_closed_and_whole);
    }
    // Where the clocks leave doubt, only the save that the marker names is surely not the next.
    const auto may_be_later = [&](const UnionFile& file) { return !marker->is_later_than(file); };
    return is_marked && (is_named || std::ranges::none_of(files, may_be_later));
  }

  const FolderUnion& files_;
  std::uint32_t world_size_;
  Saves saves_;
  Saves deepspeed_markers_;
};

}  // namespace

Saves find_saves(const FolderUnion& files, std::uint32_t world_size) {
  return SaveFinder(files, world_size).find();
}

const Saves::value_type* save_holding(const Saves& saves, std::string_view path) {
  const Saves::value_type* outermost = nullptr;
  for (;; path = folder_part(path)) {
    if (const auto found = saves.find(path); found != saves.end()) outermost = &*found;
    if (path.empty()) return outermost;
  }
}

}  // namespace trun
