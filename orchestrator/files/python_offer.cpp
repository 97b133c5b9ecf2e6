#include "orchestrator/files/python_offer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/python_tree.hpp"
#include "orchestrator/files/relocation.hpp"
#include "orchestrator/files/shared_libraries.hpp"

namespace trun {
namespace {

// What is found in a file is one number: its traits, and above them the glibc that it needs.
constexpr int glibc_shift = 8;

/// Tells whether an installer would put the path of an editable project in such a file.
bool may_name_project(const std::string& path) {
  const std::string_view name = split(path, '/').back();
  return parent_folder(path).ends_with("/site-packages") &&
         (name.ends_with(".pth") || name.ends_with(".egg-link") || contains(name, "editable"));
}

std::uint32_t examine_file(const PythonTree& tree, const Project& project, const FileEntry& file,
                           const std::string& source) {
  // Python corrects the path in a .pyc file when it loads one.
  if (file.path.ends_with(".pyc") || file.path.starts_with("spare/")) return 0;
  // A compiler's sysroot holds a glibc of its own, which never runs.
  std::uint32_t finding =
      contains(file.path, "/sysroot/") ? 0 : read_library_needs(source).glibc_minor << glibc_shift;
  if (file.size > relocated_bytes_max) return finding;
  const std::string content = read_file(source, relocated_bytes_max).value_or("");
  const auto is_named = [&](const auto& move) { return names_folder(content, move.first); };
  if (file.path == "env/pyvenv.cfg" || std::ranges::any_of(tree.old_folders, is_named)) {
    finding |= FileEntry::names_folder;
  }
  if (!may_name_project(file.path)) return finding;
  // The environment may itself lie in the project's folder.
  const std::string rest = relocate(content, tree.old_folders);
  for (const auto& [folder, place] : project.places) {
    if (place.empty() && names_folder(rest, folder)) finding |= FileEntry::names_project;
  }
  return finding;
}

/// PyTorch's version.py has lines like "cuda: Optional[str] = None".
bool is_cpu_only(const std::string& version_file) {
  const std::string text = read_file(version_file, relocated_bytes_max).value_or("");
  return !text.empty() && std::ranges::none_of(split(text, '\n'), [](std::string_view line) {
    return (line.starts_with("cuda") || line.starts_with("hip")) && !trim(line).ends_with("None");
  });
}

/// Returns the folder from which a package was installed as editable, by PEP 610.
std::optional<std::string> editable_folder(const std::string& record_file) {
  using nlohmann::json;
  const json record =
      json::parse(read_file(record_file, relocated_bytes_max).value_or(""), nullptr, false);
  const json::json_pointer editable("/dir_info/editable");
  constexpr std::string_view scheme = "file://";
  if (!record.contains(editable) || record.at(editable) != true || !record.contains("url") ||
      !record.at("url").is_string()) {
    return std::nullopt;
  }
  const auto url = record.at("url").get<std::string>();
  return url.starts_with(scheme) ? std::optional(url.substr(scheme.size())) : std::nullopt;
}

}  // namespace

PythonOffer offer_python(const std::string& folder, const Project& project, OfferedFiles& offered,
                         const ShowProgress& show_progress) {
  PythonTree tree = list_python_environment(folder);
  Listing& listing = tree.listing;
  const std::string name = "python-" + digest_of(machine_name() + ":" + folder).substr(0, 12);
  const std::vector<std::uint32_t> findings = add_digests(
      listing,
      {.cache_name = formatted("{}-{}", name,
                               digest_of(encode(tree.old_folders) + project.folder).substr(0, 8)),
       .examine =
           [&](const FileEntry& file, const std::string& source) {
             return examine_file(tree, project, file, source);
           },
       .show_progress = show_progress});
  if (!listing.unreadable.empty()) {
    throw UsageError("--sync-python cannot read " + listing.unreadable.front());
  }

  PythonOffer offer;
  offer.needs.folder = folder;
  offer.shipment = {.is_conda = tree.is_conda, .old_folders = tree.old_folders};
  for (std::size_t at = 0; at < findings.size(); ++at) {
    FileEntry& file = listing.entries[at];
    file.traits = static_cast<std::uint8_t>(findings[at]);
    if ((file.traits & FileEntry::names_project) != 0) offer.shipment.installs_project = true;
    const auto source = [&] { return source_of(listing.sources, file.path); };
    if (const std::uint32_t minor = findings[at] >> glibc_shift; minor > offer.needs.glibc_minor) {
      offer.needs.glibc_minor = minor;
      offer.needs.glibc_file = source();
    }
    if (file.path.ends_with("-packages/torch/version.py")) {
      offer.has_cpu_only_torch = is_cpu_only(source());
    } else if (file.path.ends_with(".dist-info/direct_url.json")) {
      const auto editable = editable_folder(source());
      if (editable && is_folder(*editable) && !is_within(real_path(*editable), project.folder)) {
        offer.editables_left_behind.push_back(*editable);
      }
    }
  }
  offer.shipment.tree = offered.add(name, std::move(listing.entries), std::move(listing.sources));
  return offer;
}

}  // namespace trun
