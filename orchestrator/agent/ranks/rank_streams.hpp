// A host's end of the ranks' stdout, stderr and stdin.
#pragma once

#include <array>
#include <deque>
#include <map>

#include "base/descriptor.hpp"
#include "orchestrator/agent/send_to_launcher.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// Reads the ranks' stdout and stderr for as long as the launcher gives credit. Without credit the
/// pipes fill, and the ranks wait as they would for any slow reader.
class OutputReader {
 public:
  OutputReader(EventLoop& loop, std::uint32_t credit, SendToLauncher send);

  /// Returns the end for the rank to write to: of a terminal if asked and available, else a pipe.
  [[nodiscard]] Descriptor open(Rank rank, Stream stream,
                                const std::optional<TerminalSize>& terminal);

  void add_credit(Stream stream, std::int64_t bytes);

  /// Adds to a rank's stderr. The text cannot wait, so it is dropped if the reader is far behind.
  void add_to_stderr(Rank rank, std::string_view text);

  /// Sends what an exited rank has left in its stderr, credit or not, and returns its end.
  [[nodiscard]] std::string stderr_tail(Rank rank);

  /// Once the ranks are gone: sends what is left in the pipes, credit or not, so that the end of
  /// the job does not wait for the launcher's reader.
  void drain();

 private:
  struct Source {
    Rank rank;
    Stream stream;
    Descriptor descriptor;
    std::optional<Watcher> watcher{};
    bool in_mid_line = false;
    std::string tail{};
  };
  struct Account {
    std::int64_t credit = 0;
    std::deque<Source*> starved;
  };
  Account& account_of(Stream stream) { return accounts_.at(static_cast<std::size_t>(stream)); }
  void serve(Source& source);
  bool forward_once(Source& source);
  void forward(Source& source, std::string_view bytes);
  void close(Source& source);

  EventLoop& loop_;
  SendToLauncher send_;
  std::deque<Source> sources_;
  std::map<Rank, Source*> errors_;
  std::array<Account, stream_count> accounts_;
};

/// Feeds one rank's stdin, and returns credit as the rank reads.
class InputWriter {
 public:
  InputWriter(EventLoop& loop, Descriptor pipe, SendToLauncher send);

  void write(const Input& input);

 private:
  void flush();

  Descriptor pipe_;
  std::optional<Watcher> watcher_;
  SendToLauncher send_;
  std::string pending_;
  bool ended_ = false;
};

}  // namespace trun
