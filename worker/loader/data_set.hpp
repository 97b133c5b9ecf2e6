// The files and blocks that a loader reads, and which rank reads which.
#pragma once

#include <span>

#include "transport/protocol/rank_messages.hpp"
#include "worker/loader/format.hpp"

namespace trun::loader {

struct FileEntry {
  /// The name lacks the patterns' root, if the ranks' patterns differ only in that.
  std::string name{};
  std::uint64_t size = 0;
  std::uint64_t sample_digest = 0;
  std::uint32_t holders = 0;  ///< This is an index into the catalog's groups.
  TRUN_FIELDS(name, size, sample_digest, holders)
};

/// The files of all hosts, each once, in the order of their names' bytes.
struct Catalog {
  std::vector<FileEntry> files{};
  std::vector<std::vector<Rank>> groups{};  ///< Each group lists the ranks that can read some file.
  TRUN_FIELDS(files, groups)
};

/// A part of a file to read, which any rank of a group could do.
struct ReadItem {
  std::uint32_t holders;
  std::uint64_t bytes;
};

/// Returns a reader for each item. Every rank of a group gets a run of neighbouring items, with an
/// equal share of the bytes. `turn` says which rank gets the first run.
[[nodiscard]] std::vector<Rank> assign_readers(const Catalog& catalog,
                                               std::span<const ReadItem> items, std::uint64_t turn);

/// The data as numbered blocks. It is the same on every rank, and never changes.
class DataSet {
 public:
  struct Located {
    std::size_t file;
    std::uint64_t index;  ///< The index counts within the file.
    Block block;
  };

  /// With `open_shards`, some files are compressed. The data set then has no blocks, and all its
  /// files are read forwards, that many at a time.
  DataSet(Catalog catalog, std::vector<FileSurvey> surveys, trun_format format,
          std::uint64_t block_bytes, Rules rules = Rules::current, std::uint64_t open_shards = 0);

  [[nodiscard]] const Catalog& catalog() const { return catalog_; }
  [[nodiscard]] const FileSurvey& survey(std::size_t file) const { return surveys_[file]; }
  [[nodiscard]] trun_format format() const { return format_; }
  [[nodiscard]] Rules rules() const { return rules_; }
  [[nodiscard]] std::uint64_t open_shards() const { return open_shards_; }
  [[nodiscard]] const std::string& header() const { return header_; }
  /// Returns the size that all records have, or zero if they differ.
  [[nodiscard]] std::uint64_t row_bytes() const { return surveys_.front().row_bytes; }
  /// The digest covers the files' sizes, samples and scans, but not their names or hosts.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  /// Returns nothing if only reading all files can tell.
  [[nodiscard]] std::optional<std::uint64_t> records() const;
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t block_count() const { return first_blocks_.back(); }
  [[nodiscard]] Located locate(std::uint64_t block) const;

 private:
  Catalog catalog_;
  std::vector<FileSurvey> surveys_;
  trun_format format_;
  std::uint64_t block_bytes_;
  Rules rules_;
  std::uint64_t open_shards_;
  std::string header_;
  std::uint64_t digest_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t records_ = 0;
  /// Each file has an entry, and the count of blocks follows.
  std::vector<std::uint64_t> first_blocks_{0};
};

/// The files, as each set of rules reads them. At least one data set is there.
struct Readings {
  std::optional<DataSet> current{};
  std::optional<Error> refusal{};  ///< This says why `current` is absent.
  /// These are by the first rules, where they differ. Only a saved state can ask for one.
  std::vector<DataSet> earlier{};

  /// Returns null if no data set has that digest.
  [[nodiscard]] const DataSet* find(std::uint64_t digest) const;
};

}  // namespace trun::loader
