// A host's checkpoint folder and store, which outlive its agents.
#pragma once

#include <set>

#include "transport/protocol/agent/messages.hpp"

namespace trun::sim {

class World;

/// The simulated program saves as a distributed checkpoint does, again and again into one folder.
/// A file's digest names the file and the save that wrote it.
class SimulatedDisk {
 public:
  SimulatedDisk(World& world, HostIndex host);

  void write(const std::string& path, std::uint32_t save, bool is_open);
  /// Returns nothing for a message that is not about checkpoints.
  [[nodiscard]] std::optional<FromAgent> answer(const ToAgent& message);
  /// Returns the save that the folder holds, or 0. It must not hold parts of several.
  [[nodiscard]] std::uint32_t save_in_folder() const;

 private:
  struct File {
    std::string digest;
    std::int64_t changed = 0;
    bool is_open = false;
    bool is_written = false;
  };

  [[nodiscard]] std::int64_t clock() const;
  [[nodiscard]] FolderView look(const LookAtFolder& order);
  [[nodiscard]] FilesCaptured capture(const CaptureFiles& order);
  void collect(const CollectContent& order);
  void commit();
  [[nodiscard]] Holding holding(std::uint64_t serial) const;

  World& world_;
  HostIndex host_;
  std::int64_t skew_;
  std::map<std::string, File> folder_;
  std::set<std::string> store_;
  std::set<std::string> synced_;
  Generation announced_;
};

}  // namespace trun::sim
