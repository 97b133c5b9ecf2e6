// The messages that move files: between the launcher and an agent, and between two agents.
#pragma once

#include "transport/protocol/agent/common.hpp"
#include "transport/protocol/frames.hpp"

namespace trun {

/// A file, link or folder of a tree.
struct FileEntry {
  /// The file on a host is a read-only hard link into the store, and not a copy.
  static constexpr std::uint8_t is_linked = 1;
  /// The content names a folder of the launch machine, and is rewritten on a host.
  static constexpr std::uint8_t names_folder = 2;
  /// The same holds for the project's folder, as an editable install names it.
  static constexpr std::uint8_t names_project = 4;
  /// A file of a checkpoint folder that only grows, and is no part of any save.
  static constexpr std::uint8_t is_log = 8;

  std::string path{};      ///< The path is relative to the tree, and has no "..".
  std::uint32_t mode = 0;  ///< The mode includes the file's type, as stat gives it.
  std::uint64_t size = 0;
  std::uint64_t data_bytes = 0;  ///< This is the size less its holes.
  std::int64_t modified = 0;     ///< The time is in nanoseconds since the Unix epoch.
  std::string digest{};  ///< A file has the digest of its content here, and a link its target.
  std::uint8_t traits = 0;

  [[nodiscard]] bool is_folder() const { return (mode & 0170000) == 0040000; }
  [[nodiscard]] bool is_regular() const { return (mode & 0170000) == 0100000; }
  TRUN_FIELDS(path, mode, size, data_bytes, modified, digest, traits)
};

/// A tree lists each folder before its content.
using Manifest = std::vector<FileEntry>;

/// A tree that hosts are to get. Its manifest travels and is stored like any other file.
struct Shipment {
  std::string name{};  ///< This stays the same when the tree changes, and is fit for a file's name.
  FileEntry manifest{};
  std::string short_manifest{};  ///< A manifest that is not worth a round trip comes along here.
  TRUN_FIELDS(name, manifest, short_manifest)
};

/// A Python environment. Its tree has the folder `env`, and for a venv also `base`.
struct PythonShipment {
  Shipment tree{};
  bool is_conda = false;
  Variables old_folders{};        ///< Each folder of the launch machine has its place in the tree.
  bool installs_project = false;  ///< It has an editable install from the project's folder.
  TRUN_FIELDS(tree, is_conda, old_folders, installs_project)
};

/// Names another host's file port, or with port 0 the launcher.
struct UseSource {
  std::string address{};
  std::uint16_t port = 0;
  TRUN_FIELDS(address, port)
};

/// Tells a host to get its files, and to run the setup command. It answers with Staged.
struct Stage {
  static constexpr Lane lane = Lane::bulk;
  std::optional<Shipment> project{};
  std::optional<Shipment> data{};
  std::optional<PythonShipment> python{};
  std::uint32_t window = 1;           ///< This many blocks from the launcher may be in flight.
  std::optional<Shipment> resumed{};  ///< This goes into the store, for a head to restore.
  /// A host that joins a running job gets all content from these voters, and not from a launcher.
  std::vector<UseSource> holders{};
  TRUN_FIELDS(project, data, python, window, resumed, holders)
};

/// So little is fetched from the launcher without asking for a source.
inline constexpr std::uint64_t direct_bytes_max = std::uint64_t{128} << 10;

/// Asks where to get much of a shipment from, and is answered by UseSource.
struct NeedsSource {
  std::string shipment{};
  TRUN_FIELDS(shipment)
};

struct WantedFile {
  std::string digest{};
  std::uint64_t size = 0;
  std::uint64_t offset = 0;  ///< The receiver has the bytes before this.
  TRUN_FIELDS(digest, size, offset)
};

/// Asks for files, which come in this order as ContentBlocks. It ends an earlier request.
struct WantContent {
  static constexpr Lane lane = Lane::collective;
  std::uint32_t request = 0;
  std::string shipment{};
  std::vector<WantedFile> files{};
  std::uint32_t window = 1;  ///< This many blocks may be sent ahead of their credit.
  bool is_retry = false;     ///< What came for these files before was wrong.
  TRUN_FIELDS(request, shipment, files, window, is_retry)
};

struct ContentPiece {
  /// `absent` stands for all the rest of its file.
  enum class Kind : std::uint8_t { data, zeros, absent };
  Kind kind{};
  std::uint64_t length = 0;
  TRUN_FIELDS(kind, length)
};

/// A block without pieces says that the sender is itself still waiting for the content.
struct ContentBlock {
  static constexpr Lane lane = Lane::bulk;
  std::uint32_t request = 0;
  std::vector<ContentPiece> pieces{};
  std::string bytes{};  ///< These are the data pieces, one after another.
  bool is_compressed = false;
  TRUN_FIELDS(request, pieces, bytes, is_compressed)
};

/// Says that one block has been written.
struct ContentCredit {
  std::uint32_t request = 0;
  TRUN_FIELDS(request)
};

/// Says how far a host is with the shipment that it is fetching. Both are 0 once it has arrived.
struct StageProgress {
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;
  TRUN_FIELDS(done_bytes, total_bytes)
};

/// Carries whole lines from the setup command.
struct SetupOutput {
  static constexpr Lane lane = Lane::bulk;
  std::string lines{};
  TRUN_FIELDS(lines)
};

/// Says that the host is ready, or why it cannot be. It follows the setup command's output.
struct Staged {
  static constexpr Lane lane = Lane::bulk;
  std::optional<Error> problem{};
  std::string folder{};  ///< This is the work folder, or is empty if nothing was copied there.
  std::uint32_t copied = 0;
  std::uint32_t removed = 0;
  /// These are the new names of files that were in the way, and were not as trun had left them.
  std::vector<std::string> set_aside{};
  std::vector<std::string> notes{};
  bool setup_failed = false;
  std::int64_t file_clock = 0;  ///< This means the same as in Facts.
  TRUN_FIELDS(problem, folder, copied, removed, set_aside, notes, setup_failed, file_clock)
};

struct StoreCleaned {
  std::uint32_t environments = 0;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::string obstacle{};  ///< If the store could not be cleaned, this says why.
  TRUN_FIELDS(environments, files, bytes, obstacle)
};

/// Asks what a job wrote in its folder. It is answered by Outputs, whose files may then be asked
/// for. Times are by the host's clock, in nanoseconds since the Unix epoch.
struct ListOutputs {
  std::string folder{};  ///< This is empty on a host that ran no rank.
  std::int64_t since = 0;
  std::int64_t until = INT64_MAX;
  std::vector<std::string> paths{};  ///< If there are any, all under them counts, whatever its age.
  std::string job{};
  std::string data_folder{};  ///< If set, the job's newest generation there is offered too.
  TRUN_FIELDS(folder, since, until, paths, job, data_folder)
};

struct Outputs {
  static constexpr Lane lane = Lane::bulk;
  std::optional<Error> problem{};
  Manifest files{};
  std::vector<std::string> paths_found{};
  std::vector<std::string> unreadable{};
  std::uint64_t later_files = 0;  ///< This many were left out because they changed after `until`.
  std::uint32_t generation = 0;
  Manifest generation_files{};
  std::vector<std::uint8_t> has{};  ///< This says which of the generation's files the host holds.
  TRUN_FIELDS(problem, files, paths_found, unreadable, later_files, generation, generation_files,
              has)
};

}  // namespace trun
