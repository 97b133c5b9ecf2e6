// Packs the running trun for its first upload to a host.
#pragma once

#include <cstdint>
#include <string_view>

namespace trun {

enum class Packing : std::uint8_t { plain, gzip, zstd };

/// Returns what the bootstrap script reads: a line with a size, and so many bytes. Each packing is
/// made once. Throws Error.
[[nodiscard]] std::string_view upload_bytes(Packing packing);

}  // namespace trun
