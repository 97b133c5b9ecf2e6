#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace trun {

/// The exit statuses that trun itself chooses; docs/reference.md gives their meanings.
namespace exit_status {
inline constexpr int collective = 1;
inline constexpr int usage = 2;
inline constexpr int timeout = 124;
inline constexpr int host = 125;
inline constexpr int cannot_run = 126;
inline constexpr int not_found = 127;
inline constexpr int signal_base = 128;
}  // namespace exit_status

/// A failure to show to the user: what went wrong, where, and what to try.
class Error : public std::runtime_error {
 public:
  Error(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

class UsageError : public Error {
 public:
  explicit UsageError(const std::string& message) : Error(exit_status::usage, message) {}
};

/// A peer sent bytes that are not the protocol. The connection is of no further use.
class ProtocolError : public Error {
 public:
  explicit ProtocolError(const std::string& message) : Error(exit_status::host, message) {}
};

/// "no such file or directory", for use inside a sentence.
[[nodiscard]] std::string errno_text(int code);

/// Throws "`action`: reason" for the current errno.
[[noreturn]] void throw_errno(std::string_view action);

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace trun

/// For trun's own bugs only, never for input. Stays on in release builds.
#define TRUN_ASSERT(condition) \
  ((condition) ? void() : ::trun::assertion_failed(#condition, __FILE__, __LINE__))
