#include "orchestrator/agent/pmix/registration.hpp"

#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace trun::pmix {
namespace {

/// A list of PMIx's attributes. PMIx copies the values, and the copies last as long as the helper.
class Attributes {
 public:
  void add(const char* key, const void* value, pmix_data_type_t type) {
    PMIx_Info_load(&items_.emplace_back(), key, value, type);
  }
  void add(const char* key, const std::string& text) { add(key, text.c_str(), PMIX_STRING); }
  void add(const char* key, std::uint32_t number) { add(key, &number, PMIX_UINT32); }
  void add(const char* key, Attributes list) {
    const pmix_data_array_t array{.type = PMIX_INFO, .size = list.size(), .array = list.data()};
    add(key, &array, PMIX_DATA_ARRAY);
  }

  [[nodiscard]] pmix_info_t* data() { return items_.data(); }
  [[nodiscard]] std::size_t size() const { return items_.size(); }

 private:
  std::vector<pmix_info_t> items_;
};

struct HostRanks {
  std::string name;
  std::vector<std::uint32_t> ranks;
  bool is_here = false;

  [[nodiscard]] std::string listed() const {
    std::vector<std::string> numbers;
    numbers.reserve(ranks.size());
    for (const std::uint32_t rank : ranks) numbers.push_back(std::to_string(rank));
    return join(numbers, ",");
  }
};

void require(pmix_status_t status, std::string_view step) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
  throw Error(ErrorCode::system, formatted("PMIx cannot {}: {}", step, PMIx_Error_string(status)));
}

/// Hosts may share a name, so only this one goes by its own. MPI_Get_processor_name returns it.
std::vector<HostRanks> hosts_of(const World& world) {
  std::vector<HostRanks> hosts;
  std::uint32_t first = 0;
  for (const std::uint32_t count : world.ranks_per_host) {
    HostRanks& host = hosts.emplace_back();
    host.is_here = first == world.first_rank;
    host.name = host.is_here ? machine_name() : formatted("host-of-rank-{}", first);
    host.ranks.resize(count);
    std::iota(host.ranks.begin(), host.ranks.end(), first);
    first += count;
  }
  return hosts;
}

Attributes describe_rank(std::uint32_t rank, const HostRanks& host, std::uint32_t host_index) {
  const auto local_rank = static_cast<std::uint16_t>(rank - host.ranks.front());
  Attributes list;
  list.add(PMIX_RANK, &rank, PMIX_PROC_RANK);
  list.add(PMIX_GLOBAL_RANK, &rank, PMIX_PROC_RANK);
  list.add(PMIX_APP_RANK, &rank, PMIX_PROC_RANK);
  list.add(PMIX_APPNUM, 0U);
  list.add(PMIX_LOCAL_RANK, &local_rank, PMIX_UINT16);
  list.add(PMIX_NODE_RANK, &local_rank, PMIX_UINT16);
  list.add(PMIX_NODEID, host_index);
  list.add(PMIX_HOSTNAME, host.name);
  return list;
}

Attributes describe_world(const World& world, const std::vector<HostRanks>& hosts) {
  const std::uint32_t size = hosts.back().ranks.back() + 1;
  Attributes list;
  for (const char* key : {PMIX_UNIV_SIZE, PMIX_JOB_SIZE, PMIX_MAX_PROCS}) list.add(key, size);
  list.add(PMIX_JOB_NUM_APPS, 1U);
  list.add(PMIX_TMPDIR, world.folder);
  list.add(PMIX_NSDIR, world.folder);

  std::vector<std::string> names;
  std::vector<std::string> ranks;
  for (const HostRanks& host : hosts) {
    names.push_back(host.name);
    ranks.push_back(host.listed());
  }
  char* map = nullptr;
  require(PMIx_generate_regex(join(names, ",").c_str(), &map), "list the hosts");
  list.add(PMIX_NODE_MAP, map, PMIX_REGEX);
  require(PMIx_generate_ppn(join(ranks, ";").c_str(), &map), "list the ranks");
  list.add(PMIX_PROC_MAP, map, PMIX_REGEX);

  for (std::uint32_t index = 0; index < hosts.size(); ++index) {
    for (const std::uint32_t rank : hosts[index].ranks)
      list.add(PMIX_PROC_DATA, describe_rank(rank, hosts[index], index));
  }
  return list;
}

}  // namespace

void start_server(const World& world, pmix_server_module_t& callbacks) {
  Attributes settings;
  settings.add(PMIX_HOSTNAME, machine_name());
  settings.add(PMIX_SERVER_TMPDIR, world.folder);
  settings.add(PMIX_SYSTEM_TMPDIR, world.folder);
  require(PMIx_server_init(&callbacks, settings.data(), settings.size()), "start");

  const std::vector<HostRanks> hosts = hosts_of(world);
  const HostRanks& here = *std::ranges::find_if(hosts, &HostRanks::is_here);
  Attributes facts = describe_world(world, hosts);
  pmix_proc_t process{};
  world.name.copy(&process.nspace[0], PMIX_MAX_NSLEN);
  require(PMIx_server_register_nspace(&process.nspace[0], static_cast<int>(here.ranks.size()),
                                      facts.data(), facts.size(), nullptr, nullptr),
          "take the job");
  for (const std::uint32_t rank : here.ranks) {
    process.rank = rank;
    require(
        PMIx_server_register_client(&process, ::geteuid(), ::getegid(), nullptr, nullptr, nullptr),
        "take a rank");
  }
}

}  // namespace trun::pmix
