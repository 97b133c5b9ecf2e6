#include "orchestrator/agent/world_ports.hpp"

#include "base/text.hpp"
#include "orchestrator/agent/inspect/connections_of.hpp"
#include "orchestrator/agent/ranks/open_mpi.hpp"

namespace trun {
namespace {

SendToLauncher send_in_world(std::uint32_t index, const SendToLauncher& send) {
  return [index, send](const FromAgent& message) {
    const Encoded encoded = encode_from_agent(message);
    send(InWorld{index, encoded.lane, *encoded.bytes});
  };
}

}  // namespace

WorldPorts::WorldPorts(EventLoop& loop, const std::string& token, const Start& start,
                       Rank first_rank, std::optional<std::uint32_t> index,
                       const SendToLauncher& send, OnAbort on_abort)
    : loop_(loop),
      start_(start),
      first_rank_(first_rank),
      token_(token),
      send_to_job_(send),
      send_(index ? send_in_world(*index, send) : send),
      on_abort_([this, on_abort = std::move(on_abort)](RankAborted aborted) {
        aborted.rank = Rank{first_rank_ + (aborted.rank - start_.first_rank)};
        on_abort(std::move(aborted));
      }),
      rendezvous_(loop, token, start, send_),
      pmi_(loop, start, rendezvous_, [this](Rank rank, int code) { on_abort_({rank, code}); }) {
  if (start.store) store_.emplace(loop, *start.store, send_);
}

bool WorldPorts::may_serve(const std::string& store) const {
  const Variables& set = start_.variables;
  // The user's own choice of these is not among the variables.
  if (!set.contains("MASTER_ADDR") || !set.contains("MASTER_PORT")) return true;
  return set.at("TORCHELASTIC_USE_AGENT_STORE") != "True" ||
         store == formatted("{}:{}", set.at("MASTER_ADDR"), set.at("MASTER_PORT"));
}

void WorldPorts::open_pmix(const Command& command, const std::string& folder,
                           Variables& environment, const Print& print) {
  // An empty OMPI_MCA_pml is how a user asks for ranks that each run alone.
  const auto pml = environment.find("OMPI_MCA_pml");
  if (start_.world_size == 1 || (pml != environment.end() && pml->second.empty())) return;
  const auto warn = [this](std::string text) { send_to_job_(HostWarning{std::move(text)}); };
  const auto print_in_job = [this, print](Rank rank, const std::string& text) {
    if (start_.has(rank)) print(Rank{first_rank_ + (rank - start_.first_rank)}, text);
  };
  pmix_ = std::make_unique<PmixPort>(
      loop_, token_, start_, rendezvous_,
      PmixPort::Hooks{.on_abort = on_abort_, .warn = warn, .print = print_in_job});
  pmix_->announce(environment, folder);
  open_mpi_program_ = find_open_mpi_program(command);
}

void WorldPorts::note_exit(RankExited& exited) {
  const Rank rank = in_world(exited.rank);
  exited.left_mpi_open =
      start_.world_size > 1 && (pmi_.is_open(rank) || (pmix_ && pmix_->is_open(rank)));
  if (!pmix_ || !open_mpi_program_ || exited.wait_status != 0 || pmix_->has_joined(rank)) return;
  send_to_job_(HostWarning{formatted(
      "{} is linked to Open MPI, but a rank has ended without joining the others; if it called "
      "MPI_Init, it ran alone\nit needs the PMIX_ variables, and its host's 127.0.0.1",
      quote(*open_mpi_program_))});
}

void WorldPorts::serve(ToAgent message, const std::map<Rank, pid_t>& running) {
  const auto report_clients = [&](const AskStoreClients& ask) {
    std::map<Rank, pid_t> own;
    for (const auto& [rank, pid] : running) {
      if (rank >= first_rank_ && start_.has(in_world(rank))) own[in_world(rank)] = pid;
    }
    send_(StoreClients{ranks_connected_to(ask.port, own)});
  };
  std::visit(Overloaded{
                 [&](ReleasePayloads& payloads) { rendezvous_.hold(std::move(payloads)); },
                 [&](FetchPayloads& fetch) { rendezvous_.fetch(fetch); },
                 [&](Release& release) { rendezvous_.release(release); },
                 [&](RankAlarm& alarm) { rendezvous_.sound(alarm); },
                 [&](PoolNews& news) { rendezvous_.tell_driver(news); },
                 [&](AskStoreClients& ask) { report_clients(ask); },
                 [](auto&) { throw ProtocolError("a message that is not for a world's ports"); },
             },
             message);
}

void WorldPorts::close() {
  store_.reset();
  pmi_.close();
  if (pmix_) pmix_->close();
  rendezvous_.close();
}

}  // namespace trun
