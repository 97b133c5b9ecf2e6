// The rates that `trun bench --pairs` has measured, and what they say about each host and GPU.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace trun::bench {

/// A rail joins the GPUs that have one local rank on their hosts. CPU hosts have a single rail.
class LinkRates {
 public:
  struct HostRanks {
    std::string name;
    int first = 0;
    std::size_t count = 0;
  };
  /// A rank whose best link is slow.
  struct Suspect {
    std::size_t rail;
    std::size_t host;
    std::size_t best_partner;
    double best;
    double usual;
  };

  /// The ranks of a host are consecutive.
  LinkRates(std::vector<HostRanks> hosts, bool on_gpus);

  [[nodiscard]] std::size_t hosts() const { return hosts_.size(); }
  [[nodiscard]] std::size_t rails() const { return rails_; }
  /// A host with too few GPUs lends one of them to the rails that it lacks.
  [[nodiscard]] int rank_at(std::size_t rail, std::size_t host) const;
  /// Tells whether either host has a GPU of its own on the rail.
  [[nodiscard]] bool has_link(std::size_t rail, std::size_t from, std::size_t to) const;

  /// Keeps the best rate of a link, in GB/s.
  void note(std::size_t rail, std::size_t from, std::size_t to, double measured);
  [[nodiscard]] std::span<double> all() { return rates_; }

  [[nodiscard]] std::vector<Suspect> suspects() const;
  [[nodiscard]] std::string table(const std::string& backend) const;
  /// Returns the JSON members "pairs", "slow_hosts", "rails" and "slow_gpus".
  [[nodiscard]] std::string json_members() const;

 private:
  [[nodiscard]] double rate(std::size_t rail, std::size_t from, std::size_t to) const;
  [[nodiscard]] std::string matrix(std::size_t rail) const;
  [[nodiscard]] std::string json_links(std::size_t first_rail, std::size_t end_rail) const;

  std::vector<HostRanks> hosts_;
  bool on_gpus_;
  std::size_t rails_;
  std::vector<double> rates_;
};

}  // namespace trun::bench
