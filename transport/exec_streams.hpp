// Hosts that are reached by a command other than ssh. Both throw Error if it cannot be started.
#pragma once

#include <memory>

#include "transport/byte_stream.hpp"
#include "transport/event_loop.hpp"

namespace trun {

/// As a step of the Slurm allocation that this process is in.
[[nodiscard]] std::unique_ptr<ByteStream> open_srun(EventLoop& loop, const std::string& host,
                                                    const std::string& line);

/// `words` are a command that runs its further arguments on `{host}`.
[[nodiscard]] std::unique_ptr<ByteStream> open_exec(EventLoop& loop, std::vector<std::string> words,
                                                    const std::string& host,
                                                    const std::string& line);

}  // namespace trun
