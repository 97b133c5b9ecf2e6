// Walks folders of this machine, to make a manifest of them.
#pragma once

#include <array>
#include <functional>

#include "orchestrator/files/manifest.hpp"

namespace trun {

/// Tells whether trun itself makes files of this name, in a work folder or beside pulled results.
[[nodiscard]] bool is_truns_own(std::string_view name);

/// Gives, for each top of a tree, the path that it has on this machine. The top "" is the tree.
using Sources = std::map<std::string, std::string, std::less<>>;

[[nodiscard]] std::string source_of(const Sources& sources, std::string_view path);

/// The entries of a tree, still without their digests. Sockets, pipes and devices are left out.
class Listing {
 public:
  /// A link that leads out of its top would dangle on another machine, unless it is followed.
  enum class OuterLinks : std::uint8_t { followed, kept };
  /// Takes a path of the tree. If it is a folder's, all that it holds is left out too.
  using LeaveOut = std::function<bool(const std::string& path, const struct stat& status)>;
  /// These are a file's inode and time of change. With its size, they stand for its content.
  using Stamp = std::array<std::int64_t, 2>;

  explicit Listing(OuterLinks outer_links) : outer_links_(outer_links) {}

  /// Adds a file or a folder under the path `top`. Returns false, with errno set, if `source` is
  /// missing. Throws UsageError past manifest_entries_max.
  bool add(const std::string& source, const std::string& top, LeaveOut leave_out = {});

  Manifest entries;
  std::vector<Stamp> stamps;  ///< Each entry has one.
  Sources sources;
  std::vector<std::string> unreadable;  ///< Each text names a path of this machine, and the reason.

 private:
  void visit(const std::string& source, const std::string& path, struct stat status);
  void enter(const std::string& source, const std::string& path);
  /// Returns the target that the link is to have, or nothing if it is to be followed.
  [[nodiscard]] std::optional<std::string> target_to_keep(const std::string& source,
                                                          const std::string& path) const;

  OuterLinks outer_links_;
  std::string top_;
  LeaveOut leave_out_;
  std::vector<std::pair<dev_t, ino_t>> open_folders_;
};

}  // namespace trun
