#include "orchestrator/launcher/file_server.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "orchestrator/files/offered_files.hpp"

namespace trun {

bool FileServer::receive(HostIndex host, FromAgent& message) {
  if (auto* request = std::get_if<WantContent>(&message)) {
    sender_to(host).want(std::move(*request));
  } else if (const auto* credit = std::get_if<ContentCredit>(&message)) {
    sender_to(host).add_credit(*credit);
  } else if (const auto* progress = std::get_if<StageProgress>(&message)) {
    progress_[host] = *progress;
  } else {
    if (std::holds_alternative<Staged>(message)) cancel(host);
    return false;
  }
  return true;
}

ContentSender& FileServer::sender_to(HostIndex host) {
  if (!spec_.offered) throw ProtocolError("a request for files that were not offered");
  const auto locate = [offered = spec_.offered](const WantContent& request,
                                                const std::string& digest) {
    return offered->locate(request, digest);
  };
  const auto send = [this, host](ContentBlock block) {
    sessions_.send(std::array{host}, std::move(block));
  };
  return senders_.try_emplace(host, loop_, background_, locate, distant_level_max, send)
      .first->second;
}

void FileServer::cancel(HostIndex host) {
  senders_.erase(host);
  progress_.erase(host);
}

void FileServer::cancel_all() {
  senders_.clear();
  progress_.clear();
}

std::string FileServer::progress() {
  const auto slowest = std::ranges::max_element(progress_, {}, [](const auto& entry) {
    return entry.second.total_bytes - entry.second.done_bytes;
  });
  if (slowest == progress_.end() || slowest->second.total_bytes == 0) return "";
  return formatted("copying to {}: {}", spec_.host_list.hosts[slowest->first].name,
                   bar_.draw(slowest->second, Clock::now()));
}

}  // namespace trun
