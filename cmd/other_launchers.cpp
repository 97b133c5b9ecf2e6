#include "cmd/other_launchers.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"

namespace trun {
namespace {

struct Equivalent {
  std::string_view names;  ///< These are separated by spaces.
  std::string_view in_trun;
};

constexpr auto foreign_options = std::to_array<Equivalent>({
    {"--hostfile -hostfile --machinefile -machinefile -f", "--hosts FILE"},
    {"--host -host -hosts --nodelist", "--hosts HOST1,HOST2"},
    {"--include", "--hosts HOST1,HOST2, with gpus = [0, 1] in a hosts.toml to choose GPUs"},
    {"--num-gpus -ppn --ppn -npernode --npernode --ntasks-per-node", "--nproc-per-node N"},
    {"--num-nodes --num-machines --nodes", "--nnodes N"},
    {"--np --num-proc --num-processes --ntasks", "-n N"},
    {"--bind-to -bind-to", "--bind core, numa or none"},
    {"--map-by -map-by", "--placement pack or spread"},
    {"-genv -env --export", "-x NAME=VALUE"},
    {"--mca -mca", "-x OMPI_MCA_NAME=VALUE"},
    {"-wdir --wdir -wd --chdir", "--workdir DIR"},
    {"--tag-output -tag-output -prepend-rank --label", "--prefix, which is on by default"},
    {"--oversubscribe -oversubscribe", "--nproc-per-node N, which may exceed the slots"},
    {"--output-filename -output-filename", "--log-dir DIR"},
    {"--ssh-port", "port in a hosts.toml, or Port in ~/.ssh/config"},
});

constexpr auto process_commands = std::to_array<Equivalent>({
    {"ps ls top jobs list squeue", "status"},
    {"kill pkill killall cancel scancel", "stop"},
    {"log", "logs"},
});

constexpr auto launcher_programs =
    std::to_array<std::string_view>({"torchrun", "deepspeed", "horovodrun", "mpirun", "mpiexec"});

std::optional<std::string_view> look_up(std::span<const Equivalent> table, std::string_view name) {
  for (const Equivalent& each : table) {
    if (std::ranges::count(split_words(each.names), name) > 0) return each.in_trun;
  }
  return std::nullopt;
}

/// Returns an option's name without its value, and with hyphens for underscores.
std::string bare_name(std::string_view word) {
  std::string name(word.substr(0, word.find('=')));
  std::ranges::replace(name, '_', '-');
  return name;
}

struct NestedLauncher {
  std::string name;
  Arguments arguments;
};

std::optional<NestedLauncher> find_launcher(Arguments command) {
  const std::string_view program = split(command.front(), '/').back();
  const std::string_view stem = split(program, '.').front();
  if (!program.ends_with(".py") && std::ranges::count(launcher_programs, stem) > 0)
    return NestedLauncher{std::string(stem), command.subspan(1)};
  if (program == "accelerate" && command.size() > 1 && command[1] == "launch")
    return NestedLauncher{"accelerate launch", command.subspan(2)};
  const Arguments rest = command.subspan(program.starts_with("python") ? 1 : 0);
  if (rest.size() > 1 && rest[0] == "-m" &&
      (rest[1] == "torch.distributed.run" || rest[1] == "torch.distributed.launch"))
    return NestedLauncher{"torchrun", rest.subspan(2)};
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> spelling_of_foreign_option(std::string_view word) {
  return look_up(foreign_options, bare_name(word));
}

std::optional<std::string_view> command_for_jobs_like(std::string_view program) {
  return look_up(process_commands, program);
}

std::optional<std::string> warn_of_nested_launcher(const std::vector<GivenOption>& given,
                                                   const std::vector<std::string>& command) {
  const auto launcher = command.empty() ? std::nullopt : find_launcher(command);
  if (!launcher) return std::nullopt;
  const bool is_torchrun = launcher->name == "torchrun";
  const Arguments arguments = launcher->arguments;
  const auto script = std::ranges::find_if(
      arguments, [](const std::string& word) { return word.ends_with(".py"); });
  // Copies that are told where to meet form one world.
  const auto names_a_meeting = [](const std::string& word) {
    return bare_name(word) == "--rdzv-endpoint" || bare_name(word) == "--main-process-ip";
  };
  if (std::any_of(arguments.begin(), script, names_a_meeting)) return std::nullopt;

  std::string line = "trun";
  for (const auto& [name, value] : given) {
    if (is_torchrun && (name == "--nproc-per-node" || name == "--module")) continue;
    line += " " + name + (value ? " " + for_a_shell(*value) : "");
  }
  if (launcher->name == "deepspeed") line += " --pass-local-rank";
  // trun takes torchrun's own options.
  for (auto word = is_torchrun ? arguments.begin() : script; word != arguments.end(); ++word) {
    if (word >= script || *word != "--standalone") line += " " + for_a_shell(*word);
  }
  if (!is_torchrun && script == arguments.end()) line += " PROGRAM";
  return formatted(
      "{} is itself a launcher, so each of trun's ranks starts a separate job\n"
      "for one job, run this instead:\n  {}",
      launcher->name, line);
}

std::string for_a_shell(const std::string& word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           contains("-_=./:,@+", std::string(1, static_cast<char>(letter)));
  });
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(word, '\'')) pieces.push_back(printable(piece, 4096));
  return plain ? word : "'" + join(pieces, "'\\''") + "'";
}

}  // namespace trun
