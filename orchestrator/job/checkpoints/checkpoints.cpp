#include "orchestrator/job/checkpoints/checkpoints.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {

void Checkpoints::expect_host(HostIndex host) {
  if (!hosts_.contains(host) && !unfit_.contains(host)) expected_.insert(host);
}

void Checkpoints::greet_host(HostIndex host) {
  if (!greeted_.insert(host).second) return;
  expected_.insert(host);
  context_.send({host},
                JoinCheckpoints{spec_.folder, is_taken_over_ ? context_.spec.id : spec_.resumed_job,
                                context_.began});
}

void Checkpoints::lose_host(HostIndex host) {
  expected_.erase(host);
  greeted_.erase(host);
  unfit_.erase(host);
  if (hosts_.erase(host) > 0 && !kept_.empty()) needs_doubling_ = true;
  if (replication_) replication_->lose_host(host);
  if (!watch_ || !watch_->has(host)) return;
  are_ranks_well_ = false;
  watch_->give_up();
  planned_.clear();
  if (phase_ <= Phase::ready) fail(host, Error(ErrorCode::system, "it was lost"));
}

bool Checkpoints::receive(HostIndex host, FromAgent& message) {
  if (auto* joined = std::get_if<CheckpointsJoined>(&message)) {
    receive(host, std::move(*joined));
  } else if (auto* view = std::get_if<FolderView>(&message)) {
    if (watch_) watch_->receive(host, std::move(*view));
  } else if (const auto* captured = std::get_if<FilesCaptured>(&message)) {
    if (watch_) watch_->receive(host, *captured);
  } else if (auto* holding = std::get_if<Holding>(&message)) {
    if (replication_) replication_->receive(host, std::move(*holding));
  } else if (auto* relayed = std::get_if<Relayed>(&message)) {
    if (hosts_.contains(relayed->peer)) {
      context_.send({relayed->peer}, Relayed{host, std::move(relayed->message)});
    }
  } else {
    return false;
  }
  return true;
}

void Checkpoints::receive(HostIndex host, CheckpointsJoined joined) {
  expected_.erase(host);
  if (joined.problem) {
    unfit_[host] = *joined.problem;
    return;
  }
  hosts_[host] = std::move(joined);
  const std::optional<CheckpointStatus>& last = context_.status.checkpoint;
  if (last && last->copies < 2) needs_doubling_ = true;
}

void Checkpoints::advance() {
  if (phase_ == Phase::gathering && !replication_) gather();
  // Each part may end at once, and leave work for the other.
  for (bool has_more = true; has_more;) {
    if (replication_) replication_->advance();
    has_more = replication_ && replication_->is_over();
    if (has_more) conclude_replication();
    if (watch_) take_from_watch();
    if (replication_ || phase_ < Phase::noting) continue;
    start_replication();
    has_more = has_more || replication_;
  }
  if (phase_ == Phase::noting && is_settled()) {
    phase_ = Phase::ready;
    began_with_ = kept_.empty() ? 0 : kept_.back().number;
    has_made_progress_ = false;
  }
}

void Checkpoints::take_from_watch() {
  std::vector<std::uint64_t> still_needed{capture_in_replication_};
  if (waiting_) still_needed.push_back(waiting_->serial);
  watch_->watch(phase_ == Phase::running && are_ranks_well_ && !ranks_announce_saves_);
  watch_->advance(still_needed);
  if (auto save = watch_->take_save()) {
    check_restored_was_read();
    waiting_ = std::move(save);
  }
  if (const auto problem = watch_->take_problem()) {
    const auto& [host, error] = *problem;
    if (phase_ == Phase::noting && error.code() == ErrorCode::usage) {
      fail(host, error);
    } else {
      warn_of_loss(host, error.text());
    }
  }
  if (watch_->is_taking_all()) return;
  for (Action& action : std::exchange(release_, {})) context_.actions.push_back(std::move(action));
}

void Checkpoints::start_replication() {
  // The only other disk may be that of a spare which is still being dialled.
  const auto is_first_disk = [this](const auto& item) {
    return item.second.disk == hosts_.begin()->second.disk;
  };
  if (!expected_.empty() && std::ranges::all_of(hosts_, is_first_disk)) return;
  Replication::Order order;
  if (waiting_) {
    order.generation = {context_.spec.id, ++last_number_, context_.calendar_time(),
                        waiting_->is_best_effort, std::move(waiting_->files)};
    capture_in_replication_ = waiting_->serial;
    waiting_.reset();
  } else if (needs_doubling_ && !kept_.empty() && phase_ == Phase::running && are_ranks_well_) {
    order.generation = kept_.back();
  } else {
    return;
  }
  needs_doubling_ = false;
  order.kept = numbers_to_keep(order.generation.number);
  replication_ = std::make_unique<Replication>(context_, serials_, hosts_, std::move(order));
}

