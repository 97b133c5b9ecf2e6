#include "worker/links/host_memory.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t page_bytes = 4096;

/// Growing a file past the limit would raise SIGXFSZ.
bool within_file_limit(std::size_t bytes) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

}  // namespace

Descriptor HostMemory::create(std::uint64_t mark) {
  Descriptor file(::memfd_create("trun", MFD_CLOEXEC));
  if (file && (!within_file_limit(sizeof mark) || ::write(file.get(), &mark, sizeof mark) < 0)) {
    file.reset();
  }
  return file;
}

std::string HostMemory::path_of(const Descriptor& file) {
  return formatted("/proc/{}/fd/{}", ::getpid(), file.get());
}

std::unique_ptr<HostMemory> HostMemory::map(const std::string& path, std::uint64_t mark,
                                            std::uint32_t local_index, std::uint32_t local_count,
                                            std::size_t bytes) {
  const std::size_t head =
      (sizeof(Header) + local_count * sizeof(Futex)) / page_bytes * page_bytes + page_bytes;
  const Descriptor file = open_file(path, O_RDWR | O_NONBLOCK);
  std::uint64_t found = 0;
  if (!file || ::pread(file.get(), &found, sizeof found, 0) != sizeof found || found != mark ||
      !within_file_limit(head + bytes) ||
      ::ftruncate(file.get(), static_cast<off_t>(head + bytes)) != 0) {
    return nullptr;
  }
  void* start = ::mmap(nullptr, head + bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                       file.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  ::madvise(start, head + bytes, MADV_DONTDUMP);
  std::unique_ptr<HostMemory> memory(new HostMemory);
  memory->header_ = static_cast<Header*>(start);
  memory->futexes_ = {reinterpret_cast<Futex*>(memory->header_ + 1), local_count};
  memory->data_ = static_cast<std::byte*>(start) + head;
  memory->mapped_bytes_ = head + bytes;
  memory->local_index_ = local_index;
  return memory;
}

HostMemory::~HostMemory() { ::munmap(header_, mapped_bytes_); }

void HostMemory::wake_sleepers() const {
  for (Futex& futex : futexes_) {
    std::uint32_t awaited = futex.load(std::memory_order_relaxed);
    if (&futex != &futexes_[local_index_] && (awaited == local_index_ + 1 || awaited == anyone) &&
        futex.compare_exchange_strong(awaited, 0)) {
      ::syscall(SYS_futex, &futex, FUTEX_WAKE, 1, nullptr, nullptr, 0);
    }
  }
}

bool HostMemory::sleep(std::span<const std::uint32_t> neighbours, Duration limit,
                       const std::function<bool()>& ready) const {
  struct Asleep {
    ~Asleep() {
      futex.store(0);
      --sleepers;
    }
    Futex& futex;
    std::atomic<std::uint32_t>& sleepers;
  };
  const std::uint32_t awaited = neighbours.size() == 1 ? neighbours.front() + 1 : anyone;
  const Asleep asleep{futexes_[local_index_], header_->sleepers};
  asleep.futex.store(awaited);
  ++asleep.sleepers;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (ready()) return true;
  const timespec time{.tv_sec = limit / 1s,
                      .tv_nsec = std::chrono::nanoseconds(limit % 1s).count()};
  ::syscall(SYS_futex, &asleep.futex, FUTEX_WAIT, awaited, &time, nullptr, 0);
  return false;
}

}  // namespace trun
