// Reads one compressed file for round after round.
#pragma once

#include "worker/loader/rounds.hpp"

namespace trun::loader {

/// How far a file has been read. Both numbers count its records.
struct ShardPlace {
  std::uint64_t turn = 0;  ///< This is the file's position in the epoch's order.
  std::uint64_t from = 0;  ///< The latest stretch began here, and half of it is still to come.
  std::uint64_t to = 0;
  TRUN_FIELDS(turn, from, to)
};

/// What a file gives to a round.
struct ShardYield {
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stretch_records = 0;
  bool has_ended = false;
  TRUN_FIELDS(records, bytes, stretch_records, has_ended)
};

/// Each round reads the next stretch of the file. A random half of that waits for the following
/// round, so that a round has records from twice as long a part of a sorted file. This is part of
/// the order, and can never change. Its calls throw Error for bad data.
class ShardReader {
 public:
  /// Reads up to `place`. `key` decides which records wait. `format` must outlive this.
  ShardReader(const DataLocation& location, const FileEntry& entry, const Format& format,
              std::uint64_t key, const ShardPlace& place);

  /// Reads `quota` bytes, up to the end of a record. The round's records go to `keep` in bundles.
  ShardYield read_stretch(std::uint64_t quota, const std::function<void(std::string_view)>& keep);

  static void unbundle(std::string_view bundle, const RecordVisitor& visit);

 private:
  [[nodiscard]] bool waits(std::uint64_t number) const;
  void hold_back(std::string_view record);
  void release_held(const std::function<void(std::string_view)>& keep, ShardYield& yield);

  DataFile file_;
  ByteStream bytes_;
  std::unique_ptr<RecordStream> records_;
  std::uint64_t key_;
  std::uint64_t next_number_ = 0;
  std::vector<std::string> held_;  ///< These bundles have the records that wait.
  std::uint64_t held_records_ = 0;
};

}  // namespace trun::loader
