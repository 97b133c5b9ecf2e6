#pragma once

#include <span>

#include "transport/rank_messages.hpp"
#include "worker/loader/format.hpp"

namespace trun::loader {

struct FileEntry {
  std::string name{};  ///< Less the patterns' root, if the ranks' patterns differ only in that.
  std::uint64_t size = 0;
  std::uint64_t sample_digest = 0;
  std::uint32_t holders = 0;  ///< An index into the catalog's groups.
  TRUN_FIELDS(name, size, sample_digest, holders)
};

/// The files of all hosts, each once, in the order of their names' bytes.
struct Catalog {
  std::vector<FileEntry> files{};
  std::vector<std::vector<Rank>> groups{};  ///< Of the ranks that can read some file.
  TRUN_FIELDS(files, groups)
};

/// A part of a file to read, which any rank of a group could do.
struct Chore {
  std::uint32_t holders;
  std::uint64_t bytes;
};

/// A reader for each chore. Every rank of a group gets a run of neighbours, with an equal share of
/// the bytes; `turn` says which gets the first.
[[nodiscard]] std::vector<Rank> share_out(const Catalog& catalog, std::span<const Chore> chores,
                                          std::uint64_t turn);

/// The data as numbered blocks. It is the same on every rank, and never changes.
class DataSet {
 public:
  struct Located {
    std::size_t file;
    std::uint64_t index;  ///< Among the file's blocks.
    Block block;
  };

  DataSet(Catalog catalog, std::vector<Survey> surveys, trun_format format,
          std::uint64_t block_bytes);

  [[nodiscard]] const Catalog& catalog() const { return catalog_; }
  [[nodiscard]] const Survey& survey(std::size_t file) const { return surveys_[file]; }
  [[nodiscard]] trun_format format() const { return format_; }
  [[nodiscard]] const std::string& header() const { return header_; }
  /// Zero unless all records have this size.
  [[nodiscard]] std::uint64_t row_bytes() const { return surveys_.front().row_bytes; }
  /// Of the files' sizes, samples and scans, but not of their names or places.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t block_count() const { return first_blocks_.back(); }
  [[nodiscard]] Located locate(std::uint64_t block) const;

 private:
  Catalog catalog_;
  std::vector<Survey> surveys_;
  trun_format format_;
  std::uint64_t block_bytes_;
  std::string header_;
  std::uint64_t digest_ = 0;
  std::uint64_t bytes_ = 0;
  std::vector<std::uint64_t> first_blocks_{0};  ///< By file, with the count at the end.
};

}  // namespace trun::loader
