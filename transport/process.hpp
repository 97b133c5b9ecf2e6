#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trun {

using Environment = std::map<std::string, std::string>;

[[nodiscard]] Environment current_environment();
/// Empty when unset.
[[nodiscard]] std::string environment_value(const char* name);
/// As "NAME=value" entries.
[[nodiscard]] std::vector<std::string> flatten(const Environment& environment);

struct Command {
  std::string program;                                    ///< A path; PATH is not searched.
  std::vector<std::string> arguments;                     ///< From argv[0] on.
  std::optional<std::vector<std::string>> environment{};  ///< Inherited if absent.
  std::string folder{};                                   ///< Inherited if empty.
  std::array<int, 3> standard_streams{-1, -1, -1};        ///< -1 is /dev/null.
  bool dies_with_parent = true;
  std::optional<std::pair<int, int>> extra_descriptor{};  ///< Its number here, and in the child.
  std::vector<std::uint32_t> cpus{};                      ///< Inherited if empty.
};

struct Spawned {
  pid_t pid = -1;
  int error = 0;  ///< The errno that kept the program from starting; then there is no child.
};

/// Starts `command` in a session of its own, out of reach of the terminal's signals, with default
/// signal handling and the limit on open files that trun was started with.
/// With `dies_with_parent`, the child dies with the calling thread.
[[nodiscard]] Spawned spawn(const Command& command);

/// Raises the soft limit on open files to the hard one, for this process alone.
void raise_open_file_limit();
[[nodiscard]] std::uint64_t open_file_limit_of_children();

/// The first executable file called `name` in a colon-separated list of folders.
[[nodiscard]] std::optional<std::string> find_in_path(std::string_view name, std::string_view path);

/// $HOME, or the account's home folder. Empty if there is neither, as in a bare container.
[[nodiscard]] std::string home_folder();

struct Account {
  std::string name;
  std::string home;
};
/// From /etc/passwd, or from $USER and $HOME for an account that only a directory service knows.
[[nodiscard]] Account current_account();

[[nodiscard]] std::string machine_name();

}  // namespace trun
