#include "orchestrator/agent/servers/pmix_port.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/overloaded.hpp"
#include "base/process.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/connect/own_binary.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

constexpr std::string_view world_name_prefix = "trun-";
constexpr std::size_t handshake_bytes_max = 1024;
constexpr std::size_t helper_errors_bytes_max = 65536;

Descriptor listen_for_pmix() {
  Descriptor listener = listen_on(loopback_address);
  if (!listener) throw_errno("cannot listen on 127.0.0.1");
  return listener;
}

/// A static program must load no plugin of the host's. The helper needs no hardware map either,
/// because each rank makes its own.
std::vector<std::string> helper_environment() {
  return {"PMIX_MCA_mca_base_component_disable_dlopen=1",
          "PMIX_MCA_mca_base_param_files=/dev/null",
          "PMIX_MCA_pcompress_base_silence_warning=1",
          "PMIX_MCA_gds=hash",
          "PMIX_MCA_psec=native",
          "PMIX_MCA_preg=raw",
          "PMIX_MCA_plog=default",
          "HWLOC_PLUGINS_PATH=/dev/null",
          "HWLOC_SYNTHETIC=pu:1",
          "HOME=/"};
}

}  // namespace

PmixPort::PmixPort(EventLoop& loop, const std::string& token, const Start& start,
                   RendezvousPort& rendezvous, Hooks hooks)
    : loop_(loop),
      start_(start),
      rendezvous_(rendezvous),
      hooks_(std::move(hooks)),
      // Open MPI may print the name, so the token cannot be derived from it.
      world_{
          .name = std::string(world_name_prefix) +
                  digest_of(formatted("pmix {} {}", token, start.roles.back().name)).substr(0, 32),
          .ranks_per_host = start.ranks_per_host,
          .first_rank = start.first_rank},
      listener_(
          loop, listen_for_pmix(), [this](Descriptor socket) { add_caller(std::move(socket)); },
          start.ranks.size()) {}

void PmixPort::close() {
  has_started_ = true;
  is_ready_ = false;
  hooks_ = {.on_abort = [](const RankAborted&) {},
            .warn = [](const std::string&) {},
            .print = [](Rank, const std::string&) {}};
  if (helper_) helper_->close();
  if (helper_pid_ > 0) loop_.forget_child(std::exchange(helper_pid_, -1));
}

void PmixPort::announce(Variables& environment, const std::string& folder) {
  const std::uint16_t port = local_port(listener_.descriptor());
  world_.folder = formatted("{}/pmix-{}", folder, port);
  // Each release of PMIx reads the newest of these that it knows.
  for (const char* version : {"2", "21", "3", "4", "41"}) {
    environment[formatted("PMIX_SERVER_URI{}", version)] =
        formatted("pmix-server.0;tcp4://127.0.0.1:{}", port);
  }
  environment["PMIX_NAMESPACE"] = world_.name;
  environment["PMIX_SECURITY_MODE"] = "native";
  environment["PMIX_GDS_MODULE"] = "hash";
  environment["PMIX_BFROP_BUFFER_TYPE"] = "PMIX_BFROP_BUFFER_NON_DESC";
  environment["PMIX_HOSTNAME"] = machine_name();
  // Without this, Open MPI 4 takes a launcher that it does not know for none, and runs alone.
  environment.try_emplace("OMPI_MCA_schizo", "ompi");
  // Open MPI prefers this kind anyway. Left to choose, each rank first makes and removes a segment
  // of each other kind, and one that is ended in between leaves its segment on the host.
  environment.try_emplace("OMPI_MCA_shmem", "mmap");
}

void PmixPort::add_caller(Descriptor socket) {
  const CallerId id = listener_.add_pending([this](CallerId overdue) { pending_.erase(overdue); });
  Caller& caller = pending_.try_emplace(id, std::move(socket)).first->second;
  caller.watcher.emplace(loop_, caller.socket.get()).when_readable([this, id] { judge(id); });
}

