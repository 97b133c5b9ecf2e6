// Runs the real VoterMachine through partitions, freezes, crashes and changes of voters.
#include <memory>

#include "orchestrator/succession/voter_machine.hpp"
#include "tests/sim/seeds.hpp"
#include "tests/sim/world.hpp"
#include "tests/unit/support.hpp"

namespace trun::sim {
namespace {

constexpr Duration voter_lease = 3s;
constexpr Duration voter_grace = 1s;

/// The voters of one job. Each has ranks for as long as its lease allows.
class Cluster {
 public:
  explicit Cluster(World& world) : world_(world) {
    SharedState first{.stamp = {1, 0}};
    const std::uint32_t count = 1 + world.roll(5);
    for (VoterId id = 0; id < count; ++id) {
      first.members.push_back({id, {formatted("h{}", id)}});
      first.voters.push_back(id);
    }
    for (VoterId id = 0; id < count; ++id) start(first);
  }

  void strike() {
    const VoterId victim = world_.one_in(2) ? last_head_ : world_.roll(voters_.size() - 1);
    const Instant until = world_.now() + world_.up_to(12s);
    const std::uint32_t kind = world_.roll(6);
    if (kind == 0) voters_[victim].process.kill();
    if (kind == 1) voters_[victim].process.freeze(world_.up_to(12s));
    if (kind == 2) voters_[victim].launcher_frozen_until = until;
    if (kind == 3) add();
    if (kind < 4) return;
    std::set<VoterId> side{victim};
    while (world_.one_in(2)) side.insert(world_.roll(voters_.size() - 1));
    for (const VoterId inner : side) {
      for (VoterId outer = 0; outer < voters_.size(); ++outer) {
        if (side.contains(outer)) continue;
        if (kind != 4) cut_until_[{inner, outer}] = until;
        if (kind != 5) cut_until_[{outer, inner}] = until;
      }
    }
  }

  /// Tells whether the live voters are a majority by the newest state that any of them has.
  [[nodiscard]] bool can_elect() const {
    std::set<VoterId> alive;
    const SharedState* newest = nullptr;
    for (VoterId id = 0; id < voters_.size(); ++id) {
      if (!voters_[id].process.is_alive()) continue;
      alive.insert(id);
      const SharedState& state = voters_[id].machine->state();
      if (newest == nullptr || state.stamp > newest->stamp) newest = &state;
    }
    if (newest == nullptr) return false;
    // Nobody has the address of a voter whose host has been added anew.
    std::erase_if(alive, [&](VoterId id) {
      return std::ranges::count(newest->members, id, &Member::id) == 0;
    });
    return is_majority(*newest, alive);
  }

  [[nodiscard]] bool has_head() const {
    return std::ranges::any_of(voters_, [](const Voter& voter) {
      return voter.process.is_alive() && voter.machine->is_head();
    });
  }
  /// Shows where each voter stands, for a seed that has failed.
  [[nodiscard]] std::string describe() const {
    std::string text;
    for (VoterId id = 0; id < voters_.size(); ++id) {
      const VoterMachine& machine = *voters_[id].machine;
      const SharedState& state = machine.state();
      std::vector<VoterId> members;
      members.reserve(state.members.size());
      for (const Member& member : state.members) members.push_back(member.id);
      text += formatted("\n{} {} term {} state {}.{} members {} voters {} old {}", id,
                        voters_[id].process.is_alive() ? "alive" : "dead", machine.term(),
                        state.stamp.term, state.stamp.serial, format_ranges(members),
                        format_ranges(state.voters), format_ranges(state.old_voters));
    }
    return text;
  }
  [[nodiscard]] bool is_empty() const {
    return std::ranges::none_of(voters_,
                                [](const Voter& voter) { return voter.process.is_alive(); });
  }

  bool is_lossy = true;
  bool should_finish = false;
  Deed on_new_head = [] {};
  std::size_t heads = 0;

 private:
  struct Voter {
    explicit Voter(World& world) : process(world) {}
    Process process;
    std::unique_ptr<VoterMachine> machine;
    Instant launcher_frozen_until;
    std::uint64_t term_led = 0;
    bool has_launcher = false;
  };

  void start(const SharedState& first) {
    const VoterId id = voters_.size();
    Voter& voter = voters_.emplace_back(world_);
    voter.machine =
        std::make_unique<VoterMachine>(id, first, voter_lease, voter_grace, world_.now());
    voter.process.after(world_.up_to(50ms), [this, id] { step(id); });
  }

