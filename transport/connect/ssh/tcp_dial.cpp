#include "transport/connect/ssh/tcp_dial.hpp"

#include <cerrno>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun {

TcpDial::TcpDial(EventLoop& loop, std::string host, std::uint16_t port, Duration limit, Done done)
    : loop_(loop),
      host_(std::move(host)),
      port_(port),
      limit_(limit),
      done_(std::move(done)),
      self_(std::make_shared<TcpDial*>(this)),
      timer_(loop) {
  if (const auto address = IpAddress::parse(host_)) {
    timer_.start(0ms, [this, only = *address] { begin({only}); });
    return;
  }
  timer_.start(limit_, [this] {
    self_.reset();
    done_({},
          {.reason = formatted("cannot resolve the name {}: the lookup timed out", quote(host_)),
           .retry = Retry::until_deadline});
  });
  // Detached, because a lookup cannot be cancelled and must not hold up other hosts or the exit.
  std::thread([name = host_, post = loop.poster(), self = std::weak_ptr(self_)] {
    post([self, addresses = resolve(name)] {
      if (const auto alive = self.lock()) (*alive)->begin(addresses);
    });
  }).detach();
}

void TcpDial::begin(std::vector<IpAddress> addresses) {
  timer_.cancel();
  addresses_ = std::move(addresses);
  if (addresses_.empty()) {
    // The system's ssh also asks mDNS and directory services.
    done_({}, {.reason = formatted("cannot resolve the name {}; check its spelling", quote(host_)),
               .retry = Retry::with_openssh});
    return;
  }
  try_next();
}

void TcpDial::try_next() {
  socket_ = begin_connect({.address = addresses_[next_++], .port = port_});
  if (!socket_) {
    conclude(errno);
    return;
  }
  watcher_.emplace(loop_, socket_.get()).when_writable([this] {
    conclude(connect_error(socket_.get()));
  });
  timer_.start(limit_ / addresses_.size(), [this] { conclude(ETIMEDOUT); });
}

void TcpDial::conclude(int error) {
  timer_.cancel();
  watcher_.reset();
  if (error == 0) {
    done_(std::move(socket_), {});
  } else if (next_ < addresses_.size()) {
    try_next();
  } else {
    done_({}, {.reason = formatted("cannot connect to {} port {}: {}", addresses_.back().text(),
                                   port_, errno_text(error)),
               .retry = error == ETIMEDOUT ? Retry::until_deadline : Retry::briefly});
  }
}

}  // namespace trun
