#include "orchestrator/hosts/hosts_toml.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/hosts/host_collector.hpp"
#include "orchestrator/hosts/toml_reader.hpp"

namespace trun {
namespace {

class HostsTomlReader : TomlReader {
 public:
  HostsTomlReader(std::string path, std::string home)
      : TomlReader(std::move(path)), home_(std::move(home)) {}

  HostList read(std::string_view text) {
    const toml::table root = parse(text, R"(the simplest host file is hosts = ["a", "b:4"])");
    if (const toml::node* version = root.get("version"))
      check_version(*version, hosts_toml_version);
    check_keys(root, {"version", "defaults", "env", "hosts"});
    HostList list;
    if (const toml::node* variables = root.get("env")) read_variables(*variables, list.variables);
    Host defaults;
    if (const toml::node* node = root.get("defaults")) {
      if (const toml::node* name = table(*node, "defaults").get("name")) {
        fail(name->source(), "[defaults] cannot hold a name; put it under [[hosts]]");
      }
      read_settings(table(*node, "defaults"), defaults);
    }
    if (const toml::node* hosts = root.get("hosts")) {
      if (!hosts->is_array()) {
        fail(hosts->source(), R"(hosts must be [[hosts]] tables, or a list such as ["a", "b:4"])");
      }
      for (const toml::node& entry : *hosts->as_array()) read_entry(entry, defaults);
    }
    list.hosts = collector_.take();
    if (list.hosts.empty()) {
      throw UsageError(
          formatted(R"({} lists no hosts; add a line such as hosts = ["a", "b:4"])", path()));
    }
    return list;
  }

 private:
  /// Whole numbers and booleans stand for their text.
  [[nodiscard]] std::string scalar(const toml::node& node, std::string_view key) const {
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    return string(node, key);
  }

  void read_variables(const toml::node& node, Variables& variables) const {
    for (const auto& [key, value] : table(node, "env")) {
      const std::string name(key.str());
      at(key.source(), [&] { check_variable_name(name); });
      variables[name] = scalar(value, name);
    }
  }

  [[nodiscard]] std::vector<std::uint32_t> read_gpus(const toml::node& node) const {
    if (!node.is_array()) fail(node.source(), "gpus must be a list of indices, such as [0, 1]");
    std::vector<std::uint32_t> gpus;
    for (const toml::node& entry : *node.as_array()) {
      const std::uint32_t index = integer(entry, "a GPU's index", 0, 1023);
      if (std::ranges::count(gpus, index) > 0) {
        fail(entry.source(), formatted("GPU {} is listed twice", index));
      }
      gpus.push_back(index);
    }
    return gpus;
  }

  [[nodiscard]] std::string local_path(const std::string& given) const {
    if (given.starts_with("~/")) return home_ + given.substr(1);
    if (given.empty() || given.starts_with('/')) return given;
    const std::size_t slash = path().rfind('/');
    return (slash == std::string::npos ? "./" : path().substr(0, slash + 1)) + given;
  }

  /// Lays the keys of `entries` over `host`.
  void read_settings(const toml::table& entries, Host& host) const {
    check_keys(entries, {"name", "slots", "labels", "user", "port", "identity", "address", "gpus",
                         "workdir", "env"});
    for (const auto& [key, value] : entries) {
      const std::string_view name = key.str();
      if (name == "slots") host.slots = integer(value, name, 1, ranks_per_host_max);
      if (name == "port")
        host.port = static_cast<std::uint16_t>(integer(value, name, 1, UINT16_MAX));
      if (name == "identity") host.identity = local_path(string(value, name));
      if (name == "workdir") host.workdir = string(value, name);
      if (name == "gpus") host.gpus = read_gpus(value);
      if (name == "env") read_variables(value, host.variables);
      if (name == "user") {
        host.user = string(value, name);
        at(value.source(), [&] { check_user_name(host.user); });
      }
      if (name == "address") {
        const std::string address = string(value, name);
        std::vector<std::string> names;
        at(value.source(), [&] { names = expand_names(address); });
        if (names.size() > 1) fail(value.source(), "address must be one address, not a range");
        host.address = names.front();
      }
      if (name != "labels") continue;
      for (const auto& [label, text] : table(value, name)) {
        if (label == "name") fail(label.source(), "the label 'name' is always the host's name");
        host.labels[std::string(label.str())] = scalar(text, label.str());
      }
    }
  }

  void read_entry(const toml::node& entry, const Host& defaults) {
    const std::string origin = formatted("line {}", entry.source().begin.line);
    if (!entry.is_table()) {
      const std::string list = string(entry, "each entry of hosts");
      at(entry.source(), [&] { collector_.add_list(list, defaults, origin); });
      return;
    }
    const toml::table& entries = *entry.as_table();
    Host host = defaults;
    read_settings(entries, host);
    const toml::node* name = entries.get("name");
    if (name == nullptr) fail(entry.source(), R"(this host needs a name, such as name = "gpu1")");
    const std::string list = string(*name, "name");
    at(name->source(), [&] {
      for (const std::string_view item : split_items(list)) {
        const HostPattern pattern = parse_host_pattern(item);
        if ((pattern.slots && entries.contains("slots")) ||
            (!pattern.user.empty() && entries.contains("user"))) {
          throw UsageError("the name repeats this host's user or slots; give each once");
        }
        host.is_local =
            pattern.user.empty() && !entries.contains("user") && !entries.contains("port");
        collector_.add_described(pattern, host, formatted("line {}", name->source().begin.line));
      }
    });
  }

  std::string home_;
  HostCollector collector_;
};

}  // namespace

HostList parse_hosts_toml(std::string_view text, const std::string& path, const std::string& home) {
  return HostsTomlReader(path, home).read(text);
}

}  // namespace trun
