#include "tests/sim/simulated_disk.hpp"

#include "base/text.hpp"
#include "tests/sim/world.hpp"

namespace trun::sim {
namespace {

constexpr std::uint32_t regular_file = 0100644;

std::uint32_t save_of(const std::string& digest) {
  return static_cast<std::uint32_t>(parse_unsigned(split(digest, '@').back()).value());
}

}  // namespace

SimulatedDisk::SimulatedDisk(World& world, HostIndex host)
    : world_(world), host_(host), skew_(std::chrono::nanoseconds(world.up_to(100s)).count()) {}

std::int64_t SimulatedDisk::clock() const {
  return world_.now().time_since_epoch().count() + skew_;
}

void SimulatedDisk::write(const std::string& path, std::uint32_t save, bool is_open) {
  folder_[path] = {formatted("{}{}@{}", path, is_open ? " torn" : "", save), clock(), is_open,
                   true};
}

std::uint32_t SimulatedDisk::save_in_folder() const {
  std::set<std::uint32_t> saves;
  for (const auto& [path, file] : folder_) {
    world_.require(!contains(file.digest, "torn"), "no torn file is restored");
    saves.insert(save_of(file.digest));
  }
  return saves.empty() ? 0 : *saves.rbegin();
}

std::optional<FromAgent> SimulatedDisk::answer(const ToAgent& message) {
  using Answer = std::optional<FromAgent>;
  const auto handlers = Overloaded{
      [&](const JoinCheckpoints&) -> Answer {
        return CheckpointsJoined{.disk = formatted("{}", host_)};
      },
      [&](const LookAtFolder& order) -> Answer { return look(order); },
      [&](const CaptureFiles& order) -> Answer { return capture(order); },
      [&](const AnnounceGeneration& order) -> Answer {
        announced_ = order.generation;
        return holding(order.serial);
      },
      [&](const CollectContent& order) -> Answer {
        collect(order);
        return holding(order.serial);
      },
      [&](const CommitGeneration& order) -> Answer {
        commit();
        return holding(order.serial);
      },
      [&](const RestoreFolder& order) -> Answer {
        folder_.clear();
        for (const FileEntry& file : announced_.files) {
          world_.require(store_.contains(file.digest), "a host has what it is to restore");
          folder_[file.path] = {file.digest, clock()};
        }
        return holding(order.serial);
      },
      [](const auto&) { return Answer(); },
  };
  return std::visit(handlers, message);
}

FolderView SimulatedDisk::look(const LookAtFolder& order) {
  FolderView view{.serial = order.serial, .clock = clock(), .has_read_restored = true};
  for (auto& [path, file] : folder_) {
    if (order.begins_attempt) file.is_written = false;
    view.files.push_back({{.path = path, .mode = regular_file, .size = 1, .modified = file.changed},
                          file.changed,
                          file.is_written,
                          file.is_open ? SeenFile::State::open : SeenFile::State::closed});
  }
  return view;
}

FilesCaptured SimulatedDisk::capture(const CaptureFiles& order) {
  FilesCaptured captured{order.serial};
  for (const SeenFile& seen : order.files) {
    const File& file = folder_.at(seen.entry.path);
    if (file.changed != seen.changed) return {.serial = order.serial, .has_changed = true};
    captured.files.emplace_back(seen.entry).digest = file.digest;
    store_.insert(file.digest);
  }
  return captured;
}

void SimulatedDisk::collect(const CollectContent& order) {
  for (const ContentSource& source : order.sources) {
    if (world_.one_in(20)) continue;  // The link breaks.
    for (const std::uint32_t file : source.files) {
      const std::string& digest = announced_.files.at(file).digest;
      world_.require(world_.disks.at(source.host.value()).store_.contains(digest),
                     "a source has its file");
      store_.insert(digest);
    }
  }
  synced_ = store_;
}

void SimulatedDisk::commit() {
  // The simulated ranks end without regard to their saves, which a real program would finish.
  if (world_.have_ranks_succeeded()) return;
  std::map<std::string, std::uint32_t> saves;
  for (const FileEntry& file : announced_.files) {
    saves[file.path] = save_of(file.digest);
    const auto is_synced = [&](const auto& disk) {
      return disk.second.synced_.contains(file.digest);
    };
    const auto copies = std::ranges::count_if(world_.disks, is_synced);
    world_.require(copies >= world_.copies_due, "a commit follows its copies");
    world_.require(!contains(file.digest, "torn"), "no torn file is committed");
  }
  if (saves.empty()) return;
  const std::uint32_t save = saves[".metadata"];
  world_.require(save > 0, "a generation has its marker");
  for (std::size_t shard = 0; save > 0 && shard < world_.shards_by_save.at(save); ++shard) {
    world_.require(saves[formatted("__{}_0.distcp", shard)] == save,
                   "a generation is one whole save");
  }
  world_.saves_by_generation[announced_.number] = save;
}

Holding SimulatedDisk::holding(std::uint64_t serial) const {
  Holding answer{serial};
  for (const FileEntry& file : announced_.files)
    answer.has.push_back(store_.contains(file.digest) ? 1 : 0);
  return answer;
}

}  // namespace trun::sim
