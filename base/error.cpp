#include "base/error.hpp"

#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace trun {

Error::Error(ErrorCode code, std::string message, std::string_view hint, std::vector<Rank> ranks)
    : code_(code),
      text_(std::move(message)),
      message_bytes_(text_.size()),
      ranks_(std::move(ranks)) {
  if (!hint.empty()) text_.append("\n").append(hint);
}

int Error::exit_status() const {
  switch (code_) {
    case ErrorCode::usage:
      return exit_status::usage;
    case ErrorCode::cannot_run:
      return exit_status::cannot_run;
    case ErrorCode::not_found:
      return exit_status::not_found;
    case ErrorCode::timeout:
      return exit_status::timeout;
    case ErrorCode::mismatch:
    case ErrorCode::peer:
      return exit_status::collective;
    default:
      return exit_status::host;
  }
}

std::string Error::hint() const {
  return message_bytes_ < text_.size() ? text_.substr(message_bytes_ + 1) : "";
}

std::string errno_text(int code) {
  std::string text = std::generic_category().message(code);
  if (text.size() > 1 && std::islower(text[1]) != 0) {
    text[0] = static_cast<char>(std::tolower(text[0]));
  }
  return text;
}

void throw_errno(std::string_view action) {
  const int code = errno;
  throw Error(ErrorCode::system, std::string(action) + ": " + errno_text(code));
}

void assertion_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "trun: internal error: %s is false at %s:%d\n", condition, file, line);
  std::abort();
}

}  // namespace trun
