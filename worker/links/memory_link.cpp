#include "worker/links/memory_link.hpp"

#include <algorithm>
#include <cstring>

namespace trun {

MemoryLink::MemoryLink(Rank peer, std::uint32_t local_index, const HostMemory& memory,
                       std::byte* out, std::byte* in, std::size_t capacity)
    : Link(peer),
      local_index_(local_index),
      memory_(memory),
      out_(*reinterpret_cast<Ring*>(out)),
      in_(*reinterpret_cast<Ring*>(in)),
      capacity_(capacity) {}

std::size_t MemoryLink::piece(std::uint64_t position, std::size_t available,
                              std::size_t wanted) const {
  // A quarter at a time lets the two ends copy at once.
  return std::min({available, wanted, capacity_ / 4, capacity_ - position % capacity_});
}

std::size_t MemoryLink::write(ConstBytes bytes) {
  const std::uint64_t position = out_.written.load(std::memory_order_relaxed);
  const std::size_t room = capacity_ - (position - out_.read.load(std::memory_order_acquire));
  const std::size_t count = piece(position, room, bytes.size());
  if (count == 0) return 0;
  std::memcpy(out_.bytes() + position % capacity_, bytes.data(), count);
  out_.written.store(position + count, std::memory_order_release);
  memory_.notify();
  return count;
}

std::size_t MemoryLink::read(Bytes bytes) {
  const std::uint64_t position = in_.read.load(std::memory_order_relaxed);
  const std::size_t count =
      piece(position, in_.written.load(std::memory_order_acquire) - position, bytes.size());
  if (count == 0) return 0;
  std::memcpy(bytes.data(), in_.bytes() + position % capacity_, count);
  in_.read.store(position + count, std::memory_order_release);
  memory_.notify();
  return count;
}

void MemoryLink::add_wakeups(short /*event*/, Wakeups& wakeups) const {
  wakeups.neighbours.push_back(local_index_);
}

}  // namespace trun
