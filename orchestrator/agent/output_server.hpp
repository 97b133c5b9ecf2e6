// Answers `trun pull`.
#pragma once

#include "orchestrator/agent/send_to_launcher.hpp"
#include "orchestrator/files/content_sender.hpp"
#include "orchestrator/files/output_listing.hpp"

namespace trun {

/// Lists a job's outputs, and sends the content of those in the last list.
class OutputServer {
 public:
  /// `background` must outlive this.
  OutputServer(EventLoop& loop, BackgroundThread& background, SendToLauncher send)
      : background_(background),
        send_(std::move(send)),
        sender_(
            loop, background,
            [offered = offered_](const WantContent& request, const std::string& digest) {
              return offered->locate(request, digest);
            },
            distant_level_max, send_) {}

  void list(ListOutputs request) {
    background_.run([offered = offered_,
                     request = std::move(request)] { return list_outputs(request, *offered); },
                    send_);
  }
  [[nodiscard]] ContentSender& sender() { return sender_; }

 private:
  BackgroundThread& background_;
  SendToLauncher send_;
  /// Only the background thread uses this.
  std::shared_ptr<OfferedFiles> offered_ = std::make_shared<OfferedFiles>();
  ContentSender sender_;
};

}  // namespace trun
