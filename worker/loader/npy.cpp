// Reads NumPy's .npy, which has a Python literal as its header, and then rows of one size.
#include <algorithm>

#include "base/text.hpp"
#include "worker/loader/format.hpp"

namespace trun::loader {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr unsigned nesting_max = 16;
// Sizes stop growing here, which is past any file, so that they cannot overflow.
constexpr std::uint64_t size_ceiling = std::uint64_t{1} << 62;

std::uint64_t times(std::uint64_t a, std::uint64_t b) {
  return b != 0 && a > size_ceiling / b ? size_ceiling : a * b;
}

struct Header {
  std::string type;
  std::uint64_t item_bytes = 0;
  bool fortran_order = false;
  std::vector<std::uint64_t> shape;
};

class HeaderParser {
 public:
  HeaderParser(const DataFile& file, std::string_view text, std::uint64_t end)
      : file_(file), rest_(text), end_(end) {}

  Header parse() {
    Header header;
    each_item('{', '}', [&] {
      const std::string_view key = text();
      expect(":");
      if (key == "descr") {
        const std::string_view from = rest_;
        header.item_bytes = type_bytes(0);
        header.type = trim(from.substr(0, from.size() - rest_.size()));
      } else if (key == "shape") {
        header.shape = shape();
      } else if (accept("True")) {
        header.fortran_order = true;
      } else {
        expect("False");
      }
    });
    if (header.type.empty()) fail();
    return header;
  }

 private:
  [[noreturn]] void fail() const {
    file_.fail(end_ - rest_.size(), "its .npy header is damaged; write it again with numpy.save");
  }

  bool comes(std::string_view word) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.starts_with(word);
  }
  bool accept(std::string_view word) {
    if (!comes(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail();
  }

  void each_item(char open, char close, const std::function<void()>& item) {
    expect({&open, 1});
    while (!accept({&close, 1})) {
      item();
      if (!comes({&close, 1})) expect(",");
    }
  }

  std::string_view text() {
    if (!comes("'") && !comes("\"")) fail();
    std::size_t at = 1;
    while (at < rest_.size() && rest_[at] != rest_.front()) at += rest_[at] == '\\' ? 2U : 1U;
    if (at >= rest_.size()) fail();
    return std::exchange(rest_, rest_.substr(at + 1)).substr(1, at - 1);
  }

  std::uint64_t take_number(std::string_view& from) const {
    const std::string_view digits = from.substr(0, from.find_first_not_of("0123456789"));
    const auto number = parse_unsigned(digits);
    if (!number) fail();
    from.remove_prefix(digits.size());
    return std::min(*number, size_ceiling);
  }

  std::vector<std::uint64_t> shape() {
    std::vector<std::uint64_t> sizes;
    each_item('(', ')', [&] {
      sizes.push_back(take_number(rest_));
      accept("L");
    });
    return sizes;
  }

  /// Returns the size of a type such as '<f4', or of a list of fields. A field is (name, type) or
  /// (name, type, shape).
  std::uint64_t type_bytes(unsigned depth) {
    if (!comes("[")) return plain_type_bytes(text());
    if (depth == nesting_max) fail();
    std::uint64_t total = 0;
    each_item('[', ']', [&] {
      expect("(");
      if (comes("(")) {
        each_item('(', ')', [&] { text(); });
      } else {
        text();
      }
      expect(",");
      std::uint64_t bytes = type_bytes(depth + 1);
      if (accept(",")) {
        for (const std::uint64_t size : shape()) bytes = times(bytes, size);
      }
      expect(")");
      total = std::min(total + bytes, size_ceiling);
    });
    return total;
  }

  [[nodiscard]] std::uint64_t plain_type_bytes(std::string_view type) const {
    if (type.size() < 2) fail();
    const char kind = type[1];
    if (kind == 'O') {
      file_.fail(end_, "it holds pickled Python objects, not rows; save an array of numbers");
    }
    type.remove_prefix(2);
    return times(take_number(type), kind == 'U' ? 4 : 1);
  }

  const DataFile& file_;
  std::string_view rest_;
  std::uint64_t end_;
};

/// Returns the header, and the offset of the first row.
std::pair<Header, std::uint64_t> read_header(const DataFile& file) {
  const std::string start = file.read(0, 12);
  const std::string_view cut_short = "it is truncated inside its header; copy it again";
  if (!magic.starts_with(start.substr(0, magic.size()))) {
    file.fail(0, "it does not start as a .npy file does; write it with numpy.save");
  }
  if (start.size() < 12) file.fail(file.size(), cut_short);
  const char version = start[magic.size()];
  if (version < 1 || version > 3) {
    file.fail(magic.size(), "its version of .npy is not 1, 2 or 3; write it with numpy.save");
  }
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::uint64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  if (length > header_bytes_max) {
    file.fail(8, formatted("its header is larger than the limit of {}; save fewer fields",
                           format_bytes(header_bytes_max)));
  }
  const std::uint64_t end = 8 + length_bytes + length;
  if (end > file.size()) file.fail(file.size(), cut_short);
  std::string text;
  for (const char each : file.read(end - length, length)) {
    const auto code = static_cast<unsigned char>(each);  // Before version 3, names are Latin-1.
    text += code < 128 || version == 3 ? std::string(1, each) : formatted("\\x{:02x}", code);
  }
  return {HeaderParser(file, text, end - length + text.size()).parse(), end};
}

class Npy final : public Format {
 public:
  [[nodiscard]] FileSurvey survey(const DataFile& file,
                                  std::uint64_t /*block_bytes*/) const override {
    const auto [header, begin] = read_header(file);
    if (header.shape.empty()) file.fail(begin, "it holds one value and no rows; save an array");
    if (header.fortran_order &&
        std::ranges::count_if(header.shape, [](std::uint64_t size) { return size > 1; }) > 1) {
      file.fail(begin,
                "it is in Fortran order, which scatters each row; save "
                "numpy.ascontiguousarray(array)");
    }
    std::uint64_t row_bytes = header.item_bytes;
    std::string row_shape;
    for (const std::uint64_t size : std::span(header.shape).subspan(1)) {
      row_bytes = times(row_bytes, size);
      row_shape += formatted("{},", size);
    }
    if (row_bytes == 0) file.fail(begin, "its rows have no bytes; check the array's shape");
    if (row_bytes > record_bytes_max) file.fail_as_too_large(begin, "save smaller rows");
    const std::uint64_t end = begin + times(row_bytes, header.shape.front());
    if (end > file.size()) {
      file.fail(file.size(), formatted("it is truncated after {} of its {}; copy it again",
                                       (file.size() - begin) / row_bytes,
                                       count_of(header.shape.front(), "row")));
    }
    if (end < file.size()) {
      file.fail(end, "more bytes follow the array; save each array to a file of its own");
    }
    return {.header = formatted("({}, ({}))", header.type, row_shape),
            .begin = begin,
            .end = end,
            .row_bytes = row_bytes};
  }

  void split(const BlockSource& source, std::string_view loaded,
             const RecordVisitor& visit) const override {
    const std::uint64_t row_bytes = source.survey.row_bytes;
    for (std::size_t at = 0; at < loaded.size(); at += row_bytes) {
      visit(loaded.substr(at, row_bytes));
    }
  }
};

}  // namespace

std::unique_ptr<Format> make_npy_format() { return std::make_unique<Npy>(); }

}  // namespace trun::loader
