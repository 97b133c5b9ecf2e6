// What users bring along from other launchers: their options, commands and command lines.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cmd/flags.hpp"

namespace trun {

/// Returns how trun spells an option of mpirun, mpiexec, deepspeed or horovodrun.
[[nodiscard]] std::optional<std::string_view> spelling_of_foreign_option(std::string_view word);

/// Returns the command of trun's that does what a program like `ps` or `kill` does for processes.
[[nodiscard]] std::optional<std::string_view> command_for_jobs_like(std::string_view program);

/// Returns a warning, with the command to use, if `command` starts ranks of its own.
[[nodiscard]] std::optional<std::string> warn_of_nested_launcher(
    const std::vector<GivenOption>& given, const std::vector<std::string>& command);

/// Quotes a word for a command that the user may paste.
[[nodiscard]] std::string for_a_shell(const std::string& word);

}  // namespace trun