/// A PMIx client sends its whole handshake in one write, and that names its world.
void PmixPort::judge(CallerId caller) {
  Descriptor socket = std::move(pending_.at(caller).socket);
  pending_.erase(caller);
  listener_.remove_pending(caller);
  std::array<char, handshake_bytes_max> buffer;
  const ssize_t count = ::recv(socket.get(), buffer.data(), buffer.size(), MSG_PEEK);
  const std::string_view handshake(buffer.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
  const std::size_t at = handshake.find(world_name_prefix);
  if (at == std::string_view::npos ||
      !secrets_equal(handshake.substr(at, world_.name.size()), world_.name))
    return;
  admitted_.push_back(std::move(socket));
  start_helper();
  pass_callers();
}

void PmixPort::pass_callers() {
  while (is_ready_ && !admitted_.empty()) {
    if (!send_descriptor(helper_callers_.get(), admitted_.back())) {
      if (errno == EAGAIN) helper_callers_watcher_->when_writable([this] { pass_callers(); });
      return;
    }
    admitted_.pop_back();
  }
}

void PmixPort::start_helper() try {
  if (has_started_) return;
  has_started_ = true;
  if (!make_folders(world_.folder, 0700)) throw_errno("cannot make " + world_.folder);
  auto [our_channel, its_channel] = make_socket_pair();
  auto [our_callers, its_callers] = make_socket_pair();
  helper_errors_ = open_file(world_.folder + ".log", O_RDWR | O_CREAT | O_APPEND);
  const Spawned helper =
      spawn({.program = own_binary_path(),
             .arguments = {"trun-pmix", std::string(pmix::helper_argument)},
             .environment = helper_environment(),
             .standard_streams = {its_channel.get(), helper_errors_.get(), helper_errors_.get()},
             .dies_with_parent = false,
             .extra_descriptor = {{its_callers.get(), pmix::callers_descriptor}}});
  if (helper.error != 0) throw Error(ErrorCode::system, errno_text(helper.error));

  helper_pid_ = helper.pid;
  loop_.on_child_exit(helper.pid, [this](int wait_status) {
    helper_pid_ = -1;
    ::lseek(helper_errors_.get(), 0, SEEK_SET);
    const std::string said =
        last_line(read_all(helper_errors_.get(), helper_errors_bytes_max).value_or(""));
    fail(describe_exit(wait_status) + (said.empty() ? "" : ": " + said));
  });
  helper_callers_ = std::move(our_callers);
  helper_callers_watcher_.emplace(loop_, helper_callers_.get());
  const auto on_message = [this](std::string_view bytes) {
    receive(decode_variant<pmix::FromHelper>(bytes));
  };
  helper_.emplace(loop_, std::make_unique<DescriptorStream>(loop_, std::move(our_channel)),
                  message_bytes_max,
                  Channel::Handlers{.on_message = on_message, .on_end = [](const std::string&) {}});
  tell(world_);
} catch (const Error& error) {
  fail("could not be started: " + error.message());
}

void PmixPort::fail(const std::string& reason) {
  is_ready_ = false;
  hooks_.on_abort({.rank = start_.first_rank,
                   .reason = "cannot use MPI, because trun's PMIx helper on its host " + reason});
}

void PmixPort::tell(const pmix::ToHelper& message) {
  helper_->send(Lane::control, share(encode_variant(message)));
}

void PmixPort::receive(pmix::FromHelper message) {
  std::visit(Overloaded{
                 [&](pmix::Ready) {
                   is_ready_ = true;
                   pass_callers();
                 },
                 [&](pmix::Fence& begun) { fence(std::move(begun.data)); },
                 [&](pmix::Initialized news) { note_joined(news.rank); },
                 [&](pmix::Finalized news) {
                   open_.erase(news.rank);
                   tell(news);
                 },
                 [&](pmix::Aborted news) { hooks_.on_abort({news.rank, news.code}); },
                 [&](pmix::Logged& news) { hooks_.print(news.rank, news.text); },
                 [&](pmix::Refused& news) {
                   if (!refusals_told_.insert(news.feature).second) return;
                   hooks_.warn(formatted(
                       "a rank has asked for {}, which trun does not serve; run this program with "
                       "mpirun",
                       news.feature));
                 },
             },
             message);
}

/// PMIx tells of a fence only once all of a host's ranks are in it. This call of each rank's own
/// lets the launcher name the very ranks that never come to MPI_Init.
void PmixPort::note_joined(Rank rank) {
  open_.insert(rank);
  if (joined_.insert(rank).second) call(rank, {}, [](const SharedBytes& /*payloads*/) {});
}

void PmixPort::fence(std::string data) {
  const auto release = [this](const SharedBytes& payloads) {
    const ToRank all = decode_variant<ToRank>(*payloads);
    tell(pmix::Fence{join(std::get<Payloads>(all).items, "")});
  };
  // Ranks may reach MPI_Finalize any time apart.
  call(start_.first_rank, {.timeout = 0ms, .payload = std::move(data)}, release);
  for (std::uint32_t index = 1; index < start_.ranks.size(); ++index) {
    call(start_.rank_at(index), {.timeout = 0ms}, [](const SharedBytes& /*payloads*/) {});
  }
}

void PmixPort::call(Rank rank, Call call, std::function<void(const SharedBytes&)> done) {
  call.signature = {.collective = Collective::pmi, .world_size = start_.world_size};
  rendezvous_.call_for(
      rank, std::move(call),
      [this, rank, done = std::move(done)](const CallResult& result, const SharedBytes& payloads) {
        if (result.status != CallStatus::ok || !payloads) return hooks_.on_abort({rank});
        done(payloads);
      });
}

}  // namespace trun
