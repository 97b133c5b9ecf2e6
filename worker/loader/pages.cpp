#include "worker/loader/pages.hpp"

namespace trun::loader {
namespace {

// Slabs double, so that little data takes no huge page, and much data takes few mappings.
constexpr std::size_t slab_bytes_min = std::size_t{256} << 10;
constexpr std::size_t slab_bytes_max = std::size_t{64} << 20;

}  // namespace

char* PagePool::take() {
  const std::scoped_lock lock(mutex_);
  if (!used_.empty()) {
    char* page = used_.back();
    used_.pop_back();
    return page;
  }
  if (fresh_bytes_ == 0) {
    const std::size_t latest = slabs_.empty() ? 0 : slabs_.back().size();
    const std::size_t bytes = std::clamp(2 * latest, slab_bytes_min, slab_bytes_max);
    slabs_.emplace_back().resize(bytes);
    fresh_bytes_ = bytes;
  }
  char* page = slabs_.back().data() + slabs_.back().size() - fresh_bytes_;
  fresh_bytes_ -= page_bytes;
  return page;
}

void PagePool::give_back(char* page) {
  const std::scoped_lock lock(mutex_);
  used_.push_back(page);
}

bool PagePool::has_used_pages() const {
  const std::scoped_lock lock(mutex_);
  return !used_.empty();
}

void PagedBytes::append_over_pages(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t in_page = size_ % page_bytes;
    if (in_page == 0) last_page_ = pages_.emplace_back(pool_->take());
    const std::size_t count = bytes.copy(last_page_ + in_page, page_bytes - in_page);
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PagedBytes::copy_over_pages(std::size_t offset, std::size_t bytes, char* target) const {
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t count = std::min(end - offset, page_bytes - offset % page_bytes);
    std::memcpy(target, address_of(offset), count);
    target += count;
    offset += count;
  }
}

void PagedBytes::release_to(std::size_t offset) {
  for (; released_pages_ < offset / page_bytes; ++released_pages_) {
    pool_->give_back(pages_[released_pages_]);
  }
}

void PagedBytes::clear() {
  release_to(pages_.size() * page_bytes);
  pages_.clear();
  size_ = released_pages_ = 0;
}

}  // namespace trun::loader
