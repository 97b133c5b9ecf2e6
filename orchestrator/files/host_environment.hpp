// A host's copy of a Python environment.
#pragma once

#include "orchestrator/files/relocation.hpp"
#include "orchestrator/files/store.hpp"

namespace trun {

/// A finished environment has a file of this name. Jobs share its lock, and set its time.
inline constexpr const char* environment_lock_name = ".trun-lock";

/// Each version of an environment has a folder of its own, which later jobs share and none changes.
/// The caller must hold the shipment's lock until `use` has returned. Every method throws Error.
class HostEnvironment {
 public:
  /// `project` says where the project's folder is on this host, for editable installs.
  HostEnvironment(Store store, PythonShipment shipment, Manifest manifest, Moves project);

  [[nodiscard]] const Manifest& manifest() const { return manifest_; }
  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// Tells whether it has been built, and no file of it has changed since.
  [[nodiscard]] bool is_intact() const;
  /// The store must have all the manifest's content.
  void build() const;
  /// Keeps it from being cleaned away while this object lives, and forgets the manifest.
  void use();
  [[nodiscard]] int lock_descriptor() const { return in_use_.value().descriptor(); }

  /// Tells where the launch machine's folders of it are on this host.
  [[nodiscard]] Moves moves() const;
  /// Does what its activation script would.
  void activate(Environment& environment) const;

 private:
  [[nodiscard]] bool place(const FileEntry& entry, const std::string& path) const;
  [[nodiscard]] std::string rewrite(const FileEntry& entry) const;

  Store store_;
  PythonShipment shipment_;
  Manifest manifest_;
  Moves project_;
  std::vector<std::string> lacking_libraries_;
  std::string folder_;
  std::optional<FileLock> in_use_;
};

}  // namespace trun
