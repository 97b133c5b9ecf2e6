// Decodes a host file's bytes, and gives its lines plain ends.
#include "orchestrator/hosts/encoding.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <cstring>
#include <optional>

#include "base/byte_order_mark.hpp"

namespace trun {
namespace {

using ByteOrder = boost::endian::order;

/// Returns nothing unless `bytes` are UTF-16. A file without a byte order mark begins with an ASCII
/// character, so one of its first two bytes is zero.
std::optional<ByteOrder> utf16_order(std::string_view bytes) {
  if (bytes.empty() || bytes.size() % 2 != 0) return std::nullopt;
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return ByteOrder::big;
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return ByteOrder::little;
  return std::nullopt;
}

/// iconv cannot do this in a static binary, because it loads its UTF-16 module at run time.
std::string to_utf8(std::string_view bytes) {
  const std::optional<ByteOrder> order = utf16_order(bytes);
  if (!order) return std::string(bytes);
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), bytes.size());
  for (char16_t& unit : units) {
    unit = boost::endian::conditional_reverse(unit, *order, ByteOrder::native);
  }
  return boost::nowide::utf::convert_string<char>(units.data(), units.data() + units.size());
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  const std::string decoded = to_utf8(bytes);
  std::string text;
  std::string_view rest = decoded;
  while (!rest.empty()) {
    // A mark can begin any line, because files may have been joined.
    const bool starts_line = text.empty() || text.back() == '\n';
    if (starts_line && rest.starts_with(byte_order_mark)) {
      rest.remove_prefix(byte_order_mark.size());
      continue;
    }
    text += rest.front() == '\r' ? '\n' : rest.front();
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  }
  return text;
}

}  // namespace trun
