// The messages that keep a checkpoint folder safe. An answer repeats the serial of its order, and
// all travel in one lane, so they keep their order.
#pragma once

#include "transport/protocol/agent/files.hpp"

namespace trun {

/// A checkpoint folder may have so many entries on each host.
inline constexpr std::size_t checkpoint_entries_max = 100'000;

/// One whole save, as the union of all hosts' folders. Hosts store it in this form.
struct Generation {
  std::string job{};
  std::uint32_t number = 0;  ///< Number 0 stands for the empty folder before the first save.
  WallTime time = 0;
  bool is_best_effort = false;
  Manifest files{};  ///< Folders have their times too.
  TRUN_FIELDS(job, number, time, is_best_effort, files)
};

/// Makes a host one of those that may keep copies. It answers with CheckpointsJoined.
struct JoinCheckpoints {
  static constexpr Lane lane = Lane::collective;
  std::string folder{};
  /// The host tells of this job's generations, or else of those of the folder's last job.
  std::string earlier_job{};
  WallTime job_began = 0;
  TRUN_FIELDS(folder, earlier_job, job_began)
};

struct CheckpointsJoined {
  static constexpr Lane lane = Lane::collective;
  std::optional<Error> problem{};
  std::string disk{};  ///< Hosts that share their store have equal values.
  std::string data_folder{};
  std::vector<UseSource> ports{};
  WallTime last_job_began = 0;     ///< This is 0 if no job has used the folder.
  bool has_changed_since = false;  ///< Someone has changed the folder since that job ended.
  std::vector<Generation> earlier{};
  TRUN_FIELDS(problem, disk, data_folder, ports, last_job_began, has_changed_since, earlier)
};

/// Asks what the folder holds, and is answered by FolderView.
struct LookAtFolder {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  bool begins_attempt = false;  ///< Only what changes from now on counts as written.
  bool wants_all = false;       ///< The lists are wanted even if they are as before.
  TRUN_FIELDS(serial, begins_attempt, wants_all)
};

struct SeenFile {
  enum class State : std::uint8_t {
    closed,
    open,        ///< A process has it open for writing.
    torn,        ///< It begins as a known format does, and is not whole.
    torch_file,  ///< It is a whole file of torch.save's.
  };
  FileEntry entry{};  ///< A file has no digest yet, but one named `latest` has its text there.
  std::int64_t changed = 0;  ///< While this time stays the same, so does the content.
  bool is_written = false;
  State state = State::closed;
  TRUN_FIELDS(entry, changed, is_written, state)
};

struct FolderView {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::optional<Error> problem{};
  std::int64_t clock = 0;  ///< This is the host's time when the order came, in nanoseconds.
  Duration took{};
  /// If so, nothing but the content of logs has changed, and the two lists are left empty.
  bool is_as_before = false;
  std::vector<SeenFile> files{};
  std::vector<std::string> removed{};  ///< These were there earlier in the attempt.
  bool has_read_restored = false;      ///< This is also true if the host cannot tell.
  TRUN_FIELDS(serial, problem, clock, took, is_as_before, files, removed, has_read_restored)
};

/// Copies files from the folder into the store, and is answered by FilesCaptured.
struct CaptureFiles {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::vector<SeenFile> files{};
  std::vector<std::uint64_t> still_needed{};  ///< The content of these earlier captures must stay.
  TRUN_FIELDS(serial, files, still_needed)
};

struct FilesCaptured {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::optional<Error> problem{};
  bool has_changed = false;  ///< A file is no longer as it was seen.
  Manifest files{};          ///< A log that has vanished is left out.
  TRUN_FIELDS(serial, problem, has_changed, files)
};

/// Names the generation that the next orders are about. It is answered by Holding.
struct AnnounceGeneration {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  Generation generation{};
  std::string earlier_job{};  ///< What the host keeps for this job may have the same content.
  TRUN_FIELDS(serial, generation, earlier_job)
};

struct ContentSource {
  std::optional<HostIndex> host{};  ///< Without one, it is the launcher.
  std::vector<UseSource> ports{};
  std::vector<std::uint32_t> files{};  ///< These are indexes into the generation's files.
  TRUN_FIELDS(host, ports, files)
};

/// Fetches content, and then syncs all that the host has of the generation to its disk. It is
/// answered by Holding.
struct CollectContent {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::vector<ContentSource> sources{};
  TRUN_FIELDS(serial, sources)
};

/// Records the generation as whole, and drops those that are not named. It is answered by Holding.
struct CommitGeneration {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::vector<std::uint32_t> kept{};
  TRUN_FIELDS(serial, kept)
};

/// Makes the folder equal to the generation, and is answered by Holding.
struct RestoreFolder {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::uint32_t attempt = 0;
  TRUN_FIELDS(serial, attempt)
};

struct Holding {
  static constexpr Lane lane = Lane::collective;
  std::uint64_t serial = 0;
  std::optional<Error> problem{};
  std::vector<std::uint8_t> has{};  ///< Each entry of the generation has a 1 here, or a 0.
  std::string aside{};              ///< A restore has moved newer files to this folder.
  TRUN_FIELDS(serial, problem, has, aside)
};

/// Carries a message about content between two hosts that cannot reach each other. `peer` is the
/// receiver on the way to the launcher, and the sender on the way from it.
struct Relayed {
  static constexpr Lane lane = Lane::bulk;
  HostIndex peer{};
  std::string message{};
  TRUN_FIELDS(peer, message)
};

/// A job's `--resume DIR` is offered under this name.
inline constexpr const char* checkpoint_shipment = "checkpoint";

}  // namespace trun
