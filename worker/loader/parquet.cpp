// Reads Parquet, through a reader that the caller brings. A row group is a block.
#include "base/text.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/hash.hpp"

namespace trun::loader {
namespace {

constexpr std::string_view parquet_magic = "PAR1";
constexpr std::size_t problem_bytes_max = 1000;

class Parquet final : public Format {
 public:
  explicit Parquet(const trun_parquet_reader& reader) : reader_(reader) {}

  [[nodiscard]] FileSurvey survey(const DataFile& file,
                                  std::uint64_t /*block_bytes*/) const override {
    if (!parquet_magic.starts_with(file.read(0, parquet_magic.size()))) {
      file.fail(0, "it does not start as a Parquet file does; check its format");
    }
    if (file.size() < 3 * parquet_magic.size() || file.read(file.size() - 4, 4) != parquet_magic) {
      file.fail(file.size(), "it is truncated: Parquet's footer is missing; copy it again");
    }
    if (reader_.survey == nullptr || reader_.read == nullptr) {
      file.fail(0, "Parquet needs a reader; load it from Python, with pyarrow installed");
    }
    const trun_row_group* groups = nullptr;
    std::size_t count = 0;
    const char* columns = "";
    if (const char* problem =
            reader_.survey(reader_.context, file.path().c_str(), &groups, &count, &columns)) {
      file.fail(0, printable(problem, problem_bytes_max));
    }
    FileSurvey survey{.header = columns};
    for (const trun_row_group& group : std::span(groups, count)) {
      if (group.bytes > share_bytes_max) {
        file.fail(group.offset, formatted("a row group is larger than the limit of {}; write "
                                          "smaller ones",
                                          format_bytes(share_bytes_max)));
      }
      survey.add_block({group.offset, group.offset + group.bytes, group.rows});
    }
    survey.digest = digest_of(survey.scanned);
    return survey;
  }

  /// Gives the rows' sizes, and then the rows.
  std::string_view load(const BlockSource& source, Buffer& buffer) const override {
    const std::uint64_t offset = source.block.begin;
    trun_batch rows{};
    if (const char* problem =
            reader_.read(reader_.context, source.file.path().c_str(), source.index, &rows)) {
      source.file.fail(offset, printable(problem, problem_bytes_max));
    }
    if (rows.count != source.block.records) source.file.fail_as_changed(offset);
    buffer.resize(0);
    buffer.append({reinterpret_cast<const char*>(rows.sizes), rows.count * sizeof *rows.sizes});
    buffer.append({rows.data, rows.bytes});
    return buffer.view();
  }

  void split(const BlockSource& source, std::string_view loaded,
             const RecordVisitor& visit) const override {
    WireReader sizes(loaded);
    std::size_t at = source.block.records * sizeof(std::uint32_t);
    for (std::uint64_t row = 0; row < source.block.records; ++row) {
      const auto size = sizes.read<std::uint32_t>();
      visit(loaded.substr(at, size));
      at += size;
    }
  }

 private:
  trun_parquet_reader reader_;
};

}  // namespace

std::unique_ptr<Format> make_parquet_format(const trun_parquet_reader& reader) {
  return std::make_unique<Parquet>(reader);
}

}  // namespace trun::loader
