// The one type for failures, whether they are thrown, sent to another process or shown.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace trun {

enum Rank : std::uint32_t;

/// The exit statuses that trun itself chooses. docs/reference.md gives their meanings.
namespace exit_status {
inline constexpr int collective = 1;
inline constexpr int usage = 2;
inline constexpr int timeout = 124;
inline constexpr int host = 125;
inline constexpr int cannot_run = 126;
inline constexpr int not_found = 127;
inline constexpr int signal_base = 128;
}  // namespace exit_status

/// What kind of thing went wrong. Code decides by this, and never by the message.
enum class ErrorCode : std::uint8_t {
  system,       ///< A host, the network or a system call failed.
  usage,        ///< The user's input is wrong.
  protocol,     ///< A peer sent bytes that are not the protocol.
  cannot_run,   ///< The program is there, but cannot be executed.
  not_found,    ///< The program or its interpreter is missing.
  timeout,      ///< A wait passed its limit.
  mismatch,     ///< Ranks disagree about a call.
  peer,         ///< Another rank has gone.
  job_gone,     ///< A rank has lost its agent, or a pool can run no more tasks.
  link_lost,    ///< The connection to the one rank in `ranks` broke, for a reason not yet known.
  device,       ///< CUDA or NCCL failed in this process, perhaps because another rank has gone.
  backend,      ///< A host lacks what the back end needs, or the back end has failed.
  interrupted,  ///< The program's `interrupted` callback ended a wait.
  task,         ///< A pool's task failed.
};

/// A failure as the user will see it. The message says what went wrong and where, and the hint says
/// what to try. A short hint may instead end the message's own sentence.
class Error : public std::exception {
 public:
  Error() = default;
  Error(ErrorCode code, std::string message, std::string_view hint = {},
        std::vector<Rank> ranks = {});

  [[nodiscard]] ErrorCode code() const { return code_; }
  [[nodiscard]] int exit_status() const;
  [[nodiscard]] std::string message() const { return text_.substr(0, message_bytes_); }
  /// The hint is empty if there is none.
  [[nodiscard]] std::string hint() const;
  /// Returns the message, and the hint on a line of its own.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }
  /// Returns the ranks at fault, if the failure is about ranks.
  [[nodiscard]] const std::vector<Rank>& ranks() const { return ranks_; }

  /// These let an Error be a field of a message.
  auto fields() { return std::tie(code_, text_, message_bytes_, ranks_); }
  [[nodiscard]] auto fields() const { return std::tie(code_, text_, message_bytes_, ranks_); }

 private:
  ErrorCode code_ = ErrorCode::system;
  std::string text_;
  std::uint64_t message_bytes_ = 0;
  std::vector<Rank> ranks_;
};

/// The next two add nothing to Error. They exist so that a `catch` can choose one code.
class UsageError : public Error {
 public:
  explicit UsageError(std::string message, std::string_view hint = {})
      : Error(ErrorCode::usage, std::move(message), hint) {}
};

/// After this, the connection is of no further use.
class ProtocolError : public Error {
 public:
  explicit ProtocolError(std::string message) : Error(ErrorCode::protocol, std::move(message)) {}
};

/// Returns a text like "no such file or directory", for use inside a sentence.
[[nodiscard]] std::string errno_text(int code);

/// Throws an Error that says "`action`: reason" for the current errno.
[[noreturn]] void throw_errno(std::string_view action);

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace trun

/// Checks for trun's own bugs, and never for input. It stays on in release builds.
#define TRUN_ASSERT(condition) \
  ((condition) ? void() : ::trun::assertion_failed(#condition, __FILE__, __LINE__))
