#include "base/process.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <memory>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

std::optional<rlimit> inherited_file_limit;

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

struct alignas(64) ChildStack {
  std::array<char, 65536> bytes;
};

struct ChildSetup {
  const Command& command;
  char* const* arguments;
  char* const* environment;
  pid_t parent;
  int error;
  cpu_set_t cpus{};
};

/// A handler must not run in the child, which shares its parent's memory until the exec.
[[gnu::no_sanitize("address", "thread", "undefined")]] void drop_signal_handlers() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    const bool is_known = ::sigaction(number, nullptr, &action) == 0;
    if (is_known && action.sa_handler != SIG_IGN && action.sa_handler != SIG_DFL) {
      std::signal(number, SIG_DFL);
    }
  }
}

/// Runs in the parent's memory while the parent waits, so it makes system calls only.
[[gnu::no_sanitize("address", "thread", "undefined")]] int become(void* argument) {
  ChildSetup& setup = *static_cast<ChildSetup*>(argument);
  const Command& command = setup.command;
  ::setsid();
  if (command.dies_with_parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != setup.parent) return 1;
  }
  bool ready = command.folder.empty() || ::chdir(command.folder.c_str()) == 0;
  for (int target = 0; ready && target < 3; ++target) {
    int source = command.standard_streams[static_cast<std::size_t>(target)];
    if (source < 0) source = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    ready = ::dup2(source, target) >= 0;
  }
  if (const auto& extra = command.extra_descriptor; ready && extra) {
    ready = ::dup2(extra->first, extra->second) >= 0 && ::fcntl(extra->second, F_SETFD, 0) == 0;
  }
  for (const int kept : command.kept_descriptors) ready = ready && ::fcntl(kept, F_SETFD, 0) == 0;
  if (ready) {
    if (!command.cpus.empty()) ::sched_setaffinity(0, sizeof setup.cpus, &setup.cpus);
    if (inherited_file_limit) ::setrlimit(RLIMIT_NOFILE, &*inherited_file_limit);
    for (const int number :
         {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ}) {
      std::signal(number, SIG_DFL);
    }
    drop_signal_handlers();
    const sigset_t none{};
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::execve(command.program.c_str(), setup.arguments, setup.environment);
  }
  setup.error = errno;
  return 1;
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void prepend(Environment& environment, const std::string& name, const std::string& entry) {
  std::string& value = environment[name];
  value = value.empty() || entry.empty() ? entry + value : entry + ":" + value;
}

std::vector<std::string> flatten(const Environment& environment) {
  std::vector<std::string> entries;
  entries.reserve(environment.size());
  for (const auto& [name, value] : environment) entries.push_back(formatted("{}={}", name, value));
  return entries;
}

// posix_spawn cannot set a parent-death signal or a limit, and fork copies the page tables of the
// parent for every rank. This is posix_spawn's own method with those two steps added.
Spawned spawn(const Command& command) {
  const std::vector<char*> arguments = c_strings(command.arguments);
  const std::vector<char*> environment =
      command.environment ? c_strings(*command.environment) : std::vector<char*>{};
  ChildSetup setup{.command = command,
                   .arguments = arguments.data(),
                   .environment = command.environment ? environment.data() : environ,
                   .parent = ::getpid(),
                   .error = 0};
  for (const std::uint32_t cpu : command.cpus) CPU_SET(cpu, &setup.cpus);
  const auto stack = std::make_unique_for_overwrite<ChildStack>();
  sigset_t all{};
  sigset_t before{};
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = ::clone(become, stack->bytes.end(), CLONE_VM | CLONE_VFORK | SIGCHLD, &setup);
  const int clone_error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return {.error = clone_error};
  if (setup.error == 0) return {.pid = pid};
  ::waitpid(pid, nullptr, 0);
  return {.error = setup.error};
}

void raise_open_file_limit() {
  rlimit limit{};
  if (inherited_file_limit || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  inherited_file_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  // Once a process has threads, the kernel pauses it for some 10 ms whenever its table of
  // descriptors doubles. This grows the table while that is still free.
  constexpr rlim_t table_size = 4096;
  const auto highest = static_cast<int>(std::min(table_size, limit.rlim_cur) - 1);
  const Descriptor placeholder(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, highest));
}

std::uint64_t open_file_limit_of_children() {
  raise_open_file_limit();
  return inherited_file_limit.value_or(rlimit{}).rlim_cur;
}

std::optional<std::string> find_in_path(std::string_view name, std::string_view path) {
  for (const std::string_view folder : split(path, ':')) {
    std::string candidate = formatted("{}/{}", folder.empty() ? "." : folder, name);
    if (::access(candidate.c_str(), X_OK) == 0 && is_regular_file(candidate)) return candidate;
  }
  return std::nullopt;
}

std::string home_folder() {
  const std::string home = environment_value("HOME");
  return home.empty() ? current_account().home : home;
}

std::string cache_folder() {
  const std::string chosen = environment_value("XDG_CACHE_HOME");
  return (chosen.starts_with('/') ? chosen : home_folder() + "/.cache") + "/trun";
}

Account current_account() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwuid_r(::getuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr) return {.name = entry.pw_name, .home = entry.pw_dir};
  const std::string user = environment_value("USER");
  return {.name = user.empty() ? environment_value("LOGNAME") : user,
          .home = environment_value("HOME")};
}

std::string machine_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace trun
