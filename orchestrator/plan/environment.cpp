#include "orchestrator/plan/environment.hpp"

#include <algorithm>
#include <array>

#include "transport/ip_address.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::array forwarded_prefixes{"NCCL_", "TORCH_", "PYTORCH_", "GLOO_", "UCX_",
                                        "FI_",   "OMP_",   "XLA_",     "JAX_",  "PYTHON"};

Variables variables_of_rank(const Plan& plan, Rank rank) {
  const RankPlace& place = plan.ranks[rank];
  std::vector<std::string> gpus;
  gpus.reserve(place.gpu_count);
  for (std::uint32_t at = 0; at < place.gpu_count; ++at) {
    gpus.push_back(std::to_string(place.first_gpu + at));
  }
  Variables variables{{"RANK", std::to_string(rank)},
                      {"PMI_RANK", std::to_string(rank)},
                      {"OMPI_COMM_WORLD_RANK", std::to_string(rank)},
                      {"OMPI_COMM_WORLD_LOCAL_RANK", std::to_string(place.local_rank)},
                      {"ROLE_RANK", std::to_string(rank)},
                      {"LOCAL_RANK", std::to_string(place.local_rank)},
                      {"TRUN_GPUS", join(gpus, ",")}};
  // Otherwise JAX takes the GPU that has its local rank for a number.
  if (!gpus.empty() && gpus != std::vector{std::to_string(place.local_rank)})
    variables["JAX_LOCAL_DEVICE_IDS"] = join(gpus, ",");
  return variables;
}

/// Workers are no gang, so each sees only its own GPUs, and nothing that would make it wait for
/// peers.
Variables variables_in_pool(const Plan& plan, Rank rank) {
  if (rank == 0) return {{"TRUN_POOL", "driver"}, {"TRUN_GPUS", ""}};
  const Node& node = plan.node_of(rank);
  std::vector<std::string> names;
  std::vector<std::string> indices;
  for (const VisibleGpu& gpu :
       std::span(node.gpus).subspan(plan.ranks[rank].first_gpu, plan.ranks[rank].gpu_count)) {
    indices.push_back(std::to_string(names.size()));
    names.push_back(gpu.name);
  }
  Variables variables{{"TRUN_POOL", "worker"},
                      {"TRUN_WORKER", std::to_string(rank - 1)},
                      {"TRUN_GPUS", join(indices, ",")}};
  if (node.masks_gpus) variables["CUDA_VISIBLE_DEVICES"] = join(names, ",");
  return variables;
}

}  // namespace

Variables forwarded_variables(const Variables& launcher) {
  Variables forwarded = launcher;
  std::erase_if(forwarded, [](const auto& variable) {
    return std::ranges::none_of(
        forwarded_prefixes, [&](const char* prefix) { return variable.first.starts_with(prefix); });
  });
  for (const char* name : {"CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (const auto active = launcher.find(name);
        active != launcher.end() && !active->second.empty())
      forwarded[python_environment_variable] = active->second;
  }
  return forwarded;
}

bool describes_a_gang(std::string_view name) {
  constexpr std::array starts{
      "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK",       "GROUP_RANK",    "GROUP_WORLD_SIZE",
      "ROLE_",      "MASTER_ADDR",      "MASTER_PORT",     "TORCHELASTIC_", "PMI_",
      "OMPI_",      "MPI_LOCAL",        "JAX_COORDINATOR_"};
  return name == "RANK" || name == "WORLD_SIZE" ||
         std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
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

Start start_message(const Plan& plan, const Node& node, const Facts& facts,
                    const InterfaceAddress& address, const Attempt& attempt) {
  const std::string world_size = std::to_string(plan.world_size());
  const std::string node_rank = std::to_string(plan.ranks[node.first_rank].node);
  const IpAddress master = IpAddress::parse(attempt.master_address).value_or(loopback_address);
  const std::string coordinator = Endpoint{master, attempt.second_port}.text();
  Start start{
      .first_rank = node.first_rank, .attempt = attempt.number, .world_size = plan.world_size()};
  start.variables = {
      {"WORLD_SIZE", world_size},
      {"LOCAL_WORLD_SIZE", std::to_string(node.rank_count)},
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
  // For an Open MPI that a script or a module hides from the check of the program: MPI_Init then
  // fails, quoting this as the part that it lacks.
  if (plan.world_size() > 1 && !plan.is_pool)
    start.defaults["OMPI_MCA_pml"] = "trun-cannot-join-Open-MPI-ranks--use-MPICH-or-mpirun";
  if (node.first_rank == 0 && !address.interface.empty())
    start.defaults["JAX_COORDINATOR_BIND_ADDRESS"] = coordinator;
  if (!address.interface.empty()) {
    // NCCL reads a bare name as a prefix, so eth1 would also select eth10.
    start.defaults["NCCL_SOCKET_IFNAME"] = "=" + address.interface;
    start.defaults["GLOO_SOCKET_IFNAME"] = address.interface;
    if (contains(address.address, ":")) start.defaults["NCCL_SOCKET_FAMILY"] = "AF_INET6";
  }
  if (node.masks_gpus) {
    std::vector<std::string> names;
    names.reserve(node.gpus.size());
    for (const VisibleGpu& gpu : node.gpus) names.push_back(gpu.name);
    start.variables["CUDA_VISIBLE_DEVICES"] = join(names, ",");
    // These indices are nvidia-smi's. A mask of the host's own keeps the order that it was made
    // for.
    if (!facts.gpu_mask && !names.empty()) start.defaults["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  }
  for (Rank rank = node.first_rank; rank < node.first_rank + node.rank_count; ++rank) {
    start.rank_gpus.push_back(plan.gpus_of(rank));
    start.rank_variables.push_back(
        (plan.is_pool ? variables_in_pool : variables_of_rank)(plan, rank));
  }
  if (!plan.is_pool) return start;
  start.is_pool = true;
  std::erase_if(start.variables,
                [](const auto& variable) { return describes_a_gang(variable.first); });
  start.variables["TRUN_WORKERS"] = std::to_string(plan.world_size() - 1);
  start.variables["TRUN_DRIVER"] = Endpoint{master, attempt.master_port}.text();
  return start;
}

}  // namespace trun
