// The implementation of a ShuffleLoader.
#pragma once

#include "worker/core/core.hpp"
#include "worker/loader/listing.hpp"
#include "worker/loader/pipeline.hpp"

namespace trun::loader {

/// A ShuffleLoader, behind the C ABI: it cuts rounds into batches, and keeps the caller's place.
/// Once made, it needs nothing of its Worker. Its calls throw Error.
class Loader {
 public:
  Loader(worker::Core& core, LoaderSettings settings);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  [[nodiscard]] const DataSet& data() const { return *data_; }

  void begin_epoch(std::uint64_t epoch);
  /// Returns an empty batch at the end of the epoch. After a timeout or an interruption, it may be
  /// called again.
  const Batch& next();
  [[nodiscard]] trun_members members();
  void leave();

  [[nodiscard]] std::uint64_t batches_per_epoch();
  /// Returns each file's name, and its path on this host.
  [[nodiscard]] trun_batch files();

  [[nodiscard]] trun_loader_state state() const;
  [[nodiscard]] const std::string& shard_places() const { return bookmark_.shard_places; }
  void load(const trun_loader_state& state, std::string shard_places);

 private:
  /// Opens the links, and returns every rank's site.
  std::vector<Site> meet(worker::Core& core, const Site& site);
  void find_data(worker::Core& core);
  void take_share();
  /// Calls `attempt` until it returns something true, and keeps the launcher informed meanwhile.
  auto await(std::string_view description, const auto& attempt);
  void note_no_batch() const;
  /// Tells the launcher, which warns of a long wait and keeps its deadline.
  void still_waiting(Rank peer, std::string_view description);
  /// Returns the error that the caller should get for `thrown`. If the ranks are out of step now,
  /// it also keeps the error for every later call.
  [[nodiscard]] Error record_failure(const std::exception& thrown, std::string_view description);
  void hang_up(const Error* cause);

  LoaderSettings settings_;
  Rank rank_;
  BatchLayout layout_;
  worker::Roster roster_;
  worker::Supervisor supervisor_;
  /// The pair says which exchange the caller is waiting for, and since when.
  std::optional<std::pair<std::uint64_t, Instant>> wait_;
  std::optional<Peers> peers_;
  DataLocation location_;
  Readings readings_;
  const DataSet* data_ = nullptr;
  /// The current rules cannot read the files, and no state has chosen others.
  bool is_refused_ = false;
  std::optional<Pipeline> pipeline_;
  std::optional<Error> broken_;

  Bookmark bookmark_;
  bool resumes_ = false;
  bool is_in_epoch_ = false;
  bool awaits_first_batch_ = false;
  bool has_more_shares_ = false;
  std::unique_ptr<Share> share_;
  std::uint64_t position_ = 0;  ///< This counts in the stream of all ranks' records.
  std::uint64_t batch_end_ = 0;
  Bookmark reached_;  ///< This marks `position_`, which may be inside a batch.
  Batch batch_;
  Batch file_names_;
  Batch member_names_;
  std::vector<std::uint64_t> member_spans_;
};

}  // namespace trun::loader
