// A growing buffer for records.
#pragma once

#include <cstring>
#include <string_view>

namespace trun::loader {

/// Bytes that grow without being copied or cleared. Only the pages that were written take memory.
/// Growth may move them.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }

  void resize(std::size_t size) {
    if (size > capacity_) grow(size);
    size_ = size;
  }
  /// Returns the start of the new bytes.
  char* extend(std::size_t bytes) {
    resize(size_ + bytes);
    return data_ + size_ - bytes;
  }
  void append(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.begin(), bytes.size());
  }

 private:
  void grow(std::size_t size);

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace trun::loader
