#include "orchestrator/job/store_watch.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration round_interval = 1s;

}  // namespace

void StoreWatch::update(const StoreState& state) {
  if (state.dropped != dropped_) {
    dropped_ = state.dropped;
    context_.say(Tone::error,
                 formatted("PyTorch's store hung up on a client: {}\n"
                           "send less at a time, or let PyTorch serve it: --store rank0",
                           printable(dropped_)));
  }
  if (!state.refused.empty() && !refusal_told_) {
    refusal_told_ = true;
    context_.say(
        Tone::warning,
        formatted("PyTorch's store turned away {}, which is no address of the job's hosts\n"
                  "if ranks reach it through NAT, use --store rank0",
                  printable(state.refused)));
  }
  if (!state.has_clients || state.joins == 0 || state.joins >= plan_.world_size()) {
    since_.reset();
    missing_.clear();
  } else if (!since_) {
    since_ = context_.now;
    next_round_ = context_.now + round_interval / 2;
  }
}

void StoreWatch::tick() {
  if (!since_ || !awaited_.empty() || context_.now < next_round_) return;
  // A wait that has lasted long needs no prompt news.
  next_round_ =
      context_.now + round_interval + std::min<Clock::duration>((context_.now - *since_) / 10, 30s);
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    if (!joined_.contains(rank)) awaited_.insert(plan_.node_of(rank).host);
  }
  context_.send({awaited_.begin(), awaited_.end()}, AskStoreClients{port_});
}

void StoreWatch::receive(HostIndex host, const StoreClients& clients) {
  joined_.insert(clients.ranks.begin(), clients.ranks.end());
  if (!awaited_.contains(host)) return;
  awaited_.erase(host);
  if (!awaited_.empty() || joined_.empty()) return;
  missing_.clear();
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    if (!joined_.contains(rank)) missing_.push_back(rank);
  }
}

std::optional<WaitingStatus> StoreWatch::waiting() const {
  if (!since_ || missing_.empty()) return std::nullopt;
  return WaitingStatus{"init_process_group", "init_process_group", elapsed(*since_, context_.now),
                       missing_};
}

}  // namespace trun
