#include "orchestrator/agent/servers/pmi_port.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

std::string pmi_name_of(const Start& start) {
  const auto job = start.variables.find("TRUN_JOB_ID");
  return formatted("trun-{}-{}-{}", job == start.variables.end() ? "" : job->second, start.attempt,
                   start.roles.back().name);
}

}  // namespace

PmiPort::PmiPort(EventLoop& loop, const Start& start, RendezvousPort& rendezvous,
                 std::function<void(Rank, int)> on_abort)
    : loop_(loop),
      world_size_(start.world_size),
      rendezvous_(rendezvous),
      on_abort_(std::move(on_abort)),
      pmi_(start.world_size, start.process_mapping, pmi_name_of(start)) {}

Descriptor PmiPort::open(Rank rank) {
  auto [ours, theirs] = make_socket_pair();
  RankSocket& line = sockets_.try_emplace(rank, std::move(ours)).first->second;
  line.watcher.emplace(loop_, line.socket.get()).when_readable([this, rank] { read(rank); });
  return std::move(theirs);
}

void PmiPort::read(Rank rank) {
  RankSocket& line = sockets_.at(rank);
  std::array<char, Pmi::line_bytes_max> buffer;
  const ssize_t count = ::read(line.socket.get(), buffer.data(), buffer.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) return;
  line.unread.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  try {
    for (std::size_t end = 0; (end = line.unread.find('\n')) != std::string::npos;
         line.unread.erase(0, end + 1)) {
      serve(rank, std::string_view(line.unread).substr(0, end));
    }
    if (line.unread.size() > Pmi::line_bytes_max) throw ProtocolError("a PMI line is too long");
    line.watcher->when_readable([this, rank] { read(rank); });
  } catch (const ProtocolError&) {
    sockets_.erase(rank);
  }
}

void PmiPort::serve(Rank rank, std::string_view request) {
  Pmi::Answer answer = pmi_.handle(rank, request);
  if (!answer.line.empty()) say(rank, answer.line);
  if (answer.abort) on_abort_(rank, *answer.abort);
  if (!answer.barrier) return;
  Call call{.signature = {.collective = Collective::pmi, .world_size = world_size_},
            .payload = std::move(*answer.barrier)};
  // Ranks may reach MPI_Finalize any time apart.
  if (sockets_.at(rank).has_met) call.timeout = 0ms;
  sockets_.at(rank).has_met = true;
  rendezvous_.call_for(rank, std::move(call),
                       [this, rank](const CallResult& result, const SharedBytes& payloads) {
                         if (result.status != CallStatus::ok || !payloads)
                           return on_abort_(rank, 1);
                         if (last_learnt_ != payloads)
                           pmi_.learn(std::get<Payloads>(decode_variant<ToRank>(*payloads)).items);
                         last_learnt_ = payloads;
                         say(rank, "cmd=barrier_out");
                       });
}

/// A client reads each reply before its next request, so the socket always has room.
void PmiPort::say(Rank rank, const std::string& line) {
  const std::string whole = line + "\n";
  if (sockets_.contains(rank))
    ::send(sockets_.at(rank).socket.get(), whole.data(), whole.size(), MSG_NOSIGNAL);
}

}  // namespace trun
