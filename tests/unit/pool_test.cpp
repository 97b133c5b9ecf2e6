#include <random>

#include "tests/unit/support.hpp"
#include "worker/pool/parcel_socket.hpp"
#include "worker/pool/scheduler.hpp"

namespace trun::pool {
namespace {

/// A scheduler with workers that do as it says, when the test tells them to.
class Bench {
 public:
  explicit Bench(const std::vector<std::string>& hosts, const PoolSettings& settings = {})
      : scheduler(hosts, settings), workers(hosts.size()) {}

  struct Worker {
    std::uint32_t generation = 0;
    bool is_connected = false;
    bool is_gone = false;
    bool is_condemned = false;
    std::deque<std::pair<Assignment, std::string>> inbox;
    std::set<CallId> shared;
  };

  void connect(WorkerIndex index) {
    const auto admission = scheduler.admit(index, workers[index].generation, now);
    workers[index].is_connected = admission == Scheduler::Admission::admitted;
  }
  void connect_all() {
    for (WorkerIndex index = 0; index < workers.size(); ++index) connect(index);
  }
  void finish(WorkerIndex index, std::uint64_t microseconds = 10) {
    auto [assignment, payload] = workers[index].inbox.front();
    workers[index].inbox.pop_front();
    scheduler.receive(index, Done{assignment.task, Ending::returned, microseconds}, payload, now);
  }
  void end(WorkerIndex index, PoolWorker::State state) {
    Worker& worker = workers[index];
    scheduler.hear({index, worker.generation, state, "", "a reason"}, now);
    worker = {.generation = worker.generation + 1,
              .is_gone = state == PoolWorker::State::gone,
              .inbox = {},
              .shared = {}};
  }

  void advance() {
    for (const Action& action : scheduler.advance(now, false)) {
      if (const auto* send = std::get_if<Send>(&action)) deliver(*send);
      if (const auto* hang_up = std::get_if<HangUp>(&action)) {
        workers[hang_up->worker].is_connected = false;
      }
      const auto* order = std::get_if<PoolOrder>(&action);
      if (order != nullptr && order->kind == PoolOrder::Kind::replace) {
        workers[order->worker].is_condemned = true;
      }
    }
  }

  Scheduler scheduler;
  std::vector<Worker> workers;
  Instant now{};

 private:
  void deliver(const Send& send) {
    Worker& worker = workers[send.worker];
    if (const auto* given = std::get_if<SharedValue>(&send.message)) {
      CHECK(worker.shared.insert(given->call).second);
    } else if (const auto* assignment = std::get_if<Assignment>(&send.message)) {
      CHECK(worker.shared.contains(assignment->call));
      worker.inbox.emplace_back(*assignment, *send.body);
    }
  }
};

CallId submit_keys(Bench& bench, int count) {
  const CallId call = bench.scheduler.begin({});
  for (int key = 0; key < count; ++key) {
    bench.scheduler.submit(call, share(""), std::to_string(key), std::nullopt);
  }
  return call;
}

TEST_CASE("a parcel survives a cut anywhere, and a stranger's body is refused") {
  const std::string wire = parcel_head("fields", 4) + "body" + parcel_head("f", 0);
  for (std::size_t cut = 0; cut <= wire.size(); ++cut) {
    ParcelDecoder decoder;
    decoder.allow_bodies();
    std::string seen;
    for (std::string_view input :
         {std::string_view(wire).substr(0, cut), std::string_view(wire).substr(cut)}) {
      while (const auto parcel = decoder.next(input)) seen += parcel->fields + parcel->body + ";";
    }
    CHECK(seen == "fieldsbody;f;");
  }
  std::string_view input = wire;
  check_mentions(error_of([&] { return ParcelDecoder().next(input); }), "over the limit");
}

TEST_CASE("new keys wait for slow starters, and short tasks share them evenly") {
  Bench bench({"a", "a", "b"});
  submit_keys(bench, 90);
  bench.connect(0);
  bench.now += 2s;
  bench.advance();
  CHECK(bench.workers[0].inbox.empty());
  bench.connect(1);
  bench.connect(2);
  std::array<int, 3> counts{};
  for (int turn = 0; turn < 1000; ++turn) {
    bench.advance();
    const auto index = static_cast<WorkerIndex>(turn % 10 < 8 ? 0 : turn % 10 - 7);
    if (bench.workers[index].inbox.empty()) continue;
    bench.finish(index);
    ++counts[index];
  }
  CHECK(counts == std::array{30, 30, 30});
}

TEST_CASE("new keys do not wait for a worker with a long task") {
  Bench bench({"a", "a"});
  bench.connect_all();
  submit_keys(bench, 10);
  bench.advance();
  for (int count = 0; count < 9; ++count) {
    REQUIRE(bench.workers[1].inbox.size() == 1);
    bench.now += 1s;
    bench.finish(1, 1'000'000);
    bench.advance();
  }
}

TEST_CASE("a task's time runs from its own start, and a lost host is not held against it") {
  Bench bench({"a", "b"}, {.retries = 0, .task_timeout = 10s});
  bench.connect_all();
  const CallId call = submit_keys(bench, 1);
  bench.advance();
  bench.now += 9s;
  bench.end(0, PoolWorker::State::gone);
  bench.advance();
  CHECK(bench.scheduler.deadline() == bench.now + 10s);
  bench.now += 10s;
  bench.advance();
  CHECK(bench.workers[1].is_condemned);
  bench.end(1, PoolWorker::State::ended);
  const TaskOutcome outcome = bench.scheduler.take(call);
  CHECK(outcome.timed_out);
  CHECK(outcome.attempts == 2);
  bench.end(1, PoolWorker::State::gone);
  check_mentions(bench.scheduler.fatal_error(), "no worker left");
}

TEST_CASE("work stops while too many results wait to be taken") {
  Bench bench({"a"});
  bench.connect_all();
  const CallId call = submit_keys(bench, 2);
  bench.advance();
  bench.workers[0].inbox.front().second.resize(std::size_t{65} << 20);
  bench.finish(0);
  bench.advance();
  CHECK(bench.workers[0].inbox.empty());
  CHECK(bench.scheduler.take(call).index == 0);
  bench.advance();
  CHECK(bench.workers[0].inbox.size() == 1);
}

/// Tasks with every mix of key and pin, on workers that die, leave, give back and vanish.
class Storm {
 public:
  explicit Storm(unsigned seed) : random_(seed) {}

