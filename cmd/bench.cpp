#include <algorithm>
#include <cmath>
#include <numeric>

#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/values.hpp"
#include "transport/text.hpp"
#include "worker/bench/memory.hpp"
#include "worker/bench/settings.hpp"
#include "worker/core/operation.hpp"

namespace trun {
namespace {

using bench::Test;

constexpr std::uint64_t sweep_start = 8;
constexpr std::uint64_t sweep_end = std::uint64_t{64} << 20;
constexpr std::uint64_t pairs_bytes = std::uint64_t{16} << 20;
constexpr std::size_t sizes_max = 4096;
constexpr std::uint32_t repeats_max = 100'000'000;
constexpr std::size_t pairs_hosts_max = 1024;

std::vector<std::string> words_of(std::span<const std::string_view> names) {
  return {names.begin(), names.end()};
}

/// The numbers of the chosen name, or of all.
std::vector<std::uint8_t> parse_one_or_all(const std::string& text,
                                           std::vector<std::string> names) {
  std::vector<std::uint8_t> all(names.size());
  std::iota(all.begin(), all.end(), 0);
  names.emplace_back("all");
  const std::size_t chosen = parse_choice(text, names);
  return chosen == all.size() ? all : std::vector{all[chosen]};
}

class BenchFlags {
 public:
  explicit BenchFlags(Flags& flags) {
    flags.section("The measurement");
    flags.option("-b,--minbytes", "SIZE", "The first size, such as 4K or 1.5G (8)",
                 [this](const auto& value) { start_ = parse_size(value); });
    flags.option("-e,--maxbytes", "SIZE", "The last size (64M)",
                 [this](const auto& value) { end_ = parse_size(value); });
    flags.option("-f,--stepfactor", "N", "Multiply the size by this (2)",
                 [this](const auto& value) { factor_ = parse_count(value, 1, UINT16_MAX); });
    flags.option("-i,--stepbytes", "SIZE", "Add this to the size instead",
                 [this](const auto& value) { step_ = parse_size(value); });
    add_count(flags, "--iters", "Timed calls for each size (about 40 ms worth)",
              settings_.iterations, 1);
    add_count(flags, "-w,--warmup_iters", "Calls before those (1)", settings_.warm_ups, 0);
    add_count(flags, "-c,--check", "Checked calls after them (1; never fewer)", settings_.checks,
              0);
    flags.option(
        "-d,--datatype", "TYPE", "float (default), half, bfloat16, int32, ..., all",
        [this](const auto& value) {
          const auto* const alias = std::ranges::find(worker::type_names, value);
          settings_.types =
              alias == worker::type_names.end()
                  ? parse_one_or_all(value, words_of(bench::type_labels))
                  : std::vector{static_cast<std::uint8_t>(alias - worker::type_names.begin())};
        });
    flags.option("-o,--op", "OP", "sum (default), prod, max, min, avg, all",
                 [this](const auto& value) {
                   settings_.ops = parse_one_or_all(value, words_of(worker::op_names));
                 });
    add_count(flags, "-r,--root", "Of a broadcast or reduce (0)", settings_.root, 0);
    flags.choice(
        "--backend", "NAME", "cpu or nccl (nccl on GPUs)", {"auto", "cpu", "nccl"},
        [this](std::size_t chosen) { settings_.backend = static_cast<std::uint8_t>(chosen); });
    flags.option("-g,--ngpus", "N", "Refused: each rank has one GPU", [](const auto& /*value*/) {
      throw UsageError(
          "trun runs one rank for each GPU, on all of them by default; for fewer, use "
          "--nproc-per-node N or -n N");
    });
    flags.flag("--pairs", "Time each pair of hosts, and name a slow one", settings_.pairs);
    flags.flag("--json", "Print JSON", settings_.json);
  }

  [[nodiscard]] bench::Settings settings(Test test) const {
    bench::Settings settings = settings_;
    settings.test = test;
    settings.sizes = settings.pairs
                         ? std::vector{std::max<std::uint64_t>(end_.value_or(pairs_bytes), 1)}
                         : sizes();
    if (test != Test::allreduce && test != Test::reduce && test != Test::reducescatter) {
      settings.ops = {TRUN_SUM};
    }
    if (test == Test::barrier && !settings.pairs) {
      settings.sizes = {0};
      settings.types.resize(1);
    }
    return settings;
  }

