// `trun barrier`, `trun broadcast` and `trun checkpoint`, which run inside a rank.
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/values.hpp"
#include "orchestrator/output/print.hpp"
#include "worker/core/rendezvous_client.hpp"

namespace trun {
namespace {

RankIdentity own_identity(std::string_view command) {
  auto identity = RankIdentity::from_environment();
  if (!identity) {
    throw UsageError(
        formatted("'{0}' works only inside a rank, as in: trun -n 4 sh -c 'trun {0}'", command));
  }
  return std::move(*identity);
}

void add_timeout(Flags& flags, Call& call) {
  flags.option("--timeout", "T", "In place of the job's --barrier-timeout",
               [&call](const auto& value) { call.timeout = parse_duration(value); });
}

std::vector<std::string> take_part(const RankIdentity& identity, Call call) {
  call.signature.world_size = identity.world_size;
  Answer answer = RendezvousClient(identity).call(std::move(call));
  const CallStatus status = answer.result.status;
  if (status == CallStatus::ok) return std::move(answer.payloads);
  if (status == CallStatus::refused) throw UsageError(answer.result.message);
  if (status == CallStatus::timeout) throw Error(ErrorCode::timeout, answer.result.message);
  throw Error(status == CallStatus::mismatch ? ErrorCode::mismatch : ErrorCode::peer,
              answer.result.message);
}

}  // namespace

int barrier_command(Arguments arguments) {
  Flags flags("trun barrier [NAME]",
              "Inside a rank: waits until every rank has reached the same barrier.",
              "trun -n 4 sh -c './prepare && trun barrier prepared && ./train'");
  Call call;
  add_timeout(flags, call);
  for (std::string& name : flags.parse(arguments, 1)) call.signature.name = std::move(name);
  if (call.signature.name.size() > collective_name_bytes_max) {
    throw UsageError(
        formatted("the barrier's name is over the limit of {} bytes", collective_name_bytes_max));
  }
  take_part(own_identity("barrier"), std::move(call));
  return 0;
}

int checkpoint_command(Arguments arguments) {
  Flags flags("trun checkpoint",
              "Inside a rank: says that its part of a save is complete. It returns once all\n"
              "have said so, and the job's --checkpoints folder may be changed again.",
              "trun --checkpoints out sh -c './save out/part$RANK && trun checkpoint'");
  Call call{.signature = {.collective = Collective::checkpoint}};
  add_timeout(flags, call);
  static_cast<void>(flags.parse(arguments, 0));
  take_part(own_identity("checkpoint"), std::move(call));
  return 0;
}

int broadcast_command(Arguments arguments) {
  Flags flags("trun broadcast [--root R]",
              "Inside a rank: copies the root's stdin to every rank's stdout.",
              "trun -n 4 sh -c './train --seed $(echo $$ | trun broadcast)'");
  Call call{.signature = {.collective = Collective::broadcast}};
  flags.option("--root", "R", "The rank whose stdin is sent (0)", [&](const auto& value) {
    call.signature.root = Rank(parse_count(value, 0, UINT32_MAX));
  });
  add_timeout(flags, call);
  static_cast<void>(flags.parse(arguments, 0));
  const RankIdentity identity = own_identity("broadcast");

  std::optional<std::string> input = "";
  if (identity.rank == call.signature.root) input = read_all(STDIN_FILENO, payload_bytes_max);
  if (!input && errno != EFBIG) throw_errno("cannot read stdin");
  if (!input) {
    throw UsageError(
        formatted("the input is over the limit of {} for a broadcast; send it in parts",
                  format_bytes(payload_bytes_max)));
  }
  call.payload = *input;
  const std::vector<std::string> received = take_part(identity, std::move(call));
  print(received.empty() ? *input : received.front());
  return 0;
}

}  // namespace trun
