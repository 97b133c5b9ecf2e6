#include "worker/core/operation.hpp"

#include "base/text.hpp"

namespace trun::worker {

std::string describe(const BufferCall& request) {
  const Operation& operation = request.operation;
  const OperationKind kind = operation.kind;
  std::string text(name_of(kind));
  if (kind == OperationKind::allreduce || kind == OperationKind::reduce ||
      kind == OperationKind::reduce_scatter) {
    text += formatted(" ({})", op_names.at(operation.op));
  }
  text += formatted(" of {} {}", operation.count, type_names.at(operation.type));
  if (kind == OperationKind::reduce_scatter || kind == OperationKind::alltoall) text += " per rank";
  if (operation.on_gpu) text += " on a GPU";
  if (kind == OperationKind::broadcast) text += formatted(" from root {}", operation.root);
  if (kind == OperationKind::reduce) text += formatted(" to root {}", operation.root);
  if (operation.sends()) text += formatted(" to rank {}", request.to);
  if (operation.receives()) text += formatted(" from rank {}", request.from);
  return text;
}

}  // namespace trun::worker
