// What the ranks of a Worker learn about each other when it is made.
#pragma once

#include "worker/core/operation.hpp"

namespace trun::worker {

/// This is the version of what ranks exchange among themselves. Unlike the rank protocol's, it must
/// be equal on all ranks.
inline constexpr std::uint32_t peer_protocol_version = 1;

/// What a rank tells the others when its Worker is made.
struct RankInfo {
  std::uint32_t version = peer_protocol_version;
  std::string host{};
  std::uint32_t node = 0;
  std::string kernel{};  ///< Hosts that share their cores, as containers do, have equal values.
  std::string endpoint{};
  std::string memory_path{};  ///< Only the first rank of each host sets this.
  std::uint64_t mark = 0;     ///< The mark is random. Rank 0's names the group.
  std::string key{};          ///< Callers on the links must show rank 0's key.
  std::uint8_t backend = TRUN_BACKEND_AUTO;
  std::string gpu{};  ///< This is OwnGpu::name, or empty without a GPU.
  /// The rank can start NCCL at its first use. trun 0.1's library does not send this.
  bool can_defer_nccl = false;
  TRUN_FIELDS(version, host, node, kernel, endpoint, memory_path, mark, key, backend, gpu,
              can_defer_nccl)
};

/// What a rank tells the others once it has seen their RankInfo.
struct Readiness {
  bool shares_memory = false;
  std::string lacking{};  ///< This says what the rank lacks for NCCL.
  std::string nccl_id{};  ///< Only rank 0 sets this.
  TRUN_FIELDS(shares_memory, lacking, nccl_id)
};

/// Holds every rank's RankInfo, in order.
class Roster {
 public:
  Roster() = default;
  /// Throws Error if the ranks' libraries cannot work together.
  explicit Roster(const std::vector<std::string>& encoded_infos);

  [[nodiscard]] const RankInfo& operator[](Rank rank) const { return infos_[rank]; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(infos_.size()); }
  /// Returns a text like "rank 3 on b".
  [[nodiscard]] std::string who(Rank rank) const;

  /// Returns why the ranks use the CPU, or nothing if they use NCCL. Throws Error if what they ask
  /// for cannot be had.
  [[nodiscard]] std::optional<std::string> reason_for_cpu() const;
  /// Tells whether NCCL starts at its first use, rather than with the Worker.
  [[nodiscard]] bool defers_nccl() const;
  /// Decodes every rank's Readiness. Throws Error if a rank lacks something.
  [[nodiscard]] std::vector<Readiness> read_readiness(
      const std::vector<std::string>& encoded) const;

 private:
  std::vector<RankInfo> infos_;
};

}  // namespace trun::worker
