// The one place where fmt's implementation is compiled.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include "transport/text.hpp"

namespace trun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace trun
