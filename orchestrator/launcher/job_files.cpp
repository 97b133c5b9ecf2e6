#include "orchestrator/launcher/job_files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/copied_data.hpp"
#include "orchestrator/files/project.hpp"
#include "orchestrator/files/python_offer.hpp"
#include "orchestrator/files/python_tree.hpp"
#include "orchestrator/files/tree.hpp"
#include "orchestrator/job/checkpoints/file_kinds.hpp"
#include "orchestrator/output/transfer_bar.hpp"

namespace trun {
namespace {

void check_file_options(const JobSpec& spec, const FileOptions& options) {
  if (!spec.workdir.empty() && (options.sync || !options.copies.empty())) {
    throw UsageError(formatted("--workdir copies nothing, so it cannot go with {}; choose one",
                               options.sync ? "--sync" : "--copy"));
  }
}

/// Returns the environment's path in the project, or nothing if it lies elsewhere.
std::string add_python(JobSpec& spec, const FileOptions& options, OfferedFiles& offered) {
  const auto folder = find_python_environment(spec.command);
  if (!folder) {
    throw UsageError("--sync-python finds no virtual or conda environment",
                     "activate one, or let each host build its own with --setup");
  }
  TerminalBar bar("reading " + printable(*folder), options.shows_progress);
  PythonOffer offer = offer_python(*folder, spec.project, offered,
                                   [&](const StageProgress& progress) { bar.show(progress); });
  for (const std::string& editable : offer.editables_left_behind) {
    spec.notes.push_back(formatted(
        "the editable install of {} lies outside this folder, so hosts need it at that path; "
        "install it without -e to send it",
        printable(editable)));
  }
  if (offer.has_cpu_only_torch)
    spec.cpu_only_torch =
        options.sync_python ? CpuOnlyTorch::sent_on_request : CpuOnlyTorch::sent_unasked;
  offer.needs.is_optional = !options.sync_python;
  spec.python = std::move(offer.needs);
  spec.stage.python = std::move(offer.shipment);
  const std::string real = real_path(*folder);
  const bool is_inside = is_within(parent_folder(real), spec.project.folder);
  return is_inside ? real.substr(spec.project.folder.size() + 1) : "";
}

/// The command's own files go along even if they are ignored.
Manifest list_project(const Project& project, const std::set<std::string>& left_out) {
  Manifest files = project.sync ? scan_tree(project, left_out) : Manifest();
  for (const ProjectFile& named : project.files) {
    const auto holds = [&](const std::string& path) { return is_within(named.path, path); };
    if (std::ranges::count(files, named.path, &FileEntry::path) == 0 &&
        std::ranges::none_of(left_out, holds)) {
      files.push_back({named.path, named.mode, named.size, named.size, 0, named.digest});
    }
  }
  return files;
}

std::string checkpoints_in_project(const JobSpec& spec) {
  const std::filesystem::path project = spec.project.folder;
  return (project / spec.checkpoints.value().folder / "")
      .lexically_normal()
      .parent_path()
      .lexically_relative(project);
}

Shipment add_resumed_folder(CheckpointSpec& checkpoints, const FileOptions& options,
                            OfferedFiles& offered) {
  const std::string folder = real_path(checkpoints.resumed_folder);
  Listing listing(Listing::OuterLinks::kept);
  listing.add(folder, "",
              [](const std::string& path, const struct stat&) { return path == ".gitignore"; });
  TerminalBar bar("reading " + printable(checkpoints.resumed_folder), options.shows_progress);
  add_digests(listing,
              {.cache_name = "resumed-" + digest_of(folder).substr(0, 12),
               .show_progress = [&](const StageProgress& progress) { bar.show(progress); }});
  if (!listing.unreadable.empty())
    throw UsageError("--resume cannot read " + listing.unreadable.front());
  if (listing.entries.empty() || listing.entries.size() > checkpoint_entries_max) {
    throw UsageError(formatted("--resume needs a folder of 1 to {} entries, and {} has {}",
                               checkpoint_entries_max, quote(checkpoints.resumed_folder),
                               listing.entries.size()));
  }
  for (FileEntry& entry : listing.entries) {
    struct stat status{};
    if (entry.is_folder() && ::stat(source_of(listing.sources, entry.path).c_str(), &status) == 0) {
      entry.modified = nanoseconds_of(status.st_mtim);
    }
    if (entry.is_regular() && is_named_like_log(entry.path)) entry.traits = FileEntry::is_log;
  }
  checkpoints.resumed_files = listing.entries;
  return offered.add(checkpoint_shipment, std::move(listing.entries), std::move(listing.sources));
}

void add_project(JobSpec& spec, const FileOptions& options, std::set<std::string> left_out,
                 OfferedFiles& offered) {
  Project& project = spec.project;
  const Sources copies = place_copies(options.copies, project);
  for (const auto& [place, source] : copies) left_out.insert(place);
  if (spec.checkpoints) {
    const std::string place = checkpoints_in_project(spec);
    const auto overlaps = [&](const auto& copy) {
      return is_within(copy.first, place) || is_within(place, copy.first);
    };
    if (std::ranges::any_of(copies, overlaps)) {
      throw UsageError("--copy cannot send the folder of --checkpoints; give it to --resume");
    }
    left_out.insert(place);
  }
  // This machine's environment would be in the way of the one that the command makes.
  if (!spec.setup.empty()) left_out.insert(".venv");
  const std::string name = "project-" + project.work_folder;
  spec.stage.project = offered.add(name, list_project(project, left_out), {{"", project.folder}});
  if ((project.sync || spec.restarts.most > 0) && !spec.dry_run && spec.launch == Launch::here &&
      !home_folder().empty()) {
    offered.take_snapshot(name, Store(data_folder(current_environment())));
  }
  project.has_data = !copies.empty();
  if (project.has_data) {
    TerminalBar bar("reading the files to copy", options.shows_progress);
    spec.stage.data = offer_copies(copies, project, offered,
                                   [&](const StageProgress& progress) { bar.show(progress); });
  }
  const bool runs_own_code = !project.files.empty() || std::ranges::count(spec.command, "-m") > 0;
  if (!project.sync && !project.has_data && runs_own_code) project.code = list_nearby_code(project);
}

std::string describe_size(const Manifest& files) {
  std::uint64_t bytes = 0;
  for (const FileEntry& file : files) bytes += file.size;
  const auto count =
      std::ranges::count_if(files, [](const auto& each) { return !S_ISDIR(each.mode); });
  return formatted("{}, {}", count_of(static_cast<std::uint64_t>(count), "file"),
                   format_bytes(bytes));
}

}  // namespace

void describe_files(JobSpec& spec, const FileOptions& options) {
  check_file_options(spec, options);
  const std::vector<Host>& hosts = spec.host_list.hosts;
  const auto remote = std::ranges::count(hosts, false, &Host::is_local);
  const bool is_submitted = spec.launch != Launch::here;
  const bool may_copy = spec.workdir.empty() && std::ranges::any_of(hosts, [&](const Host& host) {
                          return (!host.is_local || is_submitted) && host.workdir.empty();
                        });
  const bool sends_python =
      remote > 0 &&
      (options.sync_python || (options.offers_python && find_python_environment(spec.command)));
  spec.project.sync = options.sync;
  spec.project.has_data = !options.copies.empty();
  const auto offered = std::make_shared<OfferedFiles>();
  spec.offered = offered;
  if (spec.checkpoints && !spec.checkpoints->resumed_folder.empty()) {
    spec.stage.resumed = add_resumed_folder(*spec.checkpoints, options, *offered);
  }
  if (spec.command.empty() || (!may_copy && !sends_python)) return;

  spec.project = describe_project(spec.project.folder,
                                  may_copy ? spec.command : std::vector<std::string>{"trun"});
  spec.project.sync = options.sync;
  std::set<std::string> left_out;
  if (is_submitted) {
    const std::string& shared = spec.project.work_folder;
    spec.project.own_folder = shared.substr(0, shared.rfind('-') + 1) + spec.id;
    // On this machine, the job runs in the environment where it is.
    const std::string own = real_path(find_python_environment(spec.command).value_or(""));
    if (is_within(parent_folder(own), spec.project.folder))
      left_out.insert(own.substr(spec.project.folder.size() + 1));
  }
  if (sends_python) {
    const std::string place = add_python(spec, options, *offered);
    left_out.insert(place);
    std::erase_if(spec.project.files,
                  [&](const auto& file) { return is_within(file.path, place); });
    if (spec.stage.python->installs_project && may_copy &&
        !std::exchange(spec.project.sync, true)) {
      spec.notes.emplace_back(
          "this folder is installed as editable, so it goes along as with --sync");
    }
  }
  if (may_copy) add_project(spec, options, std::move(left_out), *offered);
  spec.passes_files = remote > 1 && offered->total_bytes() > direct_bytes_max;
}

std::string list_files(const JobSpec& spec) {
  const Stage& stage = spec.stage;
  std::string text;
  if (stage.project && spec.project.sync) {
    const Manifest& files = spec.offered->manifest(stage.project->name);
    text += formatted("\n--sync sends {}:\n", describe_size(files));
    for (const FileEntry& file : files) {
      if (!S_ISDIR(file.mode)) text += formatted("  {}\n", printable(file.path, 1000));
    }
  }
  if (stage.data) {
    text +=
        formatted("\n--copy sends {}\n", describe_size(spec.offered->manifest(stage.data->name)));
  }
  if (stage.python) {
    text += formatted("\n--sync-python sends {}: {}\n", printable(spec.python.value().folder, 1000),
                      describe_size(spec.offered->manifest(stage.python->tree.name)));
  }
  return text;
}

}  // namespace trun
