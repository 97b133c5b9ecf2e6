#include "orchestrator/files/output_listing.hpp"

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <thread>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/digest_cache.hpp"
#include "orchestrator/files/generation_store.hpp"
#include "orchestrator/files/ledger.hpp"

namespace trun {
namespace {

/// Tells whether a folder holds what tools keep for themselves, or what an earlier pull brought.
bool holds_no_results(const std::string& folder) {
  return folder.ends_with("/.git") || folder.ends_with("/__pycache__") ||
         folder.ends_with("/trun-results") || is_regular_file(folder + "/pyvenv.cfg") ||
         is_folder(folder + "/conda-meta") || is_regular_file(folder + "/.trun-pull/whole");
}

void add_written_files(const ListOutputs& request, Listing& listing, Outputs& outputs) {
  const Ledger copies(request.folder + "/" + ledger_name);
  const bool is_home = real_path(request.folder) == real_path(home_folder());
  const auto leave_out = [&](const std::string& path, const struct stat& status) {
    const std::string source = request.folder + "/" + path;
    if (is_home && path.starts_with('.')) return true;
    if (S_ISDIR(status.st_mode)) return holds_no_results(source);
    const std::int64_t changed = nanoseconds_of(status.st_ctim);
    if (changed < request.since) return true;
    const auto copied = copies.entries().find(path);
    if (copied != copies.entries().end() &&
        copies.look_at(path, source, status).digest == copied->second.digest) {
      return true;
    }
    if (changed >= request.until) ++outputs.later_files;
    return changed >= request.until;
  };
  if (request.folder == "/") {
    throw UsageError("the job ran in /; name the paths to fetch: trun pull JOB PATH");
  }
  if (!listing.add(request.folder, "", leave_out)) {
    throw_errno("cannot read the job's folder " + quote(request.folder));
  }
}

void add_named_paths(const ListOutputs& request, Listing& listing, Outputs& outputs) {
  for (const std::string& given : request.paths) {
    std::string source = (std::filesystem::path(request.folder) / given).lexically_normal();
    if (source.ends_with('/')) source.pop_back();
    const std::string top = is_within(source, request.folder)
                                ? source.substr(std::min(source.size(), request.folder.size() + 1))
                                : std::string(split(source, '/').back());
    if (listing.add(source, top)) outputs.paths_found.push_back(given);
  }
}

void add_generation(const ListOutputs& request, Listing& listing, Outputs& outputs) {
  std::vector<Generation> generations = read_generations(request.data_folder, request.job);
  if (generations.empty()) return;
  outputs.generation = generations.back().number;
  outputs.generation_files = std::move(generations.back().files);
  for (FileEntry file : outputs.generation_files) {
    const auto content =
        file.is_regular() ? find_content(request.data_folder, request.job, file) : std::nullopt;
    outputs.has.push_back(content || !file.is_regular() ? 1 : 0);
    if (!content) continue;
    file.path = ".trun-checkpoints/" + file.digest;
    listing.sources[file.path] = *content;
    listing.entries.push_back(std::move(file));
  }
}

}  // namespace

Outputs list_outputs(const ListOutputs& request, OfferedFiles& offered) try {
  Outputs outputs;
  Listing listing(Listing::OuterLinks::kept);
  if (request.paths.empty() && !request.folder.empty()) {
    add_written_files(request, listing, outputs);
  } else if (!request.folder.empty()) {
    add_named_paths(request, listing, outputs);
  }
  add_digests(listing,
              {"outputs-" + digest_of(encode(request.paths) + request.folder).substr(0, 12)});
  std::erase_if(listing.entries, [](const FileEntry& entry) { return entry.digest.empty(); });
  outputs.files = listing.entries;
  outputs.unreadable = std::move(listing.unreadable);
  if (!request.data_folder.empty()) add_generation(request, listing, outputs);
  offered.add(outputs_shipment, std::move(listing.entries), std::move(listing.sources));
  return outputs;
} catch (const Error& error) {
  return {.problem = error};
}

std::int64_t file_clock() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return nanoseconds_of(now);
}

// From Linux 6.13 on, a file may get the exact time, which the coarse clock trails by over a tick.
void await_file_clock() {
  constexpr int naps_max = 100;  // The clock may be set back meanwhile.
  timespec exact{};
  ::clock_gettime(CLOCK_REALTIME, &exact);
  for (int naps = 0; naps < naps_max && file_clock() <= nanoseconds_of(exact); ++naps) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace trun
