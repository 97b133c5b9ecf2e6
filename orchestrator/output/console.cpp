#include "orchestrator/output/console.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "orchestrator/output/prefix.hpp"
#include "orchestrator/output/terminal.hpp"

namespace trun {
namespace {

constexpr Duration stall_time = 1s;
// Showing a line early risks its being broken by another rank's, so without --stdin it takes a
// rest that only a prompt is likely to make.
constexpr Duration chosen_prompt_delay = 50ms;
constexpr Duration default_prompt_delay = 1s;

}  // namespace

std::string as_own_words(std::string_view text) {
  std::string words;
  for (const std::string_view line : split(text, '\n')) {
    words += formatted("trun: {}\n", printable(line, SIZE_MAX));
  }
  return words;
}

Console::Console(EventLoop& loop, ConsoleOptions options, Hooks hooks)
    : loop_(loop),
      options_(std::move(options)),
      hooks_(std::move(hooks)),
      shows_progress_(can_redraw(STDERR_FILENO)),
      stall_timer_(loop) {
  add_writer(writers_, STDOUT_FILENO);
  if (!same_destination(STDOUT_FILENO, STDERR_FILENO)) add_writer(writers_, STDERR_FILENO);
  if (options_.driver_output_descriptor >= 0)
    add_writer(driver_writer_, options_.driver_output_descriptor);
}

void Console::add_writer(std::deque<Writer>& writers, int descriptor) {
  const auto post = loop_.poster();
  writers.emplace_back(
      descriptor,
      Writer::Hooks{.on_written =
                        [this, post](HostIndex host, OutputCredit credit) {
                          post([this, host, credit] {
                            unwritten_bytes_ -= credit.bytes;
                            hooks_.on_written(host, credit);
                          });
                        },
                    .on_write_failure =
                        [this, post, descriptor](int error) {
                          post([this, descriptor, error] { on_write_failure(descriptor, error); });
                        },
                    .on_log_failure =
                        [this, post](const std::string& failure) {
                          post([this, failure] { warn_of_disk(failure + "; the logs end here"); });
                        }});
}

void Console::open(const Plan& plan, const std::string& log_folder, std::uint32_t attempt) {
  std::vector<bool> shown(plan.world_size());
  const auto passes = [](const auto& filter, std::size_t at) {
    return !filter || (at < filter->size() && (*filter)[at]);
  };
  for (Rank rank{}; rank < shown.size(); ++rank) {
    shown[rank] = passes(options_.shown_ranks, rank) &&
                  passes(options_.shown_local_ranks, plan.ranks[rank].local_rank);
    if (options_.stdin_rank_chosen && rank == options_.stdin_rank) shown[rank] = true;
  }
  logs_.folder = log_folder;
  copies_.folder =
      options_.log_dir.empty() ? "" : formatted("{}/attempt_{}", options_.log_dir, attempt);
  LineStyle style{
      .prompting_rank = options_.stdin_rank,
      .prompt_delay = options_.stdin_rank_chosen ? chosen_prompt_delay : default_prompt_delay,
      .fold = options_.fold,
      .hides_transcripts = options_.has_transcripts};
  for (const Role& role : plan.roles) {
    if (role.is_single) style.unsplit_rank = plan.ranks_of(role).front();
  }
  const auto restyle = [&](Writer& writer, const LineStyle& own) {
    writer.save_in(logs_, copies_);
    writer.edit([own](LineAssembler& lines) {
      lines.finish();
      lines.set_style(own);
    });
  };
  int descriptor = STDOUT_FILENO;
  for (Writer& writer : writers_) {
    style.terminal = ::isatty(descriptor) == 1;
    style.redraws = can_redraw(descriptor);
    style.prefixes = prefixes_of(plan, options_.prefix, shown, takes_colour(descriptor++));
    restyle(writer, style);
  }
  for (Writer& writer : driver_writer_) restyle(writer, {.prefixes = {""}});
  progress_.clear();
}

void Console::print(HostIndex host, Output output) {
  unwritten_bytes_ += credit_cost(output);
  const bool apart = output.rank == 0 && !driver_writer_.empty();
  Writer& writer =
      output.stream == Stream::err ? writers_.back() : (apart ? driver_writer_ : writers_).front();
  writer.print(host, std::move(output));
}

void Console::say(std::string_view text) {
  writers_.back().edit([words = as_own_words(text)](LineAssembler& lines) { lines.say(words); });
}

void Console::show_progress(const std::string& text) {
  if (!shows_progress_ || progress_ == text) return;
  progress_ = text;
  const std::string line = clip(text.empty() ? "" : "trun: " + printable(text, SIZE_MAX),
                                terminal_size(STDERR_FILENO).columns);
  writers_.back().edit([line](LineAssembler& lines) { lines.set_progress(line); });
}

void Console::when_said(Callback done) {
  writers_.back().when_written([post = loop_.poster(), done = std::move(done)] { post(done); });
}

void Console::warn_of_disk(std::string_view text) {
  if (!disk_failed_) say(text);
  disk_failed_ = true;
}

void Console::note_typed_line() { edit_all(&LineAssembler::note_typed_line); }

void Console::note_input_ended() {
  if (!options_.stdin_rank_chosen) edit_all(&LineAssembler::stop_prompting);
}

void Console::check_stdout() {
  // This acts on the second look, so that a job that is just ending keeps its own exit status.
  pollfd out{.fd = STDOUT_FILENO, .events = 0, .revents = 0};
  const bool gone = ::poll(&out, 1, 0) == 1 && out.revents == POLLERR;
  const bool is_second_look = reader_was_gone_;
  reader_was_gone_ = gone;
  if (gone && is_second_look) hooks_.on_stdout_closed();
}

void Console::on_write_failure(int descriptor, int error) {
  if (descriptor == options_.driver_output_descriptor) {
    hooks_.on_results_lost(errno_text(error));
    return;
  }
  if (descriptor != STDOUT_FILENO) return;
  if (error == EPIPE || error == ECONNRESET) {
    hooks_.on_stdout_closed();
  } else {
    say(formatted("cannot write to stdout: {}; the ranks' output now goes only to their logs",
                  errno_text(error)));
  }
}

void Console::edit_all(const std::function<void(LineAssembler&)>& step) {
  for (Writer& writer : writers_) writer.edit(step);
}

void Console::finish(std::string final_text, bool may_abandon, Callback done) {
  final_text_ = std::move(final_text);
  done_ = std::move(done);
  edit_all(&LineAssembler::finish);
  writes_awaited_ = 2 + static_cast<int>(driver_writer_.size());
  for (Writer& writer : driver_writer_) {
    writer.when_written([this, post = loop_.poster()] { post([this] { count_final_write(); }); });
  }
  writers_.front().when_written([this, post = loop_.poster()] {
    post([this] {
      say_final_text();
      count_final_write();
    });
  });
  watch_for_stall(may_abandon);
}

void Console::count_final_write() {
  --writes_awaited_;
  if (writes_awaited_ == 0) done_();
}

void Console::say_final_text() {
  if (!final_text_) return;
  if (!final_text_->empty()) say(*final_text_);
  final_text_.reset();
  when_said([this] { count_final_write(); });
}

void Console::watch_for_stall(bool may_abandon) {
  const auto progress = [this] { return writers_.front().progress() + writers_.back().progress(); };
  stall_timer_.start(stall_time, [this, may_abandon, progress, before = progress()] {
    const bool stalled = progress() == before;
    if (stalled && may_abandon && !final_text_) {
      done_();
      return;
    }
    if (stalled) say_final_text();
    watch_for_stall(may_abandon);
  });
}

}  // namespace trun
