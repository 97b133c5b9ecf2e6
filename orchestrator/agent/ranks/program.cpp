#include "orchestrator/agent/ranks/program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/plan/environment.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

// Lightning and JAX would take a Slurm step's tasks, which are trun's agents, for the ranks.
constexpr std::array of_an_enclosing_job{
    "PMI_",          "PMIX_",       "OMPI_COMM_WORLD_", "TRUN_HOOK",    "TRUN_SLURM_STEP",
    "TRUN_POOL",     "TRUN_WORKER", "SLURM_NTASKS",     "SLURM_NPROCS", "SLURM_PROCID",
    "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_STEP",       "SLURM_TASK"};

std::string merge_search_paths(std::string_view launchers, std::string_view own) {
  std::vector<std::string> entries;
  std::set<std::string_view> seen;
  for (const std::string_view entry : split(launchers, ':')) {
    if (entry.starts_with('/') && is_folder(std::string(entry)) && seen.insert(entry).second) {
      entries.emplace_back(entry);
    }
  }
  for (const std::string_view entry : split(own, ':')) {
    if (!entry.empty() && seen.insert(entry).second) entries.emplace_back(entry);
  }
  return join(entries, ":");
}

std::string within(const std::string& folder, std::string_view path) {
  return path.starts_with('/') ? std::string(path) : formatted("{}/{}", folder, path);
}

class Resolver {
 public:
  Resolver(std::string folder, const Environment& environment) : folder_(std::move(folder)) {
    for (const auto entry : split(environment.at("PATH"), ':'))
      path_.push_back(within(folder_, entry));
    if (environment.contains("PYTHON_EXEC")) python_ = environment.at("PYTHON_EXEC");
  }

  [[nodiscard]] Command resolve(std::vector<std::string> arguments) const {
    const std::string name = arguments.front();
    if (name == "trun") return {own_binary_path(), std::move(arguments)};
    if (name == "-m" || name.ends_with(".py")) {
      if (name != "-m" && !is_regular_file(within(folder_, name))) arguments.front() = locate(name);
      const auto python = python_.empty() ? search({"python3", "python"}) : locate(python_);
      if (!python) {
        throw Error(
            ErrorCode::not_found,
            formatted("{} needs Python, but neither python3 nor python is on PATH", quote(name)));
      }
      arguments.insert(arguments.begin(), *python);
      return {*python, std::move(arguments)};
    }
    const std::string program = locate(name);
    if (is_folder(program)) {
      throw Error(ErrorCode::cannot_run, formatted("{} is a folder, not a program", quote(name)));
    }
    if (::access(program.c_str(), X_OK) != 0) {
      throw Error(ErrorCode::cannot_run,
                  formatted("{} is not executable; try chmod +x on it", quote(name)));
    }
    check_interpreter(name, program);
    // Through a relative path, a script sees itself named as the user named it.
    return {contains(name, "/") ? name : program, std::move(arguments)};
  }

 private:
  [[nodiscard]] std::optional<std::string> search(
      std::initializer_list<std::string_view> names) const {
    for (const std::string& entry : path_) {
      for (const std::string_view name : names) {
        if (auto found = find_in_path(name, entry)) return found;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] std::string locate(const std::string& name) const {
    std::string here = within(folder_, name);
    if (contains(name, "/")) {
      if (::access(here.c_str(), F_OK) == 0) return here;
      throw Error(errno == EACCES ? ErrorCode::cannot_run : ErrorCode::not_found,
                  formatted("cannot find the program {}{}: {}", quote(name),
                            name.starts_with('/') ? "" : " in " + folder_, errno_text(errno)));
    }
    if (auto found = search({name})) return *found;
    std::string hint = "check its name, or install it there";
    if (name.ends_with(".py")) hint = "nor is it in the current folder, so check its name";
    if (contains(name, " ")) hint = "trun uses no shell: for a command line, run sh -c '...'";
    if (is_regular_file(here)) hint = formatted("for the file in this folder, write ./{}", name);
    throw Error(ErrorCode::not_found,
                formatted("cannot find the program {} on PATH; {}", quote(name), hint));
  }

  void check_interpreter(const std::string& name, const std::string& program) const {
    std::string head(256, '\0');
    const Descriptor file = open_file(program, O_RDONLY | O_NONBLOCK);
    if (!file || ::read(file.get(), head.data(), head.size() - 1) < 0 || !head.starts_with("#!"))
      return;
    const std::string_view line = split(split(head, '\0')[0], '\n')[0].substr(2);
    const auto words = split_words(line);
    if (line.ends_with('\r')) {
      throw Error(ErrorCode::cannot_run,
                  formatted("{} has Windows line endings; convert it with dos2unix", quote(name)));
    }
    if (words.empty()) return;
    const bool through_env = words[0].ends_with("/env") && words.size() == 2 &&
                             !words[1].starts_with('-') &&
                             words[1].find_first_of("=/") == std::string_view::npos;
    if (through_env ? !search({words[1]}) : !is_regular_file(within(folder_, words[0]))) {
      throw Error(ErrorCode::not_found, formatted("{} needs the interpreter {}, which is missing",
                                                  quote(name), quote(words[through_env ? 1 : 0])));
    }
  }

  std::string folder_;
  std::vector<std::string> path_;
  std::string python_;
};

}  // namespace

Environment base_environment(const Survey& survey) {
  Environment environment = current_environment();
  std::erase_if(environment, [](const auto& variable) {
    return std::ranges::any_of(of_an_enclosing_job, [&](const char* prefix) {
      return variable.first.starts_with(prefix);
    });
  });
  for (const auto& [name, entries] : survey.search_paths) {
    const auto own = environment.find(name);
    std::string merged = merge_search_paths(entries, own == environment.end() ? "" : own->second);
    if (!merged.empty()) environment[name] = std::move(merged);
  }
  for (const auto& [name, value] : survey.variables) environment[name] = value;
  environment.erase(python_environment_variable);
  environment.try_emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
  for (const auto& [name, value] : survey.prepended) prepend(environment, name, value);
  return environment;
}

Command resolve_command(std::vector<std::string> arguments, const std::string& folder,
                        const Environment& environment) {
  // A host may have only some of the roles, so each is resolved when its ranks start.
  if (split_commands(arguments).size() > 1)
    return {"a role's program", std::move(arguments), {}, folder};
  Command command = Resolver(folder, environment).resolve(std::move(arguments));
  command.folder = folder;
  return command;
}

Error exec_problem(const std::string& program, int error) {
  std::string text = formatted("cannot run {}: {}", quote(program), errno_text(error));
  if (error == ENOEXEC) text += "; a script needs a #! line, and a binary must suit the host's CPU";
  if (error == ENOENT) return {ErrorCode::not_found, text + "; its loader may be missing"};
  if (error == EAGAIN || error == ENOMEM || error == EMFILE) {
    return {ErrorCode::system, text + "; the host is at a limit (see ulimit -a)"};
  }
  return {ErrorCode::cannot_run, text};
}

std::optional<Command> find_tool(const std::string& name, const Environment& environment) {
  auto program = find_in_path(name, environment.at("PATH"));
  // An empty PATH would mean the current folder.
  if (const std::string own = environment_value("PATH"); !program && !own.empty()) {
    program = find_in_path(name, own);
  }
  if (!program) return std::nullopt;
  return Command{*program, {name}, flatten(environment)};
}

}  // namespace trun
