#include "worker/cpu/arithmetic.hpp"

#include <cmath>
#include <cstring>

#include "worker/cpu/small_floats.hpp"

namespace trun::worker {
namespace {

template <class T>
[[gnu::always_inline]] inline Wide<T> load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return static_cast<Wide<T>>(value);
}

template <class T>
[[gnu::always_inline]] inline void store(std::byte* to, Wide<T> wide) {
  if constexpr (std::is_class_v<T>) {
    const std::uint16_t bits = T(wide).bits;
    std::memcpy(to, &bits, sizeof bits);
  } else {
    std::memcpy(to, &wide, sizeof wide);
  }
}

template <trun_op Op, class T>
[[gnu::always_inline]] inline T apply(T a, T b) {
  if constexpr (Op == TRUN_MAX || Op == TRUN_MIN) {
    const T chosen = (Op == TRUN_MAX ? b > a : b < a) ? b : a;
    if constexpr (std::is_floating_point_v<T>) return std::isnan(b) ? b : chosen;
    return chosen;
  } else if constexpr (std::is_integral_v<T>) {
    const auto x = static_cast<std::make_unsigned_t<T>>(a);
    const auto y = static_cast<std::make_unsigned_t<T>>(b);
    return static_cast<T>(Op == TRUN_SUM ? x + y : x * y);
  } else {
    return Op == TRUN_SUM ? a + b : a * b;
  }
}

template <class T, trun_op Op>
[[gnu::always_inline]] inline void combine_plain(std::byte* out, const std::byte* a,
                                                 const std::byte* b, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(T);
#pragma GCC ivdep
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t at = index * sizeof(T);
    store<T>(out + at, apply<Op>(load<T>(a + at), load<T>(b + at)));
  }
}

template <class T>
[[gnu::always_inline]] inline void divide_plain(Bytes data, std::uint32_t ranks) {
  using Divisor =
      std::conditional_t<std::is_integral_v<T>,
                         std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>,
                         Wide<T>>;
  const std::size_t count = data.size() / sizeof(T);
  for (std::size_t index = 0; index < count; ++index) {
    std::byte* at = data.data() + index * sizeof(T);
    store<T>(at, static_cast<Wide<T>>(load<T>(at) / static_cast<Divisor>(ranks)));
  }
}

// Wider vectors than AVX2's gain nothing here, where memory sets the pace.
#if defined(__x86_64__)
#define TRUN_WIDE [[gnu::target("avx2")]]
bool has_wide_vectors() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2");
}
#else
#define TRUN_WIDE
bool has_wide_vectors() { return false; }
#endif

template <class T, trun_op Op>
TRUN_WIDE void combine_wide(std::byte* out, const std::byte* a, const std::byte* b,
                            std::size_t bytes) {
  combine_plain<T, Op>(out, a, b, bytes);
}

template <class T>
TRUN_WIDE void divide_wide(Bytes data, std::uint32_t ranks) {
  divide_plain<T>(data, ranks);
}

struct Kernels {
  std::array<Arithmetic::Combine, op_names.size()> combine;
  Arithmetic::Divide divide;
};

template <class T, trun_op... Ops>
Kernels kernels_for() {
  if (has_wide_vectors()) return {{combine_wide<T, Ops>...}, divide_wide<T>};
  return {{combine_plain<T, Ops>...}, divide_plain<T>};
}

std::array<Kernels, type_names.size()> choose_kernels() {
  std::array<Kernels, type_names.size()> table{};
  for (std::size_t type = 0; type < table.size(); ++type) {
    table[type] = with_type(static_cast<std::uint8_t>(type), []<class T>(T) {
      return kernels_for<T, TRUN_SUM, TRUN_PROD, TRUN_MAX, TRUN_MIN, TRUN_SUM>();
    });
  }
  return table;
}

}  // namespace

Arithmetic::Arithmetic(const Operation& operation) : element_bytes_(operation.element_bytes()) {
  static const auto table = choose_kernels();
  combine_ = table[operation.type].combine[operation.op];
  divide_ = operation.op == TRUN_AVG ? table[operation.type].divide : nullptr;
}

}  // namespace trun::worker
