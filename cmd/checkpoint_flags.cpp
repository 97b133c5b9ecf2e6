#include "cmd/checkpoint_flags.hpp"

#include <filesystem>

#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {

void CheckpointFlags::add_to(Flags& flags) {
  const auto set = [](std::string& target) {
    return [&target](const std::string& value) {
      if (value.empty()) throw UsageError("the name is empty");
      target = value;
    };
  };
  flags.option("--checkpoints", "DIR", "Keep this folder safe, and restart from it 3 times",
               set(folder_));
  flags.option("--resume", "JOB|DIR", "Begin with that job's checkpoint, or a folder here",
               set(resumed_));
}

std::optional<CheckpointSpec> CheckpointFlags::make_spec(const std::string& project_folder) const {
  CheckpointSpec spec{folder_};
  if (is_folder(resumed_)) {
    spec.resumed_folder = resumed_;
  } else if (contains(resumed_, "/")) {
    throw UsageError(formatted("--resume cannot find the folder {}", quote(resumed_)));
  } else if (!resumed_.empty()) {
    const Record record = find_record(resumed_);
    if (record.status.checkpoint_folder.empty()) {
      throw UsageError(formatted("job {} ran without --checkpoints", record.id),
                       "fetch its files with trun pull, and give --resume that folder");
    }
    spec.resumed_job = record.id;
    if (spec.folder.empty()) spec.folder = record.status.checkpoint_folder;
  }
  if (spec.folder.empty()) {
    if (resumed_.empty()) return std::nullopt;
    throw UsageError("--resume needs --checkpoints, to name the folder that the program reads");
  }
  // A restart moves aside all that is newer than the last save.
  const std::string path =
      parent_folder((std::filesystem::path(project_folder) / spec.folder / "").lexically_normal());
  if (is_within(project_folder, path) || is_within(home_folder(), path) || spec.folder == "~" ||
      spec.folder == "~/") {
    throw UsageError(
        formatted("--checkpoints {} would hold the project or the home folder", quote(spec.folder)),
        "let the program save into a folder of its own, such as out");
  }
  return spec;
}

}  // namespace trun
