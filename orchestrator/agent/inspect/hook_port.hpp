// The socket at which the hook in each Python rank reaches its agent.
#pragma once

#include <list>

#include "orchestrator/agent/inspect/hook_answers.hpp"
#include "orchestrator/agent/send_to_launcher.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/loop_listener.hpp"

namespace trun {

/// Admits only this user's processes, and knows a rank's by their session. The hook has a thread
/// once PyTorch is imported. Without one, or while the GIL is held, a signal still makes it print a
/// stack.
class HookPort {
 public:
  using TakeStacks = std::function<void(std::map<Rank, std::string>)>;
  /// Takes the HOST:PORT of a store that a rank has been calling since the last round.
  using OnAbsentStore = std::function<void(const std::string&)>;

  /// `running` must outlive this.
  HookPort(EventLoop& loop, const std::map<Rank, pid_t>& running, SendToLauncher send,
           OnAbsentStore on_absent_store);

  /// Returns the value of TRUN_HOOK.
  [[nodiscard]] const std::string& name() const { return name_; }
  void ask(const AskTorch& question);
  /// `at_work` has each rank's innermost process. `done` runs once, unless this is destroyed first.
  void read_stacks(const std::map<Rank, pid_t>& at_work, bool may_signal, TakeStacks done);

 private:
  struct Hook {
    pid_t pid = 0;
    pid_t session = 0;
    std::unique_ptr<ByteStream> stream{};
    std::string unread{};
    pid_t thread = 0;
    bool is_in_group = false;
    bool is_asked = false;
    bool is_awaited = false;  ///< The present round has asked it.
    std::optional<TorchState> answer{};
    Instant answered{};
    std::string frames{};
    std::string dump{};
    std::string store{};
    Instant signalled = Instant::min();
  };

  void admit(Descriptor socket);
  void receive(Hook& hook, std::string_view bytes);
  void take_answer(Hook& hook, HookAnswer answer);
  void conclude_round();
  static void put_question(Hook& hook, char letter);
  static void signal_for_stack(Hook& hook);
  /// Returns the rank's hook that is in a process group, or else that of the process `at_work`.
  [[nodiscard]] Hook* hook_of(Rank rank, pid_t at_work);

  EventLoop& loop_;
  const std::map<Rank, pid_t>& running_;
  SendToLauncher send_;
  OnAbsentStore on_absent_store_;
  std::string name_;
  std::optional<LoopListener> listener_;
  std::list<Hook> hooks_;
  bool has_seen_torch_ = false;
  std::optional<std::uint64_t> round_;
  Timer round_timer_{loop_};
  Timer stacks_timer_{loop_};
};

}  // namespace trun
