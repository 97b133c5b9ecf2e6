#include "cmd/project_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cmd/job_flags.hpp"
#include "cmd/pool_flags.hpp"
#include "cmd/torchrun_flags.hpp"
#include "cmd/values.hpp"
#include "cmd/variable_flags.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

constexpr const char* project_file_name = "trun.toml";

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split_words(words), word) > 0;
}

std::string key_of(const ListedOption& option) {
  return option.name.substr(option.name.find_first_not_of('-'));
}

std::map<std::string, SettingType> keys_of(const Flags& flags) {
  std::map<std::string, SettingType> keys;
  for (const ListedOption& option : flags.listed()) {
    const std::string key = key_of(option);
    SettingType& type = keys[key] = SettingType::text;
    if (is_among(option.value_name, "N PORT")) type = SettingType::number;
    if (is_among(option.value_name, "X T RANK SIZE LIST N|MIN:MAX") || key.starts_with("nproc"))
      type = SettingType::text_or_number;
    if (key == "hosts") type = SettingType::text_or_list;
    if (option.may_repeat) type = SettingType::list;
    if (option.value_name.empty()) type = SettingType::truth;
  }
  return keys;
}

/// Returns the options of run, submit and pool together.
std::map<std::string, SettingType> all_job_keys() {
  Flags flags("", "", "");
  JobFlags job(flags, JobFlags::Offer::all, ProjectFileOptions::Use::nothing);
  const TorchrunFlags torchrun(flags, job);
  const PoolFlags pool(flags);
  std::map<std::string, SettingType> keys = keys_of(flags);
  keys["head"] = SettingType::text;
  keys["pool"] = keys["follow"] = SettingType::truth;
  return keys;
}

bool is_only_a_setting(const std::string& key) {
  Flags flags("", "", "");
  const JobFlags job(flags, JobFlags::Offer::placement, ProjectFileOptions::Use::nothing);
  return key != "via-exec" && keys_of(flags).contains(key);
}

void apply_to_role(const Setting& setting, RoleRequest& request) try {
  for (const std::string& value : setting.values) {
    if (setting.key == "n") request.ranks = parse_count(value, 1, ranks_max);
    if (setting.key == "gpus-per-rank") request.gpus_per_rank = parse_gpu_share(value);
    if (setting.key == "select") request.select.push_back(LabelRule::parse(value));
    if (setting.key != "env") continue;
    JobSpec holder;
    add_variable(holder, value);
    if (!holder.prepended.empty()) throw UsageError("+= works only in the env of the whole job");
    for (auto& [name, text] : holder.variables) request.role.variables[name] = std::move(text);
  }
} catch (const UsageError& error) {
  throw UsageError(formatted("{}: {}: {}", setting.origin, setting.key, error.message()),
                   error.hint());
}

void describe_setting(const Setting& setting, std::vector<std::string>& lines) {
  if (is_among(setting.key, "setup notify via-exec"))
    lines.push_back(
        formatted("{}: {}", setting.key, printable(setting.values.front(), trun_toml_bytes_max)));
  if (setting.key != "env" || setting.values.empty()) return;
  std::vector<std::string> names;
  names.reserve(setting.values.size());
  for (const std::string& value : setting.values)
    names.push_back(printable(value.substr(0, value.find('='))));
  lines.push_back("env: " + join(names, ", "));
}

}  // namespace

ProjectFileOptions::ProjectFileOptions(Flags& flags, Use use) : flags_(flags), use_(use) {
  if (use == Use::nothing) return;
  flags.section("Options");
  flags.flag("--no-config", "Do not read ./trun.toml", is_turned_off_);
  flags.take_defaults_from([this] { return read(); });
}

std::optional<std::string> ProjectFileOptions::given(std::string_view name) const {
  const std::vector<GivenOption> options = flags_.given();
  const auto found = std::ranges::find(options, name, &GivenOption::name);
  return found == options.end() ? std::nullopt : std::optional(found->value.value_or(""));
}

