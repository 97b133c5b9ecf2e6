#pragma once

#include "worker/core/core.hpp"
#include "worker/loader/listing.hpp"
#include "worker/loader/pipeline.hpp"

namespace trun::loader {

/// A ShuffleLoader, behind the C ABI: it cuts rounds into batches, and keeps the caller's place.
/// Once made, it needs nothing of its Worker. Its calls throw Fault.
class Loader {
 public:
  Loader(worker::Core& core, Settings settings);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  [[nodiscard]] const DataSet& data() const { return *data_; }

  void begin_epoch(std::uint64_t epoch);
  /// Empty at the end of the epoch. After a timeout or an interruption, it may be called again.
  const Batch& next();
  [[nodiscard]] trun_members members();
  void leave();

  [[nodiscard]] trun_loader_state state() const;
  void load(const trun_loader_state& state);

 private:
  /// Opens the links, and returns every rank's site.
  std::vector<Site> meet(worker::Core& core, const Site& site);
  void find_data(worker::Core& core);
  void take_share();
  /// Tells the launcher, which warns of a long wait and keeps its deadline.
  void still_waiting(Rank peer, std::string_view description);
  /// The exception in flight as a Fault, explained by the launcher where that helps.
  [[nodiscard]] worker::Fault current_fault(std::string_view description);
  void hang_up(const worker::Fault* cause);

  Settings settings_;
  Rank rank_;
  Seating seating_;
  worker::Roster roster_;
  worker::Supervisor supervisor_;
  std::optional<std::pair<std::uint64_t, Instant>> wait_;  ///< For which exchange, and since when.
  std::optional<Peers> peers_;
  std::optional<DataSet> data_;
  std::optional<Pipeline> pipeline_;
  std::optional<worker::Fault> broken_;

  Bookmark bookmark_;
  bool resumes_ = false;
  bool is_in_epoch_ = false;
  bool has_more_shares_ = false;
  std::unique_ptr<Share> share_;
  std::uint64_t position_ = 0;  ///< In the stream of all ranks' records.
  std::uint64_t batch_end_ = 0;
  Bookmark reached_;  ///< At `position_`, which may be inside a batch.
  Batch batch_;
  Batch member_names_;
  std::vector<std::uint64_t> member_spans_;
};

}  // namespace trun::loader
