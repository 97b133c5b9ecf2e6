#include "orchestrator/agent/inspect/host_claims.hpp"

#include <algorithm>

#include "base/abstract_socket.hpp"
#include "base/proc_stat.hpp"
#include "base/process.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/inspect/host_facts.hpp"
#include "orchestrator/agent/keeper/keeper.hpp"

namespace trun {
namespace {

constexpr std::size_t socket_table_bytes_max = std::size_t{64} << 20;
constexpr int listings_max = 4;
constexpr int ancestors_max = 100;

void read_socket_table(SocketNames& names) {
  add_socket_names(read_file("/proc/net/unix", socket_table_bytes_max).value_or(""), names);
}

/// A process that this user cannot see, as in another container, may be any.
bool may_be_a_rank(const std::string& printed_pid) {
  auto pid = static_cast<pid_t>(parse_unsigned(printed_pid).value_or(0));
  if (!read_proc_stat(pid)) return true;
  for (int step = 0; step < ancestors_max && pid > 1; ++step) {
    const std::string name = read_file(formatted("/proc/{}/comm", pid), 64).value_or("");
    if (trim(name) == keeper_name) return true;
    pid = read_proc_stat(pid).value_or(ProcStat{}).parent;
  }
  return false;
}

}  // namespace

ClaimListing list_claims() {
  // The kernel can skip a line when a socket closes during the reading, so one is not enough.
  SocketNames names;
  for (int count = 1; count <= listings_max; ++count) {
    const std::size_t known = names.size();
    read_socket_table(names);
    if (count > 1 && names.size() == known) break;
  }
  return read_claim_names(names, Clock::now());
}

ClaimListing glance_at_claims() {
  SocketNames names;
  read_socket_table(names);
  return read_claim_names(names, Clock::now());
}

std::vector<GpuProgram> programs_without_claims(const HostUse& use,
                                                const std::vector<nvidia_smi::Process>& processes) {
  std::vector<GpuProgram> programs;
  for (const nvidia_smi::Process& process : processes) {
    const std::string gpu = resource_name(process.gpu_uuid);
    const std::string program(split(process.program, '/').back());
    const bool is_claimed = std::ranges::count(use.claims, gpu, &HeldClaim::resource) > 0;
    // The server of CUDA's Multi-Process Service stays on a GPU that is idle.
    if (program == "nvidia-cuda-mps-server" || (is_claimed && may_be_a_rank(process.pid))) continue;
    programs.push_back({gpu, printable(owner_of(process.pid)), program});
  }
  return programs;
}

HostClaims::HostClaims(std::string job, HostIndex host, std::string name, std::uint64_t since)
    : claimant_{std::move(job), host,
                WireReader(from_hex(random_hex(4)).value()).read<std::uint32_t>()},
      tag_{"", std::move(name), since} {}

bool HostClaims::hold(const HoldClaims& order) {
  std::map<std::string, Descriptor> held;
  std::vector<Claim> added;
  for (const Claim& claim : order.claims) {
    const std::string name = claimant_.claim_name(claim);
    if (claims_.contains(name)) continue;
    held[name] = listen_abstract(name);
    added.push_back(claim);
  }
  if (!order.is_forced && !added.empty() && !has_room_for(list_claims().use, claimant_.job, added))
    return false;
  for (const Claim& claim : order.claims) held.insert(claims_.extract(claimant_.claim_name(claim)));
  claims_ = std::move(held);
  update_tag();
  return true;
}

void HostClaims::announce(const std::optional<Waiter>& waiter) {
  std::string name = waiter ? claimant_.ticket_name(*waiter) : "";
  if (name == ticket_name_) return;
  ticket_name_ = std::move(name);
  update_tag();
  ticket_ = waiter ? listen_abstract(ticket_name_) : Descriptor();
  if (!waiter) expiry_.reset();
}

void HostClaims::renew(Instant expiry) {
  if (ticket_name_.empty()) return;
  if (Descriptor later = listen_abstract(claimant_.expiry_name(expiry))) expiry_ = std::move(later);
}

void HostClaims::update_tag() {
  if (claims_.empty() && ticket_name_.empty()) return tag_socket_.reset();
  if (tag_socket_) return;
  tag_.user = current_account().name;
  tag_socket_ = listen_abstract(claimant_.tag_name(tag_));
}

std::vector<int> HostClaims::descriptors() const {
  std::vector<int> numbers{tag_socket_.get()};
  for (const auto& [name, socket] : claims_) numbers.push_back(socket.get());
  std::erase(numbers, -1);
  return numbers;
}

}  // namespace trun
