// The one place where fmt's implementation is compiled.
#define FMT_HEADER_ONLY
// Keeps std::locale, and with it most of libstdc++, out of the files that every job unpacks.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','
#include <fmt/format.h>

#include "base/text.hpp"

namespace trun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace trun
