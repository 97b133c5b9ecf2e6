// Reads host files, trun's own and those of other launchers.
#pragma once

#include "orchestrator/hosts/host.hpp"

namespace trun {

/// Parses hosts.toml, or a file for Open MPI, Hydra, DeepSpeed, Horovod, PBS or Slurm, told apart
/// by its content. `bytes` may be UTF-8 or UTF-16. Throws UsageError with `path` and the line.
[[nodiscard]] HostList parse_host_file(std::string_view bytes, const std::string& path,
                                       const std::string& home);

}  // namespace trun
