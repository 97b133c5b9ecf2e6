// Reads trun.toml. The command line's own parsers then judge the values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace trun {

inline constexpr std::uint32_t trun_toml_version = 1;
inline constexpr std::size_t trun_toml_bytes_max = std::size_t{1} << 20;
inline constexpr std::size_t roles_max = 32;

/// What a key's value may be.
enum class SettingType : std::uint8_t { truth, text, number, text_or_number, list, text_or_list };

struct Setting {
  std::string key;
  std::vector<std::string> values;  ///< A truth is "true" or "false".
  std::string origin;               ///< This is like "trun.toml:3".
};

struct RoleSettings {
  std::string name;
  std::string origin;
  std::vector<std::string> command{};
  bool is_service = false;
  std::vector<Setting> settings{};  ///< These are n, gpus-per-rank, select and env.
};

struct ProjectSettings {
  std::vector<Setting> settings;
  std::vector<RoleSettings> roles;
};

/// `keys` has every option that the file may set. Throws UsageError with `path` and the line.
[[nodiscard]] ProjectSettings parse_trun_toml(std::string_view bytes, const std::string& path,
                                              const std::map<std::string, SettingType>& keys);

}  // namespace trun
