// IPv4 and IPv6 addresses, as values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trun {

struct IpAddress {
  bool is_v6 = false;
  std::array<std::uint8_t, 16> bytes{};  ///< An IPv4 address takes the first four.

  [[nodiscard]] static std::optional<IpAddress> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] unsigned bits() const { return is_v6 ? 128 : 32; }
  [[nodiscard]] bool is_loopback() const;
  /// Returns the address with all but the first `prefix_length` bits cleared.
  [[nodiscard]] IpAddress masked(unsigned prefix_length) const;
  bool operator==(const IpAddress&) const = default;
};

struct Endpoint {
  IpAddress address;
  std::uint16_t port = 0;

  /// Reads what text() writes: "10.0.0.1:80" or "[::1]:80".
  [[nodiscard]] static std::optional<Endpoint> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

inline constexpr IpAddress loopback_address{.is_v6 = false, .bytes = {127, 0, 0, 1}};

}  // namespace trun
