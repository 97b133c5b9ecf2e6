#include "worker/core/operation.hpp"

#include <algorithm>

#include "transport/text.hpp"

namespace trun::worker {
namespace {

constexpr std::array<std::string_view, 9> kind_names{"allreduce", "broadcast",      "reduce",
                                                     "allgather", "reduce_scatter", "alltoall",
                                                     "send",      "recv",           "sendrecv"};

/// By CallStatus.
constexpr std::array statuses{TRUN_OK,         TRUN_ERROR_TIMEOUT, TRUN_ERROR_MISMATCH,
                              TRUN_ERROR_PEER, TRUN_ERROR_USAGE,   TRUN_ERROR_BACKEND};

}  // namespace

Fault Fault::of(Verdict verdict) {
  const auto index = static_cast<std::size_t>(verdict.status);
  return {index < statuses.size() ? statuses[index] : TRUN_ERROR_SYSTEM, std::move(verdict.message),
          std::move(verdict.ranks)};
}

Verdict Fault::verdict() const {
  const auto* const found = std::ranges::find(statuses, status);
  if (found == statuses.end()) return {};
  Verdict told{static_cast<CallStatus>(found - statuses.begin()),
               message.substr(0, report_bytes_max / 4), ranks};
  told.ranks.resize(std::min(ranks.size(), report_bytes_max / 2 / sizeof(Rank)));
  return told;
}

std::string describe(const Request& request) {
  const Operation& operation = request.operation;
  const Kind kind = operation.kind;
  std::string text(kind_names.at(static_cast<std::size_t>(kind)));
  if (kind == Kind::allreduce || kind == Kind::reduce || kind == Kind::reduce_scatter) {
    text += formatted(" ({})", op_names.at(operation.op));
  }
  text += formatted(" of {} {}", operation.count, type_names.at(operation.type));
  if (kind == Kind::reduce_scatter || kind == Kind::alltoall) text += " per rank";
  if (operation.on_gpu) text += " on a GPU";
  if (kind == Kind::broadcast) text += formatted(" from root {}", operation.root);
  if (kind == Kind::reduce) text += formatted(" to root {}", operation.root);
  if (operation.sends()) text += formatted(" to rank {}", request.to);
  if (operation.receives()) text += formatted(" from rank {}", request.from);
  return text;
}

}  // namespace trun::worker
