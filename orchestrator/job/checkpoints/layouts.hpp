// Knows where the usual frameworks put a save, and by which marker it is over.
#pragma once

#include "orchestrator/job/checkpoints/folder_union.hpp"

namespace trun {

/// Each path, of a folder or a file, holds one save. Its value says whether that save is whole.
using Saves = std::map<std::string, bool, std::less<>>;

/// Finds the saves of Hugging Face's Trainer and accelerate, torch.distributed.checkpoint,
/// DeepSpeed and Lightning. The path "" is the checkpoint folder itself.
[[nodiscard]] Saves find_saves(const FolderUnion& files, std::uint32_t world_size);

/// Returns the outermost save that holds the path, if there is one.
[[nodiscard]] const Saves::value_type* save_holding(const Saves& saves, std::string_view path);

}  // namespace trun
