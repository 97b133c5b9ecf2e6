// Hosts that are reached by a command other than ssh. Both throw Error if it cannot be started.
#pragma once

#include <memory>

#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// An agent that srun has started has this variable, and takes Slurm's signals as the job's.
inline constexpr const char* slurm_step_variable = "TRUN_SLURM_STEP";

/// Runs the command as a step of the Slurm allocation that this process is in. Unless `gres` is
/// empty, the step asks for that, and not for the job's own count of GPUs.
[[nodiscard]] std::unique_ptr<ByteStream> open_srun(EventLoop& loop, const std::string& host,
                                                    const std::string& gres,
                                                    const std::string& line);

/// `words` are a command that runs its further arguments on `{host}`.
[[nodiscard]] std::unique_ptr<ByteStream> open_exec(EventLoop& loop, std::vector<std::string> words,
                                                    const std::string& host,
                                                    const std::string& line);

}  // namespace trun
