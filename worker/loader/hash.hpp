// The loader's hash functions. The global order and saved states rest on these functions, so they
// can never change.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace trun::loader {

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

/// This is SplitMix64's bijection, in which every bit of the input reaches every bit of the result.
[[nodiscard]] constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

[[nodiscard]] constexpr std::uint64_t combine(std::uint64_t so_far, std::uint64_t value) {
  return scramble(scramble(so_far + golden_ratio) ^ value);
}

/// Detects accidental changes, at the speed of memory. It is no defence against a forger.
[[nodiscard]] inline std::uint64_t digest_of(std::string_view bytes) {
  std::uint64_t digest = bytes.size();
  std::array<std::uint64_t, 4> lanes{1, 2, 3, 4};
  const auto absorb = [&lanes](const char* from) {
#pragma GCC unroll 4
    for (std::size_t at = 0; at < lanes.size(); ++at) {
      std::uint64_t word = 0;
      std::memcpy(&word, from + at * sizeof word, sizeof word);
      lanes[at] = std::rotl((lanes[at] ^ word) * golden_ratio, 29);
    }
  };
  const char* next = bytes.begin();
  for (; bytes.end() - next >= 32; next += 32) absorb(next);
  if (next != bytes.end()) {
    std::array<char, 32> rest{};
    std::memcpy(rest.data(), next, static_cast<std::size_t>(bytes.end() - next));
    absorb(rest.data());
  }
#pragma GCC unroll 4
  for (const std::uint64_t lane : lanes) digest = combine(digest, lane);
  return digest;
}

}  // namespace trun::loader
