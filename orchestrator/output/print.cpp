#include "orchestrator/output/print.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/descriptor.hpp"
#include "orchestrator/output/console.hpp"

namespace trun {

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text) && errno != EPIPE) throw_errno("cannot write to stdout");
}

void print_note(std::string_view text) { write_all(STDERR_FILENO, as_own_words(text)); }

}  // namespace trun
