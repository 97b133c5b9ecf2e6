// `trun bench --pairs`: every pair of hosts, each way, in rounds in which no host is in two pairs.
// On GPUs, each rail is timed in turn.
#include <algorithm>

#include "base/text.hpp"
#include "worker/bench/link_rates.hpp"
#include "worker/bench/pattern.hpp"
#include "worker/bench/session.hpp"

namespace trun::bench {
namespace {

// Messages grow until one takes this long, so that a slow link costs about what a fast one does.
constexpr double seconds_enough = 0.1;
constexpr std::size_t first_bytes = std::size_t{256} << 10;
constexpr int repeats = 3;

std::vector<LinkRates::HostRanks> ranks_by_host(const Session& session) {
  std::vector<double> is_first(session.hosts.size());
  is_first[static_cast<std::size_t>(session.rank())] = trun_local_rank(session.worker) == 0 ? 1 : 0;
  session.combine(is_first, TRUN_SUM);
  std::vector<LinkRates::HostRanks> hosts;
  for (std::size_t rank = 0; rank < is_first.size(); ++rank) {
    if (is_first[rank] > 0) hosts.push_back({session.hosts[rank], static_cast<int>(rank)});
    ++hosts.back().count;
  }
  return hosts;
}

class Pairs {
 public:
  explicit Pairs(const Session& session)
      : session_(session),
        host_(static_cast<std::size_t>(trun_node_rank(session.worker))),
        bytes_max_(session.settings.sizes.back()),
        buffer_(session.memory.allocate(bytes_max_)),
        rates_(ranks_by_host(session), session.on_gpu()) {}

  std::uint64_t run() {
    for (std::size_t rail = 0; rail < rates_.rails(); ++rail) time_rail(rail);
    session_.combine(rates_.all(), TRUN_MAX);
    for (int pass = 0; pass < repeats; ++pass) time_suspects_alone();
    const auto wrong =
        static_cast<std::uint64_t>(session_.combined(static_cast<double>(wrong_), TRUN_SUM));
    session_.print(session_.settings.json ? json(wrong) : rates_.table(session_.backend()));
    return wrong;
  }

 private:
  static constexpr Pattern::Recipe recipe{TRUN_UINT8, TRUN_SUM, 1, 0};

  /// In round r, host h meets host r - h. A host that would meet itself meets the last host
  /// instead, if the number of hosts is even.
  void time_rail(std::size_t rail) {
    const std::size_t seats = (rates_.hosts() - 1) | 1;
    for (std::size_t round = 0; round < seats; ++round) {
      session_.combine({}, TRUN_SUM);
      std::size_t other =
          host_ == seats ? round * ((seats + 1) / 2) % seats : (round + seats - host_) % seats;
      if (other == host_) other = seats;
      if (other < rates_.hosts()) meet(rail, other);
    }
  }

  /// Pairs of one round may have slowed each other, so each link that seems slow is timed again
  /// alone.
  void time_suspects_alone() {
    for (const LinkRates::Suspect& suspect : rates_.suspects()) {
      session_.combine({}, TRUN_SUM);
      if (host_ == suspect.host) meet(suspect.rail, suspect.best_partner);
      if (host_ == suspect.best_partner) meet(suspect.rail, suspect.host);
    }
    session_.combine(rates_.all(), TRUN_MAX);
  }

  /// Only the host's rank on this rail does anything.
  void meet(std::size_t rail, std::size_t other) {
    if (rates_.rank_at(rail, host_) != session_.rank() || !rates_.has_link(rail, host_, other))
      return;
    const int peer = rates_.rank_at(rail, other);
    if (other < host_) receive_from(peer);
    rates_.note(rail, host_, other, rate_to(peer));
    if (other > host_) receive_from(peer);
  }

  void tell(std::uint64_t number, int peer) const {
    check(trun_send(session_.worker, &number, 1, TRUN_UINT64, peer, &on_host));
  }
  [[nodiscard]] std::uint64_t hear(int peer) const {
    std::uint64_t number = 0;
    check(trun_recv(session_.worker, &number, 1, TRUN_UINT64, peer, &on_host));
    return number;
  }

  [[nodiscard]] double seconds_to_send(std::size_t bytes, int peer) const {
    const Instant began = Clock::now();
    tell(bytes, peer);
    check(trun_send(session_.worker, buffer_.get(), bytes, TRUN_UINT8, peer, &session_.options));
    session_.synchronize();
    static_cast<void>(hear(peer));
    return std::chrono::duration<double>(Clock::now() - began).count();
  }

  [[nodiscard]] double rate_to(int peer) const {
    Pattern::of_rank(recipe, session_.rank()).fill(session_.memory, buffer_.get(), bytes_max_);
    static_cast<void>(seconds_to_send(1, peer));  // The first send connects.
    std::size_t bytes = std::min(first_bytes, bytes_max_);
    while (seconds_to_send(bytes, peer) < seconds_enough && bytes < bytes_max_) {
      bytes = std::min(bytes * 2, bytes_max_);
    }
    double rate = 0;
    // A few short messages could all fall in a moment when another program has the CPU.
    double seconds_spent = 0;
    for (int repeat = 0; repeat < repeats || seconds_spent < seconds_enough; ++repeat) {
      const double seconds = seconds_to_send(bytes, peer);
      rate = std::max(rate, static_cast<double>(bytes) / seconds / 1e9);
      seconds_spent += seconds;
    }
    tell(0, peer);
    return rate;
  }

  void receive_from(int peer) {
    std::size_t received = 0;
    while (const std::uint64_t bytes = std::min(hear(peer), bytes_max_)) {
      check(trun_recv(session_.worker, buffer_.get(), bytes, TRUN_UINT8, peer, &session_.options));
      session_.synchronize();
      tell(bytes, peer);
      received = bytes;
    }
    wrong_ += Pattern::of_rank(recipe, peer).count_wrong(session_.memory, buffer_.get(), received);
  }

  [[nodiscard]] std::string json(std::uint64_t wrong) const {
    return formatted(
        R"({{"collective":"{}","backend":"{}","world_size":{},"results":[],{},"wrong":{}}})"
        "\n",
        test_names.at(static_cast<std::size_t>(session_.settings.test)), session_.backend(),
        session_.ranks(), rates_.json_members(), wrong);
  }

  const Session& session_;
  std::size_t host_;
  std::size_t bytes_max_;
  Memory::Buffer buffer_;
  LinkRates rates_;
  std::uint64_t wrong_ = 0;
};

}  // namespace

std::uint64_t run_pairs(const Session& session) { return Pairs(session).run(); }

}  // namespace trun::bench
