// The interface of a file format.
#pragma once

#include <memory>

#include "transport/protocol/wire.hpp"
#include "worker/include/trun/loader.h"
#include "worker/loader/byte_stream.hpp"
#include "worker/loader/data_file.hpp"
#include "worker/loader/limits.hpp"
#include "worker/loader/settings.hpp"

namespace trun::loader {

/// Which parts of a file are records. A state that trun 0.1 saved counts records by the first
/// rules, which take empty rows of CSV and stray files in tar for records, and miss some faults.
enum class Rules : std::uint8_t { first, current };

/// The records whose first bytes lie in one range of a file.
struct Block {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t records = 0;  ///< The count is not known for lines.
};

/// What one rank learns of a file when the loader is made, and tells the others.
struct FileSurvey {
  std::string header{};
  /// This range is cut into blocks by arithmetic. It holds lines, or rows of one size.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t row_bytes = 0;
  /// Other formats have the blocks that a scan found here, as they lie in memory.
  std::string scanned{};
  std::uint64_t digest = 0;  ///< The digest covers what the scan saw.
  char delimiter = 0;
  TRUN_FIELDS(header, begin, end, row_bytes, scanned, digest, delimiter)

  bool differs_from_first_rules = false;  ///< Only the rank that made the survey knows this.

  [[nodiscard]] std::uint64_t block_count(std::uint64_t block_bytes) const;
  [[nodiscard]] Block block(std::uint64_t index, std::uint64_t block_bytes) const;

  void add_block(const Block& block);
  /// A scan calls this for every record, in order.
  void add_record(std::uint64_t first, std::uint64_t last, std::uint64_t block_bytes);
};

/// A block, with all that a format needs to read it.
struct BlockSource {
  const DataFile& file;
  const FileSurvey& survey;
  std::uint64_t index;  ///< The index counts within the file.
  Block block;
};

using RecordVisitor = std::function<void(std::string_view)>;

/// The records of a file, in their order. This is the only way to read a compressed one.
class RecordStream {
 public:
  RecordStream() = default;
  RecordStream(const RecordStream&) = delete;
  RecordStream& operator=(const RecordStream&) = delete;
  virtual ~RecordStream() = default;

  /// A record lasts until the next call. No record is empty, so an empty one marks the end.
  [[nodiscard]] virtual std::string_view next() = 0;
  [[nodiscard]] virtual std::string header() const { return ""; }
};

/// How records lie in one kind of file. Its calls throw Error for bad data.
class Format {
 public:
  Format() = default;
  Format(const Format&) = delete;
  Format& operator=(const Format&) = delete;
  virtual ~Format() = default;

  [[nodiscard]] virtual FileSurvey survey(const DataFile& file,
                                          std::uint64_t block_bytes) const = 0;
  /// Overwrites `buffer`, and returns the part of it that `split` takes.
  virtual std::string_view load(const BlockSource& source, Buffer& buffer) const;
  virtual void split(const BlockSource& source, std::string_view loaded,
                     const RecordVisitor& visit) const = 0;
  /// `bytes` must be at the file's start, and outlive the result. Returns null if the format can
  /// only be read at random.
  [[nodiscard]] virtual std::unique_ptr<RecordStream> stream(ByteStream& /*bytes*/) const {
    return nullptr;
  }
};

/// The index is a trun_format.
inline constexpr std::array<std::string_view, 7> format_names{"auto", "lines",   "csv",   "npy",
                                                              "tar",  "parquet", "tokens"};

/// `settings` must outlive the format.
[[nodiscard]] std::unique_ptr<Format> make_format(trun_format format,
                                                  const LoaderSettings& settings, Rules rules);
[[nodiscard]] std::unique_ptr<Format> make_lines_format(const LoaderSettings& settings);
[[nodiscard]] std::unique_ptr<Format> make_csv_format(const LoaderSettings& settings, Rules rules);
[[nodiscard]] std::unique_ptr<Format> make_npy_format();
[[nodiscard]] std::unique_ptr<Format> make_tar_format(Rules rules);
[[nodiscard]] std::unique_ptr<Format> make_parquet_format(const trun_parquet_reader& reader);
[[nodiscard]] std::unique_ptr<Format> make_tokens_format(const TokenWindows& tokens);

/// Returns a text like "<u2" if the header of a .npy file's survey says that a row is one integer.
[[nodiscard]] std::optional<std::string> flat_integer_type(std::string_view row_type);

}  // namespace trun::loader
