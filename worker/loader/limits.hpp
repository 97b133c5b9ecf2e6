// docs/loader.md states each of these. All are checked before the memory is taken.
#pragma once

#include <cstdint>

namespace trun::loader {

inline constexpr std::uint64_t round_bytes_default = std::uint64_t{512} << 20;
inline constexpr std::uint64_t round_bytes_max = std::uint64_t{1} << 40;
/// With fewer, a round of sorted data holds too few of its labels.
inline constexpr std::uint64_t blocks_per_round = 1024;

/// A record's size and its place share 64 bits.
inline constexpr unsigned record_size_bits = 28;
inline constexpr std::uint64_t record_bytes_max = std::uint64_t{128} << 20;
inline constexpr std::uint64_t share_bytes_max = std::uint64_t{1} << (64 - record_size_bits);

inline constexpr std::uint64_t batch_size_max = std::uint64_t{1} << 24;
inline constexpr std::uint64_t files_max = std::uint64_t{1} << 22;
/// Every rank walks all blocks once an epoch, and keeps 24 bytes for each scanned one.
inline constexpr std::uint64_t blocks_max = std::uint64_t{1} << 26;
/// Of CSV and .npy, and of a long name or extended header in tar.
inline constexpr std::uint64_t header_bytes_max = std::uint64_t{1} << 20;
/// Between ranks; the list of files and the block table are the large ones.
inline constexpr std::uint64_t peer_message_bytes_max = std::uint64_t{2} << 30;

}  // namespace trun::loader
