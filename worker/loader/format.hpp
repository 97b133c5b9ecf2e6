#pragma once

#include <memory>

#include "transport/wire.hpp"
#include "worker/include/trun/loader.h"
#include "worker/loader/data_file.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {

/// The records whose first bytes lie in one stretch of a file.
struct Block {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t records = 0;  ///< Not known for lines.
};

/// What one rank learns of a file when the loader is made, and tells the others.
struct Survey {
  std::string header{};
  /// The bytes that are cut into blocks by arithmetic: those of lines, or of rows of one size.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t row_bytes = 0;
  /// Or else the blocks that a scan found, as they lie in memory.
  std::string scanned{};
  std::uint64_t digest = 0;  ///< Of what the scan saw.
  char delimiter = 0;
  TRUN_FIELDS(header, begin, end, row_bytes, scanned, digest, delimiter)

  [[nodiscard]] std::uint64_t block_count(std::uint64_t block_bytes) const;
  [[nodiscard]] Block block(std::uint64_t index, std::uint64_t block_bytes) const;

  void add_block(const Block& block);
  /// For a scan, which gives every record in order.
  void add_record(std::uint64_t first, std::uint64_t last, std::uint64_t block_bytes);
};

/// A block, with all that a format needs to read it.
struct Source {
  const DataFile& file;
  const Survey& survey;
  std::uint64_t index;  ///< Among the file's blocks.
  Block block;
};

using Visit = std::function<void(std::string_view)>;

/// How records lie in one kind of file. Its calls throw Fault for bad data.
class Format {
 public:
  Format() = default;
  Format(const Format&) = delete;
  Format& operator=(const Format&) = delete;
  virtual ~Format() = default;

  [[nodiscard]] virtual Survey survey(const DataFile& file, std::uint64_t block_bytes) const = 0;
  /// Overwrites `buffer`, and returns the part of it that `split` takes.
  virtual std::string_view load(const Source& source, Buffer& buffer) const;
  virtual void split(const Source& source, std::string_view loaded, const Visit& visit) const = 0;
};

/// By trun_format.
inline constexpr std::array<std::string_view, 6> format_names{"auto", "lines", "csv",
                                                              "npy",  "tar",   "parquet"};

/// TRUN_FORMAT_AUTO for a name that tells nothing.
[[nodiscard]] trun_format format_of_name(std::string_view name);

/// Refuses a file that is compressed, or whose format is still TRUN_FORMAT_AUTO.
void require_readable(const DataFile& file, trun_format format);

[[nodiscard]] std::unique_ptr<Format> make_format(trun_format format,
                                                  const trun_parquet_reader& parquet);
[[nodiscard]] std::unique_ptr<Format> make_lines_format();
[[nodiscard]] std::unique_ptr<Format> make_csv_format();
[[nodiscard]] std::unique_ptr<Format> make_npy_format();
[[nodiscard]] std::unique_ptr<Format> make_tar_format();
[[nodiscard]] std::unique_ptr<Format> make_parquet_format(const trun_parquet_reader& reader);

/// Refuses a file that is not text with LF or CRLF line ends. Returns the size of its BOM.
[[nodiscard]] std::uint64_t start_of_text(const DataFile& file);
[[noreturn]] void fail_for_bare_return(const DataFile& file, std::uint64_t offset);

}  // namespace trun::loader
