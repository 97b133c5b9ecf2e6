#pragma once

#include <doctest/doctest.h>

#include <ostream>
#include <string>

#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

/// The message of the Error that `action` throws, or "" if it throws none.
std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline void check_mentions(const std::string& text, const std::string& piece) {
  CHECK_MESSAGE(contains(text, piece), "'", piece, "' is not in '", text, "'");
}

}  // namespace trun
