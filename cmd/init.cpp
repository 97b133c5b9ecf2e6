#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "base/carried_files.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "cmd/values.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

// Each folder under templates/ is a template. This file in it holds the commands to try.
constexpr std::string_view commands_file = "TRY";

std::vector<std::string> template_names() {
  std::vector<std::string> names;
  for (const CarriedFile& file : carried_files()) {
    const auto parts = split(file.name, '/');
    if (parts.size() == 3 && parts[2] == commands_file) names.emplace_back(parts[1]);
  }
  return names;
}

/// By path in the current folder.
using Files = std::map<std::string, CarriedFile>;

void add_files(Files& files, const std::string& from, const std::string& to) {
  for (const CarriedFile& file : carried_files()) {
    if (std::string_view(file.name).starts_with(from)) files[to + &file.name[from.size()]] = file;
  }
}

bool exists(const std::string& path) {
  return ::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

}  // namespace

int init_command(Arguments arguments) {
  const std::vector<std::string> names = template_names();
  Flags flags(formatted("trun init [{}]", join(names, "|")),
              "Writes a commented hosts.toml here, and a small working project if one is named.\n"
              "It replaces no file.",
              "trun init torch");
  flags.suggest(names);
  const std::vector<std::string> words = flags.parse(arguments, 1);
  Files files;
  if (words.empty() || !exists("hosts.toml"))
    add_files(files, "templates/hosts.toml", "hosts.toml");
  std::string next = "trun bench allreduce --hosts hosts.toml";
  if (!words.empty()) {
    add_files(files, formatted("templates/{}/", names.at(parse_choice(words.front(), names))), "");
    if (files.contains("CMakeLists.txt")) {
      add_files(files, "templates/trun.cmake", "libtrun/trun.cmake");
      add_files(files, "include/", "libtrun/include/");
      add_files(files, "runtime/lib/libtrun", "libtrun/libtrun");
    }
    const CarriedFile commands = files.extract(std::string(commands_file)).mapped();
    next = trim({commands.start, commands.end});
  }

  std::vector<std::string> written;
  std::vector<std::string> in_the_way;
  for (const auto& [path, file] : files) {
    if (exists(path)) in_the_way.push_back(path);
    std::string top = path.substr(0, std::min(path.find('/'), path.size() - 1) + 1);
    if (written.empty() || written.back() != top) written.push_back(std::move(top));
  }
  if (!in_the_way.empty()) {
    throw UsageError(
        formatted("nothing was written, because this folder already has {}; move it, "
                  "or use another folder",
                  list_some(in_the_way)));
  }
  for (const auto& [path, file] : files) file.write_to(path, 0666);
  const bool is_local = !contains(next, "--hosts") && !files.contains("trun.toml");
  print(formatted("Wrote {}. {}:\n  {}\n", join(written, ", "),
                  is_local ? "Try it on this machine" : "List your machines in hosts.toml, and try",
                  next));
  if (is_local) print("For other machines, list them in hosts.toml and add --hosts hosts.toml.\n");
  return 0;
}

}  // namespace trun
