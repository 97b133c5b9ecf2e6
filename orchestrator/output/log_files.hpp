// Saves the ranks' output in files.
#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "transport/protocol/agent/output.hpp"

namespace trun {

[[nodiscard]] std::string log_name(Rank rank, Stream stream);

/// After the line "trun times 1", this file has a line for each piece of a stream's output: the
/// rank, how many bytes it had printed with that piece, and when that came, in milliseconds since
/// 1970.
[[nodiscard]] std::string times_name(Stream stream);
inline constexpr std::string_view times_heading = "trun times 1\n";

/// Where and how an attempt's logs are saved.
struct LogPlace {
  std::string folder{};  ///< If this is empty, nothing is saved.
  bool has_folder_per_rank = false;
  std::optional<std::uint64_t> file_bytes_max{};
  /// All of the job's logs on this disk take this much, whichever thread or attempt wrote them.
  std::shared_ptr<std::atomic<std::uint64_t>> bytes_used =
      std::make_shared<std::atomic<std::uint64_t>>(0);
};

/// Saves each stream of each rank, byte for byte, in a file that is made at its first output.
/// The disk may be needed for checkpoints, so saving stops when the logs take more than is left.
class LogFiles {
 public:
  explicit LogFiles(LogPlace place = {}) : place_(std::move(place)) {}

  /// Returns the reason if saving stops, and saves nothing from then on.
  [[nodiscard]] std::optional<std::string> append(const Output& output, WallTime received);

 private:
  struct File {
    std::string path;
    Descriptor descriptor{};
    std::uint64_t size = 0;
    std::uint64_t printed = 0;  ///< This counts what the limit has left out, too.
    std::uint64_t times_noted = 0;
    WallTime last_noted = 0;
  };

  /// These throw Error.
  File& file_for(const Output& output);
  void write(File& file, std::string_view bytes);
  void note_time(const Output& output, File& file, WallTime received);
  void check_room(std::uint64_t bytes);

  LogPlace place_;
  std::map<std::pair<Rank, Stream>, File> files_;
  std::map<Stream, File> times_;
  std::size_t open_count_ = 0;
  std::uint64_t next_check_at_ = 0;  ///< The disk is looked at when the logs take this much.
};

}  // namespace trun
