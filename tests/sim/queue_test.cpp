// Runs several real Jobs against hosts whose agents claim and queue through the real socket names.
#include <memory>

#include "gpu/claims.hpp"
#include "orchestrator/job/job.hpp"
#include "tests/sim/seeds.hpp"
#include "tests/sim/world.hpp"
#include "tests/unit/support.hpp"

namespace trun::sim {
namespace {

constexpr Duration queue_ticket_life = 4s;

struct SharedHost {
  Facts facts;
  SocketNames names{};
  std::map<std::string, std::uint64_t> in_use{};  ///< This counts what running ranks have.
};

/// Binding a name and reading the others are two steps, between which other agents act.
class QueueAgent {
 public:
  using Send = std::function<void(FromAgent)>;

  QueueAgent(World& world, SharedHost& host, Claimant claimant, Send send)
      : world_(world), host_(host), claimant_(std::move(claimant)), send_(std::move(send)) {}

  void receive(const ToAgent& message) {
    if (!is_alive_) return;
    std::visit(Overloaded{
                   [&](const Survey& survey) { answer(survey); },
                   [&](const HoldClaims& order) { hold(order); },
                   [&](const Announce& order) { announce(order.waiter); },
                   [&](const Heartbeat&) { renew(); },
                   [&](const Start& start) { run(start); },
                   [&](const Stop&) { stop(); },
                   [](const auto&) {},
               },
               message);
  }

  void tick() {
    if (!is_alive_) return;
    send_(Heartbeat{});
    if (!ticket_.empty()) send_(use());
  }

  void end() {
    is_alive_ = false;
    free_ranks();
    set_claims({});
    announce({});
  }

  std::function<void()> on_start;

 private:
  [[nodiscard]] HostUse use() const {
    HostUse use = read_claim_names(host_.names, world_.now()).use;
    use.programs = host_.facts.use.programs;
    return use;
  }

  void answer(const Survey& survey) {
    Facts facts = host_.facts;
    facts.round = survey.round;
    facts.use = use();
    send_(facts);
  }

  void set_claims(std::vector<Claim> claims) {
    for (const Claim& claim : claims_) host_.names.erase(claimant_.claim_name(claim));
    claims_ = std::move(claims);
    for (const Claim& claim : claims_) host_.names.insert(claimant_.claim_name(claim));
  }

  void hold(const HoldClaims& order) {
    if (order.is_forced) return set_claims(order.claims);
    std::vector<Claim> both = claims_;
    both.insert(both.end(), order.claims.begin(), order.claims.end());
    world_.after(world_.up_to(30ms), [this, order, before = claims_] {
      if (!is_alive_) return;
      const bool is_granted = has_room_for(use(), claimant_.job, order.claims);
      set_claims(is_granted ? order.claims : before);
      send_(ClaimsHeld{order.round, is_granted});
    });
    set_claims(std::move(both));
  }

  void rename(std::string& held, std::string name) {
    host_.names.erase(held);
    held = std::move(name);
    if (!held.empty()) host_.names.insert(held);
  }
  void announce(const std::optional<Waiter>& waiter) {
    rename(ticket_, waiter ? claimant_.ticket_name(*waiter) : "");
    renew();
  }
  void renew() {
    rename(expiry_, ticket_.empty() ? "" : claimant_.expiry_name(world_.now() + queue_ticket_life));
  }

  void run(const Start& start) {
    running_ = claims_;
    world_.require(!running_.empty(), "ranks run only on what was claimed");
    for (const Claim& claim : running_) {
      world_.require((host_.in_use[claim.resource] += claim.amount) <= claim.capacity,
                     "nothing is booked twice");
    }
    on_start();
    send_(Started{std::vector<std::int32_t>(start.ranks.size(), 1)});
    for (std::uint32_t at = 0; at < start.ranks.size(); ++at) ranks_.push_back(start.rank_at(at));
    world_.after(2s + world_.up_to(3s), [this, attempt = ++attempts_] {
      if (is_alive_ && attempt == attempts_) exit_ranks(world_.one_in(6) ? 256 : 0);
    });
  }

