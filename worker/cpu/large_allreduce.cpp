#include "worker/cpu/large_allreduce.hpp"

#include <cstring>

namespace trun::worker {
namespace {

// On one host, a chunk and its copies stay in the cores' own caches.
constexpr std::size_t local_chunk_bytes = std::size_t{256} << 10;
// One step of a ring between hosts should carry this much, to outweigh its system calls and
// latency.
constexpr std::size_t ring_step_bytes = std::size_t{512} << 10;

struct Range {
  std::size_t start = 0;
  std::size_t size = 0;

  /// Parts begin on cache lines, so some of a small range's may be empty.
  [[nodiscard]] Range part(std::size_t index, std::size_t parts) const {
    const std::size_t each = ((size - 1) / (parts * cache_line_bytes) + 1) * cache_line_bytes;
    const std::size_t from = std::min(index * each, size);
    return {start + from, std::min(each, size - from)};
  }
};

/// Each rank sums one slice of a chunk, in the place where its neighbour has put its share. Moving
/// cache lines between cores is most of the cost, and this way each goes there and back only once.
void within_host(Fabric& fabric, const BufferCall& request) {
  const Arithmetic arithmetic(request.operation);
  const std::size_t bytes = request.operation.bytes();
  const std::uint32_t local_index = fabric.local_index();
  const std::uint32_t local_count = fabric.local_count();
  for (std::size_t start = 0; start < bytes; start += local_chunk_bytes) {
    const Range chunk{start, std::min(local_chunk_bytes, bytes - start)};
    // Chunks use two areas in turn, because other ranks may still be reading the last chunk's sums.
    const auto in_slot = [&](std::uint32_t at, Range slice) {
      return fabric.shared_slot(at % local_count).chunk.data() +
             slice.start % (2 * local_chunk_bytes);
    };
    for (std::uint32_t ahead = 1; ahead < local_count; ++ahead) {
      const Range slice = chunk.part((local_index + ahead) % local_count, local_count);
      std::memcpy(in_slot(local_index, slice), request.input + slice.start, slice.size);
    }
    fabric.step();
    const Range own = chunk.part(local_index, local_count);
    std::byte* sum = in_slot(local_index + 1, own);
    arithmetic.combine(sum, sum, request.input + own.start, own.size);
    for (std::uint32_t at = local_index + 2; at < local_index + local_count; ++at)
      arithmetic.combine(sum, sum, in_slot(at, own), own.size);
    arithmetic.finish({sum, own.size}, local_count);
    std::memcpy(request.output + own.start, sum, own.size);
    fabric.step();
    for (std::uint32_t ahead = 1; ahead < local_count; ++ahead) {
      const Range slice = chunk.part((local_index + ahead) % local_count, local_count);
      std::memcpy(request.output + slice.start, in_slot(local_index + ahead + 1, slice),
                  slice.size);
    }
  }
}

/// A host sums the next chunk while the last one is in the rings, one ring for each lane.
class AcrossHosts {
 public:
  AcrossHosts(Fabric& fabric, Flow& flow, const BufferCall& request)
      : fabric_(fabric),
        flow_(flow),
        arithmetic_(request.operation),
        input_(request.input),
        output_(request.output),
        bytes_(request.operation.bytes()),
        has_lane_(fabric.local_index() < fabric.lanes()) {}

  void run() {
    // Slices and results each take half of a SharedSlot's room.
    const std::size_t chunk_bytes =
        std::min(ring_step_bytes * fabric_.hosts() * fabric_.lanes(), chunk_bytes_max / 2);
    Range in_ring;
    flow_.begin(nullptr, nullptr);
    for (std::size_t start = 0; start < bytes_; start += chunk_bytes) {
      const Range chunk{start, std::min(chunk_bytes, bytes_ - start)};
      const std::byte* summed = combine_in_host(chunk);
      flow_.finish();
      if (has_lane_) begin_ring(own_slice(chunk), summed);
      if (in_ring.size > 0) hand_out(in_ring);
      in_ring = chunk;
    }
    flow_.finish();
    if (fabric_.local_count() > 1) fabric_.step();  // All ranks have read the earlier results.
    hand_out(in_ring);
  }

