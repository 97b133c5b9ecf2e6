#include "orchestrator/hosts/encoding.hpp"

#include <array>

namespace trun {
namespace {

void append_utf8(std::string& text, std::uint32_t point) {
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr std::array<std::uint32_t, 4> leads{0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(leads[static_cast<std::size_t>(more)] | point >> (6 * more));
  for (int rest = more - 1; rest >= 0; --rest)
    text += static_cast<char>(0x80 | (point >> (6 * rest) & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> std::uint32_t {
    const std::uint32_t first = static_cast<unsigned char>(bytes[at]);
    const std::uint32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    std::uint32_t point = unit(at);
    if (point >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      point = 0x10000 + ((point & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, point);
  }
  return text;
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  // Without a mark, UTF-16 shows by the zero half of its first, ASCII, character.
  const bool even = bytes.size() >= 2 && bytes.size() % 2 == 0;
  const bool big = even && (bytes.starts_with("\xfe\xff") || bytes[0] == '\0');
  const bool little = even && (bytes.starts_with("\xff\xfe") || bytes[1] == '\0');
  const std::string decoded = big || little ? from_utf16(bytes, big) : std::string(bytes);
  std::string text;
  for (std::size_t at = 0; at < decoded.size(); ++at) {
    // A mark also turns up in the middle, where files were joined.
    while ((text.empty() || text.back() == '\n') && decoded.compare(at, 3, "\xef\xbb\xbf") == 0)
      at += 3;
    if (at == decoded.size() || decoded.compare(at, 2, "\r\n") == 0) continue;
    text += decoded[at] == '\r' ? '\n' : decoded[at];
  }
  return text;
}

}  // namespace trun
