#include "worker/loader/text_start.hpp"

#include "base/byte_order_mark.hpp"
#include "base/text.hpp"

namespace trun::loader {

std::uint64_t start_of_text(const DataFile& file, std::string_view head) {
  head = head.substr(0, 4096);
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    file.fail(0, "it is UTF-16 or UTF-32 text; convert it, as with iconv -f utf-16 -t utf-8");
  }
  if (const std::size_t zero = head.find('\0'); zero != std::string::npos) {
    file.fail(zero, "a NUL byte shows that it is not UTF-8 text; convert it, or set its format");
  }
  if (const std::size_t first = head.find('\r');
      !contains(head, "\n") && first != std::string::npos && first + 1 < head.size()) {
    fail_for_bare_return(file, first);
  }
  return head.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
}

void skip_to_text(ByteStream& bytes, std::uint64_t lines) {
  bytes.consume(start_of_text(bytes.file(), bytes.held()));
  while (lines > 0) {
    const std::size_t line_end = bytes.held().find('\n');
    if (line_end != std::string_view::npos) {
      bytes.consume(line_end + 1);
      --lines;
      continue;
    }
    bytes.consume(bytes.held().size());
    if (bytes.has_all()) return;
    (void)bytes.extend();
  }
}

void fail_for_bare_return(const DataFile& file, std::uint64_t offset) {
  file.fail(offset, R"(its lines end in CR alone; convert them, as with tr '\r' '\n')");
}

}  // namespace trun::loader