 private:
  static void add_count(Flags& flags, const char* names, const char* help, std::uint32_t& target,
                        std::uint32_t least) {
    flags.option(names, "N", help, [&target, least](const auto& value) {
      target = parse_count(value, least, repeats_max);
    });
  }

  [[nodiscard]] std::vector<std::uint64_t> sizes() const {
    const std::uint64_t start = start_.value_or(std::min(sweep_start, end_.value_or(sweep_end)));
    const std::uint64_t end = end_.value_or(std::max(start, sweep_end));
    if (start > end) {
      throw UsageError(
          formatted("-b is {}, which is more than -e, {}", format_bytes(start), format_bytes(end)));
    }
    const std::uint64_t factor = factor_.value_or(step_ ? 1 : 2);
    const std::uint64_t step = step_.value_or(std::uint64_t{1} << 20);
    std::vector<std::uint64_t> all;
    for (std::uint64_t size = start; size <= end;
         size = factor > 1 ? std::max(size * factor, std::uint64_t{1}) : size + step) {
      if (all.size() == sizes_max) {
        throw UsageError(
            formatted("that is over the limit of {} sizes; raise -i, or use -f", sizes_max));
      }
      all.push_back(size);
    }
    return all;
  }

  bench::Settings settings_{.types = {TRUN_FLOAT32}, .ops = {TRUN_SUM}};
  std::optional<std::uint64_t> start_;
  std::optional<std::uint64_t> end_;
  std::optional<std::uint64_t> step_;
  std::optional<std::uint32_t> factor_;
};

Test parse_test(std::string name) {
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  return static_cast<Test>(parse_choice(name, words_of(bench::test_names)));
}

void place_pairs(JobSpec& spec) {
  const std::size_t hosts = spec.host_list.hosts.size();
  if (hosts < 2 || hosts > pairs_hosts_max) {
    throw UsageError(formatted("--pairs needs --hosts with 2 to {} hosts", pairs_hosts_max));
  }
  if (spec.request.ranks || spec.request.ranks_per_host) {
    throw UsageError("--pairs runs one rank on each host; leave out -n and --nproc-per-node");
  }
  spec.request.placement = Placement::strict_spread;
}

}  // namespace

int bench_command(Arguments arguments) {
  if (!environment_value(bench::settings_variable).empty()) return bench::run_rank({});

  const std::string names = join(words_of(bench::test_names), ", ");
  Flags flags("trun bench COLLECTIVE [OPTIONS]",
              "Times a collective and checks its results. By default it runs on all of this\n"
              "machine's GPUs, or else as 2 ranks on its CPU. COLLECTIVE is one of:\n" +
                  names);
  flags.suggest(words_of(bench::test_names));
  // NOLINTBEGIN(misc-const-correctness): parsing writes to them.
  BenchFlags bench_flags(flags);
  JobFlags job_flags(flags);
  // NOLINTEND(misc-const-correctness)
  const std::vector<std::string> words = flags.parse(arguments, 1);
  const bench::Settings settings =
      bench_flags.settings(words.empty() ? Test::sendrecv : parse_test(words.front()));
  if (words.empty() && !settings.pairs) {
    throw UsageError(
        formatted("name a collective, as in: trun bench allreduce\nthere are {}", names));
  }

  std::vector<std::string> command{"trun", "bench"};
  command.insert(command.end(), words.begin(), words.end());
  JobSpec spec = job_flags.make_spec(std::move(command), JobFlags::AtHome::all_gpus);
  if (settings.pairs) place_pairs(spec);
  if (settings.backend == TRUN_BACKEND_CPU && spec.request.ranks_without_gpus > 1) {
    spec.request.gpus_per_rank = 0;
  }
  WireWriter encoded;
  encoded.put(settings);
  spec.variables[bench::settings_variable] = to_hex(encoded.take());
  spec.ranks_named["--root"] = settings.root;
  spec.workdir = "/";
  spec.stdin_rank.reset();
  LaunchOptions options = job_flags.launch_options(spec);
  options.console.prefix = options.console.prefix.value_or("");
  options.console.stdin_rank.reset();
  if (const auto status = job_flags.detach(spec, options)) return *status;
  return launch(spec, options).exit_status;
}

}  // namespace trun
