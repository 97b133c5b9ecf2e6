#include "orchestrator/hosts/hosts_toml.hpp"

#define TOML_ENABLE_FORMATTERS 0
// The parser assumes things that damaged input can make false; it copes when they are not assumed.
#define TOML_ASSERT(condition) static_cast<void>(0)
#undef NDEBUG
#include <toml++/toml.h>

#include <algorithm>

#include "orchestrator/hosts/host_collector.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// toml++ recurses once for each part of a dotted key.
constexpr std::size_t key_dots_max = 2000;

class HostsTomlReader {
 public:
  HostsTomlReader(std::string path, std::string home)
      : path_(std::move(path)), home_(std::move(home)) {}

  HostList read(std::string_view text) {
    const toml::table root = parse(text);
    if (const toml::node* version = root.get("version")) check_version(*version);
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
          formatted(R"({} lists no hosts; add a line such as hosts = ["a", "b:4"])", path_));
    }
    return list;
  }

 private:
  [[noreturn]] void fail(std::size_t line, std::string_view message) const {
    throw UsageError(formatted("{}:{}: {}", path_, line, message));
  }
  [[noreturn]] void fail(const toml::source_region& where, std::string_view message) const {
    fail(where.begin.line, message);
  }

  /// Runs a check that knows nothing of the file, and adds the place to its error.
  void at(const toml::source_region& where, const auto& check) const {
    try {
      check();
    } catch (const UsageError& error) {
      fail(where, error.what());
    }
  }

  [[nodiscard]] toml::table parse(std::string_view text) const {
    std::size_t line = 1;
    std::size_t dots = 0;
    for (const char letter : text) {
      if (letter == '\n') ++line;
      if (letter == '\n' || letter == ',') dots = 0;
      if (letter == '.' && ++dots > key_dots_max) fail(line, "a key has too many parts");
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(error.source(), formatted("this is not valid TOML: {}\n"
                                     R"(the simplest host file is hosts = ["a", "b:4"])",
                                     printable(error.description())));
    }
  }

  void check_version(const toml::node& node) const {
    const auto version = integer(node, "version", 1, INT32_MAX);
    if (version > hosts_toml_version) {
      fail(node.source(), formatted("this trun reads version {}, not {}; upgrade trun",
                                    hosts_toml_version, version));
    }
  }

  void check_keys(const toml::table& entries, const std::vector<std::string>& known) const {
    for (const auto& [key, value] : entries) {
      if (std::ranges::count(known, key.str()) > 0) continue;
      const auto near = nearest(key.str(), known);
      fail(key.source(), formatted("unknown key {}; {}", quote(key.str()),
                                   near ? formatted("did you mean '{}'?", *near)
                                        : "the keys here are " + join(known, ", ")));
    }
  }

  [[nodiscard]] const toml::table& table(const toml::node& node, std::string_view key) const {
    if (!node.is_table()) {
      fail(node.source(), formatted(R"({} must be a table, such as {{ key = "value" }})", key));
    }
    return *node.as_table();
  }

  [[nodiscard]] std::string string(const toml::node& node, std::string_view key) const {
    if (!node.is_string())
      fail(node.source(), formatted("{} must be a string in quotes", printable(key)));
    const std::string& text = node.as_string()->get();
    if (text.find('\0') != std::string::npos) {
      fail(node.source(), formatted("{} cannot hold a NUL character", printable(key)));
    }
    return text;
  }

  /// Whole numbers and booleans stand for their text.
  [[nodiscard]] std::string scalar(const toml::node& node, std::string_view key) const {
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    return string(node, key);
  }

  [[nodiscard]] std::uint32_t integer(const toml::node& node, std::string_view key,
                                      std::int64_t low, std::int64_t high) const {
    if (!node.is_integer() || node.as_integer()->get() < low || node.as_integer()->get() > high) {
      fail(node.source(), formatted("{} must be a whole number from {} to {}{}", key, low, high,
                                    node.is_string() ? ", without quotes" : ""));
    }
    return static_cast<std::uint32_t>(node.as_integer()->get());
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

  [[nodiscard]] std::string local_path(const std::string& path) const {
    if (path.starts_with("~/")) return home_ + path.substr(1);
    if (path.empty() || path.starts_with('/')) return path;
    return (contains(path_, "/") ? path_.substr(0, path_.rfind('/') + 1) : "./") + path;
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

  std::string path_;
  std::string home_;
  HostCollector collector_;
};

}  // namespace

HostList parse_hosts_toml(std::string_view text, const std::string& path, const std::string& home) {
  return HostsTomlReader(path, home).read(text);
}

}  // namespace trun
