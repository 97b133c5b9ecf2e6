#pragma once

#include "worker/core/operation.hpp"

namespace trun::loader {

/// A Fault that one rank has met, on its way to the others, so that all of them raise it.
struct Problem {
  trun_status status = TRUN_OK;
  std::string message{};
  std::vector<Rank> ranks{};
  TRUN_FIELDS(status, message, ranks)

  explicit operator bool() const { return status != TRUN_OK; }
  [[nodiscard]] worker::Fault fault() const { return {status, message, ranks}; }
  void raise() const {
    if (status != TRUN_OK) throw fault();
  }
};

/// What `action` finds wrong with the data. Other failures pass through.
[[nodiscard]] Problem problem_of(Rank rank, const auto& action) {
  try {
    action();
    return {};
  } catch (worker::Fault& fault) {
    if (fault.status != TRUN_ERROR_USAGE && fault.status != TRUN_ERROR_MISMATCH) throw;
    if (fault.ranks.empty()) fault.ranks = {rank};
    return {fault.status, std::move(fault.message), std::move(fault.ranks)};
  }
}

}  // namespace trun::loader
