// Forks helper commands with Boost.Process, and reaps children when SIGCHLD arrives.
#include "transport/io/child_processes.hpp"

#define BOOST_PROCESS_V2_DISABLE_PIDFD_OPEN
#define BOOST_PROCESS_USE_STD_FS

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <map>

// Boost.Process 1.81 uses these two without including them, so they must come first.
#include <boost/optional.hpp>
#include <boost/type_traits.hpp>

// This header is apart from the others so that the formatter keeps it last.
#include <boost/process/v2/process.hpp>

#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

namespace asio = boost::asio;
namespace process = boost::process::v2;
using boost::system::error_code;

/// Unlike a `process`, a handle neither kills nor waits for the child when it is destroyed.
using ProcessHandle = process::basic_process_handle<asio::io_context::executor_type>;

std::vector<const char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

/// Returns the descriptors that trun was started with. It opens all its own with FD_CLOEXEC.
std::vector<int> inherited_descriptors() {
  std::vector<int> inherited;
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const int descriptor = std::stoi(name);
    if (descriptor > STDERR_FILENO && ::fcntl(descriptor, F_GETFD) == 0) {
      inherited.push_back(descriptor);
    }
  }
  return inherited;
}

/// Boost.Process calls these methods in the child, between fork and exec. The parent may have had
/// other threads, so they make system calls only.
struct HelperSetup {
  [[nodiscard]] error_code on_exec_setup(const auto&... /*launch*/) const {
    ::setsid();
    if (command.dies_with_parent) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (::getppid() != parent) ::_exit(EXIT_FAILURE);
    }
    if (!enter_folder() || !redirect_streams()) return {errno, boost::system::system_category()};
    restore_file_limit();
    reset_signals();
    return {};
  }

  /// Boost.Process would call `exit`, which runs the parent's static destructors.
  static void on_exec_error(const auto&... /*launch*/) { ::_exit(EXIT_FAILURE); }

  [[nodiscard]] bool enter_folder() const {
    return command.folder.empty() || ::chdir(command.folder.c_str()) == 0;
  }

  [[nodiscard]] bool redirect_streams() const {
    for (const int target : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      int source = command.standard_streams[static_cast<std::size_t>(target)];
      if (source < 0) source = ::open("/dev/null", O_RDWR | O_CLOEXEC);
      if (::dup2(source, target) < 0) return false;
    }
    return true;
  }

  void restore_file_limit() const {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = open_files_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }

  static void reset_signals() {
    for (const int number :
         {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ}) {
      std::signal(number, SIG_DFL);
    }
    const sigset_t none{};
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
  }

  const Command& command;
  pid_t parent = ::getpid();
  rlim_t open_files_max = open_file_limit_of_children();
};

/// Asio's handler would make blocking calls fail with EINTR, and a blocked signal would never reach
/// it. trun may inherit a mask that blocks SIGCHLD.
void configure_child_signal() {
  struct sigaction action{};
  ::sigaction(SIGCHLD, nullptr, &action);
  action.sa_flags |= SA_RESTART | SA_NOCLDSTOP;
  ::sigaction(SIGCHLD, &action, nullptr);
  sigset_t signals{};
  sigaddset(&signals, SIGCHLD);
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

bool adopts_orphans() {
  int is_subreaper = 0;
  ::prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper != 0 || ::getpid() == 1;
}

/// Returns a child that has exited, without reaping it, or 0 if there is none.
pid_t peek_at_exited_child() {
  siginfo_t child{};
  ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT);
  return child.si_pid;
}

}  // namespace

pid_t start_helper(const Command& command) {
  std::vector<const char*> arguments = null_terminated(command.arguments);
  std::vector<const char*> environment;
  process::default_process_launcher launcher;
  // Boost.Process would close these, but a command such as `sshpass -d 3` reads one of them.
  static const std::vector<int> inherited = inherited_descriptors();
  launcher.fd_whitelist.insert(launcher.fd_whitelist.end(), inherited.begin(), inherited.end());
  if (command.environment) {
    environment = null_terminated(*command.environment);
    launcher.env = environment.data();
  }
  error_code failure;
  try {
    // The child of a fork rebuilds the context that it is given. With the loop's own context, every
    // child would register all of the loop's descriptors again.
    asio::io_context empty_context(1);
    auto child = launcher(empty_context.get_executor(), failure, command.program, arguments.data(),
                          HelperSetup{command});
    if (!failure) return child.detach().id();
  } catch (const boost::system::system_error& error) {
    failure = error.code();
  }
  if (launcher.pid > 0) {  // Boost.Process leaves a child that has failed to its caller.
    ::kill(launcher.pid, SIGKILL);
    ::waitpid(launcher.pid, nullptr, 0);
  }
  throw Error(ErrorCode::system,
              formatted("cannot run {}: {}", command.program, errno_text(failure.value())));
}

struct ChildWatcher::State {
  explicit State(asio::io_context& loop_context)
      : context(loop_context), child_signal(loop_context, SIGCHLD) {}

  void wait_for_signal() {
    child_signal.async_wait([this](const error_code& error, int /*number*/) {
      if (error) return;
      reap_orphans();
      wait_for_signal();
    });
  }

  /// A watched child is left to its handle. It may hide orphans, so its exit calls this again.
  void reap_orphans() const {
    if (!adopts_orphans()) return;
    while (true) {
      const pid_t child = peek_at_exited_child();
      if (child == 0 || callbacks.contains(child)) return;
      ::waitpid(child, nullptr, WNOHANG);
    }
  }

  void report_exit(pid_t child, int wait_status) {
    const auto entry = callbacks.extract(child);
    reap_orphans();
    if (entry && entry.mapped()) entry.mapped()(wait_status);
  }

  asio::io_context& context;
  /// This also keeps Asio's handler installed while no handle exists.
  asio::signal_set child_signal;
  /// Every watched child has an entry. A forgotten child has an empty callback.
  std::map<pid_t, std::function<void(int)>> callbacks;
};

ChildWatcher::ChildWatcher(asio::io_context& context) : state_(std::make_unique<State>(context)) {
  configure_child_signal();
  state_->wait_for_signal();
}

ChildWatcher::~ChildWatcher() = default;

void ChildWatcher::watch(pid_t child, std::function<void(int)> callback) {
  state_->callbacks[child] = std::move(callback);
  const auto handle = std::make_shared<ProcessHandle>(state_->context.get_executor(), child);
  handle->async_wait([this, handle](const error_code& error, int wait_status) {
    // The wait fails if the child was reaped elsewhere, which trun does only after a SIGKILL.
    state_->report_exit(handle->id(), error ? W_EXITCODE(0, SIGKILL) : wait_status);
  });
}

void ChildWatcher::forget(pid_t child) {
  const auto entry = state_->callbacks.find(child);
  if (entry != state_->callbacks.end()) entry->second = nullptr;
}

}  // namespace trun
