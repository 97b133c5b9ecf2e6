// The running trun's own file, which is uploaded to the hosts.
#pragma once

#include <string>
#include <string_view>

namespace trun {

/// Names the running file for as long as this process lives, even if it is replaced or removed on
/// disk: by another job's upload, a rebuild, or a cleaner of /tmp.
[[nodiscard]] std::string own_binary_path();

/// Returns the file's bytes, which are mapped on first use.
[[nodiscard]] std::string_view own_binary_bytes();

/// Differs between any two builds: the linker's hash of the content, which costs nothing to read.
[[nodiscard]] const std::string& own_build_id();

}  // namespace trun
