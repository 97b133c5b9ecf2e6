#include "transport/links/tcp_mesh.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "transport/secret.hpp"
#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// A header and a small body then come in one system call.
constexpr std::size_t read_ahead_bytes = 8192;
// A rank's hello follows its connection at once. Past this many silent callers, the oldest goes.
constexpr std::size_t strangers_max = 128;
constexpr Duration stranger_patience = 60s;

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
    wakeups.sockets.push_back({mesh_.listener_.get(), POLLIN, 0});
    for (const Stranger& stranger : mesh_.strangers_) {
      wakeups.sockets.push_back({stranger.socket.get(), POLLIN, 0});
    }
  }

 private:
  bool open() {
    if (!endpoint_) {
      mesh_.serve();
      if (auto caller = mesh_.admitted_.extract({peer(), hello_.traffic})) {
        socket_ = std::move(caller.mapped());
        open_ = true;
      }
      return open_;
    }
    if (!socket_) socket_ = begin_connect(*endpoint_);
    if (!socket_) lose(errno_text(errno));
    // An empty socket takes these few bytes whole, or not at all while it is connecting.
    open_ = ::send(socket_.get(), &hello_, sizeof hello_, MSG_NOSIGNAL) > 0;
    if (!open_ && !would_block()) lose(errno_text(errno));
    return open_;
  }

  [[noreturn]] void lose(const std::string& reason) const {
    throw LinkLost{peer(), open_ || !endpoint_
                               ? reason
                               : formatted("cannot connect to {}: {}", endpoint_->text(), reason)};
  }

  TcpMesh& mesh_;
  Hello hello_;
  std::optional<Endpoint> endpoint_;
  Descriptor socket_;
  bool open_ = false;
  std::array<std::byte, read_ahead_bytes> inbox_;
  Bytes ahead_;
};

TcpMesh::TcpMesh(Rank rank, Descriptor listener, const std::string& key, std::size_t crowd)
    : listener_(std::move(listener)), strangers_max_(strangers_max + crowd) {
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
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();) {
    stranger = hear(*stranger) ? strangers_.erase(stranger) : stranger + 1;
  }
  for (std::size_t count = 0; count < strangers_max; ++count) {
    Stranger stranger{accept_from(listener_.get()), Clock::now()};
    if (!stranger.socket && (errno == EMFILE || errno == ENFILE)) {
      throw_errno("cannot accept another rank's connection; raise ulimit -n");
    }
    if (!stranger.socket) return;
    if (hear(stranger)) continue;
    if (strangers_.size() == strangers_max_) strangers_.pop_front();
    strangers_.push_back(std::move(stranger));
  }
}

bool TcpMesh::hear(Stranger& stranger) {
  Hello& hello = stranger.hello;
  const ssize_t count =
      ::recv(stranger.socket.get(), reinterpret_cast<char*>(&hello) + stranger.heard,
             sizeof hello - stranger.heard, 0);
  if (count < 0 && would_block()) return Clock::now() - stranger.since > stranger_patience;
  if (count <= 0) return true;
  stranger.heard += static_cast<std::size_t>(count);
  if (stranger.heard < sizeof hello) return false;
  if (secrets_equal({hello.key.data(), key_bytes}, {own_.key.data(), key_bytes})) {
    admitted_[{hello.rank, hello.traffic}] = std::move(stranger.socket);
  }
  return true;
}

}  // namespace trun
