#include "worker/links/tcp_mesh.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// A header and a small body then come in one system call.
constexpr std::size_t read_ahead_bytes = 8192;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

std::pair<Descriptor, std::string> listen_for_ranks() {
  const char* chosen = std::getenv("TRUN_ADDRESS");
  const IpAddress address =
      IpAddress::parse(chosen != nullptr ? chosen : "").value_or(loopback_address);
  Descriptor listener = listen_on(address);
  if (!listener) throw_errno(formatted("cannot listen on {} (TRUN_ADDRESS)", address.text()));
  std::string endpoint = Endpoint{address, local_port(listener.get())}.text();
  return {std::move(listener), std::move(endpoint)};
}

class TcpMesh::TcpLink final : public Link {
 public:
  TcpLink(TcpMesh& mesh, Rank peer, Traffic traffic, std::optional<Endpoint> endpoint)
      : Link(peer), mesh_(mesh), hello_(mesh.own_), endpoint_(endpoint) {
    hello_.traffic = static_cast<std::uint32_t>(traffic);
  }
  TcpLink(const TcpLink&) = delete;
  TcpLink& operator=(const TcpLink&) = delete;
  /// A forked child may hold the socket too, so closing alone would not tell the peer.
  ~TcpLink() override {
    if (socket_) ::shutdown(socket_.get(), SHUT_WR);
  }

  std::size_t write(ConstBytes bytes) override {
    if (!open_ && !open()) return 0;
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && !would_block()) lose(errno_text(errno));
    return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }

  std::size_t read(Bytes bytes) override {
    if (!ahead_.empty()) {
      const std::size_t count = std::min(bytes.size(), ahead_.size());
      std::memcpy(bytes.data(), ahead_.data(), count);
      ahead_ = ahead_.subspan(count);
      return count;
    }
    if (!open_ && !open()) return 0;
    const bool direct = bytes.size() >= inbox_.size();
    const Bytes target = direct ? bytes : Bytes(inbox_);
    const ssize_t count = ::recv(socket_.get(), target.data(), target.size(), 0);
    if (count == 0) lose("closed by the other end");
    if (count < 0 && !would_block()) lose(errno_text(errno));
    if (count < 0) return 0;
    if (direct) return static_cast<std::size_t>(count);
    ahead_ = target.first(static_cast<std::size_t>(count));
    return read(bytes);
  }

  void add_wakeups(short event, Wakeups& wakeups) const override {
    if (socket_) {
      wakeups.sockets.push_back({socket_.get(), open_ ? event : short{POLLOUT}, 0});
      return;
    }
    mesh_.listener_.add_poll_entries(wakeups.sockets);
  }

 private:
  bool open() {
    if (!endpoint_) {
      mesh_.serve();
      if (auto caller = mesh_.admitted_.extract({peer(), hello_.traffic})) {
        socket_ = std::move(caller.mapped());
        open_ = true;
        avoid_pacing_nearby(socket_.get());
      }
      return open_;
    }
    if (!socket_) socket_ = begin_connect(*endpoint_);
    if (!socket_) lose(errno_text(errno));
    // An empty socket takes these few bytes whole, or not at all while it is connecting.
    open_ = ::send(socket_.get(), &hello_, sizeof hello_, MSG_NOSIGNAL) > 0;
    if (!open_ && !would_block()) lose(errno_text(errno));
    if (open_) avoid_pacing_nearby(socket_.get());
    return open_;
  }

  [[noreturn]] void lose(const std::string& reason) const {
    throw_link_lost(peer(), open_ || !endpoint_
                                ? reason
                                : formatted("cannot connect to {}: {}", endpoint_->text(), reason));
  }

  TcpMesh& mesh_;
  Hello hello_;
  std::optional<Endpoint> endpoint_;
  Descriptor socket_;
  bool open_ = false;
  std::array<std::byte, read_ahead_bytes> inbox_;
  Bytes ahead_;
};

TcpMesh::TcpMesh(Rank rank, Descriptor listener, const std::string& key,
                 std::size_t callers_expected)
    : listener_(std::move(listener), callers_expected) {
  key.copy(own_.key.data(), key_bytes);
  own_.rank = rank;
}

std::unique_ptr<Link> TcpMesh::dial(Rank peer, Traffic traffic, const Endpoint& endpoint) {
  return std::make_unique<TcpLink>(*this, peer, traffic, endpoint);
}

std::unique_ptr<Link> TcpMesh::answer(Rank peer, Traffic traffic) {
  return std::make_unique<TcpLink>(*this, peer, traffic, std::nullopt);
}

void TcpMesh::serve() {
  listener_.serve([this](PendingConnection& pending) { return read_hello(pending); },
                  [](int error) {
                    throw Error(ErrorCode::system,
                                "cannot accept another rank's connection; raise ulimit -n: " +
                                    errno_text(error));
                  });
}

bool TcpMesh::read_hello(PendingConnection& pending) {
  Hello& hello = pending.hello;
  const ssize_t count =
      ::recv(pending.socket.get(), reinterpret_cast<char*>(&hello) + pending.hello_bytes_read,
             sizeof hello - pending.hello_bytes_read, 0);
  if (count < 0 && would_block()) return false;
  if (count <= 0) return true;
  pending.hello_bytes_read += static_cast<std::size_t>(count);
  if (pending.hello_bytes_read < sizeof hello) return false;
  if (secrets_equal({hello.key.data(), key_bytes}, {own_.key.data(), key_bytes})) {
    admitted_[{hello.rank, hello.traffic}] = std::move(pending.socket);
  }
  return true;
}

}  // namespace trun
