#include "orchestrator/agent/inspect/hook_port.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/abstract_socket.hpp"
#include "base/proc_stat.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "transport/io/descriptor_stream.hpp"

namespace trun {
namespace {

constexpr int hook_stack_signal = 61;
constexpr Duration hook_patience = 500ms;
constexpr Duration dump_wait = 200ms;
constexpr Duration signal_interval = 10s;
constexpr std::size_t hook_line_bytes_max = std::size_t{1} << 20;
constexpr std::size_t dump_bytes_max = 65536;

/// Without a handler, the signal would kill the process.
bool catches_stack_signal(pid_t pid) {
  constexpr std::string_view label = "SigCgt:\t";
  const std::string status = read_file(formatted("/proc/{}/status", pid), 65536).value_or("");
  const std::size_t at = status.find(label);
  std::uint64_t caught = 0;
  if (at != std::string::npos)
    std::from_chars(&status[at + label.size()], &status[status.size()], caught, 16);
  return ((caught >> (hook_stack_signal - 1)) & 1) != 0;
}

}  // namespace

HookPort::HookPort(EventLoop& loop, const std::map<Rank, pid_t>& running, SendToLauncher send,
                   OnAbsentStore on_absent_store)
    : loop_(loop),
      running_(running),
      send_(std::move(send)),
      on_absent_store_(std::move(on_absent_store)),
      name_("trun-hook-" + random_hex(8)) {
  if (Descriptor socket = listen_abstract(name_))
    listener_.emplace(loop, std::move(socket),
                      [this](Descriptor caller) { admit(std::move(caller)); });
}

void HookPort::admit(Descriptor socket) {
  const std::optional<pid_t> pid = trusted_peer(socket);
  const auto stat = pid ? read_proc_stat(*pid) : std::nullopt;
  if (!pid || !stat) return;
  const auto hook = hooks_.insert(hooks_.end(), {*pid, stat->session});
  hook->stream = std::make_unique<DescriptorStream>(loop_, std::move(socket));
  hook->stream->set_handlers(
      {.on_data = [this, hook](std::string_view bytes) { receive(*hook, bytes); },
       .on_writable = [] {},
       .on_end =
           [this, hook](const StreamEnd& /*end*/) {
             hook->stream->silence();
             loop_.retire(std::move(hook->stream));
             hooks_.erase(hook);
           }});
}

void HookPort::receive(Hook& hook, std::string_view bytes) {
  hook.unread += bytes;
  const std::size_t whole = hook.unread.rfind('\n') + 1;
  for (const std::string_view line : split(std::string_view(hook.unread).substr(0, whole), '\n')) {
    if (auto answer = parse_hook_answer(line)) {
      take_answer(hook, std::move(*answer));
    } else if (!line.empty()) {
      keep_end(hook.dump, formatted("{}\n", line), dump_bytes_max);
    }
  }
  hook.unread.erase(0, hook.unread.size() > hook_line_bytes_max ? std::string::npos : whole);
}

void HookPort::take_answer(Hook& hook, HookAnswer answer) {
  if (answer.thread != 0) {
    hook.thread = answer.thread;
    if (!std::exchange(has_seen_torch_, true)) send_(TorchSeen{});
    return;
  }
  if (!answer.store.empty() && answer.store == hook.store) on_absent_store_(answer.store);
  hook.store = answer.store;
  hook.is_asked = false;
  hook.dump.clear();
  hook.frames = answer.state.frames;
  if (!std::exchange(hook.is_awaited, false)) return;
  hook.is_in_group = answer.is_in_group;
  hook.answer = std::move(answer.state);
  hook.answered = Clock::now();
  if (std::ranges::none_of(hooks_, &Hook::is_awaited)) conclude_round();
}

void HookPort::put_question(Hook& hook, char letter) {
  hook.is_asked = true;
  static_cast<void>(hook.stream->write_some({&letter, 1}));
}

void HookPort::signal_for_stack(Hook& hook) {
  if (!catches_stack_signal(hook.pid)) return;
  hook.signalled = Clock::now();
  ::syscall(SYS_tgkill, hook.pid, hook.thread != 0 ? hook.thread : hook.pid, hook_stack_signal);
}

void HookPort::ask(const AskTorch& question) {
  round_ = question.round;
  const char letter = question.wants_times ? 't' : question.wants_groups ? 'l' : 's';
  for (Hook& hook : hooks_) {
    hook.answer.reset();
    hook.is_awaited = hook.thread != 0 && !hook.is_asked;
    if (hook.is_awaited) put_question(hook, letter);
  }
  const bool awaits_any = std::ranges::any_of(hooks_, &Hook::is_awaited);
  round_timer_.start(awaits_any ? hook_patience : 0ms, [this] { conclude_round(); });
}

void HookPort::conclude_round() {
  if (!round_) return;
  round_timer_.cancel();
  TorchStates states{*round_};
  round_.reset();
  for (const auto& [rank, pid] : running_) {
    Hook* hook = hook_of(rank, 0);
    if (hook == nullptr) continue;
    if (hook->answer) {
      states.ranks.push_back(*hook->answer);
      states.ranks.back().held = (Clock::now() - hook->answered).count();
    } else {
      states.ranks.push_back({.is_silent = true, .frames = frames_in_dump(hook->dump)});
      if (hook->is_asked && Clock::now() >= hook->signalled + signal_interval)
        signal_for_stack(*hook);
    }
    states.ranks.back().rank = rank;
  }
  for (Hook& hook : hooks_) hook.is_awaited = false;
  send_(std::move(states));
}

HookPort::Hook* HookPort::hook_of(Rank rank, pid_t at_work) {
  const auto session = running_.find(rank);
  Hook* found = nullptr;
  for (Hook& hook : hooks_) {
    if (session != running_.end() && hook.session == session->second && hook.is_in_group)
      return &hook;
    if (hook.pid == at_work) found = &hook;
  }
  return found;
}

void HookPort::read_stacks(const std::map<Rank, pid_t>& at_work, bool may_signal, TakeStacks done) {
  const auto for_each_hook = [this, at_work](const std::function<void(Rank, Hook&)>& deed) {
    for (const auto& [rank, pid] : at_work) {
      if (Hook* hook = hook_of(rank, pid)) deed(rank, *hook);
    }
  };
  if (hooks_.empty()) return done({});
  for_each_hook([](Rank, Hook& hook) {
    hook.frames.clear();
    hook.dump.clear();
    if (hook.thread != 0 && !hook.is_asked) put_question(hook, 'k');
  });
  const auto collect = [for_each_hook, done = std::move(done)] {
    std::map<Rank, std::string> stacks;
    for_each_hook([&](Rank rank, const Hook& hook) {
      std::string frames = hook.frames.empty() ? frames_in_dump(hook.dump) : hook.frames;
      if (!frames.empty()) stacks[rank] = std::move(frames);
    });
    done(std::move(stacks));
  };
  stacks_timer_.start(dump_wait, [this, for_each_hook, may_signal, collect] {
    for_each_hook([&](Rank, Hook& hook) {
      if (!hook.frames.empty()) return;
      if (hook.thread != 0 && !hook.is_asked) {
        put_question(hook, 'k');
      } else if (may_signal) {
        signal_for_stack(hook);
      }
    });
    stacks_timer_.start(dump_wait, collect);
  });
}

}  // namespace trun
