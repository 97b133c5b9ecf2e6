#include "orchestrator/task_files/task_job.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "base/byte_order_mark.hpp"
#include "base/line_reader.hpp"
#include "base/process.hpp"
#include "base/quiet_thread.hpp"
#include "base/text.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/task_files/results_file.hpp"
#include "transport/protocol/command_tasks.hpp"

namespace trun {
namespace {

/// Takes the next line, without a byte order mark, and passes over blank ones. Throws UsageError
/// for a line that cannot be an argument.
std::optional<std::string_view> take_task(LineReader& lines) {
  while (std::optional<std::string_view> line = lines.take()) {
    // On any line, because files get joined.
    while (line->starts_with(byte_order_mark)) line->remove_prefix(byte_order_mark.size());
    if (line->find('\0') != std::string_view::npos) {
      throw UsageError(lines.place() +
                       ": a task cannot hold a NUL byte; if the file is UTF-16, save it as UTF-8");
    }
    if (!trim(*line).empty()) return line;
  }
  return std::nullopt;
}

/// The user's tasks, less those that have succeeded.
class TaskSource {
 public:
  explicit TaskSource(const std::string& path)
      : name_(path == "-" ? "stdin" : quote(path)),
        file_(path == "-" ? duplicate(STDIN_FILENO) : open_file(path, O_RDONLY)) {
    if (!file_ || ::fstat(file_.get(), &facts_) != 0 || S_ISDIR(facts_.st_mode)) {
      throw UsageError(
          formatted("--tasks: cannot read {}: {}; give a file with a task on each line", name_,
                    errno_text(file_ ? EISDIR : errno)));
    }
  }

  [[nodiscard]] bool is_same_file(const std::string& path) const {
    struct stat other{};
    return is_file() && ::stat(path.c_str(), &other) == 0 && other.st_dev == facts_.st_dev &&
           other.st_ino == facts_.st_ino;
  }
  [[nodiscard]] bool is_file() const { return S_ISREG(facts_.st_mode); }
  [[nodiscard]] const std::string& name() const { return name_; }

  struct Tally {
    std::uint64_t left = 0;
    std::uint64_t skipped = 0;
  };

  /// Checks a file to its end, and goes back.
  [[nodiscard]] Tally survey(Successes successes) const {
    const off_t start = ::lseek(file_.get(), 0, SEEK_CUR);
    const Tally tally = read(successes, [](std::string_view /*batch*/) { return true; });
    ::lseek(file_.get(), start, SEEK_SET);
    return tally;
  }

  /// Gives `consume` clean lines as they come, until it returns false.
  Tally read(Successes& successes, const std::function<bool(std::string_view)>& consume) const {
    Tally tally;
    for (LineReader lines(file_.get(), name_, task_bytes_max); !lines.has_ended();) {
      lines.fill();
      std::string batch;
      try {
        while (const auto task = take_task(lines)) {
          const auto done = successes.find(std::string(*task));
          if (done != successes.end() && done->second > 0) {
            --done->second;
            ++tally.skipped;
            batch.push_back('\n');
          } else {
            batch.append(*task).push_back('\n');
            ++tally.left;
          }
        }
      } catch (const UsageError&) {
        consume(batch);
        throw;
      }
      if (!consume(batch)) break;
    }
    return tally;
  }

 private:
  std::string name_;
  Descriptor file_;
  struct stat facts_{};
};

/// The first error of the threads beside the launcher.
class FirstError {
 public:
  void keep(const Error& error) {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = error;
  }
  void throw_if_any() {
    const std::scoped_lock lock(mutex_);
    if (error_) throw Error(*error_);
  }

