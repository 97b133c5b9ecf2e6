#include "orchestrator/agent/inspect/use_watch.hpp"

#include <algorithm>

#include "base/abstract_socket.hpp"

namespace trun {
namespace {

// The first in line polls this often, unless nvidia-smi would then run for over a tenth of the
// time.
constexpr Duration first_poll_interval = 400ms;
constexpr int poll_time_share = 10;
constexpr std::size_t front_of_line = 8;
constexpr Duration back_poll_interval = 20s;
constexpr Duration processes_query_limit = 60s;

}  // namespace

UseWatch::UseWatch(EventLoop& loop, Waiter waiter, std::optional<Command> gpu_tool,
                   std::vector<GpuProgram> programs, std::function<void(HostUse)> send)
    : loop_(loop),
      waiter_(std::move(waiter)),
      gpu_tool_(std::move(gpu_tool)),
      programs_(std::move(programs)),
      send_(std::move(send)) {
  if (gpu_tool_) gpu_tool_->arguments = nvidia_smi::processes_command();
  look_after(0ms);
}

void UseWatch::update(Waiter waiter) {
  waiter_ = std::move(waiter);
  last_sent_.clear();
  look_after(0ms);
}

void UseWatch::look_after(Duration delay) {
  timer_.start(delay, [this] { look(); });
}

ClaimListing UseWatch::list_ahead() const {
  ClaimListing listing = glance_at_claims();
  HostUse& use = listing.use;
  std::erase_if(use.waiters, [this](const Waiter& each) { return each.ticket >= waiter_.ticket; });
  std::set<std::string> jobs;
  for (const Waiter& each : use.waiters) jobs.insert(each.ticket.job);
  for (const HeldClaim& each : use.claims) jobs.insert(each.job);
  std::erase_if(use.jobs, [&](const auto& item) { return !jobs.contains(item.first); });
  return listing;
}

void UseWatch::look() {
  if (is_asking_) return;
  ClaimListing listing = list_ahead();
  // On a faulty driver nvidia-smi hangs, and even SIGKILL cannot end it. So no other is started.
  if (!gpu_tool_ || has_hung_ || std::ranges::any_of(listing.use.waiters, &Waiter::holds_back))
    return report(std::move(listing));
  is_asking_ = true;
  query_ = std::make_unique<Capture>(loop_, *gpu_tool_, processes_query_limit,
                                     [this, began = Clock::now()](const Capture::Result& answer) {
                                       is_asking_ = false;
                                       has_hung_ = answer.timed_out;
                                       query_time_ = elapsed(began, Clock::now());
                                       ClaimListing latest = list_ahead();
                                       programs_ = programs_without_claims(
                                           latest.use, nvidia_smi::parse_processes(answer.output));
                                       report(std::move(latest));
                                     });
}

void UseWatch::report(ClaimListing listing) {
  HostUse& use = listing.use;
  const std::vector<Waiter>& ahead = use.waiters;
  const Duration first = std::max(first_poll_interval, query_time_ * poll_time_share);
  look_after(ahead.size() < front_of_line ? first * (1 + std::ssize(ahead)) : back_poll_interval);
  std::set<std::string> names;
  const auto holder = std::find_if(ahead.rbegin(), ahead.rend(),
                                   [](const Waiter& each) { return each.holds_back; });
  if (holder == ahead.rend() && waiter_.holds_back)
    names.insert(listing.claim_names.begin(), listing.claim_names.end());
  if (!ahead.empty()) {
    const Waiter& next = holder == ahead.rend() ? ahead.back() : *holder;
    names.insert(listing.tickets.at(next.ticket.job).name);
  }
  watch(names);
  use.programs = programs_;
  std::string bytes = encode(use);
  if (bytes == last_sent_) return;
  last_sent_ = std::move(bytes);
  send_(std::move(use));
}

/// Nobody accepts the connection, and it is reset when the name's owner is gone.
void UseWatch::watch(const std::set<std::string>& names) {
  std::erase_if(watched_, [&](const auto& item) { return !names.contains(item.first); });
  for (const std::string& name : names) {
    if (watched_.contains(name)) continue;
    Watched& each = watched_.try_emplace(name, connect_abstract(name)).first->second;
    if (each.socket) {
      each.watcher.emplace(loop_, each.socket.get()).when_readable([this] { look_after(0ms); });
    } else {
      look_after(0ms);
    }
  }
}

}  // namespace trun
