// Everything that the launcher prints or saves of a job's output.
#pragma once

#include <deque>

#include "orchestrator/output/writer.hpp"
#include "orchestrator/plan/plan.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

struct ConsoleOptions {
  std::optional<std::string> prefix;             ///< Without one, only a lone rank has no prefix.
  std::optional<std::vector<bool>> shown_ranks;  ///< Ranks past its end are hidden.
  std::optional<Rank> stdin_rank = Rank{0};
  bool stdin_rank_chosen = false;  ///< If the user chose it, they expect its prompts.
  bool fold = false;
  std::optional<std::vector<bool>> shown_local_ranks;
  std::string log_dir;  ///< This gets a copy of the logs, in torchrun's layout.
  std::optional<std::uint64_t> log_bytes_max;  ///< This limits each file of the logs.
  int driver_output_descriptor = -1;  ///< If set, rank 0's stdout goes there, byte for byte.
  bool has_transcripts = false;       ///< The stdout of the ranks but 0 then goes only to the logs.
};

/// Makes each line printable, puts "trun: " before it, and ends the last with a newline.
[[nodiscard]] std::string as_own_words(std::string_view text);

/// The launcher's stdout and stderr, and the ranks' log files. Where the two lead to different
/// places, a stalled reader of one does not hold back the other.
class Console {
 public:
  /// These are called from the loop.
  struct Hooks {
    std::function<void(HostIndex, OutputCredit)> on_written;
    Callback on_stdout_closed;
    std::function<void(const std::string& reason)> on_results_lost;
  };

  Console(EventLoop& loop, ConsoleOptions options, Hooks hooks);

  void open(const Plan& plan, const std::string& log_folder, std::uint32_t attempt);
  void print(HostIndex host, Output output);
  void say(std::string_view text);
  /// Keeps a line below all else on a terminal. An empty text removes it.
  void show_progress(const std::string& text);
  /// Calls `done` from the loop, once all that was said is written.
  void when_said(Callback done);
  /// Only the first such warning is shown.
  void warn_of_disk(std::string_view text);
  [[nodiscard]] bool is_behind() const { return unwritten_bytes_ > 0; }
  void note_typed_line();
  void note_input_ended();
  /// Notices a closed stdout even while no rank prints.
  void check_stdout();

  /// Writes all that is left, and `final_text` after it or as soon as stdout stalls.
  /// With `may_abandon`, a stalled reader is not waited for; the logs are complete all the same.
  void finish(std::string final_text, bool may_abandon, Callback done);

 private:
  void add_writer(std::deque<Writer>& writers, int descriptor);
  void on_write_failure(int descriptor, int error);
  void edit_all(const std::function<void(LineAssembler&)>& step);
  void count_final_write();
  void say_final_text();
  void watch_for_stall(bool may_abandon);

  EventLoop& loop_;
  ConsoleOptions options_;
  Hooks hooks_;
  LogPlace logs_{.file_bytes_max = options_.log_bytes_max};
  LogPlace copies_{.has_folder_per_rank = true, .file_bytes_max = options_.log_bytes_max};
  std::deque<Writer> writers_;        ///< The first has stdout, and the last stderr.
  std::deque<Writer> driver_writer_;  ///< There is one at most.
  bool shows_progress_;
  std::string progress_;
  std::uint64_t unwritten_bytes_ = 0;
  bool disk_failed_ = false;
  bool reader_was_gone_ = false;

  std::optional<std::string> final_text_;
  int writes_awaited_ = 0;
  Callback done_;
  Timer stall_timer_;
};

}  // namespace trun
