// Starts processes, and tells about this process's environment and account.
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
/// Returns an empty text if the variable is unset.
[[nodiscard]] std::string environment_value(const char* name);
/// Returns one "NAME=value" entry for each variable.
[[nodiscard]] std::vector<std::string> flatten(const Environment& environment);
/// Puts `entry` before the others of a search path such as PATH.
void prepend(Environment& environment, const std::string& name, const std::string& entry);

struct Command {
  std::string program;                 ///< This is a path, and PATH is not searched.
  std::vector<std::string> arguments;  ///< The first one is argv[0].
  std::optional<std::vector<std::string>> environment{};  ///< The child inherits it if absent.
  std::string folder{};  ///< The child inherits the working folder if this is empty.
  std::array<int, 3> standard_streams{-1, -1, -1};  ///< A -1 means /dev/null.
  bool dies_with_parent = true;
  /// The pair is a descriptor's number in this process, and the number that it gets in the child.
  std::optional<std::pair<int, int>> extra_descriptor{};
  std::vector<std::uint32_t> cpus{};    ///< If empty, they are inherited.
  std::vector<int> kept_descriptors{};  ///< The child gets these under the same numbers.
};

struct Spawned {
  pid_t pid = -1;
  int error = 0;  ///< This is the errno that kept the program from starting, or 0.
};

/// Starts `command` in a session of its own, out of reach of the terminal's signals, with default
/// signal handling and the limit on open files that trun was started with.
/// With `dies_with_parent`, the child dies with the calling thread.
[[nodiscard]] Spawned spawn(const Command& command);

/// Raises the soft limit on open files to the hard one, for this process alone.
/// Call it before the first thread starts.
void raise_open_file_limit();
[[nodiscard]] std::uint64_t open_file_limit_of_children();

/// Returns the first executable file called `name` in a colon-separated list of folders.
[[nodiscard]] std::optional<std::string> find_in_path(std::string_view name, std::string_view path);

/// Returns $HOME, or else the account's home folder. It is empty if there is neither, as in a bare
/// container.
[[nodiscard]] std::string home_folder();

/// Returns trun's folder under $XDG_CACHE_HOME or ~/.cache, which may not exist yet.
[[nodiscard]] std::string cache_folder();

struct Account {
  std::string name;
  std::string home;
};
/// Reads /etc/passwd, or $USER and $HOME for an account that only a directory service knows.
[[nodiscard]] Account current_account();

[[nodiscard]] std::string machine_name();

}  // namespace trun
