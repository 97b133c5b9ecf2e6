#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/plan_table.hpp"
#include "cmd/values.hpp"
#include "orchestrator/output/print.hpp"
#include "orchestrator/record/json.hpp"
#include "worker/bench/memory.hpp"
#include "worker/bench/settings.hpp"
#include "worker/core/operation.hpp"

namespace trun {
namespace {

using bench::Test;

constexpr std::uint64_t sweep_start = 8;
constexpr std::uint64_t sweep_end = std::uint64_t{64} << 20;
constexpr std::uint64_t pairs_bytes = std::uint64_t{16} << 20;
constexpr std::uint64_t gpu_sweep_end = std::uint64_t{1} << 30;
// At 400 Gb/s this takes 20 ms, beside which the messages around it count for little.
constexpr std::uint64_t gpu_pairs_bytes = std::uint64_t{1} << 30;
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
    flags.option("-e,--maxbytes", "SIZE", "The last size (1G on GPUs, else 64M)",
                 [this](const auto& value) { end_ = parse_size(value); });
    flags.option("-f,--stepfactor", "N", "Multiply the size by this (2)",
                 [this](const auto& value) { factor_ = parse_count(value, 1, UINT16_MAX); });
    flags.option("-i,--stepbytes", "SIZE", "Add this to the size instead",
                 [this](const auto& value) { step_ = parse_size(value); });
    add_count(flags, "--iters", "Timed calls a size (20 on GPUs, else 40 ms worth)",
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
    flags.flag("--pairs", "Time each pair of hosts; name a slow host or GPU", settings_.pairs);
    flags.flag("--json", "Print JSON", settings_.json);
  }

  [[nodiscard]] bench::BenchSettings settings(Test test) const {
    bench::BenchSettings settings = settings_;
    settings.test = test;
    settings.sizes = sizes(settings.pairs ? pairs_bytes : sweep_end);
    // Equal steps that fit the CPU's sweep may be too many for a longer one.
    const std::uint64_t gpu_end = factor() > 1 ? gpu_sweep_end : sweep_end;
    settings.gpu_sizes = sizes(settings.pairs ? gpu_pairs_bytes : gpu_end);
    if (test != Test::allreduce && test != Test::reduce && test != Test::reducescatter) {
      settings.ops = {TRUN_SUM};
    }
    if (test == Test::barrier && !settings.pairs) {
      settings.sizes = settings.gpu_sizes = {0};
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

  [[nodiscard]] std::uint64_t factor() const { return factor_.value_or(step_ ? 1 : 2); }

  [[nodiscard]] std::vector<std::uint64_t> sizes(std::uint64_t usual_end) const {
    if (settings_.pairs) return {std::max<std::uint64_t>(end_.value_or(usual_end), 1)};
    const std::uint64_t start = start_.value_or(std::min(sweep_start, end_.value_or(usual_end)));
    const std::uint64_t end = end_.value_or(std::max(start, usual_end));
    if (start > end) {
      throw UsageError(
          formatted("-b is {}, which is more than -e, {}", format_bytes(start), format_bytes(end)));
    }
    const std::uint64_t step = step_.value_or(std::uint64_t{1} << 20);
    std::vector<std::uint64_t> all;
    for (std::uint64_t size = start; size <= end;
         size = factor() > 1 ? std::max(size * factor(), std::uint64_t{1}) : size + step) {
      if (all.size() == sizes_max) {
        throw UsageError(
            formatted("that is over the limit of {} sizes; raise -i, or use -f", sizes_max));
      }
      all.push_back(size);
    }
    return all;
  }

  bench::BenchSettings settings_{.types = {TRUN_FLOAT32}, .ops = {TRUN_SUM}};
  std::optional<std::uint64_t> start_;
  std::optional<std::uint64_t> end_;
  std::optional<std::uint64_t> step_;
  std::optional<std::uint32_t> factor_;
};

Test parse_test(std::string name) {
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  return static_cast<Test>(parse_choice(name, words_of(bench::test_names)));
}

bool may_mean_iterations(const std::vector<GivenOption>& given) {
  const auto has = [&](const char* name) {
    return std::ranges::count(given, name, &GivenOption::name) > 0;
  };
  return has("-n") && !has("--iters");
}

void place_pairs(JobSpec& spec, bool may_use_gpus) {
  const std::size_t hosts = spec.host_list.hosts.size();
  if (hosts < 2 || hosts > pairs_hosts_max) {
    throw UsageError(formatted("--pairs needs --hosts with 2 to {} hosts", pairs_hosts_max));
  }
  if (spec.request.ranks || spec.request.ranks_per_host) {
    throw UsageError(
        "--pairs runs one rank on each GPU, or else on each host; leave out -n and "
        "--nproc-per-node");
  }
  spec.request.placement = may_use_gpus ? Placement::pack : Placement::strict_spread;
  spec.request.rank_per = may_use_gpus ? std::optional(RankPer::gpu_or_host) : std::nullopt;
}

}  // namespace

int bench_command(Arguments arguments) {
  if (!environment_value(bench::settings_variable).empty()) return bench::run_rank({});

  const std::string names = join(words_of(bench::test_names), " ");
  Flags flags("trun bench COLLECTIVE [OPTIONS]",
              "Times a collective and checks its results. By default it runs on all of this\n"
              "machine's GPUs, or else as 2 ranks on its CPU. COLLECTIVE is one of:\n" +
                  names,
              "trun bench allreduce --hosts hosts.toml -b 1K -e 64M");
  flags.suggest(words_of(bench::test_names));
  // NOLINTBEGIN(misc-const-correctness): parsing writes to them.
  BenchFlags bench_flags(flags);
  JobFlags job_flags(flags, JobFlags::Offer::all);
  // NOLINTEND(misc-const-correctness)
  flags.section("Options");
  flags.flag("--dry-run", "Ask the hosts, print the plan, start nothing", job_flags.dry_run());
  const std::vector<std::string> words = flags.parse(arguments, 1);
  const bench::BenchSettings settings =
      bench_flags.settings(words.empty() ? Test::sendrecv : parse_test(words.front()));
  if (words.empty() && !settings.pairs) {
    throw UsageError(
        formatted("name a collective, as in: trun bench allreduce\nthere are {}", names));
  }

  std::vector<std::string> command{"trun", "bench"};
  command.insert(command.end(), words.begin(), words.end());
  JobSpec spec = job_flags.make_spec(std::move(command), JobFlags::AtHome::all_gpus);
  if (settings.pairs) place_pairs(spec, settings.backend != TRUN_BACKEND_CPU);
  if (settings.backend == TRUN_BACKEND_CPU && spec.request.ranks_without_gpus > 1) {
    spec.request.gpus_per_rank = 0;
  }
  spec.variables[bench::settings_variable] = to_hex(encode(settings));
  spec.ranks_named["--root"] = Rank(settings.root);
  spec.workdir = "/";
  spec.stdin_rank.reset();
  LaunchOptions options = job_flags.launch_options(spec);
  options.console.prefix = options.console.prefix.value_or("");
  options.console.stdin_rank.reset();
  if (may_mean_iterations(flags.given())) {
    spec.notes.emplace_back(
        "-n is the number of ranks here; for the iterations that it means in nccl-tests, use "
        "--iters");
  }
  if (const auto status = job_flags.detach(spec, options)) return *status;
  const LaunchResult result = launch(spec, options);
  if (spec.dry_run && result.exit_status == 0)
    print(settings.json ? plan_json(result.plan) : plan_table(result.plan));
  return result.exit_status;
}

}  // namespace trun
