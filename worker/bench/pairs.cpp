// `trun bench --pairs`: every pair of hosts, each way, in rounds in which no host is in two pairs.
#include <algorithm>

#include "transport/text.hpp"
#include "worker/bench/pattern.hpp"
#include "worker/bench/session.hpp"

namespace trun::bench {
namespace {

// Messages grow until one takes this long, so that a slow link costs about what a fast one does.
constexpr double seconds_enough = 0.1;
constexpr std::size_t first_bytes = std::size_t{256} << 10;
constexpr int repeats = 3;
// A host is slow if even its best link has less than this share of the others' usual rate.
constexpr double slow_share = 0.5;

class Pairs {
 public:
  explicit Pairs(const Session& session)
      : session_(session),
        hosts_(session.hosts.size()),
        bytes_max_(session.settings.sizes.back()),
        buffer_(session.memory.allocate(bytes_max_)),
        rates_(hosts_ * hosts_) {}

  std::uint64_t run() {
    // In round r, host h meets r - h; the odd one out meets the last seat, if that is taken.
    const int rank = session_.rank();
    const int seats = (session_.ranks() - 1) | 1;
    for (int round = 0; round < seats; ++round) {
      session_.combine({}, TRUN_SUM);
      int peer = rank == seats ? round * ((seats + 1) / 2) % seats : (round + seats - rank) % seats;
      if (peer == rank) peer = seats;
      if (peer < session_.ranks()) meet(peer);
    }
    session_.combine(rates_, TRUN_MAX);
    for (int pass = 0; pass < repeats; ++pass) time_suspects_alone();
    const auto wrong =
        static_cast<std::uint64_t>(session_.combined(static_cast<double>(wrong_), TRUN_SUM));
    session_.print(session_.settings.json ? json(wrong) : table());
    return wrong;
  }

 private:
  static constexpr Pattern::Recipe recipe{TRUN_UINT8, TRUN_SUM, 1, 0};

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
    static_cast<void>(hear(peer));
    return std::chrono::duration<double>(Clock::now() - began).count();
  }

  void meet(int peer) {
    for (const bool lower_sends : {true, false}) {
      lower_sends == (session_.rank() < peer) ? send_to(peer) : receive_from(peer);
    }
  }

  /// Pairs of one round may have slowed each other, so a host gets to clear its name.
  void time_suspects_alone() {
    for (const Slowness& suspect : slow_hosts()) {
      const auto host = static_cast<int>(suspect.host);
      const auto partner = static_cast<int>(suspect.best_partner);
      session_.combine({}, TRUN_SUM);
      if (session_.rank() == host) meet(partner);
      if (session_.rank() == partner) meet(host);
    }
    session_.combine(rates_, TRUN_MAX);
  }

  void send_to(int peer) {
    Pattern::of_rank(recipe, session_.rank()).fill(session_.memory, buffer_.get(), bytes_max_);
    static_cast<void>(seconds_to_send(1, peer));  // Connects.
    std::size_t bytes = std::min(first_bytes, bytes_max_);
    while (seconds_to_send(bytes, peer) < seconds_enough && bytes < bytes_max_) {
      bytes = std::min(bytes * 2, bytes_max_);
    }
    double& rate =
        rates_[static_cast<std::size_t>(session_.rank()) * hosts_ + static_cast<std::size_t>(peer)];
    for (int repeat = 0; repeat < repeats; ++repeat) {
      rate = std::max(rate, static_cast<double>(bytes) / seconds_to_send(bytes, peer) / 1e9);
    }
    tell(0, peer);
  }

  void receive_from(int peer) {
    std::size_t received = 0;
    while (const std::uint64_t bytes = std::min(hear(peer), bytes_max_)) {
      check(trun_recv(session_.worker, buffer_.get(), bytes, TRUN_UINT8, peer, &session_.options));
      tell(bytes, peer);
      received = bytes;
    }
    wrong_ += Pattern::of_rank(recipe, peer).count_wrong(session_.memory, buffer_.get(), received);
  }

  [[nodiscard]] double rate(std::size_t from, std::size_t to) const {
    return rates_[from * hosts_ + to];
  }

  struct Slowness {
    std::size_t host;
    double best;
    double usual;
    std::size_t best_partner;
  };
  [[nodiscard]] std::vector<Slowness> slow_hosts() const {
    std::vector<Slowness> slow;
    for (std::size_t host = 0; host < hosts_ && hosts_ > 2; ++host) {
      double best = 0;
      std::size_t partner = (host + 1) % hosts_;
      std::vector<double> others;
      for (std::size_t a = 0; a < hosts_; ++a) {
        for (std::size_t b = 0; b < a; ++b) {
          const double link = std::min(rate(a, b), rate(b, a));
          if (a != host && b != host) {
            others.push_back(link);
          } else if (link > best) {
            best = link;
            partner = a + b - host;
          }
        }
      }
      // The upper quartile, so that a second slow host does not hide the first.
      const auto usual = others.begin() + static_cast<std::ptrdiff_t>(others.size() * 3 / 4);
      std::ranges::nth_element(others, usual);
      if (best < slow_share * *usual) slow.push_back({host, best, *usual, partner});
    }
    return slow;
  }

  [[nodiscard]] std::string table() const {
    std::vector<std::vector<std::string>> rows{{""}};
    for (std::size_t from = 0; from < hosts_; ++from) {
      rows.front().push_back(session_.hosts[from]);
      rows.push_back({session_.hosts[from]});
      for (std::size_t to = 0; to < hosts_; ++to) {
        rows.back().push_back(from == to ? "-" : formatted("{:.3f}", rate(from, to)));
      }
    }
    std::string text =
        formatted("# GB/s from each row's host to each column's, on the {} back end\n{}",
                  session_.backend(), format_table(rows));
    const std::vector<Slowness> slow = slow_hosts();
    for (const auto& [host, best, usual, partner] : slow) {
      text += formatted(
          "# {} is slow with every host: at best {:.3f} GB/s, where others reach {:.3f}\n",
          session_.hosts[host], best, usual);
    }
    if (hosts_ == 2)
      return text + "# It takes three hosts to tell which end of a link is at fault.\n";
    return slow.empty() ? text + "# No host stands out.\n" : text;
  }

  [[nodiscard]] std::string json(std::uint64_t wrong) const {
    std::vector<std::string> links;
    for (std::size_t at = 0; at < rates_.size(); ++at) {
      if (at / hosts_ == at % hosts_) continue;
      links.push_back(formatted(R"({{"from":{},"to":{},"algbw":{}}})",
                                json_string(session_.hosts[at / hosts_]),
                                json_string(session_.hosts[at % hosts_]), rates_[at]));
    }
    std::vector<std::string> names;
    for (const Slowness& slow : slow_hosts())
      names.push_back(json_string(session_.hosts[slow.host]));
    return formatted(R"({{"collective":"{}","backend":"{}","world_size":{},"results":[],)"
                     R"("pairs":[{}],"slow_hosts":[{}],"wrong":{}}})"
                     "\n",
                     test_names.at(static_cast<std::size_t>(session_.settings.test)),
                     session_.backend(), hosts_, join(links, ","), join(names, ","), wrong);
  }

  const Session& session_;
  std::size_t hosts_;
  std::size_t bytes_max_;
  Memory::Buffer buffer_;
  std::vector<double> rates_;
  std::uint64_t wrong_ = 0;
};

}  // namespace

std::uint64_t run_pairs(const Session& session) { return Pairs(session).run(); }

}  // namespace trun::bench
