#include "orchestrator/files/project.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <filesystem>
#include <set>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "transport/protocol/agent/role.hpp"

namespace trun {
namespace {

// These limits keep the comparison of code from slowing a launch.
constexpr std::size_t code_files_max = 2000;
constexpr std::size_t code_entries_max = 20'000;
constexpr std::uintmax_t code_file_bytes_max = std::uintmax_t{1} << 20;

struct Interpreter {
  std::string_view name;
  std::string_view letters_without_script;  ///< No script follows these options.
  std::string_view letters_with_value;
};

constexpr std::array<Interpreter, 13> interpreters{{
    {"python", "cm", "WX"},
    {"pypy", "cm", "WX"},
    {"ipython", "cm", ""},
    {"sh", "cs", "o"},
    {"bash", "cs", "oO"},
    {"dash", "cs", "o"},
    {"zsh", "cs", "o"},
    {"perl", "eE", ""},
    {"ruby", "e", ""},
    {"node", "ep", ""},
    {"julia", "eE", "pt"},
    {"lua", "e", ""},
    {"Rscript", "e", ""},
}};

const Interpreter* interpreter_named(std::string_view word) {
  std::string name = std::filesystem::path(word).filename();
  name.resize(name.find_last_not_of("0123456789.") + 1);  // This drops the version of python3.11.
  const auto* found = std::ranges::find(interpreters, name, &Interpreter::name);
  return found == interpreters.end() ? nullptr : found;
}

/// Returns the path from `folder`, if `argument` is under it. A link to elsewhere still counts.
std::optional<std::string> path_under(const std::string& folder, const std::string& argument) {
  if (folder == "/") return std::nullopt;  // Every file of the system would count, even /bin/true.
  const std::filesystem::path given = argument;
  std::error_code missing;
  const auto parent = std::filesystem::canonical(given.parent_path() / ".", missing);
  if (missing) return std::nullopt;
  const std::filesystem::path inside = (parent / given.filename()).lexically_relative(folder);
  if (inside.empty() || *inside.begin() == "..") return std::nullopt;
  return inside.string();
}

bool is_code(const std::filesystem::directory_entry& file) {
  const std::string extension = file.path().extension();
  std::error_code unreadable;
  return (extension == ".py" || extension == ".sh" || extension == ".yaml" ||
          extension == ".yml") &&
         file.file_size(unreadable) <= code_file_bytes_max;
}

bool may_hold_code(const std::filesystem::path& folder) {
  const std::string name = folder.filename();
  return !name.starts_with('.') && name != "__pycache__" && name != "trun-results" &&
         !is_regular_file(folder / "pyvenv.cfg") && !is_folder(folder / "conda-meta");
}

std::string work_folder_name(const std::string& folder) {
  constexpr std::size_t name_bytes_max = 40;
  std::string name = std::filesystem::path(folder).filename().string().substr(0, name_bytes_max);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return formatted("{}-{}", name, digest_of(machine_name() + ":" + folder).substr(0, 8));
}

}  // namespace

std::vector<std::size_t> program_arguments(const std::vector<std::string>& command) {
  std::vector<std::size_t> places;
  if (const auto commands = split_commands(command); commands.size() > 1) {
    std::size_t first = 0;
    for (const std::vector<std::string>& each : commands) {
      for (const std::size_t place : program_arguments(each)) places.push_back(first + place);
      first += each.size() + 1;
    }
    return places;
  }
  const std::string& program = command.front();
  if (program == "-m") return places;
  // An interpreter in the project, such as .venv/bin/python, is useless without its other files.
  if (interpreter_named(program) == nullptr &&
      (contains(program, "/") || program.ends_with(".py"))) {
    places.push_back(0);
  }
  // The interpreter may follow a wrapper, such as env, nice or a profiler.
  std::size_t at = 0;
  while (at < command.size() && interpreter_named(command[at]) == nullptr) ++at;
  if (at == command.size()) return places;
  const Interpreter& interpreter = *interpreter_named(command[at]);
  for (++at; at < command.size() && command[at].starts_with('-'); ++at) {
    if (command[at].starts_with("--")) continue;
    const std::string_view letters = std::string_view(command[at]).substr(1);
    const std::size_t value_at = letters.find_first_of(interpreter.letters_with_value);
    if (letters.empty() || letters.find_first_of(interpreter.letters_without_script) < value_at) {
      return places;
    }
    if (value_at == letters.size() - 1) ++at;
  }
  if (at < command.size()) places.push_back(at);
  return places;
}

Project describe_project(const std::string& folder, const std::vector<std::string>& command) {
  Project project{.folder = folder, .work_folder = work_folder_name(folder)};
  project.places[folder] = "";
  if (const std::string named = environment_value("PWD"); real_path(named) == folder) {
    project.places[named] = "";
  }
  for (const std::size_t place : program_arguments(command)) {
    const std::string& argument = command[place];
    const auto path = path_under(folder, argument);
    struct stat status{};
    if (!path || ::stat(argument.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    const auto size = static_cast<std::uint64_t>(status.st_size);
    if (size > project_file_bytes_max) {
      throw UsageError(
          formatted("{} is over the limit of {} for a file to compare or copy; put it on "
                    "the hosts and use --workdir",
                    quote(argument), format_bytes(project_file_bytes_max)));
    }
    const auto digest = digest_of_file(argument);
    if (!digest) {
      throw Error(ErrorCode::cannot_run,
                  formatted("cannot read {}: {}", quote(argument), errno_text(errno)));
    }
    project.files.push_back({*path, static_cast<std::uint32_t>(place), size,
                             status.st_mode & (S_IFMT | 0777), *digest});
  }
  return project;
}

std::vector<ProjectFile> list_nearby_code(const Project& project) {
  std::deque<std::string> folders;
  for (const ProjectFile& file : project.files) folders.push_back(parent_folder(file.path));
  folders.emplace_back();
  const bool is_home = is_within(real_path(home_folder()), project.folder);
  std::set<std::string> seen;
  std::vector<ProjectFile> code;
  for (std::size_t looked_at = 0; !folders.empty() && looked_at < code_entries_max;
       folders.pop_front()) {
    const std::filesystem::path folder = folders.front();
    if (!seen.insert(folder).second) continue;
    std::error_code unreadable;
    std::filesystem::directory_iterator entry(project.folder / folder, unreadable);
    for (std::size_t in_folder = 0; entry != end(entry) && in_folder < code_files_max;
         entry.increment(unreadable), ++in_folder, ++looked_at) {
      const std::string path = folder / entry->path().filename();
      if (entry->symlink_status(unreadable).type() == std::filesystem::file_type::directory) {
        if (!is_home && may_hold_code(entry->path())) folders.push_back(path);
      } else if (is_code(*entry) && code.size() < code_files_max) {
        const auto digest = digest_of_file(entry->path());
        if (digest)
          code.push_back({.path = path, .size = entry->file_size(unreadable), .digest = *digest});
      }
    }
  }
  return code;
}

}  // namespace trun
