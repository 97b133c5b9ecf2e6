#include "worker/cpu/handshake.hpp"

#include <cstddef>
#include <cstring>

namespace trun::worker {
namespace {

constexpr std::size_t summary_head_bytes = offsetof(Summary, data);

// GCC 12's std::ranges::copy would go byte by byte.
void copy(ConstBytes from, std::byte* to) {
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
}

void copy(const Summary& from, Summary& to) {
  to.agreement = from.agreement;
  to.bytes = from.bytes;
  std::memcpy(to.data.data(), from.data.data(), from.bytes);
}

}  // namespace

bool Handshake::carries(OperationKind kind, std::size_t bytes) const {
  if (kind == OperationKind::alltoall) return false;
  // Summing in place takes two more steps, which are cheap between just two neighbours.
  if (kind == OperationKind::allreduce && fabric_.hosts() == 1 && fabric_.size() == 2)
    return bytes <= 2048;
  // On one host, every rank reads every other's data.
  const std::size_t readers = fabric_.hosts() == 1 ? fabric_.size() : 1;
  return bytes <= std::max<std::size_t>(fused_bytes_max / readers, 1024);
}

const Summary& Handshake::run(const Operation& operation, ConstBytes data,
                              const Arithmetic& arithmetic) {
  ++sequence_;
  own_.agreement = {};
  own_.bytes = data.size();
  if (fabric_.local_count() == 1) {
    own_.agreement.add(Agreement::Side{operation, fabric_.rank(), 1});
    copy(data, own_.data.data());
    sum_up_hosts(arithmetic);
    return own_;
  }

  CallHeader& header = fabric_.shared_slot(fabric_.local_index()).headers[sequence_ % 2];
  copy(data, header.data.data());
  header.operation = operation;
  fabric_.publish(header.sequence, sequence_);
  SharedSlot& first = fabric_.shared_slot(0);
  if (fabric_.hosts() > 1 && fabric_.local_index() > 0) {
    fabric_.await(0, first.summary_sequence, sequence_);
    return first.summary;
  }
  sum_up_host(arithmetic);
  if (fabric_.hosts() > 1) {
    sum_up_hosts(arithmetic);
    copy(own_, first.summary);
    fabric_.publish(first.summary_sequence, sequence_);
  }
  return own_;
}

void Handshake::sum_up_host(const Arithmetic& arithmetic) {
  const Rank first = Rank(fabric_.rank() - fabric_.local_index());
  const auto header_at = [this](std::uint32_t at) -> const CallHeader& {
    return fabric_.shared_slot(at).headers[sequence_ % 2];
  };
  for (std::uint32_t at = 0; at < fabric_.local_count(); ++at) {
    fabric_.await(at, header_at(at).sequence, sequence_);
    own_.agreement.add(Agreement::Side{header_at(at).operation, Rank(first + at), 1});
  }
  if (!own_.agreement.holds()) return;
  const std::byte* so_far = header_at(0).data.data();
  for (std::uint32_t at = 1; at < fabric_.local_count(); ++at) {
    arithmetic.combine(own_.data.data(), so_far, header_at(at).data.data(), own_.bytes);
    so_far = own_.data.data();
  }
}

/// This uses recursive doubling. Hosts beyond a power of two first pair up, and one of each pair
/// sits out.
void Handshake::sum_up_hosts(const Arithmetic& arithmetic) {
  const std::uint32_t host = fabric_.host();
  const std::uint32_t players = std::bit_floor(fabric_.hosts());
  const std::uint32_t pairs = fabric_.hosts() - players;
  const bool paired = host < 2 * pairs;
  if (paired && host % 2 == 1) {
    exchange(host - 1, host - 1);
    copy(other_, own_);
    return;
  }
  if (paired) {
    exchange(std::nullopt, host + 1);
    merge(false, arithmetic);
  }
  const std::uint32_t player = paired ? host / 2 : host - pairs;
  for (std::uint32_t bit = 1; bit < players; bit *= 2) {
    const std::uint32_t other = player ^ bit;
    const std::uint32_t partner = other < pairs ? other * 2 : other + pairs;
    exchange(partner, partner);
    merge(other < player, arithmetic);
  }
  if (paired) exchange(host + 1, std::nullopt);
}

void Handshake::exchange(std::optional<std::uint32_t> to_host,
                         std::optional<std::uint32_t> from_host) {
  Link* to = to_host ? &fabric_.link_to(fabric_.first_of(*to_host), Traffic::collective) : nullptr;
  Link* from =
      from_host ? &fabric_.link_from(fabric_.first_of(*from_host), Traffic::collective) : nullptr;
  flow_.begin(to, from);
  if (to != nullptr) {
    flow_.send(std::as_bytes(std::span(&own_, 1)).first(summary_head_bytes + own_.bytes));
  }
  if (from != nullptr) {
    flow_.receive({std::as_writable_bytes(std::span(&other_, 1)).first(summary_head_bytes)});
    flow_.finish_receiving();
    if (other_.bytes > fused_bytes_max) throw_link_lost(from->peer(), "it broke the protocol");
    flow_.receive({Bytes(other_.data).first(other_.bytes)});
  }
  flow_.finish();
}

/// Both sides put the earlier ranks first, so that they get the same bits.
void Handshake::merge(bool other_is_earlier, const Arithmetic& arithmetic) {
  const Summary& earlier = other_is_earlier ? other_ : own_;
  const Summary& later = other_is_earlier ? own_ : other_;
  Agreement both = earlier.agreement;
  both.add(later.agreement);
  own_.agreement = both;
  if (both.holds()) {
    arithmetic.combine(own_.data.data(), earlier.data.data(), later.data.data(), own_.bytes);
  }
}

}  // namespace trun::worker
