#include "orchestrator/agent/store_port.hpp"

#include <cerrno>
#include <utility>

#include "transport/descriptor_stream.hpp"
#include "transport/ip_address.hpp"
#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t unsent_bytes_max = std::size_t{1} << 30;
constexpr Duration report_delay = 200ms;
constexpr Duration accept_pause = 50ms;

}  // namespace

StorePort::StorePort(EventLoop& loop, const StoreOrder& order,
                     std::function<void(StoreState)> report)
    : loop_(loop),
      admitted_(order.admitted.begin(), order.admitted.end()),
      report_(std::move(report)),
      report_timer_(loop) {
  for (const std::string& text : order.listen_on) {
    const Endpoint endpoint{IpAddress::parse(text).value_or(loopback_address), order.port};
    Descriptor socket = listen_on(endpoint.address, endpoint.port);
    if (!socket && errno == EADDRNOTAVAIL) continue;  // Not up yet, or gone since.
    if (!socket) {
      throw Error(exit_status::host, formatted("cannot serve PyTorch's store on {}: {}; leave "
                                               "MASTER_PORT to trun, or choose another",
                                               endpoint.text(), errno_text(errno)));
    }
    Listener& listener = listeners_.emplace_back(loop, std::move(socket));
    listener.watcher.when_readable([this, &listener] { accept(listener); });
  }
}

void StorePort::accept(Listener& listener) {
  const auto again = [this, &listener] { accept(listener); };
  Descriptor socket = accept_from(listener.socket.get());
  if (!socket && errno != EAGAIN) {  // Out of descriptors, most likely: it would stay readable.
    listener.pause.start(accept_pause, again);
    return;
  }
  listener.watcher.when_readable(again);
  const auto caller = socket ? peer_address(socket.get()) : std::nullopt;
  if (!caller) return;
  report_soon();
  if (!caller->is_loopback() && !admitted_.contains(caller->text())) {
    if (refused_.empty()) refused_ = caller->text();
    return;
  }
  const ClientId id = ++last_id_;
  clients_[id].stream = std::make_unique<DescriptorStream>(loop_, std::move(socket));
  clients_[id].stream->set_handlers(
      {.on_data = [this, id](std::string_view bytes) { receive(id, bytes); },
       .on_writable = [this, id] { flush(id); },
       .on_end = [this, id](const StreamEnd&) { drop(id); }});
}

void StorePort::receive(ClientId id, std::string_view bytes) {
  try {
    store_.receive(id, bytes);
  } catch (const ProtocolError&) {
    drop(id);
  }
  for (const ClientId each : std::exchange(to_flush_, {})) flush(each);
  if (store_.joins() != reported_.joins) report_soon();
}

void StorePort::queue(ClientId id, std::string_view bytes) {
  std::string& unsent = clients_.at(id).unsent;
  if (bytes.size() > 1 && unsent.size() + bytes.size() > unsent_bytes_max)
    throw ProtocolError("a client does not read");
  unsent += bytes;
  to_flush_.insert(id);
}

void StorePort::flush(ClientId id) {
  if (!clients_.contains(id)) return;
  auto& [stream, unsent, sent] = clients_.at(id);
  sent += stream->write_some(std::string_view(unsent).substr(sent));
  if (sent < unsent.size()) return;
  unsent = std::string();
  sent = 0;
}

void StorePort::drop(ClientId id) {
  store_.forget(id);
  clients_.at(id).stream->silence();
  loop_.retire(std::move(clients_.extract(id).mapped().stream));
  report_soon();
}

void StorePort::report_soon() {
  if (report_timer_.pending()) return;
  report_timer_.start(report_delay, [this] {
    const StoreState state{store_.joins(), !clients_.empty(), refused_};
    if (std::exchange(reported_, state) != state) report_(state);
  });
}

}  // namespace trun
