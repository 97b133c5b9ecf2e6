// Tells whether a closed file of a checkpoint is whole, where its format shows that.
#pragma once

#include "transport/protocol/agent/checkpoints.hpp"

namespace trun {

/// Knows the zip files of torch.save and NumPy, and safetensors. Any other file is just `closed`.
[[nodiscard]] SeenFile::State judge_format(int file, const FileEntry& entry);

}  // namespace trun
