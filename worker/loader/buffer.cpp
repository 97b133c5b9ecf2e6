#include "worker/loader/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t step_bytes = std::size_t{64} << 10;
// A shuffle touches pages at random, which is much faster with huge ones.
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

}  // namespace

Buffer::~Buffer() {
  if (data_ != nullptr) ::munmap(data_, capacity_);
}

void Buffer::grow(std::size_t size) {
  const std::size_t step = size >= huge_page_bytes ? huge_page_bytes : step_bytes;
  const std::size_t capacity = (std::max(size, capacity_ + capacity_ / 2) / step + 1) * step;
  void* start = data_ == nullptr ? ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                 : ::mremap(data_, capacity_, capacity, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) {
    throw_errno(formatted("lower round_bytes: the loader cannot get {}", format_bytes(capacity)));
  }
  if (step == huge_page_bytes) ::madvise(start, capacity, MADV_HUGEPAGE);
  // A fork has no use for these pages, and would make every later write copy one.
  ::madvise(start, capacity, MADV_DONTFORK);
  data_ = static_cast<char*>(start);
  capacity_ = capacity;
}

}  // namespace trun::loader
