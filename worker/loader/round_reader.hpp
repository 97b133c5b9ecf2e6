#pragma once

#include "worker/loader/data_set.hpp"
#include "worker/loader/share.hpp"

namespace trun::loader {

/// Reads this rank's blocks of a round. Its calls throw Fault for bad data.
class RoundReader {
 public:
  /// The references must outlive this. `kept_bytes_max` bounds what `count` holds on to.
  RoundReader(const DataSet& data, const Format& format, const Place& place,
              std::uint64_t kept_bytes_max)
      : data_(data), format_(format), place_(place), kept_bytes_max_(kept_bytes_max) {}

  /// Begins a round, and returns each block's number of records. Lines must be read for that. They
  /// are kept in `share`, but a rank that reads for many others has to read some twice.
  [[nodiscard]] std::vector<std::uint64_t> count(std::span<const DataSet::Located> blocks,
                                                 Share& share);

  /// Visits exactly the counted records of one of those blocks, which must be asked for in order.
  /// Returns a digest of its bytes.
  std::uint64_t read(std::size_t index, Share& share, const Visit& visit);

 private:
  struct Task {
    DataSet::Located where;
    std::size_t kept_bytes = 0;
  };

  [[nodiscard]] Source open(const DataSet::Located& where);

  const DataSet& data_;
  const Format& format_;
  const Place& place_;
  std::uint64_t kept_bytes_max_;
  std::vector<Task> tasks_;
  std::optional<DataFile> file_;
  std::size_t file_index_ = 0;
  Buffer scratch_;
};

}  // namespace trun::loader
