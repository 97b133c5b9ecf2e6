#include "orchestrator/staging/project.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "transport/digest.hpp"
#include "transport/process.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t chunk_bytes = std::size_t{512} * 1024;

struct Interpreter {
  std::string_view name;
  std::string_view letters_without_script;  ///< Options after which no script follows.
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

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

const Interpreter* interpreter_named(std::string_view word) {
  std::string_view name = base_name(word);
  name = name.substr(0, name.find_last_not_of("0123456789.") + 1);  // python3.11
  const auto* found = std::ranges::find(interpreters, name, &Interpreter::name);
  return found == interpreters.end() ? nullptr : found;
}

/// The path from `folder`, if `argument` is a file under it. A link to elsewhere still counts.
std::optional<std::string> path_under(const std::string& folder, const std::string& argument) {
  const std::string_view name = base_name(argument);
  const std::string parent = argument.substr(0, argument.size() - name.size()) + ".";
  std::array<char, PATH_MAX> real{};
  if (::realpath(parent.c_str(), real.data()) == nullptr) return std::nullopt;
  const std::string path = formatted("{}/{}", std::string_view(real.data()), name);
  // Under "/" would be every file of the system, such as /bin/true.
  if (folder == "/" || !path.starts_with(folder + "/")) return std::nullopt;
  return path.substr(folder.size() + 1);
}

std::string work_folder_name(const std::string& folder) {
  constexpr std::size_t name_bytes_max = 40;
  std::string name(base_name(folder).substr(0, name_bytes_max));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return formatted("{}-{}", name, digest_of(machine_name() + ":" + folder).substr(0, 8));
}

}  // namespace

std::vector<std::size_t> program_arguments(const std::vector<std::string>& command) {
  std::vector<std::size_t> places;
  const std::string& program = command.front();
  if (program == "-m") return places;
  // An interpreter in the project, such as .venv/bin/python, is no use without all around it.
  if (interpreter_named(program) == nullptr &&
      (contains(program, "/") || program.ends_with(".py"))) {
    places.push_back(0);
  }
  // The interpreter may stand behind a wrapper: env, nice, a profiler.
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
      throw Error(exit_status::cannot_run,
                  formatted("cannot read {}: {}", quote(argument), errno_text(errno)));
    }
    project.files.push_back({*path, static_cast<std::uint32_t>(place), size,
                             status.st_mode & (S_IFMT | 0777), *digest});
  }
  return project;
}

FileSource::FileSource(std::string folder, const std::vector<ProjectFile>& files,
                       std::vector<std::uint32_t> wanted)
    : folder_(std::move(folder)), files_(files), wanted_(std::move(wanted)) {
  for (const std::uint32_t file : wanted_) bytes_left_ += files_.at(file).size;
}

std::optional<FileChunk> FileSource::next() {
  if (wanted_.empty()) return std::nullopt;
  const ProjectFile& file = files_[wanted_.back()];
  const std::string path = folder_ + "/" + file.path;
  if (!open_) open_ = open_file(path, O_RDONLY | O_NONBLOCK);
  FileChunk chunk{.file = wanted_.back(),
                  .bytes = std::string(std::min(chunk_bytes, file.size - offset_), '\0')};
  const ssize_t count = open_ ? ::read(open_.get(), chunk.bytes.data(), chunk.bytes.size()) : -1;
  if (count < 0) throw_errno("cannot read " + quote(path));
  chunk.bytes.resize(static_cast<std::size_t>(count));
  offset_ += chunk.bytes.size();
  bytes_left_ -= chunk.bytes.size();
  chunk.last = count == 0 || offset_ == file.size;  // The host notices a file that has changed.
  if (chunk.last) {
    open_.reset();
    offset_ = 0;
    wanted_.pop_back();
  }
  return chunk;
}

}  // namespace trun
