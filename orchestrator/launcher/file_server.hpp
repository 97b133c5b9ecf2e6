// Sends the job's files to the hosts that ask the launcher for them.
#pragma once

#include "orchestrator/files/content_sender.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/launcher/host_sessions.hpp"
#include "orchestrator/output/transfer_bar.hpp"

namespace trun {

class FileServer {
 public:
  /// `spec` and `sessions` must outlive this.
  FileServer(EventLoop& loop, const JobSpec& spec, HostSessions& sessions)
      : loop_(loop), spec_(spec), sessions_(sessions), background_(loop) {}

  /// Returns false if the message is not about a transfer. Throws ProtocolError.
  bool receive(HostIndex host, FromAgent& message);
  void cancel(HostIndex host);
  void cancel_all();

  /// Returns the bar of the host that has the most left to fetch, or nothing if none has any.
  [[nodiscard]] std::string progress();

 private:
  ContentSender& sender_to(HostIndex host);

  EventLoop& loop_;
  const JobSpec& spec_;
  HostSessions& sessions_;
  BackgroundThread background_;
  std::map<HostIndex, ContentSender> senders_;
  std::map<HostIndex, StageProgress> progress_;
  TransferBar bar_;
};

}  // namespace trun
