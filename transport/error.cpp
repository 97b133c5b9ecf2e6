#include "transport/error.hpp"

#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace trun {

std::string errno_text(int code) {
  std::string text = std::generic_category().message(code);
  if (text.size() > 1 && std::islower(text[1]) != 0) {
    text[0] = static_cast<char>(std::tolower(text[0]));
  }
  return text;
}

void throw_errno(std::string_view action) {
  const int code = errno;
  throw Error(exit_status::host, std::string(action) + ": " + errno_text(code));
}

void assertion_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "trun: internal error: %s is false at %s:%d\n", condition, file, line);
  std::abort();
}

}  // namespace trun
