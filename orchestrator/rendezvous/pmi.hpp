#pragma once

#include <map>
#include <span>

#include "transport/rank_messages.hpp"

namespace trun {

/// One host's part of a PMI-1 server, as MPICH speaks it. Lines in, lines out; no I/O.
class Pmi {
 public:
  static constexpr std::size_t line_bytes_max = 4096;

  struct Answer {
    std::string line{};                    ///< To send, if any.
    std::optional<std::string> barrier{};  ///< The rank has entered one, with these puts for all.
    std::optional<int> abort{};
  };

  Pmi(std::uint32_t world_size, const std::string& process_mapping);

  /// Throws ProtocolError.
  [[nodiscard]] Answer handle(Rank rank, std::string_view line);
  /// What every rank brought to a barrier.
  void learn(std::span<const std::string> puts);
  /// Between its init and its finalize.
  [[nodiscard]] bool is_open(Rank rank) const { return puts_.contains(rank); }

 private:
  std::uint32_t world_size_;
  std::map<std::string, std::string, std::less<>> values_;
  std::map<Rank, std::string> puts_;  ///< Since the rank's last barrier.
};

}  // namespace trun
