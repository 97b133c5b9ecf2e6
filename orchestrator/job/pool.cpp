#include "orchestrator/job/pool.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "orchestrator/job/stderr_tail.hpp"

namespace trun {
namespace {

constexpr int false_starts_max = 3;
// A worker that dies younger than this, without having finished a task, has died early. From its
// third early death in a row on, each replacement waits twice as long as the one before.
constexpr Duration early_age = 10s;
constexpr int early_deaths_forgiven = 2;
constexpr Duration first_respawn_delay = 200ms;
constexpr Duration longest_respawn_delay = 10s;
constexpr std::size_t last_lines_max = 20;
constexpr Duration rate_window = 30s;
constexpr std::size_t bar_columns = 16;

std::uint64_t finished_in(const PoolCounts& counts) { return counts.succeeded + counts.failed; }

}  // namespace

std::string describe(const PoolCounts& counts) {
  std::string text = std::to_string(finished_in(counts));
  if (counts.total) text += formatted(" of {}", *counts.total);
  text += " done";
  if (counts.failed > 0) text += formatted(", {} failed", counts.failed);
  if (counts.running > 0) text += formatted(", {} running", counts.running);
  return text;
}

Pool::Pool(Context& context, const Plan& plan) : context_(context), plan_(plan) {
  for (Rank rank{}; rank < plan.world_size(); ++rank) {
    const Role& role = plan.role_of(rank);
    if (role.controls_respawns) driver_host_ = plan.node_of(rank).host;
    if (role.on_exit != OnExit::respawn) continue;
    const std::uint32_t index = plan.ranks[rank].index_in_role;
    workers_.push_back({.rank = rank,
                        .news = {.worker = index, .host = plan.node_of(rank).name},
                        .started = context.now});
  }
  context_.status.tasks.emplace();
}

void Pool::obey(const PoolOrder& order) {
  if (order.kind == PoolOrder::Kind::watch) {
    watched_ = true;
    std::vector<PoolWorker> all;
    all.reserve(workers_.size());
    for (const Worker& worker : workers_) all.push_back(worker.news);
    tell_driver(std::move(all));
    return;
  }
  if (order.worker >= workers_.size()) return;
  Worker& worker = workers_[order.worker];
  // These two count even if the worker has ended since.
  if (order.kind == PoolOrder::Kind::ready) worker.false_starts = 0;
  if (order.kind == PoolOrder::Kind::worked) worker.early_deaths = 0;
  if (order.generation != worker.news.generation || worker.news.state != PoolWorker::State::started)
    return;
  if (order.kind == PoolOrder::Kind::ready) {
    worker.ready = true;
  } else if (order.kind == PoolOrder::Kind::worked) {
    worker.has_worked = true;
  } else if (order.kind == PoolOrder::Kind::replace) {
    worker.killed = true;
    context_.send({plan_.node_of(worker.rank).host}, KillRank{worker.rank});
  }
}

bool Pool::count(const PoolCounts& counts) {
  const PoolCounts before = std::exchange(context_.status.tasks.value(), counts);
  ++context_.revision;
  samples_.push_back({context_.now, finished_in(counts)});
  while (samples_.size() > 16 && context_.now - samples_.front().when > rate_window)
    samples_.pop_front();
  return finished_in(counts) != finished_in(before);
}

std::string Pool::describe_end(const Worker& worker, const RankExited& exited) const {
  std::string text =
      worker.killed ? "was killed at the driver's request" : describe_exit(exited.wait_status);
  if (exited.out_of_memory) text += "; the kernel's OOM killer struck there at that moment";
  text = plan_.describe(std::array{exited.rank}) + " " + text;
  for (const std::string& line : StderrTail(exited.stderr_tail).excerpt(last_lines_max))
    text += "\n  " + line;
  return text;
}

void Pool::on_exit(const RankExited& exited) {
  Worker& worker = worker_of(exited.rank);
  if (worker.news.state == PoolWorker::State::gone) return;
  if (!worker.ready) ++worker.false_starts;
  const bool given_up = !worker.ready && worker.false_starts == false_starts_max;
  worker.news.state = given_up ? PoolWorker::State::gone : PoolWorker::State::ended;
  worker.news.reason = describe_end(worker, exited);
  tell_driver({worker.news});
  const std::string_view headline = first_line(worker.news.reason);
  if (given_up) {
    context_.status.ranks[exited.rank].state = State::failed;
    // Workers that fail alike share one traceback.
    const bool is_new = start_failures_told_.insert(last_line(exited.stderr_tail)).second;
    context_.say(
        Tone::error,
        formatted("giving up on a worker that ended {} times before it was ready: {}",
                  false_starts_max, is_new ? std::string_view(worker.news.reason) : headline));
    return;
  }
  const Duration delay = back_off(worker, exited);
  if (worker.ready && !worker.killed && (exited.wait_status != 0 || delay > 0ms)) {
    context_.say(Tone::warning, formatted("{}; starting another{}", headline,
                                          delay > 0ms ? " in " + format_duration(delay) : ""));
  }
  worker.ready = worker.killed = worker.has_worked = false;
  context_.status.ranks[exited.rank].state = State::starting;
  context_.status.ranks[exited.rank].exit_code.reset();
  if (delay == 0ms) {
    respawn(worker);
  } else {
    respawns_due_.emplace(context_.now + delay, worker.rank);
  }
}

Duration Pool::back_off(Worker& worker, const RankExited& exited) const {
  // trun 0.1's driver does not say which workers have worked, and its workers exit 0 to be
  // recycled.
  const bool may_have_worked =
      exited.wait_status == 0 &&
      finished_in(context_.status.tasks.value()) > worker.finished_at_start;
  const bool is_early = context_.now - worker.started < early_age && !worker.killed &&
                        !worker.has_worked && !may_have_worked;
  worker.early_deaths = is_early ? worker.early_deaths + 1 : 0;
  if (worker.early_deaths <= early_deaths_forgiven) return 0ms;
  const int doublings = std::min(worker.early_deaths - early_deaths_forgiven - 1, 16);
  return std::min(first_respawn_delay * (1 << doublings), longest_respawn_delay);
}

void Pool::tick() {
  while (!respawns_due_.empty() && respawns_due_.begin()->first <= context_.now) {
    Worker& worker = worker_of(respawns_due_.extract(respawns_due_.begin()).mapped());
    if (worker.news.state != PoolWorker::State::gone) respawn(worker);
  }
}

void Pool::respawn(Worker& worker) {
  ++worker.news.generation;
  worker.news.state = PoolWorker::State::started;
  worker.news.reason.clear();
  worker.started = context_.now;
  worker.finished_at_start = finished_in(context_.status.tasks.value());
  context_.send({plan_.node_of(worker.rank).host}, Respawn{worker.rank, worker.news.generation});
}

void Pool::on_respawn(const Respawned& news) {
  RankStatus& rank = context_.status.ranks[news.rank];
  if (rank.state == State::lost) return;
  if (plan_.role_of(news.rank).on_exit != OnExit::respawn || rank.state != State::starting)
    throw ProtocolError("a worker that was not asked for");
  rank.state = State::running;
  rank.pid = news.pid;
  ++context_.revision;
  tell_driver({worker_of(news.rank).news});
}

void Pool::lose(const Node& node, const std::string& reason) {
  const std::string text = formatted("host {} lost, with {}: {}", node.name,
                                     count_of(node.rank_count, plan_.main_role().name), reason);
  context_.say(Tone::warning, text);
  std::vector<PoolWorker> all;
  for (const Rank rank : node.ranks()) {
    PoolWorker& news = worker_of(rank).news;
    news.state = PoolWorker::State::gone;
    news.reason = text;
    all.push_back(news);
    context_.status.ranks[rank].state = State::lost;
  }
  ++context_.revision;
  tell_driver(std::move(all));
}

void Pool::tell_driver(std::vector<PoolWorker> news) {
  if (watched_) context_.send({driver_host_}, PoolNews{std::move(news)});
}

std::string Pool::progress() const {
  if (samples_.empty()) return "";
  const PoolCounts& counts = context_.status.tasks.value();
  const auto finished = static_cast<double>(finished_in(counts));
  const double total = std::max(static_cast<double>(counts.total.value_or(0)), finished);
  std::string text = describe({counts.succeeded, counts.failed, 0, counts.total});
  if (counts.total > 0U) {
    const auto full = static_cast<std::size_t>(finished / total * bar_columns);
    text = formatted("[{:<{}}] {}", std::string(full, '#'), bar_columns, text);
  }
  const double seconds =
      std::chrono::duration<double>(samples_.back().when - samples_.front().when).count();
  const double rate = (finished - static_cast<double>(samples_.front().finished)) / seconds;
  if (seconds <= 0 || rate <= 0) return text;
  text += formatted(", {:.{}f}/s", rate, rate < 10 ? 2 : 0);
  if (finished < total)
    text += ", ETA " + format_duration(duration_of_seconds(std::ceil((total - finished) / rate)));
  return text;
}

}  // namespace trun
