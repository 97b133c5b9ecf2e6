#include "orchestrator/agent/checkpoints/checkpoint_keeper.hpp"

#include <filesystem>

#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// Beyond their grace, ranks end within this time of their agent's death.
constexpr Duration keeper_margin = 2s;

std::string place_folder(const std::string& job_folder, const std::string& given) {
  const std::filesystem::path named =
      given.starts_with("~/") ? home_folder() + given.substr(1) : given;
  return parent_folder((job_folder / named / "").lexically_normal());
}

}  // namespace

bool AgentThreads::stop() {
  bool are_idle = true;
  for (BackgroundThread* thread : {&preparing, &serving, &watching, &keeping}) {
    are_idle = thread->stop() && are_idle;
  }
  return are_idle;
}

struct CheckpointKeeper::Disk {
  Disk(const std::string& data, const std::string& path, const Survey& survey, WallTime job_began)
      : generations(data, survey.job_id, survey.host),
        folder(path, survey.job_id, generations),
        record(data, path),
        job(survey.job_id),
        began(job_began),
        margin(survey.orphan_grace + keeper_margin) {}

  void note_use() {
    const std::scoped_lock lock(record_mutex);
    record.note_use(job, began, margin);
  }

  GenerationStore generations;
  CheckpointFolder folder;  ///< Only the watching thread uses this.
  std::mutex record_mutex;
  FolderRecord record;
  std::string job;
  WallTime began;
  Duration margin;
};

CheckpointKeeper::CheckpointKeeper(EventLoop& loop, AgentThreads& threads, Survey survey,
                                   const Environment& environment, const std::string& job_folder,
                                   std::vector<InterfaceAddress> addresses, JoinCheckpoints order,
                                   ContentRoutes::Send send)
    : loop_(loop), threads_(threads), survey_(std::move(survey)), send_(std::move(send)) {
  using Result = std::pair<CheckpointsJoined, std::shared_ptr<Disk>>;
  const auto join = [survey = survey_, environment, job_folder,
                     order = std::move(order)]() -> Result {
    try {
      const std::string data = data_folder(environment);
      const auto disk = std::make_shared<Disk>(data, place_folder(job_folder, order.folder), survey,
                                               order.job_began);
      const FolderRecord::LastJob last = disk->record.read();
      CheckpointsJoined joined{.disk = disk->generations.disk(),
                               .data_folder = data,
                               .last_job_began = last.began,
                               .has_changed_since = last.has_changed_since};
      const std::string& earlier = order.earlier_job.empty() ? last.id : order.earlier_job;
      if (!earlier.empty()) joined.earlier = read_generations(data, earlier);
      return {std::move(joined), disk};
    } catch (const Error& error) {
      return {{error}, nullptr};
    }
  };
  threads_.watching.run(join, [this, addresses = std::move(addresses)](Result result) {
    disk_ = std::move(result.second);
    if (disk_) {
      routes_.emplace(loop_, threads_.serving, survey_, disk_->generations.store(), addresses,
                      send_);
      result.first.ports = routes_->ports();
    }
    send_(std::move(result.first));
  });
}

std::shared_ptr<CheckpointKeeper::Disk> CheckpointKeeper::disk() const {
  if (!disk_) throw ProtocolError("a checkpoint for a host that cannot keep any");
  return disk_;
}

void CheckpointKeeper::receive(LookAtFolder order) {
  const auto clock = std::chrono::system_clock::now().time_since_epoch();
  threads_.watching.run(
      [disk = disk(), order, clock] {
        const Instant began = Clock::now();
        FolderView view;
        try {
          view = disk->folder.look(order);
          view.took = elapsed(began, Clock::now());
          disk->note_use();
        } catch (const Error& error) {
          view.problem = error;
        }
        view.serial = order.serial;
        view.clock = std::chrono::nanoseconds(clock).count();
        return view;
      },
      send_);
}

void CheckpointKeeper::receive(CaptureFiles order) {
  threads_.watching.run(
      [disk = disk(), order = std::move(order)] {
        FilesCaptured captured;
        try {
          captured = disk->folder.capture(order);
        } catch (const Error& error) {
          captured.problem = error;
        }
        captured.serial = order.serial;
        return captured;
      },
      send_);
}

Holding CheckpointKeeper::hold(Disk& disk, std::uint64_t serial,
                               const std::function<void(Holding&)>& work) {
  Holding holding{serial};
  try {
    work(holding);
  } catch (const Error& error) {
    holding.problem = error;
  }
  holding.has = disk.generations.holding();
  return holding;
}

void CheckpointKeeper::receive(AnnounceGeneration order) {
  const std::shared_ptr<Disk> kept = disk();
  collecting_ = 0;
  routes_.value().close();
  threads_.keeping.run(
      [kept, order = std::move(order)] {
        return hold(*kept, order.serial, [&](Holding&) {
          kept->generations.announce(order.generation, order.earlier_job);
        });
      },
      send_);
}

void CheckpointKeeper::receive(CollectContent order) {
  collecting_ = order.serial;
  collect_next(order.serial, {order.sources.begin(), order.sources.end()});
}

void CheckpointKeeper::collect_next(std::uint64_t serial, std::deque<ContentSource> sources) {
  const std::shared_ptr<Disk> kept = disk();
  if (serial != collecting_) return;
  if (sources.empty()) {
    routes_.value().close();
    threads_.keeping.run(
        [kept, serial] { return hold(*kept, serial, [&](Holding&) { kept->generations.sync(); }); },
        send_);
    return;
  }
  const ContentSource source = std::move(sources.front());
  sources.pop_front();
  const auto fetch = [kept, indexes = source.files](const ContentLink& link) {
    const std::shared_ptr<const Generation> generation = kept->generations.announced();
    FileList files;
    for (const std::uint32_t index : indexes) {
      if (index < generation->files.size()) files.push_back(&generation->files[index]);
    }
    const Store& store = kept->generations.store();
    ContentReceiver receiver(store, checkpoint_shipment, [](std::uint64_t /*bytes*/) {});
    // The job's next save must still have room.
    store.require_room(2 * receiver.room_for(files), files.size());
    static_cast<void>(receiver.fetch(link, receiver.fetch(link, files, false), true));
  };
  const auto go_on = [this, serial, sources = std::move(sources)](const Holding& holding) {
    if (holding.problem) {
      send_(holding);
    } else {
      collect_next(serial, sources);
    }
  };
  routes_.value().open(source, [this, kept, serial, fetch, go_on](const ContentLink& link) {
    threads_.keeping.run(
        [kept, serial, fetch, link] { return hold(*kept, serial, [&](Holding&) { fetch(link); }); },
        go_on);
  });
}

void CheckpointKeeper::receive(CommitGeneration order) {
  threads_.keeping.run(
      [kept = disk(), order = std::move(order)] {
        return hold(*kept, order.serial, [&](Holding&) {
          kept->generations.commit(order.kept);
          kept->note_use();
        });
      },
      send_);
}

void CheckpointKeeper::receive(RestoreFolder order) {
  threads_.watching.run(
      [kept = disk(), order] {
        return hold(*kept, order.serial,
                    [&](Holding& holding) { holding.aside = kept->folder.restore(order.attempt); });
      },
      send_);
}

void CheckpointKeeper::receive(const Relayed& relayed) {
  if (routes_) routes_->receive(relayed);
}

void CheckpointKeeper::note_end() {
  if (!disk_) return;
  const std::scoped_lock lock(disk_->record_mutex);
  disk_->record.note_end();
}

}  // namespace trun
