#include "orchestrator/files/copied_data.hpp"

#include <cerrno>
#include <filesystem>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/relocation.hpp"

namespace trun {

Sources place_copies(const std::vector<std::string>& paths, Project& project) {
  namespace fs = std::filesystem;
  const Moves own_folder = project.places;
  Sources copies;
  for (const std::string& given : paths) {
    std::string path = (fs::path(project.folder) / given).lexically_normal();
    if (path.ends_with('/')) path.pop_back();
    if (struct stat status{}; given.empty() || ::stat(given.c_str(), &status) != 0) {
      throw UsageError(formatted("--copy cannot find {}: {}", quote(given), errno_text(errno)));
    }
    if (is_within(project.folder, real_path(given))) {
      throw UsageError(
          formatted("--copy {} would hold this folder; name the data in it, and send "
                    "the code with --sync",
                    quote(given)));
    }
    const auto inside = moved_path(path, own_folder);
    const std::string place = inside ? inside->substr(1) : fs::path(path).filename().string();
    const auto [earlier, is_new] = copies.emplace(place, path);
    const std::string rival = is_new ? project.folder + "/" + place : earlier->second;
    if (fs::exists(rival) && real_path(rival) != real_path(path)) {
      throw UsageError(formatted("--copy {} and {} would both be {} on the hosts", quote(given),
                                 quote(rival), quote(place)),
                       "make a link of another name in this folder, and copy that");
    }
    if (!inside) project.places[path] = "/" + place;
    if (!inside && given.starts_with("..")) {
      project.places[fs::path(given + "/").lexically_normal().parent_path()] = "/" + place;
    }
  }
  // A path inside another is sent with it.
  std::erase_if(copies, [&](const auto& copy) {
    return std::ranges::any_of(copies, [&](const auto& other) {
      return other.first != copy.first && is_within(copy.first, other.first);
    });
  });
  return copies;
}

Shipment offer_copies(const Sources& copies, const Project& project, OfferedFiles& offered,
                      const ShowProgress& show_progress) {
  Listing listing(Listing::OuterLinks::followed);
  for (const auto& [place, source] : copies) listing.add(source, place);
  const std::string name = "data-" + project.work_folder;
  add_digests(listing, {.cache_name = name, .show_progress = show_progress});
  if (!listing.unreadable.empty()) {
    throw UsageError("--copy cannot read " + listing.unreadable.front());
  }
  for (FileEntry& entry : listing.entries) entry.traits = FileEntry::is_linked;
  return offered.add(name, std::move(listing.entries), std::move(listing.sources));
}

}  // namespace trun
