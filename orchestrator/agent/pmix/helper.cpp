#include "orchestrator/agent/pmix/helper.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <span>

#include "base/error.hpp"
#include "orchestrator/agent/pmix/registration.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/protocol/channel.hpp"
#include "transport/protocol/rank_messages.hpp"

namespace trun::pmix {
namespace {

// PMIx removes the ranks' shared memory as it ends. It gets this many seconds for that.
constexpr unsigned ending_seconds_max = 2;

class Helper {
 public:
  /// PMIx's callbacks carry no pointer, so they find the helper here.
  static Helper& instance() {
    static Helper helper;
    return helper;
  }

  void run() {
    loop_.run();
    ::alarm(ending_seconds_max);
    if (world_size_ > 0) PMIx_server_finalize();
  }

  // These five are for PMIx's thread.
  void report(FromHelper message) {
    post_([this, message = std::move(message)] {
      agent_.send(Lane::control, share(encode_variant(message)));
    });
  }

  void begin_fence(std::string data, pmix_modex_cbfunc_t done, void* context) {
    post_([this, done, context] { fences_.emplace_back(done, context); });
    report(Fence{std::move(data)});
  }

  /// The agent must hear of this before it sees the rank exit.
  void begin_finalize(Rank rank, pmix_op_cbfunc_t done, void* context) {
    post_([this, done, context] { finalizes_.emplace_back(done, context); });
    report(Finalized{rank});
  }

  /// PMIx calls for a log entry with a lock held that `done` takes too.
  void finish_later(pmix_op_cbfunc_t done, void* context) {
    if (done != nullptr) post_([done, context] { done(PMIX_SUCCESS, context); });
  }

  [[nodiscard]] bool is_whole_world(std::span<const pmix_proc_t> members) const {
    return members.size() == world_size_ ||
           (members.size() == 1 && members.front().rank == PMIX_RANK_WILDCARD);
  }

 private:
  void receive(ToHelper message);

  EventLoop loop_;
  std::function<void(Callback)> post_ = loop_.poster();
  Channel agent_{
      loop_,
      std::make_unique<DescriptorStream>(loop_, duplicate(STDIN_FILENO)),
      message_bytes_max,
      {.on_message = [this](std::string_view bytes) { receive(decode_variant<ToHelper>(bytes)); },
       .on_end = [this](const std::string& /*reason*/) { loop_.stop(); }}};
  std::atomic<std::size_t> world_size_ = 0;
  std::deque<std::pair<pmix_modex_cbfunc_t, void*>> fences_;  ///< They end in the order they began.
  std::deque<std::pair<pmix_op_cbfunc_t, void*>> finalizes_;  ///< So do these.
};

pmix_status_t refuse(const char* feature) {
  Helper::instance().report(Refused{feature});
  return PMIX_ERR_NOT_SUPPORTED;
}

pmix_server_module_t make_callbacks() {
  pmix_server_module_t callbacks{};
  callbacks.client_connected = [](const pmix_proc_t* process, auto...) -> pmix_status_t {
    Helper::instance().report(Initialized{Rank{process->rank}});
    return PMIX_OPERATION_SUCCEEDED;
  };
  callbacks.client_finalized = [](const pmix_proc_t* process, void*, pmix_op_cbfunc_t done,
                                  void* context) -> pmix_status_t {
    Helper::instance().begin_finalize(Rank{process->rank}, done, context);
    return PMIX_SUCCESS;
  };
  // The rank gets no answer, so it waits until the agent kills it.
  callbacks.abort = [](const pmix_proc_t* process, void*, int code, auto...) -> pmix_status_t {
    Helper::instance().report(Aborted{Rank{process->rank}, code});
    return PMIX_SUCCESS;
  };
  callbacks.fence_nb = [](const pmix_proc_t* members, std::size_t count, const pmix_info_t*,
                          std::size_t, char* data, std::size_t bytes, pmix_modex_cbfunc_t done,
                          void* context) -> pmix_status_t {
    Helper& helper = Helper::instance();
    if (!helper.is_whole_world({members, count})) return refuse("a PMIx fence of only some ranks");
    helper.begin_fence(bytes == 0 ? "" : std::string(data, bytes), done, context);
    return PMIX_SUCCESS;
  };
  callbacks.log = [](const pmix_proc_t* process, const pmix_info_t* items, std::size_t count,
                     const pmix_info_t*, std::size_t, pmix_op_cbfunc_t done, void* context) {
    for (const pmix_info_t& item : std::span(items, count)) {
      if (item.value.type == PMIX_STRING && item.value.data.string != nullptr)
        Helper::instance().report(Logged{Rank{process->rank}, item.value.data.string});
    }
    Helper::instance().finish_later(done, context);
  };
  // PMIx itself takes the requests to remove files after a rank, but only if this is set.
  callbacks.job_control = [](auto...) -> pmix_status_t { return PMIX_ERR_NOT_SUPPORTED; };
  callbacks.spawn = [](auto...) { return refuse("MPI_Comm_spawn"); };
  callbacks.publish = [](auto...) { return refuse("MPI's names and ports"); };
  callbacks.lookup = [](auto...) { return refuse("MPI's names and ports"); };
  callbacks.connect = [](auto...) { return refuse("MPI_Comm_connect"); };
  callbacks.group = [](auto...) { return refuse("communicators of MPI sessions"); };
  return callbacks;
}

void Helper::receive(ToHelper message) {
  if (const auto* world = std::get_if<World>(&message)) {
    for (const std::uint32_t count : world->ranks_per_host) world_size_ += count;
    static pmix_server_module_t callbacks = make_callbacks();
    start_server(*world, callbacks);
    report(Ready{});
    return;
  }
  if (std::holds_alternative<Finalized>(message)) {
    if (finalizes_.empty()) throw ProtocolError("the end of a finalize that has not begun");
    const auto [done, context] = finalizes_.front();
    finalizes_.pop_front();
    done(PMIX_SUCCESS, context);
    return;
  }
  if (fences_.empty()) throw ProtocolError("the end of a fence that has not begun");
  const auto [done, context] = fences_.front();
  fences_.pop_front();
  // PMIx reads the data on its own thread, and then hands it back.
  const pmix_release_cbfunc_t release = [](void* owned) {
    const std::unique_ptr<std::string> owner(static_cast<std::string*>(owned));
  };
  auto data = std::make_unique<std::string>(std::move(std::get<Fence>(message).data));
  const std::string_view bytes = *data;
  done(PMIX_SUCCESS, bytes.data(), bytes.size(), context, release, data.release());
}

}  // namespace

int run_helper() {
  ::prctl(PR_SET_NAME, "trun-pmix");
  Helper::instance().run();
  std::_Exit(0);
}

}  // namespace trun::pmix
