#include "orchestrator/plan/environment.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "transport/io/ip_address.hpp"

namespace trun {
namespace {

constexpr std::array forwarded_prefixes{"NCCL_", "TORCH_", "PYTORCH_", "GLOO_", "UCX_",
                                        "FI_",   "OMP_",   "XLA_",     "JAX_",  "PYTHON"};

// These settings of GPU libraries are forwarded too, but not those that describe the launch
// machine.
constexpr std::array gpu_prefixes{"CUDA_",    "CUBLAS",    "CUDNN_", "NVTE_",
                                  "NVSHMEM_", "OFI_NCCL_", "TRITON_"};
constexpr std::array machine_suffixes{
    "_VISIBLE_DEVICES", "_DEVICE_ORDER", "_HOME", "_PATH", "_ROOT", "_DIR",
    "_DIRECTORY",       "_VERSION"};

constexpr std::array secret_suffixes{"_TOKEN", "_SECRET", "_PASSWORD", "_API_KEY"};

// A job often needs these, but they may be secrets or describe the launch machine.
constexpr std::array expected_prefixes{"WANDB_",        "HF_",      "HUGGING_FACE_",
                                       "TRANSFORMERS_", "MLFLOW_",  "COMET_",
                                       "NEPTUNE_",      "CLEARML_", "CUDA_VISIBLE_DEVICES"};

bool is_forwarded(std::string_view name) {
  const auto starts = [&](const char* prefix) { return name.starts_with(prefix); };
  const auto ends = [&](const char* suffix) { return name.ends_with(suffix); };
  if (std::ranges::any_of(secret_suffixes, ends)) return false;
  return std::ranges::any_of(forwarded_prefixes, starts) ||
         (std::ranges::any_of(gpu_prefixes, starts) &&
          std::ranges::none_of(machine_suffixes, ends));
}

/// Tells whether a variable is one of those by which frameworks find their peers.
bool describes_a_gang(std::string_view name) {
  constexpr std::array starts{"LOCAL_RANK",  "LOCAL_WORLD_SIZE",
                              "LOCAL_SIZE",  "CROSS_RANK",
                              "CROSS_SIZE",  "NODE_RANK",
                              "GROUP_RANK",  "GROUP_WORLD_SIZE",
                              "ROLE_",       "MASTER_ADDR",
                              "MASTER_PORT", "TORCHELASTIC_",
                              "PMI_",        "OMPI_",
                              "MPI_LOCAL",   "JAX_COORDINATOR_"};
  return name == "RANK" || name == "WORLD_SIZE" ||
         std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

/// A rank of a gang sees all of the job's GPUs on its host, and TRUN_GPUS names its own.
Variables variables_in_gang(const RankPlace& place) {
  std::vector<std::string> gpus;
  gpus.reserve(place.gpu_count);
  for (std::uint32_t at = 0; at < place.gpu_count; ++at) {
    gpus.push_back(std::to_string(place.first_gpu + at));
  }
  const std::string rank = std::to_string(place.index_in_role);
  const std::string local_rank = std::to_string(place.slot);
  Variables variables{{"RANK", rank},
                      {"PMI_RANK", rank},
                      {"OMPI_COMM_WORLD_RANK", rank},
                      {"OMPI_COMM_WORLD_LOCAL_RANK", local_rank},
                      {"ROLE_RANK", rank},
                      {"LOCAL_RANK", local_rank},
                      {"MPI_LOCALRANKID", local_rank},
                      {"TRUN_GPUS", join(gpus, ",")}};
  // Otherwise JAX takes the GPU that has its local rank for a number.
  if (!gpus.empty() && gpus != std::vector{local_rank})
    variables["JAX_LOCAL_DEVICE_IDS"] = join(gpus, ",");
  return variables;
}

/// A rank that has a slot and works alone sees only its own GPUs.
Variables variables_outside_gang(const Plan& plan, Rank rank) {
  const Node& node = plan.node_of(rank);
  const RankPlace& place = plan.ranks[rank];
  std::vector<std::string> names;
  std::vector<std::string> indices;
  for (const VisibleGpu& gpu : std::span(node.gpus).subspan(place.first_gpu, place.gpu_count)) {
    indices.push_back(std::to_string(names.size()));
    names.push_back(gpu.name);
  }
  Variables variables{{"TRUN_GPUS", join(indices, ",")}};
  if (node.masks_gpus && !plan.role_of(rank).is_single)
    variables["CUDA_VISIBLE_DEVICES"] = join(names, ",");
  return variables;
}

RankStart start_of_rank(const Plan& plan, Rank rank) {
  const RankPlace& place = plan.ranks[rank];
  const Role& role = plan.role_of(rank);
  Variables variables =
      role.is_gang ? variables_in_gang(place) : variables_outside_gang(plan, rank);
  if (!role.index_variable.empty())
    variables[role.index_variable] = std::to_string(place.index_in_role);
  if (place.gpu_count == 0 || !plan.node_of(rank).gpus[place.first_gpu].is_mig()) {
    return {.role = place.role, .variables = std::move(variables), .gpus = plan.gpus_of(rank)};
  }
  // CUDA shows a process only one MIG device, and such a device has no number of nvidia-smi's.
  for (auto& [name, value] : variables_outside_gang(plan, rank)) variables[name] = std::move(value);
  if (role.is_gang) variables["JAX_LOCAL_DEVICE_IDS"] = "0";
  return {.role = place.role, .variables = std::move(variables)};
}

/// Adds the variables by which ranks learn of a role.
void describe_roles(const Plan& plan, const Endpoint& master, Variables& variables) {
  for (const Role& role : plan.roles) {
    const std::uint32_t count = role.is_single ? 1 : plan.ranks.back().index_in_role + 1;
    if (!role.count_variable.empty()) variables[role.count_variable] = std::to_string(count);
    if (!role.endpoint_variable.empty()) variables[role.endpoint_variable] = master.text();
  }
}

void choose_interface(const InterfaceAddress& address, const Plan& plan, Variables& defaults) {
  // NCCL reads a bare name as a prefix, so eth1 would also select eth10.
  defaults["NCCL_SOCKET_IFNAME"] = "=" + address.interface;
  defaults["GLOO_SOCKET_IFNAME"] = address.interface;
  defaults["TP_SOCKET_IFNAME"] = address.interface;
  if (plan.world_size() > 1) defaults["OMPI_MCA_btl_tcp_if_include"] = address.interface;
  if (contains(address.address, ":")) defaults["NCCL_SOCKET_FAMILY"] = "AF_INET6";
}

}  // namespace

Variables forwarded_variables(const Variables& launcher) {
  Variables forwarded = launcher;
  std::erase_if(forwarded, [](const auto& variable) { return !is_forwarded(variable.first); });
  for (const char* name : {"CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (const auto active = launcher.find(name);
        active != launcher.end() && !active->second.empty())
      forwarded[python_environment_variable] = active->second;
  }
  return forwarded;
}

bool is_expected_on_hosts(std::string_view name) {
  const auto starts = [&](const char* prefix) { return name.starts_with(prefix); };
  return std::ranges::any_of(expected_prefixes, starts) ||
         (std::ranges::any_of(forwarded_prefixes, starts) && !is_forwarded(name));
}

Variables forwarded_search_paths(const Variables& launcher) {
  Variables paths = launcher;
  std::erase_if(paths, [](const auto& variable) {
    return variable.first != "PATH" && variable.first != "LD_LIBRARY_PATH";
  });
  return paths;
}

std::string process_mapping(const Plan& plan) {
  constexpr std::size_t value_bytes_max = 670;
  std::string text = "(vector";
  for (std::size_t first = 0, end = 0; first < plan.nodes.size(); first = end) {
    while (end < plan.nodes.size() && plan.nodes[end].rank_count == plan.nodes[first].rank_count)
      ++end;
    text += formatted(",({},{},{})", first, end - first, plan.nodes[first].rank_count);
  }
  return text.size() < value_bytes_max ? text + ")" : "";
}

Variables environment_of_role(const Start& start, const Role& role, const Variables& host,
                              const Variables& chosen) {
  Variables environment = role.variables;  // What is inserted first wins.
  environment.insert(start.variables.begin(), start.variables.end());
  environment.insert(host.begin(), host.end());
  environment.insert(start.defaults.begin(), start.defaults.end());
  if (role.is_gang) return environment;
  std::erase_if(environment, [&](const auto& variable) {
    const auto own = chosen.find(variable.first);
    return describes_a_gang(variable.first) &&
           (own == chosen.end() || own->second != variable.second);
  });
  return environment;
}

Start start_message(const Plan& plan, const Node& node, const Facts& facts,
                    const InterfaceAddress& address, const AttemptInfo& attempt) {
  const std::string world_size = std::to_string(plan.world_size());
  const std::string node_rank = std::to_string(plan.ranks[node.first_rank].node);
  const IpAddress master = IpAddress::parse(attempt.master_address).value_or(loopback_address);
  const std::string coordinator = Endpoint{master, attempt.second_port}.text();
  Start start{.attempt = attempt.number,
              .world_size = plan.world_size(),
              .first_rank = node.first_rank,
              .roles = plan.roles};
  start.variables = {
      {"WORLD_SIZE", world_size},
      {"LOCAL_WORLD_SIZE", std::to_string(node.rank_count)},
      {"OMPI_COMM_WORLD_LOCAL_SIZE", std::to_string(node.rank_count)},
      {"MPI_LOCALNRANKS", std::to_string(node.rank_count)},
      // DeepSpeed's launcher sets these three.
      {"LOCAL_SIZE", std::to_string(node.rank_count)},
      {"CROSS_RANK", node_rank},
      {"CROSS_SIZE", std::to_string(plan.nodes.size())},
      {"NODE_RANK", node_rank},
      {"GROUP_RANK", node_rank},
      {"GROUP_WORLD_SIZE", std::to_string(plan.nodes.size())},
      {"ROLE_NAME", "default"},
      {"ROLE_WORLD_SIZE", world_size},
      {"MASTER_ADDR", attempt.master_address},
      {"MASTER_PORT", std::to_string(attempt.master_port)},
      {"TORCHELASTIC_RUN_ID", attempt.job_id},
      {"TORCHELASTIC_RESTART_COUNT", std::to_string(attempt.number)},
      {"TORCHELASTIC_MAX_RESTARTS", std::to_string(attempt.max_restarts)},
      {"TORCHELASTIC_USE_AGENT_STORE", attempt.serves_store ? "True" : "False"},
      {"PMI_SIZE", world_size},
      // JAX has no variables of its own for these, but it understands Open MPI's.
      {"OMPI_COMM_WORLD_SIZE", world_size},
      {"OMPI_MCA_orte_hnp_uri", formatted("0.0;tcp{}://{}", master.is_v6 ? "6" : "", coordinator)},
      {"TORCHELASTIC_SIGNALS_TO_HANDLE", "SIGTERM,SIGINT,SIGHUP,SIGQUIT"},
      {"TRUN_JOB_ID", attempt.job_id},
      {"TRUN_ATTEMPT", std::to_string(attempt.number)},
      {"TRUN_HOST", node.name},
      {"TRUN_ADDRESS", address.address},
  };
  start.defaults = {
      {"OMP_NUM_THREADS", std::to_string(std::max(facts.cores / node.rank_count, 1U))},
      {"PYTHONUNBUFFERED", "1"},
      {"JAX_COORDINATOR_ADDRESS", coordinator},
      {"TORCH_NCCL_ASYNC_ERROR_HANDLING", "1"},
  };
  // Open MPI's ranks spin while they wait, unless they know that cores are short.
  if (node.rank_count > facts.cores) start.defaults["OMPI_MCA_mpi_oversubscribe"] = "1";
  if (node.first_rank == 0 && !address.interface.empty())
    start.defaults["JAX_COORDINATOR_BIND_ADDRESS"] = coordinator;
  if (!address.interface.empty()) choose_interface(address, plan, start.defaults);
  if (node.masks_gpus) {
    std::vector<std::string> names;
    names.reserve(node.gpus.size());
    for (const VisibleGpu& gpu : node.gpus) names.push_back(gpu.name);
    start.variables["CUDA_VISIBLE_DEVICES"] = join(names, ",");
    // These indices are nvidia-smi's. A mask of the host's own keeps the order that it was made
    // for.
    if (!facts.gpu_mask && !names.empty()) start.defaults["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  }
  for (const std::string& name : facts.set_by_site) start.defaults.erase(name);
  if (!start.defaults.contains("NCCL_SOCKET_IFNAME")) start.defaults.erase("NCCL_SOCKET_FAMILY");
  describe_roles(plan, {master, attempt.master_port}, start.variables);
  for (const Rank rank : node.ranks()) start.ranks.push_back(start_of_rank(plan, rank));
  return start;
}

}  // namespace trun
