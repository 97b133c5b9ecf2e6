#include "worker/bench/pattern.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "worker/core/operation.hpp"
#include "worker/cpu/small_floats.hpp"

namespace trun::bench {
namespace {

using worker::Wide;
using worker::with_type;

constexpr std::uint32_t period = 2039;
constexpr std::size_t periods_per_copy_max = 128;

/// Few ranks contribute to each element, so that results stay below 128.
int contributors(const Pattern::Recipe& recipe) {
  return std::min(recipe.ranks, recipe.op == TRUN_PROD ? 6 : 15);
}

double contribution(const Pattern::Recipe& recipe, int rank, std::uint32_t index) {
  const auto ranks = static_cast<std::uint32_t>(recipe.ranks);
  const auto turn = (static_cast<std::uint32_t>(rank) + ranks - index % ranks) % ranks;
  std::uint32_t hash =
      (index + recipe.seed * period) * 0x9e3779b1U ^ static_cast<std::uint32_t>(rank) * 0x85ebca6bU;
  hash = (hash ^ hash >> 15) * 0x2c1b3c6dU >> 12;
  if (turn >= static_cast<std::uint32_t>(contributors(recipe))) {
    return recipe.op == TRUN_PROD ? 1 : recipe.op == TRUN_MIN ? 127 : 0;
  }
  return 1 + hash % (recipe.op == TRUN_PROD ? 2 : 8);
}

double reduction(const Pattern::Recipe& recipe, std::uint32_t index) {
  const auto from = [&](int turn) {
    return contribution(recipe, (static_cast<int>(index) + turn) % recipe.ranks, index);
  };
  double result = from(0);
  for (int turn = 1; turn < contributors(recipe); ++turn) {
    const double value = from(turn);
    if (recipe.op == TRUN_PROD) result *= value;
    if (recipe.op == TRUN_MAX) result = std::max(result, value);
    if (recipe.op == TRUN_MIN) result = std::min(result, value);
    if (recipe.op == TRUN_SUM || recipe.op == TRUN_AVG) result += value;
  }
  return recipe.op == TRUN_AVG ? result / recipe.ranks : result;
}

double value_of(std::uint8_t type, const std::byte* element) {
  return with_type(type, [&]<class T>(T value) {
    std::memcpy(&value, element, sizeof value);
    return static_cast<double>(static_cast<Wide<T>>(value));
  });
}

double epsilon_of(std::uint8_t type) {
  if (type == TRUN_FLOAT16) return 0x1p-10;
  if (type == TRUN_BFLOAT16) return 0x1p-7;
  if (type == TRUN_FLOAT32) return 0x1p-23;
  return type == TRUN_FLOAT64 ? 0x1p-52 : 0;
}

}  // namespace

Pattern Pattern::of_rank(const Recipe& recipe, int rank) {
  return {recipe.type, [&](std::uint32_t index) { return contribution(recipe, rank, index); }, 0};
}

Pattern Pattern::of_all(const Recipe& recipe) {
  // NCCL scales each rank's share of an average before it adds, and rounds at every step.
  const double tolerance =
      recipe.op == TRUN_AVG ? epsilon_of(recipe.type) * std::max(2, contributors(recipe) / 2) : 0;
  return {recipe.type, [&](std::uint32_t index) { return reduction(recipe, index); }, tolerance};
}

Pattern::Pattern(std::uint8_t type, const std::function<double(std::uint32_t)>& value_at,
                 double tolerance)
    : type_(type),
      element_bytes_(worker::type_bytes.at(type)),
      tolerance_(tolerance),
      period_(period * element_bytes_) {
  with_type(type, [&]<class T>(T value) {
    for (std::uint32_t index = 0; index < period; ++index) {
      value = T(static_cast<Wide<T>>(value_at(index)));
      std::memcpy(&period_[index * sizeof value], &value, sizeof value);
    }
  });
}

std::vector<std::byte> Pattern::tile(std::size_t count, std::size_t first) const {
  std::vector<std::byte> bytes(std::min(count / period + 1, periods_per_copy_max) * period_.size());
  const std::byte* const middle = &period_[first % period * element_bytes_];
  for (std::size_t at = 0; at < bytes.size(); at += period_.size()) {
    std::rotate_copy(period_.data(), middle, period_.data() + period_.size(), &bytes[at]);
  }
  return bytes;
}

void Pattern::fill(Memory& memory, std::byte* buffer, std::size_t count) const {
  const std::vector<std::byte> source = tile(count, 0);
  const std::size_t bytes = count * element_bytes_;
  if (bytes == 0) return;
  memory.write(buffer, ConstBytes(source).first(std::min(source.size(), bytes)));
  // Doubling in place keeps all but one tile off a GPU's bus.
  for (std::size_t filled = source.size(); filled < bytes; filled *= 2) {
    memory.copy(buffer + filled, buffer, std::min(filled, bytes - filled));
  }
}

std::uint64_t Pattern::count_wrong(Memory& memory, const std::byte* buffer, std::size_t count,
                                   std::size_t first) const {
  const std::vector<std::byte> expected = tile(count, first);
  std::vector<std::byte> found(expected.size());
  const std::size_t bytes = count * element_bytes_;
  std::uint64_t wrong = 0;
  for (std::size_t at = 0; at < bytes; at += expected.size()) {
    const std::size_t size = std::min(expected.size(), bytes - at);
    memory.read(Bytes(found).first(size), buffer + at);
    if (std::memcmp(found.data(), expected.data(), size) == 0) continue;
    for (std::size_t each = 0; each < size; each += element_bytes_) {
      const double right = value_of(type_, &expected[each]);
      const bool close = std::abs(value_of(type_, &found[each]) - right) <= tolerance_ * right;
      const bool same = std::memcmp(&found[each], &expected[each], element_bytes_) == 0;
      if (!same && (!close || tolerance_ == 0)) ++wrong;
    }
  }
  return wrong;
}

}  // namespace trun::bench
