#include "orchestrator/files/store_cleaning.hpp"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/generation_store.hpp"
#include "orchestrator/files/host_environment.hpp"

namespace trun {
namespace {

/// Removes a tree, and counts the space that this frees.
void remove_counted(const std::string& path, StoreCleaned& cleaned) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode)) {
    for (const std::string& name : list_folder(path))
      remove_counted(formatted("{}/{}", path, name), cleaned);
    ::rmdir(path.c_str());
  } else if (::unlink(path.c_str()) == 0 && status.st_nlink == 1) {
    cleaned.bytes += static_cast<std::uint64_t>(std::min(status.st_size, status.st_blocks * 512));
  }
}

void remove_old_environments(const Store& store, Duration older_than, StoreCleaned& cleaned) {
  for (const std::string& name : list_folder(store.environments_folder())) {
    const std::string folder = store.environments_folder() + "/" + name;
    const std::string use_lock = folder + "/" + environment_lock_name;
    // Without its lock, it was never finished.
    if (struct stat status{}; ::lstat(use_lock.c_str(), &status) == 0) {
      const Duration age = duration_of_seconds(wall_time() - static_cast<double>(status.st_mtime));
      if (age < older_than || !FileLock(use_lock).try_take(FileLock::Kind::exclusive)) continue;
      ::unlink(use_lock.c_str());
      ++cleaned.environments;
    }
    remove_counted(folder, cleaned);
  }
}

std::set<std::string> pinned_digests(const Store& store) {
  std::set<std::string> digests;
  for (const std::string& name : list_folder(store.pins_folder())) {
    const std::string path = store.pins_folder() + "/" + name;
    const FileLock pin(path);
    if (pin.try_take(FileLock::Kind::exclusive)) {
      ::unlink(path.c_str());
      continue;
    }
    for (FileEntry& file :
         decode_manifest(read_all(pin.descriptor(), manifest_bytes_max).value_or(""))) {
      digests.insert(std::move(file.digest));
    }
  }
  return digests;
}

void remove_unused_objects(const Store& store, StoreCleaned& cleaned) {
  const std::set<std::string> pinned = pinned_digests(store);
  const std::string objects = store.folder() + "/objects/";
  for (const std::string& start : list_folder(objects)) {
    for (const std::string& digest : list_folder(objects + start)) {
      const std::string path = store.object_path(digest);
      struct stat status{};
      if (pinned.contains(digest) || ::lstat(path.c_str(), &status) != 0 || status.st_nlink > 1) {
        continue;
      }
      remove_counted(path, cleaned);
      ++cleaned.files;
    }
    ::rmdir((objects + start).c_str());
  }
}

}  // namespace

StoreCleaned clean_store(const Environment& environment, Duration older_than) {
  StoreCleaned cleaned;
  try {
    const Store store(data_folder(environment));
    trim_generations(data_folder(environment), cleaned);
    if (!is_folder(store.folder())) return cleaned;
    const FileLock lock(store.cleaning_lock());
    if (!lock.try_take(FileLock::Kind::exclusive)) {
      return {.obstacle = "a job is fetching files, so try again later"};
    }
    remove_old_environments(store, older_than, cleaned);
    remove_counted(store.partial_folder(""), cleaned);
    remove_counted(store.shipment_lock(""), cleaned);
    for (const std::string& name : list_folder(store.ready_folder())) {
      const std::string path = store.ready_folder() + "/" + name;
      if (FileLock(path).try_take(FileLock::Kind::exclusive)) ::unlink(path.c_str());
    }
    remove_unused_objects(store, cleaned);
  } catch (const Error& error) {
    cleaned.obstacle = error.text();
  }
  return cleaned;
}

StoreCleaned remove_job(const Environment& environment, const std::string& job,
                        const std::string& own_folder) try {
  StoreCleaned cleaned;
  const std::string checkpoints = checkpoints_of_job(data_folder(environment), job);
  for (const std::string& name : list_folder(checkpoints)) {
    if (parse_unsigned(name) &&
        !FileLock(formatted("{}/{}/lock", checkpoints, name)).try_take(FileLock::Kind::exclusive)) {
      return {.obstacle = "the job is still running"};
    }
  }
  remove_counted(checkpoints, cleaned);
  if (own_folder.ends_with("-" + job) && !contains(own_folder, "/")) {
    remove_counted(formatted("{}/projects/{}", data_folder(environment), own_folder), cleaned);
  }
  return cleaned;
} catch (const Error& error) {
  return {.obstacle = error.text()};
}

std::string describe(const StoreCleaned& cleaned) {
  if (!cleaned.obstacle.empty()) return "stored files stay: " + printable(cleaned.obstacle, 400);
  return formatted("removed {} and {} ({})", count_of(cleaned.environments, "Python environment"),
                   count_of(cleaned.files, "stored file"), format_bytes(cleaned.bytes));
}

}  // namespace trun