std::vector<std::uint32_t> Checkpoints::numbers_to_keep(std::uint32_t newest) const {
  std::vector<std::uint32_t> numbers{began_with_};
  const auto before = std::ranges::find_if(kept_.rbegin(), kept_.rend(),
                                           [&](const auto& each) { return each.number < newest; });
  if (before != kept_.rend()) numbers.push_back(before->number);
  return numbers;
}

void Checkpoints::conclude_replication() {
  const std::unique_ptr<Replication> done = std::move(replication_);
  capture_in_replication_ = 0;
  if (done->is_committed()) adopt(*done);
  if (!done->order().restoring.empty()) {
    conclude_restore(*done);
  } else if (!done->failure().empty() && (done->host_at_fault() || are_ranks_well_)) {
    warn_of_loss(done->host_at_fault(), done->failure());
  }
}

void Checkpoints::adopt(const Replication& done) {
  const Generation& generation = done.order().generation;
  if (generation.number == 0) return;
  if (kept_.empty() || kept_.back().number < generation.number) {
    has_made_progress_ = true;
    has_warned_of_loss_ = has_lost_start_ = false;
  }
  std::erase_if(kept_, [&](const Generation& each) {
    return each.number == generation.number ||
           std::ranges::count(done.order().kept, each.number) == 0;
  });
  kept_.push_back(generation);

  CheckpointStatus status{.generation = generation.number,
                          .time = generation.time,
                          .copies = static_cast<std::uint32_t>(done.copies()),
                          .is_best_effort = generation.is_best_effort,
                          .is_announced = ranks_announce_saves_};
  for (const FileEntry& file : generation.files) status.bytes += file.size;
  for (const HostIndex holder : done.holders()) {
    status.holders.push_back(
        {login_of(context_.spec.host_list.hosts[holder]), hosts_.at(holder).data_folder});
  }
  context_.status.checkpoint = std::move(status);
  ++context_.revision;
  if (!generation.is_best_effort || std::exchange(has_told_of_best_effort_, true)) return;
  context_.say(
      Tone::note,
      formatted("trun does not know the layout of {}, so it keeps the folder whenever it is "
                "quiet, as a best effort; for a guarantee, run trun checkpoint after each save",
                quote(spec_.folder)));
}

void Checkpoints::warn_of_loss(std::optional<HostIndex> host, const std::string& reason) {
  if (phase_ == Phase::noting && kept_.empty()) has_lost_start_ = true;
  if (std::exchange(has_warned_of_loss_, true)) return;
  context_.say(
      Tone::warning,
      formatted("warning: a checkpoint could not be kept{}: {}\n{}",
                host ? " on " + context_.name_of(*host) : "", printable(first_line(reason), 1000),
                kept_.empty() ? "the job goes on without one"
                              : formatted("the job goes on, and generation {} stays its last",
                                          kept_.back().number)));
}

void Checkpoints::note_ranks_well(bool are_well) {
  if (phase_ == Phase::ready) {
    phase_ = Phase::running;
    has_started_ = are_ranks_well_ = true;
  }
  are_ranks_well_ = are_ranks_well_ && are_well;
}

void Checkpoints::note_saved(Actions release) {
  // One call in a handler of SIGTERM says nothing about the program's other saves.
  if (are_ranks_well_) ranks_announce_saves_ = true;
  std::ranges::move(release, std::back_inserter(release_));
  if (!planned_.empty()) watch_->take_all();
}

void Checkpoints::end_attempt(End end) {
  if (std::exchange(phase_, Phase::ended) == Phase::ended) return;
  are_ranks_well_ = false;
  if (planned_.empty() || watch_->is_taking_all()) return;
  if (end == End::succeeded) watch_->take_all();
  if (end == End::stopped_cleanly && !ranks_announce_saves_) watch_->look_for_marker();
}

bool Checkpoints::is_settled() const {
  return (!watch_ || watch_->is_idle()) && !waiting_ && !replication_;
}

void Checkpoints::check_restored_was_read() {
  if (!std::exchange(is_read_in_doubt_, false) || watch_->has_read_restored()) return;
  context_.say(Tone::warning,
               formatted("warning: no rank has opened generation {} in {}, so the program seems to "
                         "have begun again from nothing",
                         began_with_, quote(spec_.folder)));
}

}  // namespace trun
