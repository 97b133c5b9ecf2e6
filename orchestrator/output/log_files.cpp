#include "orchestrator/output/log_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/output/log_gap.hpp"

namespace trun {
namespace {

constexpr std::uint64_t bytes_between_checks_max = std::uint64_t{1} << 20;

/// Up to four sets of logs are open at once, and the connections need most of the descriptors.
std::size_t open_logs_max() { return static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX)) / 16; }

}  // namespace

std::string log_name(Rank rank, Stream stream) {
  return formatted("rank-{}.{}.log", rank, stream == Stream::out ? "stdout" : "stderr");
}

std::string times_name(Stream stream) {
  return stream == Stream::out ? "stdout.times" : "stderr.times";
}

std::optional<std::string> LogFiles::append(const Output& output, WallTime received) {
  if (place_.folder.empty() || output.bytes.empty()) return std::nullopt;
  try {
    File& file = file_for(output);
    check_room(output.bytes.size());
    const std::uint64_t limit = place_.file_bytes_max.value_or(UINT64_MAX);
    for (std::string_view rest = output.bytes; !rest.empty();) {
      if (file.size == limit) {
        file.size = shorten_log(file.path, limit);
        *place_.bytes_used -= limit - file.size;
        if (file.descriptor) --open_count_;
        file.descriptor.reset();
      }
      const std::string_view piece = rest.substr(0, limit - file.size);
      write(file, piece);
      rest.remove_prefix(piece.size());
    }
    if (!place_.has_folder_per_rank) note_time(output, file, received);
    return std::nullopt;
  } catch (const Error& error) {
    place_.folder.clear();
    files_.clear();
    times_.clear();
    return error.what();
  }
}

LogFiles::File& LogFiles::file_for(const Output& output) {
  const std::pair key{output.rank, output.stream};
  if (files_.contains(key)) return files_.at(key);
  std::string folder = place_.folder;
  std::string name = log_name(output.rank, output.stream);
  if (place_.has_folder_per_rank) {
    folder += formatted("/{}", output.rank);
    name.erase(0, name.find('.') + 1);
  }
  const std::string path = folder + "/" + name;
  if (!make_folders(folder, 0700)) throw_errno("cannot write " + path);
  return files_[key] = {path};
}

void LogFiles::write(File& file, std::string_view bytes) {
  if (!file.descriptor) {
    file.descriptor = open_file(file.path, O_WRONLY | O_CREAT | O_APPEND);
    ++open_count_;
  }
  if (!file.descriptor || !write_all(file.descriptor.get(), bytes)) {
    throw_errno("cannot write " + file.path);
  }
  file.size += bytes.size();
  *place_.bytes_used += bytes.size();
  // The first files stay open, and those past the limit are opened for each write.
  if (open_count_ <= open_logs_max()) return;
  file.descriptor.reset();
  --open_count_;
}

void LogFiles::note_time(const Output& output, File& file, WallTime received) {
  file.printed += output.bytes.size();
  if (const std::optional<std::uint64_t> limit = place_.file_bytes_max) {
    // Under a limit, a rank's times grow ever coarser, so that they stay within it too.
    constexpr std::uint64_t bytes_per_entry = 1024;
    const std::uint64_t doublings =
        file.times_noted / std::max<std::uint64_t>(*limit / bytes_per_entry, 1);
    if (doublings > 0 && received - file.last_noted < std::ldexp(0.01, static_cast<int>(doublings)))
      return;
  }
  ++file.times_noted;
  file.last_noted = received;
  const auto [times, is_new] =
      times_.try_emplace(output.stream, File{place_.folder + "/" + times_name(output.stream)});
  write(times->second, formatted("{}{} {} {:.0f}\n", is_new ? times_heading : "", output.rank,
                                 file.printed, received * 1000));
}

void LogFiles::check_room(std::uint64_t bytes) {
  const std::uint64_t used = *place_.bytes_used + bytes;
  if (used < next_check_at_) return;
  std::error_code unknown;
  const std::filesystem::space_info disk = std::filesystem::space(place_.folder, unknown);
  // Some file systems tell no size.
  const std::uint64_t left = unknown || disk.capacity == 0 ? UINT64_MAX : disk.available;
  if (left > used + bytes) {
    next_check_at_ = used + std::min(left / 16, bytes_between_checks_max);
    return;
  }
  throw Error(
      ErrorCode::system,
      formatted("no space left for more logs in {}: the disk's last {} stay free for other files "
                "(--max-log-size limits logs, and XDG_STATE_HOME moves them)",
                place_.folder, format_bytes(left)));
}

}  // namespace trun
