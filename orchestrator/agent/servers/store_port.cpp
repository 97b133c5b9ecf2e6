#include "orchestrator/agent/servers/store_port.hpp"

#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "transport/io/descriptor_stream.hpp"
#include "transport/io/ip_address.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// This limits the answers that wait for one client, and the next those for all of them.
constexpr std::size_t unsent_bytes_max = std::size_t{1} << 30;
constexpr std::size_t all_unsent_bytes_max = std::size_t{4} << 30;
constexpr Duration report_delay = 200ms;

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
      throw Error(ErrorCode::system, formatted("cannot serve PyTorch's store on {}: {}; leave "
                                               "MASTER_PORT to trun, or choose another",
                                               endpoint.text(), errno_text(errno)));
    }
    listeners_.emplace_back(loop, std::move(socket),
                            [this](Descriptor caller) { add_client(std::move(caller)); });
  }
}

/// A caller is judged by its address alone, so it is never pending. PyTorch 2.1's clients may say
/// nothing for any length of time.
void StorePort::add_client(Descriptor socket) {
  const auto caller = peer_address(socket.get());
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
    check_room(clients_.at(id), 0);
    store_.receive(id, bytes);
  } catch (const ProtocolError& error) {
    // The reason goes out at once, so that it comes before the exit that it causes.
    if (dropped_.empty()) {
      dropped_ = error.what();
      report();
    }
    drop(id);
  }
  for (const ClientId each : std::exchange(to_flush_, {})) flush(each);
  if (store_.joins() != reported_.joins) report_soon();
}

void StorePort::check_room(const Client& client, std::size_t bytes) const {
  if (client.unsent.size() + bytes <= unsent_bytes_max &&
      all_unsent_bytes_ + bytes <= all_unsent_bytes_max)
    return;
  throw ProtocolError(
      formatted("the answers that wait to be read are over the limit of {}, or {} for all clients",
                format_bytes(unsent_bytes_max), format_bytes(all_unsent_bytes_max)));
}

void StorePort::queue(ClientId id, std::string_view bytes) {
  Client& client = clients_.at(id);
  // A single byte may end another client's wait, which must not fail the one that is being served.
  if (bytes.size() > 1) check_room(client, bytes.size());
  client.unsent += bytes;
  all_unsent_bytes_ += bytes.size();
  to_flush_.insert(id);
}

void StorePort::flush(ClientId id) {
  if (!clients_.contains(id)) return;
  auto& [stream, unsent, sent] = clients_.at(id);
  sent += stream->write_some(std::string_view(unsent).substr(sent));
  if (sent < unsent.size()) return;
  all_unsent_bytes_ -= std::exchange(unsent, {}).size();
  sent = 0;
}

void StorePort::drop(ClientId id) {
  store_.forget(id);
  all_unsent_bytes_ -= clients_.at(id).unsent.size();
  clients_.at(id).stream->silence();
  loop_.retire(std::move(clients_.extract(id).mapped().stream));
  report_soon();
}

void StorePort::report_soon() {
  if (report_timer_.pending()) return;
  report_timer_.start(report_delay, [this] { report(); });
}

void StorePort::report() {
  const StoreState state{store_.joins(), !clients_.empty(), refused_, dropped_};
  if (state == reported_) return;
  reported_ = state;
  report_(state);
}

}  // namespace trun
