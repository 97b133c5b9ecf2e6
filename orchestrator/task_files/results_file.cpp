#include "orchestrator/task_files/results_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/captured_run.hpp"
#include "base/error.hpp"
#include "base/line_reader.hpp"
#include "base/text.hpp"
#include "transport/protocol/command_tasks.hpp"

namespace trun {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view line_start = R"({"task":)";
// JSON can take six bytes for one, and there are two streams.
constexpr std::size_t line_bytes_max = 13 * captured_bytes_max;

/// False if it is no result.
bool count_result(std::string_view line, const LineReader& lines, Successes& successes) {
  try {
    const Json result = Json::parse(line);
    std::optional task = result.at("task").get<std::string>();
    if (const int version = result.value("version", 1); version > task_result_version) {
      throw UsageError(formatted("{}: the result has version {}, from a newer trun; use that one",
                                 lines.place(), version));
    }
    if (result.contains("task_hex")) task = from_hex(result.at("task_hex").get<std::string>());
    if (task && result.at("exit_code") == 0) ++successes[*task];
    return task.has_value();
  } catch (const Json::exception&) {
    return false;
  }
}

Successes read_results(int file, const std::string& path) {
  Successes successes;
  for (LineReader lines(file, quote(path), line_bytes_max); !lines.has_ended();) {
    lines.fill();
    while (const auto line = lines.take()) {
      bool is_mended = true;
      if (trim(*line).empty() || count_result(*line, lines, successes)) {
        is_mended = lines.line_was_ended() || write_all(file, "\n");
      } else if (!lines.line_was_ended() &&
                 (line->starts_with(line_start) || line_start.starts_with(*line) ||
                  line->starts_with('\0'))) {
        const off_t end = ::lseek(file, 0, SEEK_END);
        is_mended = ::ftruncate(file, end - static_cast<off_t>(line->size())) == 0;
      } else {
        throw UsageError(formatted(
            "{}: {} is not a result of trun pool; remove the line, or give --results another file",
            lines.place(), quote(printable(*line, 40))));
      }
      if (!is_mended) throw_errno("cannot write to " + quote(path));
    }
  }
  return successes;
}

}  // namespace

ResultsFile open_results(const std::string& path) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666));
  struct stat facts{};
  if (!file || ::fstat(file.get(), &facts) != 0) {
    throw UsageError(formatted("--results: cannot open {}: {}", quote(path), errno_text(errno)));
  }
  if (!S_ISREG(facts.st_mode)) return {.file = std::move(file), .successes = {}};
  // A file system without locks is used all the same.
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw UsageError(formatted(
        "--results: another pool is writing to {}; wait for it, or use another file", quote(path)));
  }
  Successes successes = read_results(file.get(), path);
  return {.file = std::move(file), .successes = std::move(successes)};
}

}  // namespace trun
