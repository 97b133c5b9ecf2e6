// The values of options. Each function throws UsageError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trun {

[[nodiscard]] std::uint32_t parse_count(const std::string& text, std::uint32_t low,
                                        std::uint32_t high);
/// Reads a number of bytes, with an optional K, M, G or T for powers of 1024.
[[nodiscard]] std::uint64_t parse_size(const std::string& text);

/// Reads 0, a fraction, a whole number, or `all`, which gives `whole_host`.
[[nodiscard]] double parse_gpu_share(const std::string& text);

/// Splits at spaces outside quotes. Nothing else has a meaning.
[[nodiscard]] std::vector<std::string> parse_words(const std::string& text);
/// Returns the index of `text` among `choices`.
[[nodiscard]] std::size_t parse_choice(const std::string& text,
                                       const std::vector<std::string>& choices);
/// Turns `0,4-7` into a flag for each number up to the highest, which is below `end`.
[[nodiscard]] std::vector<bool> parse_number_list(const std::string& text, std::string_view what,
                                                  std::uint32_t end);

}  // namespace trun
