#include "orchestrator/agent/staging/staged_host.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/ranks/program.hpp"
#include "orchestrator/files/output_listing.hpp"

namespace trun {
namespace {

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string move_search_path(std::string_view value, const Moves& moves) {
  std::vector<std::string> entries;
  for (const std::string_view entry : split(value, ':')) {
    const auto moved =
        entry.starts_with('/') ? moved_path(std::string(entry), moves) : std::nullopt;
    entries.push_back(moved && exists(*moved) ? *moved : std::string(entry));
  }
  return join(entries, ":");
}

/// An argument may be a path, or end in one after an equals sign.
std::string move_argument(const std::string& argument, const Moves& moves, const Moves& python) {
  const bool is_path = argument.starts_with('/') || argument.starts_with("..");
  const std::size_t start = is_path ? 0 : argument.find('=') + 1;
  const std::string path = argument.substr(start);
  const auto moved = moved_path(path, moves);
  const bool is_own_there = path.starts_with('/') && exists(path) && !moved_path(path, python);
  return moved && exists(*moved) && !is_own_there ? argument.substr(0, start) + *moved : argument;
}

}  // namespace

StagedHost::StagedHost(Survey survey, StartingPoint start, std::string incoming_folder)
    : survey_(std::move(survey)),
      start_(std::move(start)),
      incoming_folder_(std::move(incoming_folder)) {}

Store StagedHost::store() const { return Store(data_folder(base_environment(survey_))); }

Staged StagedHost::stage(const Stage& order, const StagingLinks& links) {
  Staged staged;
  was_ready_ = survey_.is_submitted && is_regular_file(ready_marker());
  // A host that joins again after a reboot was ready, but nothing holds its files there any more.
  if (survey_.is_submitted && (!was_ready_ || !order.holders.empty())) {
    for (const auto& shipment : {order.project, order.data, order.resumed}) {
      if (shipment) keep_in_store(*shipment, links);
    }
    if (survey_.python) keep_in_store(order.python.value().tree, links);
  }
  if (start_.needs_copy && !was_ready_) fill_work_folder(order, links, staged);
  if (survey_.python && !survey_.is_only_head) build_python(order.python.value(), links, staged);
  return staged;
}

std::string StagedHost::ready_marker() const {
  return formatted("{}/{}-{}", store().ready_folder(), survey_.job_id,
                   digest_of(survey_.host_name).substr(0, 8));
}

void StagedHost::keep_in_store(const Shipment& shipment, const StagingLinks& links) {
  ShipmentFetch source(links, store(), shipment);
  Manifest manifest = source.manifest();
  FileList files;
  for (const FileEntry& file : manifest) files.push_back(&file);
  source.fetch(files, Store::Check::seal);
  manifest.push_back(shipment.manifest);
  const FileLock& pin =
      pins_.emplace_back(formatted("{}/{}", store().pins_folder(), random_hex(8)));
  pin.take(FileLock::Kind::shared);
  if (!write_all(pin.descriptor(), encode_manifest(manifest))) {
    throw_errno("cannot write to " + store().folder());
  }
}

std::vector<int> StagedHost::locks() const {
  std::vector<int> descriptors;
  descriptors.reserve(pins_.size());
  for (const FileLock& pin : pins_) descriptors.push_back(pin.descriptor());
  if (python_) descriptors.push_back(python_->lock_descriptor());
  return descriptors;
}

void StagedHost::fill_work_folder(const Stage& order, const StagingLinks& links, Staged& staged) {
  const auto manifest_of = [&](const std::optional<Shipment>& shipment) {
    return shipment ? ShipmentFetch(links, store(), *shipment).manifest() : Manifest();
  };
  Manifest files = manifest_of(order.data);
  const Manifest code = manifest_of(order.project);
  files.insert(files.begin(), code.begin(), code.end());
  WorkFolder& folder = work_folder_.emplace(
      WorkFolder::Options{
          .folder = start_.folder,
          .incoming_folder = incoming_folder_,
          .whole_tree = survey_.project.sync,
          .job_id = survey_.job_id,
          .tell = [send = links.send](std::string text) { send(Busy{std::move(text)}); }},
      std::move(files));

  FileList copied;
  FileList linked;
  std::uint64_t copied_bytes = 0;
  for (const FileEntry* file : folder.wanted()) {
    const bool is_linked = (file->traits & FileEntry::is_linked) != 0;
    (is_linked ? linked : copied).push_back(file);
    if (!is_linked) copied_bytes += file->size;
  }
  std::optional<FileLock> no_cleaning;
  if (!folder.wanted().empty()) {
    no_cleaning.emplace(store().cleaning_lock()).take(FileLock::Kind::shared);
  }
  if (!copied.empty()) {
    ShipmentFetch(links, store(), order.project.value())
        .fetch(copied, Store::Check::content, copied_bytes);
  }
  if (!linked.empty()) {
    ShipmentFetch(links, store(), order.data.value())
        .fetch(linked, Store::Check::seal, copied_bytes);
  }
  staged = folder.commit(store());
}

void StagedHost::build_python(const PythonShipment& shipment, const StagingLinks& links,
                              Staged& staged) {
  ShipmentFetch source(links, store(), shipment.tree);
  HostEnvironment& python = python_.emplace(store(), shipment, source.manifest(), project_moves());
  std::string change = "unchanged";
  if (!python.is_intact()) {
    FileList files;
    std::uint64_t rewritten_bytes = 0;
    for (const FileEntry& file : python.manifest()) {
      files.push_back(&file);
      if (file.traits != 0) rewritten_bytes += file.size;
    }
    links.tell("checking its stored files");
    const std::uint64_t bytes = source.fetch(files, Store::Check::content, rewritten_bytes);
    change = survey_.is_submitted ? "new" : format_bytes(bytes) + " copied";
    links.tell("building the Python environment");
    python.build();
  }
  python.use();
  staged.notes.push_back(formatted("Python environment in {}/env ({})", python.folder(), change));
}

void StagedHost::begin_setup(const StagingLinks& links) {
  const std::string path =
      formatted("{}/setups/{}", store().folder(), digest_of(start_.folder).substr(0, 12));
  if (!setup_lock_.emplace(path).try_take(FileLock::Kind::exclusive)) {
    links.tell("waiting for another setup command in " + start_.folder);
    setup_lock_->take(FileLock::Kind::exclusive);
  }
  links.tell("running the setup command");
}

void StagedHost::finish() {
  if (survey_.is_submitted) pins_.emplace_back(ready_marker()).take(FileLock::Kind::shared);
  if (survey_.setup.empty()) return;
  setup_lock_.reset();
  if (is_regular_file(start_.folder + "/.venv/pyvenv.cfg")) own_venv_ = start_.folder + "/.venv";
  // By the time of its files, what the setup command wrote must not pass for the job's.
  await_file_clock();
}

Moves StagedHost::project_moves() const {
  Moves moves = survey_.project.places;
  for (auto& [folder, place] : moves) place.insert(0, start_.folder);
  return moves;
}

Moves StagedHost::moves() const {
  Moves all = python_ ? python_->moves() : Moves();
  if (start_.needs_copy) all.merge(project_moves());
  return all;
}

Environment StagedHost::environment() const {
  Survey moved = survey_;
  for (Variables* variables : {&moved.search_paths, &moved.variables, &moved.prepended}) {
    for (auto& [name, value] : *variables) {
      if (name.ends_with("PATH")) value = move_search_path(value, moves());
    }
  }
  Environment environment = base_environment(moved);
  if (python_) python_->activate(environment);
  if (!own_venv_.empty()) {
    environment["VIRTUAL_ENV"] = own_venv_;
    prepend(environment, "PATH", own_venv_ + "/bin");
  }
  return environment;
}

Command StagedHost::command() const {
  if (survey_.is_only_head) return {};
  std::vector<std::string> arguments = start_.command;
  const Moves python = python_ ? python_->moves() : Moves();
  // A program such as .venv/bin/python is named from the launch machine's folder.
  const std::filesystem::path folder = survey_.project.folder;
  const auto program = moved_path((folder / arguments.front()).lexically_normal(), python);
  if (program && contains(arguments.front(), "/")) arguments.front() = *program;
  for (std::string& argument : arguments) argument = move_argument(argument, moves(), python);
  return resolve_command(std::move(arguments), start_.folder, environment());
}

}  // namespace trun
