// Makes and compares the tokens by which a job's processes know each other.
#pragma once

#include <string>
#include <string_view>

namespace trun {

/// Returns `bytes` random bytes from the kernel, in hexadecimal.
[[nodiscard]] std::string random_hex(std::size_t bytes);

/// The comparison takes the same time wherever the two differ.
[[nodiscard]] bool secrets_equal(std::string_view a, std::string_view b);

}  // namespace trun