  void exit_ranks(int wait_status) {
    for (const Rank rank : std::exchange(ranks_, {})) send_(RankExited{rank, wait_status});
    free_ranks();
  }
  void free_ranks() {
    for (const Claim& claim : std::exchange(running_, {}))
      host_.in_use[claim.resource] -= claim.amount;
  }
  void stop() {
    exit_ranks(0);
    send_(Finished{});
  }

  World& world_;
  SharedHost& host_;
  Claimant claimant_;
  Send send_;
  std::vector<Claim> claims_;
  std::vector<Claim> running_;
  std::vector<Rank> ranks_;
  std::string ticket_;
  std::string expiry_;
  int attempts_ = 0;
  bool is_alive_ = true;
};

class QueuedJob {
 public:
  QueuedJob(World& world, std::deque<SharedHost>& hosts, JobSpec spec)
      : began(world.now()),
        world_(world),
        hosts_(hosts),
        spec_(std::move(spec)),
        job_(spec_),
        launcher_(world) {
    launcher_.after(0ms, [this] { step(event::Begin{spec_.created}); });
    tick();
  }

  void kill() {
    launcher_.kill();
    for (const auto& [host, agent] : open_) agent->end();
  }
  /// A waiter's launcher stops for good, and its agents stay.
  void freeze_if_queued() {
    if (job_.is_idle_in_queue()) launcher_.kill();
  }
  [[nodiscard]] bool is_over() const { return job_.finished() || !launcher_.is_alive(); }
  [[nodiscard]] const JobStatus& status() const { return job_.status(); }

  std::optional<Instant> queued_at;
  std::optional<Instant> started_at;
  Instant began;

 private:
  void tick() {
    launcher_.after(250ms, [this] {
      step(event::Tick{});
      for (const auto& [host, agent] : open_) agent->tick();
      if (!job_.finished()) tick();
    });
  }

  void step(Event event) {
    for (const Action& action : job_.step(std::move(event), world_.now())) {
      std::visit(Overloaded{
                     [&](const action::Connect& each) { connect(each.host); },
                     [&](const action::Disconnect& each) { disconnect(each.host); },
                     [&](const action::Send& send) {
                       for (const HostIndex host : send.hosts) carry(host, send.message);
                     },
                     [](const auto&) {},
                 },
                 action);
    }
    job_.check_invariants();
    if (job_.is_idle_in_queue() && !queued_at) queued_at = world_.now();
  }

  /// Messages take a while, and keep their order in each direction.
  Instant arrival(HostIndex host, bool is_to_agent) {
    Instant& last = arrivals_[{host, is_to_agent}];
    return last = std::max(last, world_.now() + world_.up_to(40ms));
  }

  void connect(HostIndex host) {
    const auto send = [this, host](const FromAgent& message) {
      launcher_.at(arrival(host, false), [=, this] { step(event::Received{host, message}); });
    };
    open_[host] =
        &agents_.emplace_back(world_, hosts_[host], Claimant{spec_.id, host, agents_.size()}, send);
    open_[host]->on_start = [this] { started_at = started_at.value_or(world_.now()); };
    launcher_.at(arrival(host, false), [this, host] { step(event::Connected{host}); });
  }

  void disconnect(HostIndex host) {
    if (const auto entry = open_.extract(host))
      world_.at(arrival(host, true), [agent = entry.mapped()] { agent->end(); });
  }

  void carry(HostIndex host, const ToAgent& message) {
    if (!open_.contains(host)) return;
    world_.at(arrival(host, true), [agent = open_[host], message] { agent->receive(message); });
    if (std::holds_alternative<Dismiss>(message))
      launcher_.after(100ms, [this, host] { step(event::Disconnected{host, ""}); });
  }

