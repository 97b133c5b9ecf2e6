// Gets one generation onto two disks and commits it, and before an attempt into its folders.
#pragma once

#include <map>
#include <set>

#include "orchestrator/job/context.hpp"

namespace trun {

/// The hosts that may keep copies.
using CheckpointHosts = std::map<HostIndex, CheckpointsJoined>;

/// It assumes nothing about who has what, but asks. So the same steps serve for a new save, for
/// doubling a copy that has lost its twin, and for resuming from another job.
class Replication {
 public:
  struct Order {
    Generation generation;
    std::vector<std::uint32_t> kept{};  ///< These stay when it is committed, beside itself.
    std::set<HostIndex> restoring{};    ///< These hosts are to have it in their folders.
    std::uint32_t attempt = 0;
    std::string earlier_job{};
    bool launcher_has_it = false;
  };

  /// `context` and `serials` must outlive this.
  Replication(Context& context, std::uint64_t& serials, const CheckpointHosts& hosts, Order order);

  /// Throws ProtocolError.
  void receive(HostIndex host, Holding holding);
  void lose_host(HostIndex host);
  void advance();

  [[nodiscard]] const Order& order() const { return order_; }
  [[nodiscard]] bool is_committed() const { return is_committed_; }
  [[nodiscard]] bool is_over() const { return step_ == Step::over; }
  /// This is empty after a success. With a host, it is that host which has failed.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] std::optional<HostIndex> host_at_fault() const { return host_at_fault_; }
  /// Returns what the host at fault has reported, if anything.
  [[nodiscard]] std::optional<Error> problem() const;
  /// Returns the hosts that have a part of it, and on how many disks its rarest file is.
  [[nodiscard]] std::vector<HostIndex> holders() const;
  [[nodiscard]] std::size_t copies() const;
  /// Each folder to which a restore moved newer files has its hosts.
  [[nodiscard]] const std::map<std::string, std::vector<std::string>>& moved_aside() const {
    return moved_aside_;
  }

 private:
  enum class Step : std::uint8_t { announcing, collecting, committing, restoring, over };
  struct Member {
    std::string disk;
    std::vector<UseSource> ports;
    std::vector<std::uint8_t> has{};
    std::optional<Error> problem{};  ///< With one, it takes no more content.
    bool is_synced = false;
  };
  /// Each receiver has, for each source, the files to fetch from it.
  using Fetches =
      std::map<HostIndex, std::map<std::optional<HostIndex>, std::vector<std::uint32_t>>>;

  void ask(HostIndex host, ToAgent message);
  void collect_or_commit();
  /// Returns false after a failure.
  bool plan_file(std::uint32_t file, Fetches& fetches);
  [[nodiscard]] std::vector<HostIndex> holders_of(std::uint32_t file) const;
  [[nodiscard]] std::set<std::string> disks_of(const std::vector<HostIndex>& hosts) const;
  void commit();
  void restore();
  void conclude_restore();
  void fail(std::string reason, std::optional<HostIndex> host = {});

  Context& context_;
  std::uint64_t& serials_;
  Order order_;
  std::map<HostIndex, Member> members_;
  std::vector<std::uint32_t> distinct_files_;
  Step step_ = Step::announcing;
  std::uint64_t serial_;
  std::set<HostIndex> awaited_;
  std::size_t rounds_ = 0;
  bool is_committed_ = false;
  std::string failure_;
  std::optional<HostIndex> host_at_fault_;
  std::map<std::string, std::vector<std::string>> moved_aside_;
};

}  // namespace trun
