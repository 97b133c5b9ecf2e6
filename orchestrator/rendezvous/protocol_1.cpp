// The only place that reads the wording of a rank's report. The words below are what released
// programs send, so they must not follow later changes to the library's messages.
#include "orchestrator/rendezvous/protocol_1.hpp"

#include <array>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::array<std::pair<std::string_view, OperationKind>, 11> first_words{{
    {"allreduce ", OperationKind::allreduce},
    {"broadcast ", OperationKind::broadcast},
    {"reduce ", OperationKind::reduce},
    {"allgather ", OperationKind::allgather},
    {"reduce_scatter ", OperationKind::reduce_scatter},
    {"alltoall ", OperationKind::alltoall},
    {"send ", OperationKind::send},
    {"recv ", OperationKind::recv},
    {"sendrecv ", OperationKind::sendrecv},
    {"NCCL's ", OperationKind::nccl_start},
    {"ShuffleLoader's ", OperationKind::loader},
}};

}  // namespace

void upgrade_protocol_1_report(Report& report) {
  if (report.operation) return;
  for (const auto& [word, operation] : first_words) {
    if (report.description.starts_with(word)) report.operation = operation;
  }
  // A collective names a peer only while the ranks compare their calls, before it uses the GPU.
  // A send or a receive always names one, so it may be waiting for the GPU at any time.
  const bool compares_calls = report.peer && !report.only_peer;
  report.on_gpu = report.operation == OperationKind::nccl_start ||
                  (contains(report.description, " on a GPU") && !compares_calls);
}

}  // namespace trun
