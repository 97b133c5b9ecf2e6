#pragma once

#include "worker/core/operation.hpp"

namespace trun::worker {

/// Of what ranks exchange among themselves. Unlike the rank protocol, it must be equal on all.
inline constexpr std::uint32_t peer_protocol_version = 1;

[[nodiscard]] std::string encode(const auto& value) {
  WireWriter writer;
  writer.put(value);
  return writer.take();
}

/// What a rank tells the others when its Worker is made.
struct Card {
  std::uint32_t version = peer_protocol_version;
  std::string host{};
  std::uint32_t node = 0;
  std::string kernel{};  ///< Equal for hosts that share their cores, as containers do.
  std::string endpoint{};
  std::string memory_path{};  ///< From the first rank of each host.
  std::uint64_t mark = 0;     ///< Random. Rank 0's names the group.
  std::string key{};          ///< Rank 0's admits to the links.
  std::uint8_t backend = TRUN_BACKEND_AUTO;
  std::string gpu{};  ///< Equal for ranks that NCCL would find on one GPU; empty without one.
  TRUN_FIELDS(version, host, node, kernel, endpoint, memory_path, mark, key, backend, gpu)
};

/// What a rank tells the others once it has seen their cards.
struct Readiness {
  bool shares_memory = false;
  std::string lacking{};  ///< For NCCL.
  std::string nccl_id{};  ///< From rank 0.
  TRUN_FIELDS(shares_memory, lacking, nccl_id)
};

/// Every rank's card, in order.
class Roster {
 public:
  Roster() = default;
  /// Throws Fault if the ranks' libraries cannot work together.
  explicit Roster(const std::vector<std::string>& encoded_cards);

  [[nodiscard]] const Card& operator[](Rank rank) const { return cards_[rank]; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(cards_.size()); }
  /// "rank 3 on b".
  [[nodiscard]] std::string who(Rank rank) const;

  /// Why the default is not NCCL, or nothing if the ranks are to use it. Throws Fault if what they
  /// ask for cannot be had.
  [[nodiscard]] std::optional<std::string> reason_for_cpu() const;
  /// Throws Fault if a rank lacks something.
  void check(const std::vector<Readiness>& ranks) const;

 private:
  std::vector<Card> cards_;
};

}  // namespace trun::worker
