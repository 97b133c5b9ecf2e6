#include "orchestrator/pull/round.hpp"

#include <fcntl.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/output_listing.hpp"
#include "orchestrator/output/transfer_bar.hpp"

namespace trun {
namespace {

// A larger file that has grown is more likely a new checkpoint than a log.
constexpr std::uint64_t log_bytes_max = std::uint64_t{1} << 30;

/// Lets the transfer of a file that has grown begin where the old one ends.
void seed_with_old_file(const std::string& old_path, const std::string& partial_path) {
  const Descriptor old_file = open_file(old_path, O_RDONLY | O_NOFOLLOW);
  struct stat status{};
  if (!old_file || ::fstat(old_file.get(), &status) != 0) return;
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (size < chunk_bytes || size > log_bytes_max) return;
  make_folders(parent_folder(partial_path), 0700);
  const Descriptor partial = open_file(partial_path, O_WRONLY | O_CREAT | O_EXCL);
  if (partial) copy_content(old_file.get(), partial.get(), size);
}

class Round {
 public:
  Round(Destination& destination, const std::vector<HostOutputs>& hosts)
      : destination_(destination), hosts_(hosts), wanted_(hosts.size()) {}

  RoundResult run() {
    for (std::size_t at = 0; at < hosts_.size(); ++at) {
      plan(at, Destination::checkpoint_owner, hosts_[at].checkpoint_files);
    }
    for (std::size_t at = 0; at < hosts_.size(); ++at) plan(at, hosts_[at].host, hosts_[at].files);
    fetch();
    try {
      install();
    } catch (const Error&) {
      destination_.commit();
      throw;
    }
    result_.is_hidden_from_git = destination_.commit();
    return result_;
  }

 private:
  void plan(std::size_t host, const std::string& owner, const Manifest& files) {
    for (const FileEntry& file : files) {
      auto arrival = destination_.place(owner, file);
      if (!arrival) continue;
      arrivals_.push_back(*arrival);
      if (!S_ISREG(file.mode)) continue;
      const bool is_first_use = ++uses_[file.digest] == 1;
      if (!is_first_use || destination_.store().has(file, Store::Check::seal)) continue;
      wanted_[host].push_back(&file);
      progress_.total_bytes += file.data_bytes;
      if (arrival->may_have_grown) {
        seed_with_old_file(destination_.path_of(arrival->path), receiver().partial_path(file));
      }
    }
  }

  [[nodiscard]] ContentReceiver receiver(CountBytes count = {}) const {
    return {destination_.store(), outputs_shipment, std::move(count)};
  }

  void fetch() {
    std::uint64_t bytes = 0;
    for (const FileList& files : wanted_) bytes += receiver().room_for(files);
    if (const auto free = destination_.store().free_bytes(); bytes > free) {
      throw Error(ErrorCode::system,
                  formatted("no space left for the job's outputs: they need {}, and {} is free",
                            format_bytes(bytes), format_bytes(free)),
                  "name the paths that you need, or choose another disk with --to");
    }
    TerminalBar bar("pulling");
    std::mutex bar_mutex;
    const CountBytes count = [&](std::uint64_t more) {
      const std::scoped_lock lock(bar_mutex);
      progress_.done_bytes += more;
      bar.show(progress_);
    };
    std::vector<std::future<void>> transfers;
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
      if (wanted_[host].empty()) continue;
      transfers.push_back(std::async(std::launch::async, [&, host] {
        // The second try is for a file that was not the continuation of the old one.
        const FileList wrong = receiver(count).fetch(hosts_[host].link, wanted_[host], false);
        static_cast<void>(receiver(count).fetch(hosts_[host].link, wrong, true));
      }));
    }
    for (std::future<void>& transfer : transfers) transfer.get();
  }

  void install() {
    for (const Destination::Arrival& arrival : arrivals_) {
      const FileEntry& file = *arrival.file;
      if (S_ISREG(file.mode) && !destination_.store().has(file, Store::Check::seal)) {
        result_.missed.push_back(formatted("{}:{}", arrival.host, file.path));
        continue;
      }
      destination_.install(arrival, S_ISREG(file.mode) && --uses_.at(file.digest) == 0);
      ++result_.files;
      result_.bytes += file.size;
      if (arrival.path != file.path) result_.renamed.push_back(arrival.path);
    }
  }

  Destination& destination_;
  const std::vector<HostOutputs>& hosts_;
  std::vector<Destination::Arrival> arrivals_;
  std::map<std::string_view, std::size_t> uses_;
  std::vector<FileList> wanted_;
  StageProgress progress_;
  RoundResult result_;
};

}  // namespace

RoundResult pull_round(Destination& destination, const std::vector<HostOutputs>& hosts) {
  return Round(destination, hosts).run();
}

}  // namespace trun