std::vector<DefaultOption> ProjectFileOptions::read() {
  const std::string path = real_path(project_file_name);
  if (path.empty() || given("--no-config") || !environment_value("TRUN_JOB_ID").empty()) return {};
  std::string hosts = given("--hosts").value_or("");
  if (hosts.starts_with("~/")) hosts.replace(0, 1, home_folder());
  if (!hosts.empty() && real_path(hosts) == path) return {};
  const auto bytes = read_file(project_file_name, trun_toml_bytes_max);
  if (!bytes) {
    throw UsageError(
        formatted("cannot read {}: {}", project_file_name,
                  errno == EFBIG ? "it is over the limit of " + format_bytes(trun_toml_bytes_max)
                                 : errno_text(errno)),
        "--no-config goes without it");
  }
  ProjectSettings project = parse_trun_toml(*bytes, project_file_name, all_job_keys());
  std::vector<DefaultOption> defaults;
  taken_.emplace();
  for (const Setting& setting : project.settings) {
    if (!is_wanted(setting, project)) continue;
    taken_->push_back(setting);
    defaults.push_back({(setting.key.size() == 1 ? "-" : "--") + setting.key, setting.values,
                        formatted("{}: {}", setting.origin, setting.key)});
  }
  if (use_ == Use::all) roles_ = std::move(project.roles);
  return defaults;
}

bool ProjectFileOptions::is_wanted(const Setting& setting, const ProjectSettings& project) const {
  const std::string& key = setting.key;
  const std::map<std::string, SettingType> own = keys_of(flags_);
  if (!own.contains(key) || (use_ == Use::settings && !is_only_a_setting(key))) return false;
  if (own.at(key) != SettingType::list && given("--" + key)) return false;
  // These pairs answer one question, so the command line's answer replaces the file's.
  constexpr std::array rivals{std::pair{"hosts", "standalone"}, std::pair{"via", "via-exec"}};
  for (const auto& [one, other] : rivals) {
    if ((key == one && given(formatted("--{}", other))) ||
        (key == other && given(formatted("--{}", one))))
      return false;
  }
  const bool is_pool_by_file = std::ranges::any_of(project.settings, [](const Setting& each) {
    return each.key == "pool" && each.values.front() == "true";
  });
  const bool is_pool =
      own.contains("pool") ? given("--pool") || is_pool_by_file : own.contains("tasks");
  return !is_among(key, is_pool ? "checkpoints resume" : "tasks results");
}

void ProjectFileOptions::add_roles(JobSpec& spec) const {
  PlanRequest& request = spec.request;
  if (given("-n") || given("--nproc-per-node"))
    throw UsageError("each role has its own n in trun.toml, so leave out -n and --nproc");
  request.ranks = 0;
  request.ranks_per_host.reset();
  request.rank_per.reset();
  spec.command.clear();
  for (const RoleSettings& each : roles_) {
    RoleRequest& role = request.worlds.emplace_back();
    role.role = {.name = each.name,
                 .on_exit = each.is_service ? OnExit::service : OnExit::fail_attempt};
    for (const Setting& setting : each.settings) apply_to_role(setting, role);
    role.role.variables["TRUN_ROLE"] = role.role.variables["ROLE_NAME"] = each.name;
    for (const LabelRule& rule : role.select) {
      if (std::ranges::none_of(spec.host_list.hosts,
                               [&](const Host& host) { return rule.matches(host); }))
        throw UsageError(
            formatted("{}: role {}: select {} matches no host", each.origin, each.name, rule.text));
    }
    *request.ranks += role.ranks;
    if (!spec.command.empty()) spec.command.emplace_back(role_separator);
    spec.command.insert(spec.command.end(), each.command.begin(), each.command.end());
  }
  if (request.ranks > ranks_max)
    throw UsageError(formatted("{} ranks are over the limit of {}", *request.ranks, ranks_max));
}

void ProjectFileOptions::announce(bool with_roles) const {
  if (!taken_) return;
  std::vector<std::string> lines{formatted("using {}", project_file_name)};
  for (const Setting& setting : *taken_) describe_setting(setting, lines);
  for (const RoleSettings& role :
       with_roles ? std::span(roles_) : std::span<const RoleSettings>()) {
    lines.push_back(formatted("role {}: {}", role.name,
                              printable(join(role.command, " "), trun_toml_bytes_max)));
    for (const Setting& setting : role.settings) describe_setting(setting, lines);
  }
  // The file's own `quiet` must not hide it.
  if (lines.size() > 1 || !given("--quiet")) print_note(join(lines, "\n  "));
}

}  // namespace trun
