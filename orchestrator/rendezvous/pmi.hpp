// The protocol by which MPICH's ranks find each other.
#pragma once

#include <map>
#include <span>

#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// One host's part of a PMI-1 server, as MPICH speaks it. It turns requests into answers, and does
/// no I/O.
class Pmi {
 public:
  static constexpr std::size_t line_bytes_max = 4096;

  struct Answer {
    std::string line{};  ///< Unless it is empty, this line goes to the rank.
    /// If this is set, the rank has entered a barrier, and brings these puts for all ranks.
    std::optional<std::string> barrier{};
    std::optional<int> abort{};
  };

  /// MPICH 5 names its shared memory after `name`, so no other job or attempt may have it.
  Pmi(std::uint32_t world_size, const std::string& process_mapping, std::string name = "trun");

  /// Throws ProtocolError for a bad request.
  [[nodiscard]] Answer handle(Rank rank, std::string_view line);
  /// Stores what every rank brought to a barrier.
  void learn(std::span<const std::string> puts);
  /// Tells whether the rank is between its init and its finalize.
  [[nodiscard]] bool is_open(Rank rank) const { return puts_.contains(rank); }

 private:
  std::uint32_t world_size_;
  std::string name_;
  std::map<std::string, std::string, std::less<>> values_;
  std::map<Rank, std::string> puts_;  ///< Each rank made these since its last barrier.
};

}  // namespace trun