  World& world_;
  std::deque<SharedHost>& hosts_;
  JobSpec spec_;
  Job job_;
  Process launcher_;
  std::deque<QueueAgent> agents_;
  std::map<HostIndex, QueueAgent*> open_;
  std::map<std::pair<HostIndex, bool>, Instant> arrivals_;
};

std::deque<SharedHost> make_shared_hosts(World& world, std::uint32_t gpus) {
  std::deque<SharedHost> hosts(1 + world.roll(2));
  for (std::size_t at = 0; at < hosts.size(); ++at) {
    Facts& facts = hosts[at].facts;
    facts.listed_address = formatted("10.0.0.{}", at + 1);
    for (std::uint32_t gpu = 0; gpu < gpus; ++gpu)
      facts.gpus.push_back({gpu, formatted("GPU-{}", gpu)});
  }
  return hosts;
}

JobSpec make_waiting_spec(World& world, std::size_t number, std::size_t hosts, std::uint32_t gpus) {
  JobSpec spec;
  spec.id = formatted("job{}", number);
  spec.command = {"program"};
  // The launch machines' clocks are minutes apart.
  spec.created = 1e9 + world.roll(600);
  spec.timing.wait = duration_max;
  spec.restarts.most = 2;
  for (std::size_t at = 0; at < hosts; ++at) {
    Host& host = spec.host_list.hosts.emplace_back(Host{formatted("h{}", at)});
    host.address = formatted("10.0.0.{}", at + 1);
    if (gpus == 0) host.slots = 2;
  }
  const std::size_t room = hosts * (gpus == 0 ? 2 : gpus);
  spec.request.ranks = 1 + world.roll(room > 0 ? room - 1 : 0);
  spec.request.placement = world.one_in(2) ? Placement::pack : Placement::spread;
  if (gpus > 0 && world.one_in(2))
    spec.request.gpus_per_rank = std::array{0.3, 0.5, 0.7, 1.0}[world.roll(3)];
  return spec;
}

void check_order(const std::deque<QueuedJob>& jobs) {
  for (const QueuedJob& older : jobs) {
    for (const QueuedJob& younger : jobs) {
      const bool was_waiting = older.queued_at && *older.queued_at + 100ms < younger.began;
      if (was_waiting && older.started_at && younger.started_at)
        REQUIRE(*older.started_at < *younger.started_at + 100ms);
    }
  }
}

TEST_CASE("simulated jobs never book twice, never deadlock, and start in their order") {
  const Seeds seeds(300);
  std::size_t waits = 0;
  for (std::uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
    INFO("seed ", seed);
    World world(seed);
    const std::uint32_t gpus = world.roll(3);
    std::deque<SharedHost> hosts = make_shared_hosts(world, gpus);
    std::deque<QueuedJob> jobs;
    const std::size_t count = 2 + world.roll(5);
    const Duration spread = world.one_in(2) ? 30ms : 8s;
    for (std::size_t number = 0; number < count; ++number) {
      world.after(world.up_to(spread), [&, number] {
        QueuedJob& job =
            jobs.emplace_back(world, hosts, make_waiting_spec(world, number, hosts.size(), gpus));
        if (world.one_in(8)) world.after(world.up_to(9s), [&job] { job.kill(); });
        if (world.one_in(8)) world.after(world.up_to(9s), [&job] { job.freeze_if_queued(); });
      });
    }
    const bool has_hog = gpus > 0 && world.one_in(3);
    if (has_hog) hosts[0].facts.use.programs = {{"GPU-0", "someone", "hog"}};
    world.after(world.up_to(15s), [&] { hosts[0].facts.use.programs.clear(); });
    const Instant end = world.now() + 200s;
    while (world.now() < end && world.advance()) {
    }
    REQUIRE(world.broken_rule == "");
    for (const QueuedJob& job : jobs) {
      REQUIRE(job.is_over());
      REQUIRE(job.status().exit_code.value_or(0) <= 1);
      waits += job.queued_at ? 1 : 0;
    }
    if (!has_hog) check_order(jobs);
  }
  CHECK(waits > 0);
}

}  // namespace
}  // namespace trun::sim
