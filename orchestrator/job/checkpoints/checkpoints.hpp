// Keeps a job's checkpoint folder safe from one attempt to the next.
#pragma once

#include <memory>

#include "orchestrator/job/checkpoints/replication.hpp"
#include "orchestrator/job/checkpoints/save_watch.hpp"

namespace trun {

/// At most one save is being captured, one waits, and one is being replicated. A newer save takes
/// the place of the one that waits.
class Checkpoints {
 public:
  /// How the ranks of an attempt have ended.
  enum class End : std::uint8_t { succeeded, stopped_cleanly, failed };

  /// `context` must outlive this.
  explicit Checkpoints(Context& context) : context_(context) {}

  /// Each host that is dialled is to be announced, and then to join or be lost.
  void expect_host(HostIndex host);
  void greet_host(HostIndex host);
  void lose_host(HostIndex host);
  /// Returns false if the message is not about checkpoints. Throws ProtocolError.
  bool receive(HostIndex host, FromAgent& message);
  void advance();

  /// Ranks have run under an earlier head, and the hosts know its generations.
  void take_over();
  /// Gets the folders of an attempt's hosts ready.
  void prepare(const Plan& plan, std::uint32_t attempt);
  [[nodiscard]] bool is_preparing() const { return phase_ < Phase::ready; }
  /// If preparing has failed through one host, another plan may do without it.
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  [[nodiscard]] std::optional<HostIndex> host_at_fault() const { return host_at_fault_; }
  [[nodiscard]] std::string describe_wait() const;

  /// Saves are looked for only while no rank has failed or been signalled.
  void note_ranks_well(bool are_well);
  /// Every rank has called `trun checkpoint`. `release` lets them go on.
  void note_saved(Actions release);
  [[nodiscard]] bool holds_ranks() const { return !release_.empty(); }
  /// No rank is left. This may be called again.
  void end_attempt(End end);
  /// Tells whether nothing is left to capture or commit.
  [[nodiscard]] bool is_settled() const;

  [[nodiscard]] bool has_made_progress() const { return has_made_progress_; }
  /// The attempt failed at once, so a generation that is only a best effort may be torn.
  void distrust_restored();

 private:
  enum class Phase : std::uint8_t { gathering, restoring, noting, ready, running, ended };

  void receive(HostIndex host, CheckpointsJoined joined);
  void gather();
  [[nodiscard]] bool must_wait_for_hosts() const;
  /// Returns nothing if the folders are to be taken as they are, or after a failure.
  [[nodiscard]] std::optional<Replication::Order> choose_start();
  [[nodiscard]] std::optional<Generation> find_earlier_generation() const;
  void recover_generations();
  void conclude_restore(const Replication& done);
  void take_from_watch();
  void start_replication();
  void conclude_replication();
  void adopt(const Replication& done);
  [[nodiscard]] std::vector<std::uint32_t> numbers_to_keep(std::uint32_t newest) const;
  void fail(std::optional<HostIndex> host, Error error);
  void warn_of_loss(std::optional<HostIndex> host, const std::string& reason);
  void check_restored_was_read();

  Context& context_;
  const CheckpointSpec& spec_ = context_.spec.checkpoints.value();
  std::uint64_t serials_ = 0;
  std::set<HostIndex> expected_;
  std::set<HostIndex> greeted_;
  std::map<HostIndex, Error> unfit_;
  CheckpointHosts hosts_;

  Phase phase_ = Phase::ended;
  Instant prepared_at_;
  std::vector<HostIndex> planned_;
  std::uint32_t attempt_ = 0;
  std::optional<Error> failure_;
  std::optional<HostIndex> host_at_fault_;

  SaveJudge judge_;
  std::unique_ptr<SaveWatch> watch_;
  Actions release_;
  bool are_ranks_well_ = false;
  bool ranks_announce_saves_ = false;
  std::optional<CapturedSave> waiting_;
  std::unique_ptr<Replication> replication_;
  std::uint64_t capture_in_replication_ = 0;
  bool needs_doubling_ = false;

  std::vector<Generation> kept_;  ///< The newest comes last.
  std::uint32_t last_number_ = 0;
  std::uint32_t began_with_ = 0;
  bool has_started_ = false;
  bool is_taken_over_ = false;
  bool must_recover_ = false;
  bool has_lost_start_ = false;  ///< The folders held files at first, which could not be kept.
  bool has_made_progress_ = false;
  bool is_read_in_doubt_ = false;
  bool has_told_of_best_effort_ = false;
  bool has_warned_of_loss_ = false;
};

}  // namespace trun
