// Puts a job's files in place on this host. It blocks, so it runs off the event loop.
#pragma once

#include "orchestrator/agent/staging/shipment_fetch.hpp"
#include "orchestrator/files/host_environment.hpp"
#include "orchestrator/files/starting_point.hpp"
#include "orchestrator/files/work_folder.hpp"

namespace trun {

/// While this lives, no other job changes its work folder or removes its Python environment.
/// Every method throws Error.
class StagedHost {
 public:
  /// Files wait in `incoming_folder`, a new folder in the work folder, until all are there.
  StagedHost(Survey survey, StartingPoint start, std::string incoming_folder);

  [[nodiscard]] Staged stage(const Stage& order, const StagingLinks& links);

  /// Tells whether the setup command is yet to run.
  [[nodiscard]] bool needs_setup() const { return !survey_.setup.empty() && !was_ready_; }
  /// Waits until no other job or host runs its setup command in the same folder.
  void begin_setup(const StagingLinks& links);
  /// Takes up a .venv that the setup command has made. Later agents of a submitted job then find
  /// the host ready, for as long as some process holds the `locks`.
  void finish();
  [[nodiscard]] std::vector<int> locks() const;

  /// In both, the launch machine's paths lead to what was sent.
  [[nodiscard]] Environment environment() const;
  [[nodiscard]] Command command() const;

 private:
  [[nodiscard]] Store store() const;
  [[nodiscard]] Moves project_moves() const;
  [[nodiscard]] Moves moves() const;
  void fill_work_folder(const Stage& order, const StagingLinks& links, Staged& staged);
  /// Fetches a whole shipment into the store, and keeps it there for hosts that are added later.
  void keep_in_store(const Shipment& shipment, const StagingLinks& links);
  [[nodiscard]] std::string ready_marker() const;
  void build_python(const PythonShipment& shipment, const StagingLinks& links, Staged& staged);

  Survey survey_;
  StartingPoint start_;
  std::string incoming_folder_;
  std::optional<WorkFolder> work_folder_;
  std::optional<HostEnvironment> python_;
  std::optional<FileLock> setup_lock_;
  std::string own_venv_;
  bool was_ready_ = false;
  std::vector<FileLock> pins_;
};

}  // namespace trun
