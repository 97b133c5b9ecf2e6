#include "orchestrator/files/python_tree.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/files/shared_libraries.hpp"

namespace trun {
namespace {

constexpr std::size_t venv_settings_bytes_max = std::size_t{1} << 20;

bool is_venv(const std::string& folder) { return is_regular_file(folder + "/pyvenv.cfg"); }

bool is_environment(const std::string& folder) {
  return is_venv(folder) || is_folder(folder + "/conda-meta");
}

/// A conda installation keeps its downloads and its other environments inside its own prefix.
bool is_conda_storage(std::string_view path, std::string_view top) {
  return path == formatted("{}/pkgs", top) || path == formatted("{}/envs", top);
}

Variables read_venv_settings(const std::string& folder) {
  Variables settings;
  const std::string text = read_file(folder + "/pyvenv.cfg", venv_settings_bytes_max).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    settings[lowercase(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
  }
  return settings;
}

/// The installation of Python from which a venv was made.
class BasePython {
 public:
  explicit BasePython(const std::string& venv) : settings_(read_venv_settings(venv)) {
    for (const std::string& name : list_folder(venv + "/lib")) {
      if (name.starts_with("python")) version_ = name;
    }
    interpreter_ = real_path(venv + "/bin/python");
    if (is_within(interpreter_, real_path(venv))) {  // The venv holds a copy.
      interpreter_ = real_path(settings_["home"] + "/" + version_);
    }
    prefix_ = parent_folder(parent_folder(interpreter_));
    for (const char* name : {"lib64", "lib"}) {
      if (is_regular_file(formatted("{}/{}/{}/os.py", prefix_, name, version_))) {
        standard_library_ = formatted("{}/{}", name, version_);
      }
    }
    if (!interpreter_.empty() && !standard_library_.empty()) return;
    throw UsageError(formatted("the Python that {} was made from is no longer in {}", quote(venv),
                               quote(settings_["home"])),
                     "make the environment again, or use --setup");
  }

  void add_to(PythonTree& tree) {
    Listing& listing = tree.listing;
    point_at_interpreter(listing.entries);
    const bool has_packages = lowercase(settings_["include-system-site-packages"]) == "true";
    const auto leave_out = [has_packages](const std::string& path, const struct stat&) {
      return is_conda_storage(path, "base") || (!has_packages && path.ends_with("/site-packages"));
    };
    if (holds_other_software()) {
      for (const std::string& part : own_parts(has_packages)) {
        listing.add(prefix_ + "/" + part, "base/" + part, leave_out);
      }
    } else {
      listing.add(prefix_, "base", leave_out);
      tree.old_folders[prefix_] = "base";
      const std::string named = parent_folder(settings_["home"]);
      if (real_path(named) == prefix_) tree.old_folders[named] = "base";
    }
    add_libraries(listing);
    if (const auto roots = find_system_certificates()) {
      listing.add(*roots, python_tree::spare_certificates);
    }
    listing.add(python_tree::system_time_zones, python_tree::spare_time_zones,
                [](const std::string& path, const struct stat&) {
                  return path.ends_with("/right") || path.ends_with("/posix");
                });
  }

 private:
  [[nodiscard]] std::string interpreter_in_base() const {
    return interpreter_.substr(prefix_.size() + 1);
  }

  [[nodiscard]] bool holds_other_software() const {
    return prefix_ == "/usr" || prefix_ == "/usr/local" || prefix_ == "/opt" ||
           is_within(real_path(home_folder() + "/.local"), prefix_) ||
           is_within(real_path(home_folder()), prefix_);
  }

  /// The headers are for compilers that run in the job, such as Triton's.
  [[nodiscard]] std::vector<std::string> own_parts(bool has_packages) const {
    std::vector<std::string> parts{interpreter_in_base(), standard_library_, "include/" + version_,
                                   formatted("include/{}/{}", multiarch_name(), version_)};
    if (!has_packages) return parts;
    parts.insert(parts.end(), {"lib/python3/dist-packages", "local/lib/" + version_});
    if (standard_library_.starts_with("lib64")) {
      parts.insert(parts.end(), {"lib/" + version_, "local/lib64/" + version_});
    }
    return parts;
  }

  /// The interpreter finds its libraries from its own real place, so it must not be a copy.
  void point_at_interpreter(Manifest& venv) const {
    for (FileEntry& entry : venv) {
      if (entry.path != "env/bin/python" && entry.path != "env/bin/python3" &&
          entry.path != "env/bin/" + version_) {
        continue;
      }
      entry = {.path = entry.path,
               .mode = S_IFLNK | 0777,
               .digest = "../../base/" + interpreter_in_base()};
    }
  }

  /// Adds the libraries of this system that the interpreter, its modules and most wheels need.
  void add_libraries(Listing& listing) const {
    std::vector<std::string> due = read_library_needs(interpreter_).names;
    due.insert(due.end(), {"libstdc++.so.6", "libgomp.so.1"});
    const auto add_needs = [&](const std::string& path) {
      for (std::string& name : read_library_needs(path).names) due.push_back(std::move(name));
    };
    const std::string modules = formatted("{}/{}/lib-dynload/", prefix_, standard_library_);
    for (const std::string& name : list_folder(modules)) add_needs(modules + name);
    std::map<std::string, std::string> sources;
    for (std::set<std::string> seen; !due.empty();) {
      const std::string name = std::move(due.back());
      due.pop_back();
      if (contains(name, "/") || !seen.insert(name).second) continue;
      const std::string own = formatted("{}/lib/{}", prefix_, name);
      // A host's own libpython may have the same name, and yet be another build.
      const bool is_python = name.starts_with("libpython");
      if (!is_python && !holds_other_software() && is_regular_file(own)) continue;
      const auto source = is_regular_file(own) ? own : find_system_library(name);
      if (!source) continue;
      const char* top = is_python ? python_tree::libraries : python_tree::spare_libraries;
      sources[formatted("{}/{}", top, name)] = *source;
      add_needs(*source);
    }
    for (const auto& [top, source] : sources) listing.add(source, top);
  }

  Variables settings_;
  std::string version_;  ///< This is a name like python3.11.
  std::string interpreter_;
  std::string prefix_;
  std::string standard_library_;
};

}  // namespace

std::optional<std::string> find_python_environment(const std::vector<std::string>& command) {
  const auto around = [](const std::string& program) {
    return parent_folder(parent_folder(std::filesystem::absolute(program).lexically_normal()));
  };
  std::vector<std::string> candidates;
  if (!command.empty() && contains(command.front(), "bin/")) {
    candidates.push_back(around(command.front()));
  }
  candidates.insert(candidates.end(),
                    {environment_value("VIRTUAL_ENV"), environment_value("CONDA_PREFIX")});
  if (const auto python = find_in_path("python3", environment_value("PATH"))) {
    candidates.push_back(around(*python));
  }
  candidates.push_back(std::filesystem::absolute(".venv"));
  for (std::string& folder : candidates) {
    if (folder.ends_with('/')) folder.pop_back();
    if (folder.starts_with('/') && is_environment(folder)) return folder;
  }
  return std::nullopt;
}

std::optional<std::string> find_system_certificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (is_regular_file(path)) return path;
  }
  return std::nullopt;
}

PythonTree list_python_environment(const std::string& folder) {
  PythonTree tree{.is_conda = !is_venv(folder),
                  .old_folders = {{folder, "env"}, {real_path(folder), "env"}}};
  tree.listing.add(folder, "env", [&](const std::string& path, const struct stat&) {
    return tree.is_conda && is_conda_storage(path, "env");
  });
  if (!tree.is_conda) BasePython(folder).add_to(tree);
  return tree;
}

}  // namespace trun
