// Reusable pages of memory for records.
#pragma once

#include <algorithm>
#include <deque>
#include <mutex>
#include <vector>

#include "worker/loader/buffer.hpp"

namespace trun::loader {

/// The memory of a loader's rounds. A fresh page can cost more than all the rest of a shuffle, so
/// the round that is being made takes those that the caller has finished with. Any thread may call.
class PagePool {
 public:
  static constexpr std::size_t page_bytes = std::size_t{16} << 10;

  /// The page lasts as long as the pool.
  [[nodiscard]] char* take();
  void give_back(char* page);
  [[nodiscard]] bool has_used_pages() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Buffer> slabs_;
  std::size_t fresh_bytes_ = 0;  ///< This much is unused at the end of the last slab.
  std::vector<char*> used_;
};

/// Bytes in pages of a pool. They grow at the end, and are released from the start.
class PagedBytes {
 public:
  /// `pool` must outlive every call. The destructor gives nothing back.
  explicit PagedBytes(PagePool& pool) : pool_(&pool) {}

  /// The size includes the bytes that were released.
  [[nodiscard]] std::size_t size() const { return size_; }

  void append(std::string_view bytes) {
    const std::size_t in_page = size_ % page_bytes;
    if (in_page == 0 || in_page + bytes.size() > page_bytes) {
      append_over_pages(bytes);
      return;
    }
    std::memcpy(last_page_ + in_page, bytes.begin(), bytes.size());
    size_ += bytes.size();
  }

  void copy(std::size_t offset, std::size_t bytes, char* target) const {
    if (bytes == 0 || offset % page_bytes + bytes > page_bytes) {
      copy_over_pages(offset, bytes, target);
      return;
    }
    std::memcpy(target, address_of(offset), bytes);
  }

  void prefetch(std::size_t offset) const { __builtin_prefetch(address_of(offset)); }
  /// Prefetches the memory for the next `append`, as far as it lies in the last page.
  void prefetch_end(std::size_t bytes) const {
    const std::size_t in_page = size_ % page_bytes;
    const std::size_t end = in_page == 0 ? 0 : std::min(in_page + bytes, page_bytes);
    for (std::size_t at = in_page; at < end; at += cache_line_bytes) {
      __builtin_prefetch(last_page_ + at, 1);
    }
  }

  /// Gives back the pages that end at or before `offset`.
  void release_to(std::size_t offset);
  void clear();

  static constexpr std::size_t cache_line_bytes = 64;

 private:
  static constexpr std::size_t page_bytes = PagePool::page_bytes;

  [[nodiscard]] const char* address_of(std::size_t offset) const {
    return pages_[offset / page_bytes] + offset % page_bytes;
  }
  void append_over_pages(std::string_view bytes);
  void copy_over_pages(std::size_t offset, std::size_t bytes, char* target) const;

  char* last_page_ = nullptr;  ///< This saves `append` a cache miss in `pages_`.
  std::size_t size_ = 0;
  PagePool* pool_;
  std::vector<char*> pages_;
  std::size_t released_pages_ = 0;
};

}  // namespace trun::loader
