// The interface by which the shuffler gets the records of an epoch's rounds.
#pragma once

#include <limits>

#include "worker/loader/data_set.hpp"
#include "worker/loader/peers.hpp"
#include "worker/loader/share.hpp"

namespace trun::loader {

/// What it takes to read the files, together with the other ranks. The references must outlive
/// whatever is made of this.
struct ReadContext {
  Peers& peers;
  const DataSet& data;
  const LoaderSettings& settings;
  const DataLocation& location;
};

/// How many records a round has, and which of them this rank reads.
struct Tally {
  /// Records with neighbouring numbers, from one block or file.
  struct Run {
    std::uint64_t source;
    std::uint64_t first_record;
    std::uint64_t records;
  };
  std::vector<Run> own;
  std::uint64_t records = 0;  ///< The count covers all ranks.
  std::uint64_t bytes = 0;
};

/// The rounds of one epoch. All ranks make the same calls, but for `read`. Bad data makes them
/// throw the same Error, and the object is of no use afterwards.
class Rounds {
 public:
  static constexpr std::uint64_t unknown = std::numeric_limits<std::uint64_t>::max();

  Rounds() = default;
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;
  virtual ~Rounds() = default;

  /// The total may be unknown until the last round has been counted.
  [[nodiscard]] virtual std::uint64_t total() const = 0;
  /// Returns the round whose records fill the last batch, if that many have had too few.
  [[nodiscard]] virtual std::uint64_t padding_round(std::uint64_t tried) const = 0;

  /// This comes first, and prepares for the bookmark's round. It may use `share`.
  virtual void go_to(const Bookmark& /*start*/, Share& /*share*/) {}
  /// Returns what a bookmark in the next round needs beside its numbers.
  [[nodiscard]] virtual std::string shard_places() const { return ""; }

  /// Begins a round. What had to be read for the count may be kept in `share`.
  [[nodiscard]] virtual Tally count(std::uint64_t round, Share& share) = 0;
  /// Visits the records of one of the tally's own runs, which must be asked for in order. Returns a
  /// digest of them. Only this rank throws Error.
  virtual std::uint64_t read(std::size_t run, Share& share, const RecordVisitor& visit) = 0;
};

/// These are for files that are read at random, and for those that are read forwards.
[[nodiscard]] std::unique_ptr<Rounds> make_block_rounds(const ReadContext& context,
                                                        std::uint64_t epoch);
[[nodiscard]] std::unique_ptr<Rounds> make_shard_rounds(const ReadContext& context,
                                                        std::uint64_t epoch);

/// Runs `action` on each rank, and returns its results by rank. If it throws Error for bad data on
/// any rank, all throw the first rank's.
template <class Result>
[[nodiscard]] std::vector<Result> gather_results(Peers& peers, const auto& action) {
  ErrorField error;
  Result own{};
  error.set(catch_data_error(peers.rank(), [&] { own = action(); }));
  std::vector<Result> all;
  for (const std::string& message : peers.allgather(encode(error) + encode(own))) {
    WireReader reader(message);
    reader.read<ErrorField>().throw_if_set();
    all.push_back(reader.read<Result>());
  }
  return all;
}

}  // namespace trun::loader
