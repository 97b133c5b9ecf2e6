#include "orchestrator/files/generation_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::uint32_t generation_version = 1;

std::string generations_in(const std::string& host_folder) { return host_folder + "/generations"; }

std::vector<std::string> host_folders(const std::string& data_folder, const std::string& job) {
  const std::string top = checkpoints_of_job(data_folder, job);
  std::vector<std::string> folders;
  for (const std::string& name : list_folder(top)) {
    if (parse_unsigned(name)) folders.push_back(formatted("{}/{}", top, name));
  }
  return folders;
}

/// A file that is damaged, or of a later version, is passed over.
std::map<std::uint32_t, Generation> read_host_generations(const std::string& host_folder) {
  std::map<std::uint32_t, Generation> found;
  for (const std::string& name : list_folder(generations_in(host_folder))) {
    const auto bytes = read_file(generations_in(host_folder) + "/" + name, manifest_bytes_max);
    if (!bytes || !parse_unsigned(name)) continue;
    try {
      WireReader reader(*bytes);
      if (reader.read<std::uint32_t>() != generation_version) continue;
      auto generation = reader.read<Generation>();
      check_manifest(generation.files);
      found[generation.number] = std::move(generation);
    } catch (const ProtocolError&) {
      continue;
    }
  }
  return found;
}

std::set<std::string> digests_of(const Generation& generation) {
  std::set<std::string> digests;
  for (const FileEntry& file : generation.files) digests.insert(file.digest);
  return digests;
}

std::vector<std::string> unwanted_objects(const Store& store, const auto& is_wanted) {
  std::vector<std::string> paths;
  const std::string objects = store.folder() + "/objects/";
  for (const std::string& start : list_folder(objects)) {
    for (const std::string& digest : list_folder(objects + start)) {
      if (!is_wanted(digest)) paths.push_back(store.object_path(digest));
    }
  }
  return paths;
}

void trim_host_folder(const std::string& folder, StoreCleaned& cleaned) {
  const FileLock in_use(folder + "/lock");
  if (!in_use.try_take(FileLock::Kind::exclusive)) return;
  const std::map<std::uint32_t, Generation> generations = read_host_generations(folder);
  if (generations.size() != list_folder(generations_in(folder)).size()) return;
  std::set<std::string> kept;
  for (const auto& [number, generation] : generations) {
    if (number == generations.rbegin()->first) {
      kept = digests_of(generation);
    } else {
      ::unlink(formatted("{}/{}", generations_in(folder), number).c_str());
    }
  }
  const Store store(folder);
  remove_tree(store.partial_folder(""));
  for (const std::string& path :
       unwanted_objects(store, [&](const std::string& digest) { return kept.contains(digest); })) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0 || ::unlink(path.c_str()) != 0) continue;
    ++cleaned.files;
    if (status.st_nlink == 1) cleaned.bytes += static_cast<std::uint64_t>(status.st_size);
  }
}

}  // namespace

std::string checkpoints_of_job(const std::string& data_folder, const std::string& job) {
  check_stays_inside(job);
  return formatted("{}/checkpoints-v1/{}", data_folder, job);
}

std::vector<Generation> read_generations(const std::string& data_folder, const std::string& job) {
  std::map<std::uint32_t, Generation> by_number;
  for (const std::string& folder : host_folders(data_folder, job)) {
    by_number.merge(read_host_generations(folder));
  }
  std::vector<Generation> generations;
  generations.reserve(by_number.size());
  for (auto& [number, generation] : by_number) generations.push_back(std::move(generation));
  return generations;
}

std::optional<std::string> find_content(const std::string& data_folder, const std::string& job,
                                        const FileEntry& file) {
  for (const std::string& folder : host_folders(data_folder, job)) {
    const Store store(folder);
    if (store.has(file, Store::Check::seal)) return store.object_path(file.digest);
  }
  return std::nullopt;
}

void trim_generations(const std::string& data_folder, StoreCleaned& cleaned) {
  for (const std::string& job : list_folder(data_folder + "/checkpoints-v1")) {
    for (const std::string& folder : host_folders(data_folder, job))
      trim_host_folder(folder, cleaned);
  }
}

GenerationStore::GenerationStore(std::string data_folder, std::string job, HostIndex host)
    : data_folder_(std::move(data_folder)),
      job_(std::move(job)),
      folder_(formatted("{}/{}", checkpoints_of_job(data_folder_, job_), host)),
      store_(folder_),
      in_use_(folder_ + "/lock") {
  in_use_.take(FileLock::Kind::shared);
  // An earlier agent of this job may have been here.
  for (const auto& [number, generation] : read_host_generations(folder_)) {
    committed_[number] = digests_of(generation);
  }
}

