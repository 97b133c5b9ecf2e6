// 16-bit floats, converted without branches so that loops over them vectorise. Rounding is to the
// nearest, and to even on a tie.
#pragma once

#include <bit>
#include <cstdint>

namespace trun::worker {

struct Half {
  std::uint16_t bits;

  Half() = default;
  [[gnu::always_inline]] explicit Half(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = all & 0x7fffffff;
    // Adding a half pushes a subnormal's digits to the end, and the adder rounds them.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000;
    const std::uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    std::uint32_t result = size < 0x38800000 ? subnormal : normal;
    result = size >= 0x477ff000 ? 0x7c00 : result;
    result = size > 0x7f800000 ? 0x7e00 : result;
    bits = static_cast<std::uint16_t>(result | (all >> 16 & 0x8000));
  }

  [[gnu::always_inline]] explicit operator float() const {
    const std::uint32_t size = bits & 0x7fffU;
    const auto subnormal =
        std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    const std::uint32_t normal = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    return std::bit_cast<float>((size < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
  }
};

struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  [[gnu::always_inline]] explicit BFloat16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = (all + 0x7fff + (all >> 16 & 1)) >> 16;
    bits = static_cast<std::uint16_t>((all & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : rounded);
  }

  [[gnu::always_inline]] explicit operator float() const {
    return std::bit_cast<float>(std::uint32_t{bits} << 16);
  }
};

/// The type in which T is computed.
template <class T>
using Wide = std::conditional_t<std::is_class_v<T>, float, T>;

/// Calls `action` with a value of the type that has this number in trun.h.
auto with_type(std::uint8_t type, const auto& action) {
  switch (type) {
    case 0:
      return action(std::int8_t{});
    case 1:
      return action(std::uint8_t{});
    case 2:
      return action(std::int32_t{});
    case 3:
      return action(std::uint32_t{});
    case 4:
      return action(std::int64_t{});
    case 5:
      return action(std::uint64_t{});
    case 6:
      return action(Half{});
    case 7:
      return action(float{});
    case 8:
      return action(double{});
    default:
      return action(BFloat16{});
  }
}

}  // namespace trun::worker