 private:
  std::mutex mutex_;
  std::optional<Error> error_;
};

/// Returns the descriptor to read the tasks from. A bad line ends them.
Descriptor start_feeding(TaskSource source, Successes successes,
                         const std::shared_ptr<FirstError>& first_error) {
  Pipe pipe = make_pipe();
  // Detached, because nothing can interrupt its read.
  start_quiet_thread([source = std::move(source), successes = std::move(successes), first_error,
                      writer = std::move(pipe.writer)]() mutable {
    try {
      source.read(successes,
                  [&](std::string_view batch) { return write_all(writer.get(), batch); });
    } catch (const Error& error) {
      first_error->keep(error);
    }
  }).detach();
  return std::move(pipe.reader);
}

/// Appends only whole lines, so that an interrupted job leaves a clean file.
void store_lines(int from, int file, const std::string& path) {
  std::string held;
  std::array<char, 65536> buffer;
  for (ssize_t count = 0; (count = ::read(from, buffer.data(), buffer.size())) > 0;) {
    const std::string_view piece(buffer.data(), static_cast<std::size_t>(count));
    const std::size_t whole = piece.rfind('\n') + 1;
    held += piece.substr(0, whole);
    const std::string lines = whole > 0 ? std::exchange(held, {}) : "";
    if (!write_all(file, lines)) {
      throw Error(ErrorCode::system,
                  formatted("cannot write to {}: {}; once that is mended, the same command goes on "
                            "from there",
                            quote(path), errno_text(errno)));
    }
    held += piece.substr(whole);
  }
}

/// A thread that takes the driver's stdout to the results file. If it cannot, it closes its pipe,
/// which stops the job as a closed stdout does.
class ResultStore {
 public:
  ResultStore(Descriptor file, const std::string& path,
              const std::shared_ptr<FirstError>& first_error) {
    Pipe pipe = make_pipe();
    entrance_ = std::move(pipe.writer);
    thread_ = start_quiet_thread(
        [file = std::move(file), path, first_error, reader = std::move(pipe.reader)] {
          try {
            store_lines(reader.get(), file.get(), path);
          } catch (const Error& error) {
            first_error->keep(error);
          }
        });
  }
  ResultStore(const ResultStore&) = delete;
  ResultStore& operator=(const ResultStore&) = delete;
  ~ResultStore() {
    entrance_.reset();
    thread_.join();
  }

  [[nodiscard]] int entrance() const { return entrance_.get(); }

 private:
  Descriptor entrance_;
  std::thread thread_;
};

}  // namespace

struct TaskJob::Files {
  TaskSource source;
  ResultsFile results{};
};

TaskJob::TaskJob(const std::string& tasks, std::optional<std::string> results, bool quiet)
    : results_path_(std::move(results)), files_(std::make_unique<Files>(Files{TaskSource(tasks)})) {
  const TaskSource& source = files_->source;
  if (results_path_ && source.is_same_file(*results_path_)) {
    throw UsageError("--tasks and --results are the same file; give --results another");
  }
  if (results_path_) files_->results = open_results(*results_path_);
  if (!source.is_file()) return;
  const auto [left, skipped] = source.survey(files_->results.successes);
  left_ = left;
  if (!quiet && skipped > 0) {
    print_note(formatted("{} of {} already succeeded in {}; {} left to run", skipped,
                         count_of(left + skipped, "task"), quote(*results_path_), left));
  } else if (!quiet && left == 0) {
    print_note(source.name() + " has no tasks");
  }
}

TaskJob::~TaskJob() = default;

int TaskJob::launch(JobSpec& spec, LaunchOptions options) {
  raise_open_file_limit();  // The threads below start before the launcher does this.
  auto& [source, results] = *files_;
  spec.variables[task_count_variable] = std::to_string(left_.value_or(0));
  const auto first_error = std::make_shared<FirstError>();
  // Never closed: the launcher's reader of it may outlive the job.
  options.input_descriptor =
      start_feeding(std::move(source), std::move(results.successes), first_error).release();
  std::optional<ResultStore> store;
  if (results_path_) {
    store.emplace(std::move(results.file), *results_path_, first_error);
    options.console.driver_output_descriptor = store->entrance();
  }
  spec.request.roles = command_task_roles();
  options.console.has_transcripts = true;
  if (options.first_record) options.first_record->has_transcripts = true;
  options.status_explained_by_ranks = exit_status::collective;  // The driver names failed tasks.
  const int status = trun::launch(spec, options).exit_status;
  store.reset();
  first_error->throw_if_any();
  if (status == 0 && results_path_ && !options.quiet) {
    print_note("all tasks have succeeded; their results are in " + quote(*results_path_));
  }
  return status;
}

}  // namespace trun
