#include "transport/io/ip_address.hpp"

#include <arpa/inet.h>

#include "base/text.hpp"

namespace trun {

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  IpAddress address{.is_v6 = contains(text, ":")};
  const int family = address.is_v6 ? AF_INET6 : AF_INET;
  if (::inet_pton(family, std::string(text).c_str(), address.bytes.data()) != 1)
    return std::nullopt;
  return address;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  ::inet_ntop(is_v6 ? AF_INET6 : AF_INET, bytes.data(), buffer.data(), buffer.size());
  return buffer.data();
}

bool IpAddress::is_loopback() const { return is_v6 ? text() == "::1" : bytes[0] == 127; }

IpAddress IpAddress::masked(unsigned prefix_length) const {
  IpAddress network = *this;
  for (unsigned bit = prefix_length; bit < bits(); ++bit) {
    network.bytes[bit / 8] &= static_cast<std::uint8_t>(~(0x80U >> bit % 8));
  }
  return network;
}

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto address = IpAddress::parse(host);
  const auto port = parse_unsigned(text.substr(colon + 1));
  if (!address || !port || *port > UINT16_MAX) return std::nullopt;
  return Endpoint{.address = *address, .port = static_cast<std::uint16_t>(*port)};
}

std::string Endpoint::text() const {
  return address.is_v6 ? formatted("[{}]:{}", address.text(), port)
                       : formatted("{}:{}", address.text(), port);
}

}  // namespace trun
