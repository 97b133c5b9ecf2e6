// A collective at each size, printed as nccl-tests would or as JSON.
#include "base/text.hpp"
#include "worker/bench/trial.hpp"
#include "worker/core/operation.hpp"

namespace trun::bench {
namespace {

constexpr int ranks_listed_max = 64;

constexpr std::string_view column_heads =
    "#\n"
    "#                                                              out-of-place                 "
    "      in-place\n"
    "#       size         count      type   redop    root     time   algbw   busbw  #wrong     "
    "time   algbw   busbw  #wrong\n"
    "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             "
    "(us)  (GB/s)  (GB/s)\n";

/// Formats with two decimals, or with fewer if those do not fit.
std::string fitted(double value, std::size_t width) {
  std::string text;
  for (const int decimals : {2, 1, 0}) {
    text = formatted("{:{}.{}f}", value, width, decimals);
    if (text.size() == width) break;
  }
  return text;
}

std::string cells(const std::optional<Trial::Result>& result) {
  if (!result) return "      N/A     N/A     N/A     N/A";
  return formatted("  {}  {}  {}  {:6}", fitted(result->time_us, 7), fitted(result->algbw, 6),
                   fitted(result->busbw, 6), result->wrong);
}

std::string json_fields(const Trial::Result& result, std::uint64_t wrong) {
  return formatted(R"("time_us":{},"algbw":{},"busbw":{},"wrong":{})", result.time_us, result.algbw,
                   result.busbw, wrong);
}

class Sweep {
 public:
  explicit Sweep(const Session& session)
      : session_(session),
        settings_(session.settings),
        name_(test_names.at(static_cast<std::size_t>(settings_.test))),
        first_(session.memory.allocate(settings_.sizes.back())),
        second_(session.memory.allocate(settings_.sizes.back())) {}

  std::uint64_t run() {
    if (!settings_.json) print_head();
    for (const std::uint8_t type : settings_.types) {
      for (const std::uint8_t op : settings_.ops) {
        for (const std::uint64_t size : settings_.sizes) run_row({size, type, op, false});
      }
    }
    settings_.json ? print_json() : print_foot();
    return wrong_;
  }

 private:
  void print_head() const {
    std::string text = formatted(
        "# trun {} bench {}: {} on the {} back end{}\n#\n# Using devices\n", trun_version(), name_,
        count_of(session_.hosts.size(), "rank"), session_.backend(),
        session_.on_gpu() ? ", with " + session_.memory.library() : "");
    for (std::size_t rank = 0; rank < session_.hosts.size() && rank < ranks_listed_max; ++rank) {
      text += formatted("#  Rank {:2} on {:>10} {}\n", rank, session_.hosts[rank],
                        session_.devices[rank]);
    }
    if (session_.ranks() > ranks_listed_max) {
      text += formatted("#  and {} more\n", session_.ranks() - ranks_listed_max);
    }
    session_.print(text + std::string(column_heads));
  }

  void run_row(Trial::Shape shape) {
    const Test test = settings_.test;
    const Trial trial(session_, shape, first_.get(), second_.get());
    // Sizes too small to give each rank a part would only repeat an empty row.
    if (trial.count() == 0 && shape.bytes_wanted != settings_.sizes.back() &&
        shape.bytes_wanted > 0)
      return;
    const Trial::Result apart = trial.run();
    std::optional<Trial::Result> in_place;
    shape.in_place = true;
    if (Trial::works_in_place(test)) in_place = Trial(session_, shape, first_.get(), nullptr).run();
    const std::uint64_t wrong = apart.wrong + (in_place ? in_place->wrong : 0);
    wrong_ += wrong;
    failed_checks_ += (apart.wrong > 0 ? 1 : 0) + (wrong > apart.wrong ? 1 : 0);
    busbw_sum_ += apart.busbw + (in_place ? in_place->busbw : 0);
    busbw_cells_ += in_place ? 2 : 1;

    const std::string_view type = test == Test::barrier ? "none" : type_labels.at(shape.type);
    const std::string_view op = Trial::reduces(test) ? worker::op_names.at(shape.op) : "none";
    if (settings_.json) {
      rows_.push_back(
          formatted(R"({{"bytes":{},"count":{},"type":"{}","op":"{}",{},"in_place":{}}})",
                    trial.bytes(), trial.count(), type, op, json_fields(apart, wrong),
                    in_place ? "{" + json_fields(*in_place, in_place->wrong) + "}" : "null"));
      return;
    }
    const int root = Trial::has_root(test) ? static_cast<int>(settings_.root) : -1;
    session_.print(formatted("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n", trial.bytes(), trial.count(),
                             type, op, root, cells(apart), cells(in_place)));
  }

  void print_foot() const {
    std::string text =
        formatted("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g}\n", failed_checks_,
                  failed_checks_ == 0 ? "OK" : "FAILED", busbw_sum_ / busbw_cells_);
    if (session_.ranks() == 1 && settings_.test != Test::barrier) {
      text += formatted(
          "#\n# With one rank nothing crosses between ranks, so {}.\n"
          "# Add ranks with --hosts or -n to measure a link.\n",
          busbw_sum_ == 0 ? "the bus bandwidth is zero" : "this is only a local copy");
    }
    session_.print(text);
  }

  void print_json() const {
    session_.print(formatted(
        R"({{"collective":"{}","backend":"{}","library":{},"world_size":{},"results":[{}]}})"
        "\n",
        name_, session_.backend(),
        session_.on_gpu() ? json_string(session_.memory.library()) : "null", session_.ranks(),
        join(rows_, ",")));
  }

  const Session& session_;
  const BenchSettings& settings_;
  std::string_view name_;
  Memory::Buffer first_;
  Memory::Buffer second_;
  std::vector<std::string> rows_;
  std::uint64_t wrong_ = 0;
  int failed_checks_ = 0;
  double busbw_sum_ = 0;
  int busbw_cells_ = 0;
};

}  // namespace

std::uint64_t run_sweep(const Session& session) { return Sweep(session).run(); }

}  // namespace trun::bench
