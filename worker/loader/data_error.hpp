// A rank that finds bad data sends the error to the others, so that every rank throws the same one.
#pragma once

#include "worker/core/status.hpp"

namespace trun::loader {

/// Runs `action`, and returns the Error that it throws for bad data, if any. Other failures pass
/// through. An error that names no rank is attributed to `rank`.
[[nodiscard]] std::optional<Error> catch_data_error(Rank rank, const auto& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::usage && error.code() != ErrorCode::mismatch) throw;
    if (!error.ranks().empty()) return error;
    return Error(error.code(), error.message(), error.hint(), {rank});
  }
}

/// Holds a result of catch_data_error in a message, in the layout of peer protocol 1.
class ErrorField {
 public:
  void set(const std::optional<Error>& error) {
    status_ = error ? worker::status_of(*error) : TRUN_OK;
    text_ = error ? error->text() : "";
    ranks_ = error ? error->ranks() : std::vector<Rank>();
  }
  [[nodiscard]] bool is_set() const { return status_ != TRUN_OK; }
  void throw_if_set() const {
    if (!is_set()) return;
    const ErrorCode code = status_ == TRUN_ERROR_MISMATCH ? ErrorCode::mismatch : ErrorCode::usage;
    throw Error(code, text_, {}, ranks_);
  }
  TRUN_FIELDS(status_, text_, ranks_)

 private:
  trun_status status_ = TRUN_OK;
  std::string text_;
  std::vector<Rank> ranks_;
};

}  // namespace trun::loader
