#include "orchestrator/head/head_process.hpp"

#include <fcntl.h>

#include <csignal>

#include "base/folders.hpp"
#include "base/process.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/connect/own_binary.hpp"
#include "transport/io/descriptor_stream.hpp"

namespace trun {

HeadProcess::HeadProcess(EventLoop& loop, const HeadStart& start, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers)) {
  const RecordPaths paths(start.description.spec.id);
  make_folders(paths.folder, 0700);
  const Descriptor log = open_file(paths.launcher_log(), O_WRONLY | O_CREAT | O_APPEND);
  const Descriptor order = memory_file(encode(start));
  auto [ours, theirs] = make_socket_pair();
  const Spawned head = spawn({.program = own_binary_path(),
                              .arguments = {"trun", head_argument},
                              .standard_streams = {theirs.get(), -1, log.get()},
                              .extra_descriptor = {{order.get(), head_start_descriptor}}});
  if (head.error != 0)
    throw Error(ErrorCode::system, "cannot start a launcher: " + errno_text(head.error));
  pid_ = head.pid;
  const auto on_message = [this](std::string_view bytes) {
    auto publish = WireReader(bytes).read<Publish>();
    const std::uint64_t serial = publish.serial;
    const StateStamp stamp = handlers_.on_publish(std::move(publish));
    if (serial != 0) uncommitted_.emplace_back(stamp, serial);
    handlers_.on_news();
  };
  channel_ = std::make_unique<Channel>(
      loop, std::make_unique<DescriptorStream>(loop, std::move(ours)), description_bytes_max,
      Channel::Handlers{on_message, [](const std::string&) {}});
  loop.on_child_exit(pid_, [this](int /*wait_status*/) {
    pid_ = -1;
    handlers_.on_exit();
  });
}

void HeadProcess::kill() {
  if (channel_) channel_->close();
  if (pid_ < 0) return;
  loop_.forget_child(pid_);
  ::kill(std::exchange(pid_, -1), SIGKILL);
}

void HeadProcess::tell(HeadNews news, StateStamp committed) {
  for (; !uncommitted_.empty() && uncommitted_.front().first <= committed;
       uncommitted_.pop_front()) {
    committed_ = uncommitted_.front().second;
  }
  news.committed = committed_;
  std::string bytes = encode(news);
  if (bytes == last_news_) return;
  last_news_ = bytes;
  channel_->send(Lane::control, share(std::move(bytes)));
}

}  // namespace trun
