// Finds the launch machine's Python environment, and lists all that a host needs to run it.
#pragma once

#include "orchestrator/files/listing.hpp"

namespace trun {

/// The tops of the tree, beside `env` and `base`. The spare ones serve where a host has none.
namespace python_tree {
inline constexpr const char* libraries = "libraries";
inline constexpr const char* spare_libraries = "spare/libraries";
inline constexpr const char* spare_certificates = "spare/certificates.pem";
inline constexpr const char* spare_time_zones = "spare/zoneinfo";
inline constexpr const char* system_time_zones = "/usr/share/zoneinfo";
}  // namespace python_tree

/// Returns the folder of the environment that the command names, or else of the active one, or
/// else of the one that holds the PATH's Python, or else ./.venv.
[[nodiscard]] std::optional<std::string> find_python_environment(
    const std::vector<std::string>& command);

/// Returns the file in which this machine keeps the roots for TLS.
[[nodiscard]] std::optional<std::string> find_system_certificates();

struct PythonTree {
  Listing listing{Listing::OuterLinks::followed};
  bool is_conda = false;
  Variables old_folders{};  ///< This means the same as in PythonShipment.
};

/// Throws UsageError if the environment's interpreter is missing.
[[nodiscard]] PythonTree list_python_environment(const std::string& folder);

}  // namespace trun
