// The part of Checkpoints that comes before an attempt's ranks start.
#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/job/checkpoints/checkpoints.hpp"

namespace trun {
namespace {

// A spare that has not answered holds up a start no longer than this, unless it may be needed.
constexpr Duration spare_wait = 3s;

}  // namespace

void Checkpoints::take_over() {
  has_started_ = is_taken_over_ = must_recover_ = true;
  const std::optional<CheckpointStatus>& last = context_.status.checkpoint;
  ranks_announce_saves_ = last && last->is_announced;
}

void Checkpoints::recover_generations() {
  std::map<std::uint32_t, const Generation*> known;
  for (const auto& [host, joined] : hosts_) {
    for (const Generation& each : joined.earlier) known[each.number] = &each;
  }
  const std::optional<CheckpointStatus>& last = context_.status.checkpoint;
  if (last && (known.empty() || known.rbegin()->first < last->generation)) {
    return fail(
        {}, Error(ErrorCode::system,
                  formatted("cannot restore the checkpoint: no host that answers has generation {}",
                            last->generation)));
  }
  must_recover_ = false;
  for (const auto& [number, generation] : known) kept_.push_back(*generation);
}

void Checkpoints::prepare(const Plan& plan, std::uint32_t attempt) {
  phase_ = Phase::gathering;
  prepared_at_ = context_.now;
  attempt_ = attempt;
  failure_.reset();
  host_at_fault_.reset();
  waiting_.reset();
  planned_.clear();
  for (const Node& node : plan.nodes) planned_.push_back(node.host);
  watch_ = std::make_unique<SaveWatch>(context_, judge_, serials_, planned_, plan.world_size());
}

std::string Checkpoints::describe_wait() const {
  if (phase_ == Phase::gathering) return "looking for checkpoints on the hosts";
  return phase_ == Phase::restoring ? "restoring the last checkpoint" : "copying the checkpoint";
}

bool Checkpoints::must_wait_for_hosts() const {
  const auto is_expected = [this](HostIndex host) { return expected_.contains(host); };
  if (expected_.empty()) return false;
  if (std::ranges::any_of(planned_, is_expected)) return true;
  if (const auto& last = context_.status.checkpoint) {
    // Each file is on two disks, so one host may be missing.
    const auto absent = std::ranges::count_if(last->holders, [this](const JobFolder& holder) {
      return std::ranges::none_of(hosts_, [&](const auto& item) {
        return context_.name_of(item.first) == holder.host.name;
      });
    });
    return absent >= last->copies;
  }
  if (has_started_) return false;
  const bool has_earlier_job =
      std::ranges::any_of(hosts_, [](const auto& item) { return item.second.last_job_began > 0; });
  return has_earlier_job || !spec_.resumed_job.empty() || context_.now - prepared_at_ < spare_wait;
}

void Checkpoints::gather() {
  for (const HostIndex host : planned_) {
    if (unfit_.contains(host)) return fail(host, unfit_.at(host));
  }
  if (must_wait_for_hosts()) return;
  if (must_recover_) recover_generations();
  std::optional<Replication::Order> order = choose_start();
  if (failure_) return;
  if (!order) {
    phase_ = Phase::noting;
    watch_->begin(std::nullopt);
    return;
  }
  phase_ = Phase::restoring;
  order->generation.job = context_.spec.id;
  last_number_ = std::max(last_number_, order->generation.number);
  order->kept = numbers_to_keep(order->generation.number);
  order->restoring = {planned_.begin(), planned_.end()};
  order->attempt = attempt_;
  replication_ = std::make_unique<Replication>(context_, serials_, hosts_, std::move(*order));
}

std::optional<Replication::Order> Checkpoints::choose_start() {
  using Order = Replication::Order;
  if (has_started_ && has_lost_start_) {
    fail({}, Error(ErrorCode::system, formatted("the files that {} held at first could not be kept",
                                                quote(spec_.folder))));
    return std::nullopt;
  }
  if (has_started_) return kept_.empty() ? Order{} : Order{kept_.back()};
  if (spec_.resumed_files) {
    return Order{.generation = {.number = 1,
                                .time = context_.calendar_time(),
                                .files = *spec_.resumed_files},
                 .launcher_has_it = true};
  }
  if (auto earlier = find_earlier_generation()) {
    return Order{.generation = *earlier, .earlier_job = earlier->job};
  }
  if (!spec_.resumed_job.empty()) {
    fail({},
         UsageError(formatted("no listed host has a checkpoint of job {}", spec_.resumed_job),
                    formatted("trun status {} names the hosts that keep it", spec_.resumed_job)));
  }
  return std::nullopt;
}

std::optional<Generation> Checkpoints::find_earlier_generation() const {
  const bool is_named = !spec_.resumed_job.empty();
  WallTime last_began = 0;
  for (const auto& [host, joined] : hosts_)
    last_began = std::max(last_began, joined.last_job_began);
  const Generation* newest = nullptr;
  for (const auto& [host, joined] : hosts_) {
    if (!is_named && joined.last_job_began < last_began) continue;
    if (!is_named && joined.has_changed_since) return std::nullopt;
    for (const Generation& each : joined.earlier) {
      if (newest == nullptr || each.number > newest->number) newest = &each;
    }
  }
  return newest == nullptr ? std::nullopt : std::optional(*newest);
}

void Checkpoints::conclude_restore(const Replication& done) {
  if (phase_ != Phase::restoring) return;
  const Replication::Order& order = done.order();
  const Generation& generation = order.generation;
  std::string name = formatted("generation {}", generation.number);
  if (!order.earlier_job.empty()) name += " of job " + printable(order.earlier_job);
  if (order.launcher_has_it) name = quote(spec_.resumed_folder);
  // No other host can mend the user's mistake, such as a folder that another job is using.
  if (const auto problem = done.problem(); problem && problem->code() == ErrorCode::usage)
    return fail(done.host_at_fault(), *problem);
  if (!done.failure().empty()) {
    const bool is_unasked = !order.earlier_job.empty() && spec_.resumed_job.empty();
    return fail(
        done.host_at_fault(),
        Error(ErrorCode::system,
              formatted("cannot restore the checkpoint, {}: {}", name, done.failure()),
              is_unasked ? formatted("list that job's hosts too, or remove {} on the hosts to "
                                     "begin afresh",
                                     quote(spec_.folder))
                         : ""));
  }
  for (const auto& [folder, hosts] : done.moved_aside()) {
    context_.say(Tone::note, formatted("{}: other files of {} are kept in {}", list_some(hosts),
                                       quote(spec_.folder), printable(folder, 1000)));
  }
  const Duration age = duration_of_seconds(context_.calendar_time() - generation.time);
  if (generation.number == 0) {
    context_.say(Tone::warning, "no checkpoint was kept yet, so the job starts from the beginning");
  } else if (order.launcher_has_it) {
    context_.say(Tone::note, "resuming from " + name);
  } else {
    context_.say(Tone::note,
                 formatted("resuming from {}, saved {} ago{}", name,
                           format_duration(std::chrono::ceil<std::chrono::seconds>(age)),
                           generation.is_best_effort ? " as a best effort" : ""));
  }
  is_read_in_doubt_ = std::ranges::any_of(generation.files, [](const FileEntry& file) {
    return file.size > 0 && (file.traits & FileEntry::is_log) == 0;
  });
  needs_doubling_ = false;
  phase_ = Phase::noting;
  watch_->begin(generation.files);
}

void Checkpoints::distrust_restored() {
  if (has_made_progress_ || kept_.size() < 2 || !kept_.back().is_best_effort) return;
  context_.say(
      Tone::warning,
      formatted("generation {} was a best effort, and may be torn; going back to generation {}",
                kept_.back().number, kept_[kept_.size() - 2].number));
  kept_.pop_back();
  began_with_ = 0;
}

void Checkpoints::fail(std::optional<HostIndex> host, Error error) {
  if (failure_) return;
  failure_ = std::move(error);
  host_at_fault_ = host;
  phase_ = Phase::ended;
  waiting_.reset();
  watch_->give_up();
}

}  // namespace trun
