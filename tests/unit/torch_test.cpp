// Waits and stragglers in PyTorch's collectives, and the samples of a long job.
#include <random>

#include "orchestrator/job/torch/meetings.hpp"
#include "orchestrator/job/torch/torch_waits.hpp"
#include "orchestrator/record/samples.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

Plan two_hosts_of_two() {
  Plan plan;
  for (const char* name : {"a", "b"}) plan.add_node({.name = name, .slots_used = 2});
  return plan;
}

using StepTime = std::function<double(Rank, int step)>;

/// Plays half a minute of steps that each end in a collective, and returns every finding.
std::set<std::vector<Rank>> stragglers_among(const StepTime& time_of, bool is_comparable = true) {
  const Plan plan = two_hosts_of_two();
  Stragglers stragglers(plan);
  std::set<std::vector<Rank>> found;
  double now = 1;
  for (int step = 0; now < 30;) {
    std::vector<Meeting> meetings;
    const double began = now;
    for (; now < began + 3; ++step) {
      Meeting& meeting = meetings.emplace_back(Meeting{{}, 1, is_comparable});
      for (Rank rank{}; rank < 4; ++rank)
        meeting.arrivals.emplace_back(now + time_of(rank, step), rank);
      std::ranges::sort(meeting.arrivals);
      now = meeting.arrivals.back().first;
    }
    stragglers.add(meetings, began, 0);
    if (const auto straggler = stragglers.find()) found.insert(straggler->ranks);
  }
  return found;
}

TEST_CASE("a rank or a host that is a fifth slower is a straggler, and nothing else is") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto usual = [&] { return 0.05 + std::exponential_distribution(500.0)(random); };
    for (const std::vector<Rank>& slow : {ranks_of({0}), ranks_of({3}), ranks_of({2, 3})}) {
      const StepTime time_of = [&](Rank rank, int) {
        return usual() * (std::ranges::count(slow, rank) > 0 ? 1.2 : 1);
      };
      CHECK(stragglers_among(time_of) == std::set<std::vector<Rank>>{slow});
      CHECK(stragglers_among(time_of, false).empty());
    }
    CHECK(stragglers_among([&](Rank, int) {
            return std::exponential_distribution(20.0)(random);
          }).empty());
    CHECK(stragglers_among([&](Rank rank, int step) {
            return usual() + (rank == 0 && step % 10 == 0 ? 1 : 0);
          }).empty());
    CHECK(stragglers_among([&](Rank rank, int step) {
            return usual() + (rank == 2 && step == 200 ? 9 : 0);
          }).empty());
  }
}

TEST_CASE("a rank's clock is read through delays, and anew once it has been set") {
  constexpr std::int64_t second = 1'000'000'000;
  RankClock clock;
  for (const std::int64_t skew : {7000 * second, -3 * second}) {
    for (int round = 0; round < 5; ++round) {
      const std::int64_t there = ((100 + round) * second) + (second / 100) + skew;
      clock.add(100 + round, {.asked_at = there, .answered_at = there},
                100.02 + round + (round == 2 ? 0 : 0.3));
    }
    CHECK(clock.to_launcher((200 * second) + skew) == doctest::Approx(200).epsilon(1e-6));
  }
}

TorchView view_with_groups(std::vector<std::vector<Rank>> groups) {
  TorchView view;
  for (std::vector<Rank>& members : groups)
    view.groups.push_back({formatted("g{}", view.groups.size()), std::move(members)});
  view.ranks.resize(4, {.sight = TorchView::Member::Sight::listed, .answered_at = 5'000'000'000});
  return view;
}

void enter(TorchView& view, std::uint32_t rank, TorchView::GroupId group,
           const std::string& sizes = "") {
  const TorchCall call{"all_reduce", sizes, 1};
  view.ranks[rank].groups[group] = {.latest = call, .open = call};
}

TEST_CASE("waits are followed through groups to the rank that waits for nobody") {
  TorchView view = view_with_groups({ranks_of({0, 1}), ranks_of({1, 2}), ranks_of({2, 3})});
  for (std::uint32_t rank = 0; rank < 3; ++rank) enter(view, rank, rank);
  const auto wait = [&] { return find_torch_wait(two_hosts_of_two(), view).value(); };
  CHECK(wait().status.missing == ranks_of({3}));
  CHECK(wait().status.description == "all_reduce #1 in g2");
  check_mentions(wait().status.details, "rank 0 on a waits in all_reduce #1 in g0, for rank 1");
  view.ranks[3].sight = TorchView::Member::Sight::moving;
  CHECK(wait().is_unsure);
}

TEST_CASE("different sizes and crossed groups are shown, and a rank without the hook comes last") {
  TorchView view = view_with_groups({ranks_of({0, 1, 2, 3}), ranks_of({0, 1})});
  const auto wait = [&] { return find_torch_wait(two_hosts_of_two(), view).value().status; };
  view.ranks[3].sight = TorchView::Member::Sight::never;
  enter(view, 0, 0, "Float[2]");
  enter(view, 2, 0, "Float[3]");
  SUBCASE("sizes") {
    enter(view, 1, 0, "Float[3]");
    CHECK(wait().missing == ranks_of({0}));
    check_mentions(wait().details, "called all_reduce of Float[2]");
  }
  SUBCASE("absent") {
    enter(view, 2, 0, "Float[2]");
    CHECK(wait().missing == ranks_of({1}));
  }
  SUBCASE("crossed") {
    view.ranks[3].sight = TorchView::Member::Sight::listed;
    for (const std::uint32_t rank : {2U, 3U}) enter(view, rank, 0, "Float[2]");
    enter(view, 1, 1);
    CHECK(wait().missing == ranks_of({1}));
    check_mentions(wait().details, "rank 1 on a waits in all_reduce #1 in g1, for rank 0");
  }
}

TEST_CASE("the samples of a month stay bounded, and keep their means") {
  JobStatus status;
  status.state = State::running;
  status.attempt_started = 1000;
  status.ranks.resize(2, {.host = "a", .usage = RankUsage{.cpu_percent = 50}});
  Sampler sampler;
  for (std::uint32_t minute = 1; minute < 31 * 24 * 60; ++minute) {
    const WallTime now = 1000 + (60.0 * minute);
    status.checkpoint = {.generation = minute, .time = now};
    sampler.observe(status, now);
  }
  const std::string text = samples_file_text(sampler.take(0));
  const Samples samples = parse_samples_file(text);
  CHECK(text.size() < 20000);
  CHECK(samples.rows[0].size() >= 120);
  CHECK(samples.rows[0].front() == std::vector<float>{50, 50});
  CHECK(samples.generations.back().number == (31 * 24 * 60) - 1);
}

}  // namespace
}  // namespace trun
