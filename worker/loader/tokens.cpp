// Reads windows of tokens from a raw file or a flat .npy.
//
// Windows may overlap, and a round must count the bytes that they take in memory. So blocks are cut
// as if the windows lay end to end, and only `load` knows where they are.
#include <algorithm>

#include "base/text.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/hash.hpp"

namespace trun::loader {
namespace {

// llm.c begins its files of tokens with one of these numbers, in a header of 1024 bytes.
constexpr std::array<std::uint32_t, 2> llm_c_marks{20240520, 20240801};
constexpr std::uint64_t llm_c_header_bytes = 1024;

struct TokenRange {
  std::string type;
  std::uint64_t token_bytes;
  std::uint64_t begin;
};

class Tokens final : public Format {
 public:
  explicit Tokens(const TokenWindows& windows) : windows_(windows) {}

  [[nodiscard]] FileSurvey survey(const DataFile& file, std::uint64_t block_bytes) const override {
    const bool is_npy = file.read(0, 6) == "\x93NUMPY" || lowercase(file.name()).ends_with(".npy");
    const auto [type, token_bytes, begin] = is_npy ? in_npy(file, block_bytes) : in_raw(file);
    if (windows_.window > record_bytes_max / token_bytes)
      file.fail_as_too_large(begin, "lower window");
    const std::uint64_t tokens = (file.size() - begin) / token_bytes;
    const std::uint64_t count =
        tokens < windows_.window ? 0 : (tokens - windows_.window) / windows_.stride + 1;
    const std::uint64_t row_bytes = windows_.window * token_bytes;
    if (count > windows_bytes_max / row_bytes) {
      file.fail(begin, formatted("its windows add up to more than the limit of {}; raise stride",
                                 format_bytes(windows_bytes_max)));
    }
    return {
        .header = formatted("('{}', ({},))", type, windows_.window),
        .begin = begin,
        .end = begin + count * row_bytes,
        .row_bytes = row_bytes,
        .digest = combine(combine(combine(digest_of(type), begin), row_bytes), windows_.stride)};
  }

  std::string_view load(const BlockSource& source, Buffer& buffer) const override {
    const std::uint64_t row_bytes = source.survey.row_bytes;
    const std::uint64_t stride = stride_bytes(source);
    const std::uint64_t first = (source.block.begin - source.survey.begin) / row_bytes;
    const std::uint64_t offset = source.survey.begin + first * stride;
    buffer.resize(0);
    if (stride <= row_bytes) {
      source.file.append_to(buffer, offset, (source.block.records - 1) * stride + row_bytes);
      return buffer.view();
    }
    for (std::uint64_t at = 0; at < source.block.records; ++at) {
      source.file.append_to(buffer, offset + at * stride, row_bytes);
    }
    return buffer.view();
  }

  void split(const BlockSource& source, std::string_view loaded,
             const RecordVisitor& visit) const override {
    const std::uint64_t row_bytes = source.survey.row_bytes;
    const std::uint64_t step = std::min(stride_bytes(source), row_bytes);
    for (std::size_t at = 0; at + row_bytes <= loaded.size(); at += step) {
      visit(loaded.substr(at, row_bytes));
    }
  }

 private:
  [[nodiscard]] std::uint64_t stride_bytes(const BlockSource& source) const {
    return std::min(windows_.stride, source.file.size()) *
           (source.survey.row_bytes / windows_.window);
  }

  [[nodiscard]] TokenRange in_npy(const DataFile& file, std::uint64_t block_bytes) const {
    const FileSurvey rows = make_npy_format()->survey(file, block_bytes);
    const std::optional<std::string> type = flat_integer_type(rows.header);
    if (!type) {
      file.fail(0, formatted("its rows are {}, and tokens are a flat array of integers; save "
                             "array.ravel(), or leave format out to read its rows",
                             rows.header));
    }
    if (!windows_.type.empty() && windows_.type != *type) {
      file.fail(0, formatted("it holds tokens of the type {}, but dtype is {}; leave dtype out",
                             *type, windows_.type));
    }
    if (windows_.header_bytes != 0 && windows_.header_bytes != rows.begin) {
      file.fail(0, "a .npy file says itself where its tokens begin; leave header_bytes out");
    }
    return {*type, rows.row_bytes, rows.begin};
  }

  [[nodiscard]] TokenRange in_raw(const DataFile& file) const {
    if (windows_.type.empty()) {
      file.fail(0, "a raw file does not say what type its tokens have; pass dtype, such as uint16");
    }
    const auto token_bytes = static_cast<std::uint64_t>(windows_.type.back() - '0');
    const std::uint64_t begin = windows_.header_bytes;
    if (begin > file.size() || (file.size() - begin) % token_bytes != 0) {
      file.fail(file.size(),
                formatted("its {} are not a header of {} and whole tokens of {}; check dtype and "
                          "header_bytes, or copy it again",
                          count_of(file.size(), "byte"), begin, count_of(token_bytes, "byte")));
    }
    if (begin == 0 && file.size() >= llm_c_header_bytes &&
        std::ranges::count(llm_c_marks, WireReader(file.read(0, 4)).read<std::uint32_t>()) > 0) {
      file.fail(
          0, formatted("it begins with llm.c's header; pass header_bytes={}", llm_c_header_bytes));
    }
    return {windows_.type, token_bytes, begin};
  }

  const TokenWindows& windows_;
};

}  // namespace

std::optional<std::string> flat_integer_type(std::string_view row_type) {
  // The text is like ('<u2', ()).
  if (row_type.size() != 11 || !row_type.ends_with("', ())") ||
      !contains("iu", row_type.substr(3, 1)))
    return std::nullopt;
  return std::string(row_type.substr(2, 3));
}

std::unique_ptr<Format> make_tokens_format(const TokenWindows& tokens) {
  return std::make_unique<Tokens>(tokens);
}

}  // namespace trun::loader
