// The loader's limits. docs/loader.md states each of these. All are checked before the memory is
// taken.
#pragma once

#include <cstdint>

namespace trun::loader {

inline constexpr std::uint64_t round_bytes_default = std::uint64_t{512} << 20;
inline constexpr std::uint64_t round_bytes_max = std::uint64_t{1} << 40;
/// With fewer blocks, a round of sorted data would hold too few of its labels.
inline constexpr std::uint64_t blocks_per_round = 1024;

/// A record's size and its place share 64 bits.
inline constexpr unsigned record_size_bits = 28;
inline constexpr std::uint64_t record_bytes_max = std::uint64_t{128} << 20;
inline constexpr std::uint64_t share_bytes_max = std::uint64_t{1} << (64 - record_size_bits);

inline constexpr std::uint64_t batch_size_max = std::uint64_t{1} << 24;
inline constexpr std::uint64_t files_max = std::uint64_t{1} << 22;
/// Every rank walks all blocks once an epoch, and keeps 24 bytes for each scanned one.
inline constexpr std::uint64_t blocks_max = std::uint64_t{1} << 26;
/// This limits the sum of the windows of one file of tokens.
inline constexpr std::uint64_t windows_bytes_max = std::uint64_t{1} << 50;
/// This limits the header of CSV and .npy, and a long name or an extended header in tar.
inline constexpr std::uint64_t header_bytes_max = std::uint64_t{1} << 20;
/// A round draws from this many compressed files at most. Fewer are open if their decoders would
/// take more than the round, and more than the minimum below. The order rests on both numbers.
inline constexpr std::uint64_t open_shards_max = 128;
inline constexpr std::uint64_t open_shards_bytes_min = std::uint64_t{256} << 20;
/// The largest messages between ranks are the list of files and the table of blocks.
inline constexpr std::uint64_t peer_message_bytes_max = std::uint64_t{2} << 30;

}  // namespace trun::loader