 private:
  [[nodiscard]] Range own_slice(Range chunk) const {
    return chunk.part(fabric_.local_index(), fabric_.lanes());
  }
  [[nodiscard]] std::byte* slices_of(std::uint32_t at) const {
    return fabric_.shared_slot(at).chunk.data();
  }
  [[nodiscard]] std::byte* result_of(std::uint32_t at) const {
    return slices_of(at) + chunk_bytes_max / 2;
  }

  /// Returns the buffer, input or output, that holds the host's sum of this rank's slice.
  const std::byte* combine_in_host(Range chunk) {
    if (fabric_.local_count() == 1) return input_;
    for (std::uint32_t lane = 0; lane < fabric_.lanes(); ++lane) {
      if (lane == fabric_.local_index()) continue;
      const Range slice = chunk.part(lane, fabric_.lanes());
      std::memcpy(slices_of(fabric_.local_index()) + (slice.start - chunk.start),
                  input_ + slice.start, slice.size);
      flow_.advance();
    }
    fabric_.step();
    const Range slice = own_slice(chunk);
    const std::byte* so_far = input_;
    for (std::uint32_t at = 0; at < fabric_.local_count() && has_lane_; ++at) {
      if (at == fabric_.local_index()) continue;
      arithmetic_.combine(output_ + slice.start, so_far + slice.start,
                          slices_of(at) + (slice.start - chunk.start), slice.size);
      so_far = output_;
      flow_.advance();
    }
    // Elsewhere the step in hand_out keeps the next chunk's slices from overwriting these.
    if (chunk.start == 0 && chunk.size < bytes_) fabric_.step();
    return output_;
  }

  void begin_ring(Range slice, const std::byte* summed) {
    const std::uint32_t hosts = fabric_.hosts();
    const auto link_of = [&](std::uint32_t step) {
      return fabric_.first_of((fabric_.host() + step) % hosts) + fabric_.local_index();
    };
    flow_.begin(&fabric_.link_to(Rank(link_of(1)), Traffic::collective),
                &fabric_.link_from(Rank(link_of(hosts - 1)), Traffic::collective), &arithmetic_);
    if (slice.size == 0) return;
    const Range first = slice.part(fabric_.host(), hosts);
    flow_.send({summed + first.start, first.size});
    const std::uint32_t steps = 2 * (hosts - 1);
    for (std::uint32_t step = 1; step <= steps; ++step) {
      const Range part = slice.part((fabric_.host() + 2 * hosts - step) % hosts, hosts);
      flow_.receive({.target = {output_ + part.start, part.size},
                     .own = step < hosts ? summed + part.start : nullptr,
                     .passed_on = step < steps});
    }
    flow_.advance();
  }

  void hand_out(Range chunk) {
    const Range own = has_lane_ ? own_slice(chunk) : Range{};
    arithmetic_.finish({output_ + own.start, own.size}, fabric_.size());
    if (fabric_.local_count() == 1) return;
    std::memcpy(result_of(fabric_.local_index()), output_ + own.start, own.size);
    fabric_.step();
    for (std::uint32_t lane = 0; lane < fabric_.lanes(); ++lane) {
      if (lane == fabric_.local_index()) continue;
      const Range slice = chunk.part(lane, fabric_.lanes());
      std::memcpy(output_ + slice.start, result_of(lane), slice.size);
      flow_.advance();
    }
  }

  Fabric& fabric_;
  Flow& flow_;
  Arithmetic arithmetic_;
  const std::byte* input_;
  std::byte* output_;
  std::size_t bytes_;
  bool has_lane_;
};

}  // namespace

void large_allreduce(Fabric& fabric, Flow& flow, const BufferCall& request) {
  if (fabric.hosts() == 1) {
    within_host(fabric, request);
  } else {
    AcrossHosts(fabric, flow, request).run();
  }
}

}  // namespace trun::worker
