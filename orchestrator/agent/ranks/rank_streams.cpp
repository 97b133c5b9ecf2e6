#include "orchestrator/agent/ranks/rank_streams.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t read_bytes_max = std::size_t{64} * 1024;
constexpr std::uint32_t input_credit = 256 * 1024;
constexpr std::int64_t overdraft_bytes_max = std::int64_t{1} << 20;
// More than any pipe holds. A process that SIGKILL could not end might write on for ever.
constexpr int drain_reads_max = 256;
constexpr std::size_t tail_bytes_max = std::size_t{16} * 1024;

std::optional<Pipe> open_terminal(const TerminalSize& size) {
  Pipe ends{.reader = open_file("/dev/ptmx", O_RDWR), .writer = {}};
  std::array<char, 64> name{};
  if (!ends.reader || ::unlockpt(ends.reader.get()) != 0 ||
      ::ptsname_r(ends.reader.get(), name.data(), name.size()) != 0) {
    return std::nullopt;
  }
  ends.writer = open_file(name.data(), O_RDWR);
  termios modes{};
  if (!ends.writer || ::tcgetattr(ends.writer.get(), &modes) != 0) return std::nullopt;
  ::cfmakeraw(&modes);  // The bytes pass unchanged: no carriage return is added to a line.
  ::tcsetattr(ends.writer.get(), TCSANOW, &modes);
  const winsize window{.ws_row = size.rows, .ws_col = size.columns, .ws_xpixel = 0, .ws_ypixel = 0};
  ::ioctl(ends.writer.get(), TIOCSWINSZ, &window);
  return ends;
}

}  // namespace

OutputReader::OutputReader(EventLoop& loop, std::uint32_t credit, SendToLauncher send)
    : loop_(loop), send_(std::move(send)) {
  for (Account& account : accounts_) account.credit = credit;
}

Descriptor OutputReader::open(Rank rank, Stream stream,
                              const std::optional<TerminalSize>& terminal) {
  std::optional<Pipe> opened = terminal ? open_terminal(*terminal) : std::nullopt;
  Pipe ends = opened ? std::move(*opened) : make_pipe();
  Source& source = sources_.emplace_back(rank, stream, std::move(ends.reader));
  source.watcher.emplace(loop_, source.descriptor.get()).when_readable([this, &source] {
    serve(source);
  });
  if (stream == Stream::err) errors_[rank] = &source;
  return std::move(ends.writer);
}

void OutputReader::add_credit(Stream stream, std::int64_t bytes) {
  Account& account = account_of(stream);
  account.credit += bytes;
  while (account.credit > 0 && !account.starved.empty()) {
    Source& source = *account.starved.front();
    account.starved.pop_front();
    if (source.descriptor) serve(source);
  }
}

void OutputReader::add_to_stderr(Rank rank, std::string_view text) {
  if (text.empty() || account_of(Stream::err).credit < -overdraft_bytes_max) return;
  forward(*errors_.at(rank), text.substr(0, read_bytes_max));
}

std::string OutputReader::stderr_tail(Rank rank) {
  Source& source = *errors_.at(rank);
  for (int reads = 0; source.descriptor && reads < 2 && forward_once(source); ++reads) {
  }
  return std::exchange(source.tail, {});
}

void OutputReader::drain() {
  for (Source& source : sources_) {
    for (int reads = 0; source.descriptor && reads < drain_reads_max && forward_once(source);
         ++reads) {
    }
    if (source.descriptor) close(source);
  }
}

void OutputReader::serve(Source& source) {
  Account& account = account_of(source.stream);
  if (account.credit <= 0) {
    account.starved.push_back(&source);
    return;
  }
  forward_once(source);
  if (source.watcher) source.watcher->when_readable([this, &source] { serve(source); });
}

bool OutputReader::forward_once(Source& source) {
  std::array<char, read_bytes_max> buffer;
  const ssize_t count = ::read(source.descriptor.get(), buffer.data(), buffer.size());
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) close(source);  // A terminal ends with EIO.
    return false;
  }
  forward(source, {buffer.data(), static_cast<std::size_t>(count)});
  return true;
}

void OutputReader::forward(Source& source, std::string_view bytes) {
  Output output{source.rank, source.stream, std::string(bytes)};
  source.in_mid_line = bytes.back() != '\n';
  if (source.stream == Stream::err) keep_end(source.tail, bytes, tail_bytes_max);
  account_of(source.stream).credit -= credit_cost(output);
  send_(std::move(output));
}

void OutputReader::close(Source& source) {
  source.watcher.reset();
  source.descriptor.reset();
  if (source.in_mid_line) send_(Output{source.rank, source.stream, ""});
}

InputWriter::InputWriter(EventLoop& loop, Descriptor pipe, SendToLauncher send)
    : pipe_(std::move(pipe)), watcher_(std::in_place, loop, pipe_.get()), send_(std::move(send)) {
  send_(InputCredit{input_credit});
}

void InputWriter::write(const Input& input) {
  if (pending_.size() + input.bytes.size() > input_credit)
    throw ProtocolError("input without credit");
  pending_ += input.bytes;
  ended_ = input.bytes.empty();
  flush();
}

void InputWriter::flush() {
  if (!watcher_) return;
  const ssize_t count = ::write(pipe_.get(), pending_.data(), pending_.size());
  const bool broken = count < 0 && errno != EAGAIN;
  if (count > 0) {
    pending_.erase(0, static_cast<std::size_t>(count));
    send_(InputCredit{static_cast<std::uint32_t>(count)});
  }
  if (broken || (ended_ && pending_.empty())) {
    watcher_.reset();
    pipe_.reset();
  } else if (!pending_.empty()) {
    watcher_->when_writable([this] { flush(); });
  }
}

}  // namespace trun
