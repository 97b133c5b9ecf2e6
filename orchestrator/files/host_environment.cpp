#include "orchestrator/files/host_environment.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/files/python_tree.hpp"
#include "orchestrator/files/shared_libraries.hpp"

namespace trun {
namespace {

// Kernels before 5.1 cut a script's first line here.
constexpr std::size_t interpreter_line_bytes_max = 127;

bool is_as_built(int folder, const FileEntry& entry) {
  struct stat status{};
  // Python replaces and removes compiled files as it sees fit.
  const bool is_compiled = contains(entry.path, "/__pycache__");
  if (::fstatat(folder, entry.path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return is_compiled;
  if (!S_ISREG(entry.mode)) return (status.st_mode & S_IFMT) == (entry.mode & S_IFMT);
  return is_sealed(status, entry.digest) || (is_compiled && status.st_nlink == 1);
}

std::string with_home(std::string_view settings, const std::string& home) {
  std::string text = "home = " + home + "\n";
  for (const std::string_view line : split(settings, '\n')) {
    if (!line.empty() && trim(split(line, '=').front()) != "home") text += formatted("{}\n", line);
  }
  return text;
}

/// Where the path of the interpreter cannot stand in a script's first line, PATH must find it.
void mend_interpreter_line(std::string& script, const std::string& bin) {
  const std::string start = "#!" + bin + "/";
  if (!script.starts_with(start)) return;
  if (contains(bin, " ") || script.find('\n') > interpreter_line_bytes_max) {
    script.replace(0, start.size(), "#!/usr/bin/env -S ");
  }
}

}  // namespace

HostEnvironment::HostEnvironment(Store store, PythonShipment shipment, Manifest manifest,
                                 Moves project)
    : store_(std::move(store)),
      shipment_(std::move(shipment)),
      manifest_(std::move(manifest)),
      project_(shipment_.installs_project ? std::move(project) : Moves()) {
  for (const FileEntry& entry : manifest_) {
    if (!entry.path.starts_with(python_tree::spare_libraries)) continue;
    const std::string name(split(entry.path, '/').back());
    if (!find_system_library(name)) lacking_libraries_.push_back(name);
  }
  const std::string identity = shipment_.tree.name + shipment_.tree.manifest.digest +
                               encode(shipment_.old_folders) + encode(project_) +
                               encode(lacking_libraries_) + store_.folder();
  folder_ = formatted("{}/{}", store_.environments_folder(), digest_of(identity).substr(0, 12));
}

bool HostEnvironment::is_intact() const {
  const Descriptor top = open_file(folder_, O_PATH | O_DIRECTORY);
  return is_regular_file(folder_ + "/" + environment_lock_name) &&
         std::ranges::all_of(manifest_, [&](const FileEntry& entry) {
           return S_ISDIR(entry.mode) || is_as_built(top.get(), entry);
         });
}

void HostEnvironment::build() const {
  const std::string draft = folder_ + ".new";
  const std::string use_lock = formatted("/{}", environment_lock_name);
  remove_tree(draft);
  try {
    for (const FileEntry& entry : manifest_) {
      const std::string path = formatted("{}/{}", draft, entry.path);
      if (place(entry, path)) continue;
      if (errno != ENOENT || !make_folders(parent_folder(path), 0700) || !place(entry, path)) {
        throw_errno("cannot write " + path);
      }
    }
    for (const std::string& name : lacking_libraries_) {
      const std::string path = formatted("{}/{}/{}", draft, python_tree::libraries, name);
      const std::string target = formatted("../{}/{}", python_tree::spare_libraries, name);
      if (!make_folders(parent_folder(path), 0700) ||
          ::symlink(target.c_str(), path.c_str()) != 0) {
        throw_errno("cannot write " + path);
      }
    }
    // Jobs that run in a damaged copy go on with this one, and keep their lock.
    static_cast<void>(::link((folder_ + use_lock).c_str(), (draft + use_lock).c_str()) == 0);
    const FileLock finished(draft + use_lock);
    const std::string damaged = formatted("{}.{}", folder_, random_hex(4));
    std::rename(folder_.c_str(), damaged.c_str());
    if (std::rename(draft.c_str(), folder_.c_str()) != 0) throw_errno("cannot write " + folder_);
    remove_tree(damaged);
  } catch (const Error&) {
    remove_tree(draft);
    throw;
  }
}

bool HostEnvironment::place(const FileEntry& entry, const std::string& path) const {
  if (S_ISDIR(entry.mode)) return ::mkdir(path.c_str(), 0755) == 0;
  if (S_ISLNK(entry.mode)) return ::symlink(entry.digest.c_str(), path.c_str()) == 0;
  if (entry.traits == 0) return store_.link_out(entry, path);
  const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  return file && write_all(file.get(), rewrite(entry)) && seal(file.get(), entry);
}

std::string HostEnvironment::rewrite(const FileEntry& entry) const {
  auto content = read_file(store_.object_path(entry.digest), relocated_bytes_max);
  if (!content) throw_errno("cannot read " + store_.object_path(entry.digest));
  Moves all = moves();
  if ((entry.traits & FileEntry::names_project) != 0) all.insert(project_.begin(), project_.end());
  std::string text = relocate(std::move(*content), all);
  if (entry.path == "env/pyvenv.cfg") return with_home(text, folder_ + "/base/bin");
  mend_interpreter_line(text, folder_ + "/env/bin");
  return text;
}

void HostEnvironment::use() {
  in_use_.emplace(folder_ + "/" + environment_lock_name).take(FileLock::Kind::shared);
  ::futimens(in_use_->descriptor(), nullptr);
  manifest_ = Manifest();
}

Moves HostEnvironment::moves() const {
  Moves moves = shipment_.old_folders;
  for (auto& [old_folder, place] : moves) place = formatted("{}/{}", folder_, place);
  return moves;
}

void HostEnvironment::activate(Environment& environment) const {
  const auto path_of = [this](const char* top) { return formatted("{}/{}", folder_, top); };
  for (const char* name : {"PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"}) environment.erase(name);
  environment[shipment_.is_conda ? "CONDA_PREFIX" : "VIRTUAL_ENV"] = path_of("env");
  prepend(environment, "PATH", path_of("env/bin"));
  if (is_folder(path_of(python_tree::libraries))) {
    prepend(environment, "LD_LIBRARY_PATH", path_of(python_tree::libraries));
  }
  if (shipment_.is_conda) return;
  // The interpreter looks where its own distribution keeps the roots, which this one may not.
  const std::string roots =
      find_system_certificates().value_or(path_of(python_tree::spare_certificates));
  if (is_regular_file(roots)) environment.try_emplace("SSL_CERT_FILE", roots);
  if (!is_regular_file(formatted("{}/UTC", python_tree::system_time_zones))) {
    environment.try_emplace("PYTHONTZPATH", path_of(python_tree::spare_time_zones));
  }
}

}  // namespace trun