  void add() {
    const VoterId id = voters_.size();
    const Member member{id, {formatted("h{}", world_.one_in(2) ? id : world_.roll(id))}};
    start({});
    voters_[last_head_].process.after(0ms, [this, member, head = last_head_] {
      voters_[head].machine->add_member(member, world_.now());
      step(head);
    });
  }

  void step(VoterId id) {
    Voter& voter = voters_[id];
    VoterMachine& machine = *voter.machine;
    if (world_.now() >= voter.launcher_frozen_until) machine.note_launcher_alive(world_.now());
    const Instant due = machine.tick(world_.now());
    if (machine.is_head()) lead(voter, id);
    check(machine);
    for (auto& [to, message] : machine.take_outbox()) carry(id, to, message);
    if (machine.end()) voter.process.kill();
    if (due != Instant::max()) voter.process.wake_at(due, [this, id] { step(id); });
  }

  void lead(Voter& voter, VoterId id) {
    VoterMachine& machine = *voter.machine;
    if (std::exchange(voter.term_led, machine.term()) != machine.term()) {
      world_.require(heads_by_term_.emplace(machine.term(), id).second, "a term has one head");
      world_.require(parse_unsigned(machine.state().progress).value_or(0) >= progress_reported_,
                     "a new head knows all that was reported");
      last_head_ = id;
      voter.has_launcher = true;
      ++heads;
      on_new_head();
    }
    if (!voter.has_launcher) return;
    if (machine.state().has_result) {
      if (!machine.is_committed()) return;
      voter.has_launcher = false;
      machine.note_launcher_gone(world_.now());
    } else if (should_finish || world_.one_in(30)) {
      machine.publish(std::to_string(++progress_), should_finish, world_.now());
    }
  }

  void check(const VoterMachine& machine) {
    if (machine.is_committed()) {
      progress_reported_ =
          std::max(progress_reported_, parse_unsigned(machine.state().progress).value_or(0));
    }
    if (machine.lease_end() <= world_.now()) return;
    Instant& gone_at = ranks_gone_at_[machine.term()];
    gone_at = std::max(gone_at, machine.lease_end() + voter_grace);
    for (const auto& [term, end] : ranks_gone_at_) {
      world_.require(term == machine.term() || end <= world_.now(),
                     "two heads never run ranks at once");
    }
  }

  void carry(VoterId from, VoterId to, const VoterMessage& message) {
    if (world_.now() < cut_until_[{from, to}] || (is_lossy && world_.one_in(50))) return;
    const Duration delay = world_.up_to(is_lossy && world_.one_in(200) ? 8s : 20ms);
    voters_[to].process.after(delay, [=, this] {
      voters_[to].machine->receive(from, message, world_.now());
      step(to);
    });
  }

  World& world_;
  std::deque<Voter> voters_;
  std::map<std::pair<VoterId, VoterId>, Instant> cut_until_;
  std::map<std::uint64_t, VoterId> heads_by_term_;
  std::map<std::uint64_t, Instant> ranks_gone_at_;
  VoterId last_head_ = 0;
  std::uint64_t progress_ = 0;
  std::uint64_t progress_reported_ = 0;
};

void run_for(World& world, Duration time, const std::function<bool()>& is_done) {
  const Instant end = world.now() + time;
  while (world.now() < end && !is_done() && world.advance()) {
  }
}

TEST_CASE("simulated voters never have two heads, and elect one whenever most can talk") {
  const Seeds seeds(5000);
  std::size_t handovers = 0;
  for (std::uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
    INFO("seed ", seed);
    World world(seed);
    Cluster cluster(world);
    const auto strike = [&] {
      if (cluster.is_lossy) cluster.strike();
    };
    for (std::uint32_t fault = world.roll(5); fault > 0; --fault)
      world.after(world.up_to(25s), strike);
    // Some faults fall into a handover.
    cluster.on_new_head = [&] {
      if (world.one_in(3)) world.after(world.up_to(40ms), strike);
    };
    run_for(world, 30s, [] { return false; });
    cluster.is_lossy = false;
    run_for(world, 25s, [] { return false; });
    REQUIRE_MESSAGE((cluster.has_head() || !cluster.can_elect()), cluster.describe());
    cluster.should_finish = true;
    run_for(world, 200s, [&] { return cluster.is_empty(); });
    REQUIRE(cluster.is_empty());
    REQUIRE(world.broken_rule == "");
    handovers += cluster.heads > 1 ? 1 : 0;
  }
  CHECK(handovers > 0);
}

}  // namespace
}  // namespace trun::sim