// The first host to come makes the link, and all that see the same folder read it.
std::string GenerationStore::disk() const {
  const std::string path = parent_folder(folder_) + "/disk";
  std::string name = random_hex(8);
  if (::symlink(name.c_str(), path.c_str()) == 0) return name;
  if (errno != EEXIST || ::readlink(path.c_str(), name.data(), name.size()) < 0) {
    throw_errno("cannot write to " + parent_folder(folder_));
  }
  return name;
}

void GenerationStore::begin_capture(std::uint64_t serial,
                                    const std::vector<std::uint64_t>& still_needed) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(captures_, [&](const auto& capture) {
    return std::ranges::count(still_needed, capture.first) == 0;
  });
  captures_.try_emplace(serial);
  free_unused();
}

void GenerationStore::hold(const std::string& digest) {
  const std::scoped_lock lock(mutex_);
  captures_.rbegin()->second.insert(digest);
}

void GenerationStore::announce(Generation generation, const std::string& earlier_job) {
  {
    const std::scoped_lock lock(mutex_);
    announced_ = std::make_shared<const Generation>(std::move(generation));
  }
  const std::shared_ptr<const Generation> current = announced();
  check_manifest(current->files);
  for (const FileEntry& file : current->files) {
    if (!file.is_regular() || store_.has(file, Store::Check::seal)) continue;
    auto other = find_content(data_folder_, job_, file);
    if (!other && !earlier_job.empty()) other = find_content(data_folder_, earlier_job, file);
    const std::string path = store_.object_path(file.digest);
    if (other && make_folders(parent_folder(path), 0700) &&
        ::link(other->c_str(), path.c_str()) != 0) {
      static_cast<void>(store_.add_copy(*other, file));
    }
  }
}

std::shared_ptr<const Generation> GenerationStore::announced() const {
  const std::scoped_lock lock(mutex_);
  return announced_;
}

std::vector<std::uint8_t> GenerationStore::holding() const {
  const std::shared_ptr<const Generation> current = announced();
  std::vector<std::uint8_t> has;
  has.reserve(current->files.size());
  for (const FileEntry& file : current->files) {
    has.push_back(!file.is_regular() || store_.has(file, Store::Check::seal) ? 1 : 0);
  }
  return has;
}

void GenerationStore::sync() {
  const std::shared_ptr<const Generation> current = announced();
  std::set<std::string> folders{store_.folder() + "/objects", store_.folder(), folder_,
                                parent_folder(folder_), parent_folder(parent_folder(folder_))};
  for (const FileEntry& file : current->files) {
    if (!file.is_regular()) continue;
    const std::string path = store_.object_path(file.digest);
    const Descriptor object = open_file(path, O_RDONLY);
    if (!object) continue;
    folders.insert(parent_folder(path));
    if (::fsync(object.get()) == 0) continue;
    const std::string reason = errno_text(errno);
    ::unlink(path.c_str());
    throw Error(ErrorCode::system, formatted("cannot write to {}: {}", folder_, reason));
  }
  for (const std::string& folder : folders) sync_folder(folder);
}

void GenerationStore::commit(const std::vector<std::uint32_t>& kept) {
  const std::shared_ptr<const Generation> current = announced();
  if (current->number == 0) return;
  const auto path_of = [this](std::uint32_t number) {
    return formatted("{}/{}", generations_in(folder_), number);
  };
  if (!replace_file(path_of(current->number), encode(generation_version) + encode(*current),
                    Durability::on_disk)) {
    throw_errno("cannot write to " + folder_);
  }
  sync_folder(generations_in(folder_));
  const std::scoped_lock lock(mutex_);
  committed_[current->number] = digests_of(*current);
  std::erase_if(committed_, [&](const auto& each) {
    return std::ranges::count(kept, each.first) == 0 && ::unlink(path_of(each.first).c_str()) == 0;
  });
  remove_tree(store_.partial_folder(checkpoint_shipment));
  free_unused();
}

void GenerationStore::free_unused() {
  const std::set<std::string> coming = digests_of(*announced_);
  const auto is_wanted = [&](const std::string& digest) {
    const auto holds = [&](const auto& each) { return each.second.contains(digest); };
    return coming.contains(digest) || std::ranges::any_of(captures_, holds) ||
           std::ranges::any_of(committed_, holds);
  };
  for (const std::string& path : unwanted_objects(store_, is_wanted)) ::unlink(path.c_str());
}

}  // namespace trun