  void run() {
    for (int turn = 0; bench_.scheduler.step(call_, false) != Step::finish; ++turn) {
      REQUIRE(turn < 100'000);
      bench_.now += Duration(pick(4));
      drive();
      disturb(pick(4));
      bench_.advance();
    }
    CHECK(delivered_.size() == task_count);
  }

 private:
  static constexpr std::uint32_t task_count = 150;
  static constexpr std::string_view poison = "77";

  std::uint32_t pick(std::uint32_t count) { return static_cast<std::uint32_t>(random_() % count); }

  void drive() {
    Scheduler& scheduler = bench_.scheduler;
    const Step step = scheduler.step(call_, true);
    if (step == Step::submit && pins_.size() == task_count) {
      scheduler.end_input(call_);
    } else if (step == Step::submit) {
      const SharedBytes payload = share(std::to_string(pins_.size()));
      pins_.push_back(pick(4) == 0 ? std::optional(hosts_[pick(4)]) : std::nullopt);
      const auto key = pick(2) == 0 ? std::optional(std::to_string(pick(9))) : std::nullopt;
      scheduler.submit(call_, payload, key, pins_.back());
    } else if (step == Step::take) {
      const TaskOutcome outcome = scheduler.take(call_);
      CHECK(delivered_.insert(outcome.index).second);
      CHECK(outcome.host == pins_[outcome.index].value_or(outcome.host));
      const std::string payload = std::to_string(outcome.index);
      if (outcome.ending == Ending::returned) {
        CHECK(outcome.body == payload);
      } else if (!contains(outcome.body, "pinned")) {
        CHECK(payload == poison);
      }
    }
  }

  void disturb(WorkerIndex index) {
    Bench::Worker& worker = bench_.workers[index];
    const std::uint32_t luck = pick(400);
    if (worker.is_gone) return;
    if (!worker.is_connected) {
      bench_.connect(index);
    } else if (luck < 2 && index > 0) {
      bench_.end(index, PoolWorker::State::gone);
    } else if (luck < 12) {
      bench_.scheduler.receive(index, Retiring{}, "", bench_.now);
      bench_.end(index, PoolWorker::State::ended);
    } else if (luck < 60 && worker.inbox.size() > 1) {
      bench_.scheduler.receive(index, GivenBack{{worker.inbox.back().first.task}}, "", bench_.now);
      worker.inbox.pop_back();
    } else if (luck < 200 && !worker.inbox.empty()) {
      const auto& [assignment, payload] = worker.inbox.front();
      if (payload != poison && (assignment.attempt > 0 || luck > 66)) return bench_.finish(index);
      if (luck % 2 == 0) bench_.scheduler.disconnected(index, bench_.now);
      bench_.end(index, PoolWorker::State::ended);
    }
  }

  std::mt19937 random_;
  std::vector<std::string> hosts_{"a", "a", "b", "c"};
  Bench bench_{hosts_};
  CallId call_ = bench_.scheduler.begin({});
  std::vector<std::optional<std::string>> pins_;
  std::set<std::uint64_t> delivered_;
};

TEST_CASE("every task has exactly one outcome, whatever happens to the workers") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Storm(seed).run();
  }
}

}  // namespace
}  // namespace trun::pool
