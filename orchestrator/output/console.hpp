#pragma once

#include <deque>

#include "orchestrator/output/writer.hpp"
#include "orchestrator/plan/plan.hpp"
#include "transport/event_loop.hpp"

namespace trun {

struct ConsoleOptions {
  std::optional<std::string> prefix;  ///< By default the standard one, or none for a lone rank.
  std::optional<std::vector<bool>> shown_ranks;  ///< By rank; those past its end are hidden.
  std::optional<Rank> stdin_rank = 0;
  bool stdin_rank_chosen = false;  ///< By the user, who then expects prompts from it.
  bool fold = false;
  std::optional<std::vector<bool>> shown_local_ranks;
  std::string log_dir;                ///< For a second copy of the logs, laid out as torchrun does.
  int driver_output_descriptor = -1;  ///< If set, rank 0's stdout goes there, byte for byte.
};

/// With "trun: " before each line, and a newline at the end.
[[nodiscard]] std::string as_own_words(std::string_view text);

/// The launcher's stdout and stderr, and the ranks' log files. Where the two lead to different
/// places, a stalled reader of one does not hold back the other.
class Console {
 public:
  /// Called from the loop.
  struct Hooks {
    std::function<void(HostIndex, OutputCredit)> on_written;
    Callback on_stdout_closed;
    std::function<void(const std::string& reason)> on_results_lost;
  };

  Console(EventLoop& loop, ConsoleOptions options, Hooks hooks);

  void open(const Plan& plan, const std::string& log_folder, std::uint32_t attempt);
  void print(HostIndex host, Output output);
  void say(std::string_view text);
  /// Only on a terminal: a line below all else, until it is replaced. Empty removes it.
  void show_progress(const std::string& text);
  /// From the loop, once all that was said is written.
  void when_said(Callback done);
  /// Only the first such warning is shown.
  void warn_of_disk(std::string_view text);
  [[nodiscard]] bool is_behind() const { return unwritten_bytes_ > 0; }
  void note_typed_line();
  void note_input_ended();
  /// Notices a closed stdout even while no rank prints.
  void check_stdout();

  /// Writes all that is left, and `last_words` after it or as soon as stdout stalls.
  /// With `may_abandon`, a stalled reader is not waited for; the logs are complete all the same.
  void finish(std::string last_words, bool may_abandon, Callback done);

 private:
  void add_writer(std::deque<Writer>& writers, int descriptor);
  void on_write_failure(int descriptor, int error);
  void edit_all(const std::function<void(LineAssembler&)>& step);
  void say_last_words();
  void watch_for_stall(bool may_abandon);

  EventLoop& loop_;
  ConsoleOptions options_;
  Hooks hooks_;
  std::deque<Writer> writers_;        ///< For stdout and then stderr, or one for both.
  std::deque<Writer> driver_writer_;  ///< One, or none.
  bool shows_progress_;
  std::string progress_;
  std::uint64_t unwritten_bytes_ = 0;
  bool disk_failed_ = false;
  bool reader_was_gone_ = false;

  std::optional<std::string> last_words_;
  int writes_awaited_ = 0;
  Callback done_;
  Timer stall_timer_;
};

}  // namespace trun
