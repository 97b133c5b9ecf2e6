#include "orchestrator/agent/staging/staging.hpp"

#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "orchestrator/files/output_listing.hpp"

namespace trun {

Staging::Staging(EventLoop& loop, BackgroundThread& background, Survey survey, StartingPoint start,
                 std::shared_ptr<CurrentShipment> current,
                 std::function<void(const FromAgent&)> send)
    : loop_(loop),
      background_(background),
      survey_(std::move(survey)),
      start_(std::move(start)),
      send_(std::move(send)),
      incoming_folder_(formatted("{}/.trun-copy-{}", start_.folder, random_hex(6))) {
  links_.send = [post = loop.poster(), send = send_](FromAgent message) {
    post([send, message = std::move(message)] { send(message); });
  };
  links_.launcher = {links_.send, links_.send, std::make_shared<Mailbox<ContentBlock>>()};
  links_.sources = std::make_shared<Mailbox<std::optional<ContentLink>>>();
  links_.current = std::move(current);
}

// The thread may be stuck on a lock or a link, and then it removes nothing itself.
Staging::~Staging() { remove_tree(incoming_folder_); }

void Staging::stage(Stage order) {
  if (host_) throw ProtocolError("a second list of files");
  host_ = std::make_shared<StagedHost>(survey_, start_, incoming_folder_);
  links_.launcher.window = order.window;
  for (const UseSource& holder : order.holders) {
    const auto on_answer = [](const std::string& /*reason*/) {};  // The next one is asked instead.
    links_.holders.push_back(holders_.emplace_back(loop_, holder, survey_.token, on_answer).link());
  }
  // An environment is for the setup command, if that is to run.
  using Result = std::pair<Staged, std::optional<Environment>>;
  background_.run(
      [host = host_, links = links_, order = std::move(order)] {
        try {
          Staged staged = host->stage(order, links);
          if (!host->needs_setup()) return Result(std::move(staged), std::nullopt);
          host->begin_setup(links);
          return Result(std::move(staged), host->environment());
        } catch (const Error& error) {
          return Result(Staged{error}, std::nullopt);
        }
      },
      [this](Result result) {
        loop_.retire(std::move(peer_));
        if (result.first.problem) {
          finish(std::move(result.first));
        } else if (result.second) {
          run_setup(std::move(result.first), *result.second);
        } else {
          find_program(std::move(result.first));
        }
      });
}

void Staging::receive(const UseSource& source) {
  peer_.reset();
  const auto on_answer = [this, address = source.address](const std::string& reason) {
    if (reason.empty()) return;
    detour_ =
        formatted("cannot get files from {} ({}), so they come from this machine", address, reason);
  };
  // A host that could not be reached once is not waited for again.
  if (source.port != 0 && detour_.empty()) {
    peer_ = std::make_unique<PeerLink>(loop_, source, survey_.token, on_answer);
  }
  links_.sources->put(peer_ ? std::optional(peer_->link()) : std::nullopt);
}

void Staging::run_setup(Staged staged, const Environment& environment) try {
  const auto done = [this, staged = std::move(staged)](const std::optional<Error>& failure) {
    if (!failure) {
      find_program(staged);
      return;
    }
    const bool lacks_project = start_.needs_copy && !survey_.project.sync;
    finish({.problem = Error(failure->code(), failure->message(),
                             lacks_project ? "if it needs this folder's files, add --sync" : ""),
            .setup_failed = true});
  };
  setup_ =
      std::make_unique<SetupCommand>(loop_, survey_.setup, start_.folder, environment, send_, done);
} catch (const Error& error) {
  finish({error});
}

void Staging::find_program(Staged staged) {
  background_.run(
      [host = host_]() -> std::variant<Ready, Error> {
        try {
          host->finish();
          return Ready{host->command(), host->environment(), host->locks()};
        } catch (const Error& error) {
          return error;
        }
      },
      [this, staged = std::move(staged)](std::variant<Ready, Error> found) mutable {
        if (auto* ready = std::get_if<Ready>(&found)) {
          ready_ = std::move(*ready);
        } else {
          staged.problem = std::get<Error>(found);
        }
        finish(std::move(staged));
      });
}

void Staging::finish(Staged staged) {
  if (staged.problem) {
    host_.reset();
    loop_.retire(std::move(setup_));
  }
  if (!detour_.empty()) staged.notes.push_back(detour_);
  staged.file_clock = file_clock();
  send_(std::move(staged));
}

}  // namespace trun
