#include "orchestrator/hosts/trun_toml.hpp"

#include <cctype>
#include <set>

#include "orchestrator/hosts/encoding.hpp"
#include "orchestrator/hosts/toml_reader.hpp"

namespace trun {
namespace {

constexpr std::size_t role_name_bytes_max = 32;

class TrunTomlReader : TomlReader {
 public:
  using TomlReader::TomlReader;

  [[nodiscard]] ProjectSettings read(std::string_view text,
                                     const std::map<std::string, SettingType>& keys) const {
    const toml::table root = parse(text, R"(each line sets an option, as in checkpoints = "out")");
    if (const toml::node* version = root.get("version")) check_version(*version, trun_toml_version);
    ProjectSettings project{read_settings(root, keys, {"version", "roles"}), {}};
    const toml::node* roles = root.get("roles");
    if (roles == nullptr) return project;
    if (!roles->is_array_of_tables()) fail(roles->source(), "write each role as a [[roles]] table");
    if (roles->as_array()->size() > roles_max)
      fail(roles->source(), formatted("the roles are over the limit of {}", roles_max));
    std::set<std::string> names;
    for (const toml::node& entry : *roles->as_array()) {
      // Names that differ only like this would have the same variables.
      std::string name = lowercase(project.roles.emplace_back(read_role(*entry.as_table())).name);
      std::ranges::replace(name, '-', '_');
      if (!names.insert(name).second)
        fail(entry.source(), formatted("another role is named like {}", quote(name)));
    }
    if (std::ranges::all_of(project.roles, &RoleSettings::is_service))
      fail(roles->source(), "every role is a service, so nothing would end the job");
    return project;
  }

 private:
  [[nodiscard]] std::string origin_of(const toml::node& node) const {
    return formatted("{}:{}", path(), node.source().begin.line);
  }

  [[nodiscard]] std::vector<Setting> read_settings(const toml::table& entries,
                                                   const std::map<std::string, SettingType>& keys,
                                                   std::vector<std::string> known) const {
    for (const auto& [key, type] : keys) known.push_back(key);
    check_keys(entries, known);
    std::vector<Setting> settings;
    for (const auto& [key, type] : keys) {
      if (const toml::node* node = entries.get(key))
        settings.push_back({key, values_of(*node, key, type), origin_of(*node)});
    }
    return settings;
  }

  [[nodiscard]] bool truth(const toml::node& node, std::string_view key) const {
    if (!node.is_boolean())
      fail(node.source(), formatted("{} must be true or false, without quotes", key));
    return node.as_boolean()->get();
  }

  [[nodiscard]] std::vector<std::string> list(const toml::node& node, std::string_view key) const {
    if (!node.is_array()) {
      fail(node.source(), formatted("{} must be a list, such as {}", key,
                                    key == "env" ? R"(["NAME=VALUE", "HF_*"])" : R"(["a", "b"])"));
    }
    std::vector<std::string> items;
    for (const toml::node& item : *node.as_array())
      items.push_back(string(item, formatted("each entry of {}", key)));
    return items;
  }

  [[nodiscard]] std::vector<std::string> values_of(const toml::node& node, std::string_view key,
                                                   SettingType type) const {
    if (type == SettingType::truth) return {truth(node, key) ? "true" : "false"};
    if (type == SettingType::list) return list(node, key);
    if (type == SettingType::text_or_list && node.is_array()) return {join(list(node, key), ",")};
    if (type == SettingType::number && !node.is_integer())
      fail(node.source(), formatted("{} must be a whole number, without quotes", key));
    if (type == SettingType::number || type == SettingType::text_or_number) {
      if (node.is_integer()) return {std::to_string(node.as_integer()->get())};
      if (node.is_floating_point()) return {formatted("{}", node.as_floating_point()->get())};
    }
    return {string(node, key)};
  }

  [[nodiscard]] RoleSettings read_role(const toml::table& entries) const {
    std::vector<Setting> settings = read_settings(entries,
                                                  {{"n", SettingType::number},
                                                   {"gpus-per-rank", SettingType::text_or_number},
                                                   {"select", SettingType::list},
                                                   {"env", SettingType::list}},
                                                  {"name", "command", "service"});
    const toml::node* name = entries.get("name");
    const toml::node* command = entries.get("command");
    if (name == nullptr || command == nullptr) {
      fail(
          entries.source(),
          R"(a role needs a name and a command, as in name = "trainer" and command = ["train.py"])");
    }
    RoleSettings role{string(*name, "name"), origin_of(entries), list(*command, "command"), false,
                      std::move(settings)};
    const auto is_allowed = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
    };
    if (role.name.empty() || role.name.size() > role_name_bytes_max || role.name == "rank" ||
        !std::ranges::all_of(role.name, is_allowed)) {
      fail(name->source(),
           formatted("a role's name has 1 to {} letters, digits, - or _, and is not 'rank'",
                     role_name_bytes_max));
    }
    if (role.command.empty() || role.command.front().empty())
      fail(command->source(), "the command is empty");
    if (const toml::node* service = entries.get("service"))
      role.is_service = truth(*service, "service");
    return role;
  }
};

}  // namespace

ProjectSettings parse_trun_toml(std::string_view bytes, const std::string& path,
                                const std::map<std::string, SettingType>& keys) {
  return TrunTomlReader(path).read(plain_text(bytes), keys);
}

}  // namespace trun
