#include "orchestrator/job/checkpoints/replication.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

// A source may be lost or damaged, and then another is tried in the next round.
constexpr std::size_t rounds_max = 6;

}  // namespace

Replication::Replication(Context& context, std::uint64_t& serials, const CheckpointHosts& hosts,
                         Order order)
    : context_(context), serials_(serials), order_(std::move(order)), serial_(++serials) {
  const Manifest& files = order_.generation.files;
  std::set<std::string_view> digests;
  for (std::uint32_t file = 0; file < files.size(); ++file) {
    if (files[file].is_regular() && digests.insert(files[file].digest).second) {
      distinct_files_.push_back(file);
    }
  }
  for (const auto& [host, joined] : hosts) {
    members_[host] = {joined.disk, joined.ports, std::vector<std::uint8_t>(files.size())};
    awaited_.insert(host);
  }
  context_.send({awaited_.begin(), awaited_.end()},
                AnnounceGeneration{serial_, order_.generation, order_.earlier_job});
}

void Replication::receive(HostIndex host, Holding holding) {
  if (holding.serial != serial_ || !awaited_.contains(host)) return;
  if (holding.has.size() != order_.generation.files.size()) {
    throw ProtocolError("an answer about another generation");
  }
  awaited_.erase(host);
  Member& member = members_.at(host);
  member.has = std::move(holding.has);
  if (step_ == Step::committing && !holding.problem) is_committed_ = true;
  if (holding.problem) member.problem = std::move(holding.problem);
  if (!holding.aside.empty()) moved_aside_[holding.aside].push_back(context_.name_of(host));
}

void Replication::lose_host(HostIndex host) {
  awaited_.erase(host);
  members_.erase(host);
  if (order_.restoring.contains(host)) fail("it was lost", host);
}

void Replication::advance() {
  while (awaited_.empty() && step_ != Step::over) {
    serial_ = ++serials_;
    if (step_ == Step::committing) {
      restore();
    } else if (step_ == Step::restoring) {
      conclude_restore();
    } else {
      collect_or_commit();
    }
  }
}

void Replication::ask(HostIndex host, ToAgent message) {
  awaited_.insert(host);
  context_.send({host}, std::move(message));
}

void Replication::collect_or_commit() {
  step_ = Step::collecting;
  Fetches fetches;
  for (const HostIndex host : order_.restoring) {
    if (const auto& problem = members_.at(host).problem) return fail(problem->text(), host);
  }
  for (const std::uint32_t file : distinct_files_) {
    if (!plan_file(file, fetches)) return;
  }
  for (const HostIndex host : holders()) {
    if (!members_.at(host).is_synced) fetches.try_emplace(host);
  }
  if (fetches.empty()) return commit();
  ++rounds_;
  if (rounds_ > rounds_max) return fail("its files do not get through to the other hosts");
  for (auto& [host, sources] : fetches) {
    CollectContent order{serial_};
    for (auto& [source, files] : sources) {
      order.sources.push_back({source,
                               source ? members_.at(*source).ports : std::vector<UseSource>(),
                               std::move(files)});
    }
    members_.at(host).is_synced = true;
    ask(host, std::move(order));
  }
}

bool Replication::plan_file(std::uint32_t file, Fetches& fetches) {
  const std::vector<HostIndex> holders = holders_of(file);
  if (holders.empty() && order_.launcher_has_it) {
    fetches[*order_.restoring.begin()][std::nullopt].push_back(file);
    return true;
  }
  if (holders.empty()) {
    fail(formatted("no host that answers has {}", quote(order_.generation.files[file].path)));
    return false;
  }
  std::vector<HostIndex> keepers = holders;
  const auto add_keeper = [&](HostIndex host) {
    fetches[host][holders[(host + rounds_) % holders.size()]].push_back(file);
    keepers.push_back(host);
  };
  for (const HostIndex host : order_.restoring) {
    if (members_.at(host).has[file] == 0) add_keeper(host);
  }
  const std::set<std::string> disks = disks_of(keepers);
  if (disks.size() > 1) return true;
  // The second copy goes to the next host in the list, which spreads the load.
  std::optional<HostIndex> short_of_room;
  auto next = members_.find(holders.front());
  for (std::size_t tried = 1; tried < members_.size(); ++tried) {
    ++next;
    if (next == members_.end()) next = members_.begin();
    if (disks.contains(next->second.disk)) continue;
    if (!next->second.problem) {
      add_keeper(next->first);
      return true;
    }
    short_of_room = next->first;
  }
  // A restart is not held up for the lack of a second copy.
  if (!short_of_room || !order_.restoring.empty()) return true;
  fail(members_.at(*short_of_room).problem.value().text(), short_of_room);
  return false;
}

void Replication::commit() {
  step_ = Step::committing;
  if (members_.empty()) return fail("no host is left to keep it");
  CommitGeneration order{serial_, order_.kept};
  order.kept.push_back(order_.generation.number);
  for (const auto& [host, member] : members_) ask(host, order);
}

void Replication::restore() {
  if (!is_committed_) return fail("no host could record it");
  step_ = Step::restoring;
  for (const HostIndex host : order_.restoring) ask(host, RestoreFolder{serial_, order_.attempt});
}

void Replication::conclude_restore() {
  bool is_whole = true;
  for (const HostIndex host : order_.restoring) {
    const Member& member = members_.at(host);
    if (member.problem) return fail(member.problem->text(), host);
    // A host finds out only now that a file of its store is damaged.
    if (std::ranges::count(member.has, 0) > 0) is_whole = false;
  }
  step_ = is_whole ? Step::over : Step::collecting;
}

void Replication::fail(std::string reason, std::optional<HostIndex> host) {
  if (step_ == Step::over) return;
  step_ = Step::over;
  awaited_.clear();
  failure_ = std::move(reason);
  host_at_fault_ = host;
}

std::optional<Error> Replication::problem() const {
  if (!host_at_fault_ || !members_.contains(*host_at_fault_)) return std::nullopt;
  return members_.at(*host_at_fault_).problem;
}

std::vector<HostIndex> Replication::holders_of(std::uint32_t file) const {
  std::vector<HostIndex> hosts;
  for (const auto& [host, member] : members_) {
    if (member.has[file] != 0) hosts.push_back(host);
  }
  return hosts;
}

std::set<std::string> Replication::disks_of(const std::vector<HostIndex>& hosts) const {
  std::set<std::string> disks;
  for (const HostIndex host : hosts) disks.insert(members_.at(host).disk);
  return disks;
}

std::vector<HostIndex> Replication::holders() const {
  std::vector<HostIndex> hosts;
  for (const auto& [host, member] : members_) {
    const auto holds = [&has = member.has](std::uint32_t file) { return has[file] != 0; };
    if (distinct_files_.empty() || std::ranges::any_of(distinct_files_, holds))
      hosts.push_back(host);
  }
  return hosts;
}

std::size_t Replication::copies() const {
  std::size_t least = disks_of(holders()).size();
  for (const std::uint32_t file : distinct_files_) {
    least = std::min(least, disks_of(holders_of(file)).size());
  }
  return least;
}

}  // namespace trun
