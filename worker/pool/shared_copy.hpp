// A worker's copy of a call's shared value.
#pragma once

#include <span>

#include "base/descriptor.hpp"
#include "worker/pool/messages.hpp"

namespace trun::pool {

/// The bytes are this worker's own, or a file in memory that the workers of a host all map. A write
/// to them stays within the process either way.
class SharedCopy {
 public:
  SharedCopy() = default;
  SharedCopy(const SharedCopy&) = delete;
  SharedCopy& operator=(const SharedCopy&) = delete;
  ~SharedCopy();

  // Only one of these three may succeed on a copy.
  void keep(std::string value);
  /// Keeps the value where other workers can open it, if it can.
  [[nodiscard]] SharedPlace publish(std::string value);
  [[nodiscard]] bool open(const SharedPlace& place);

  [[nodiscard]] bool is_ready() const { return own_ || !mapped_.empty(); }
  [[nodiscard]] std::string_view bytes() const {
    return own_ ? *own_ : std::string_view(mapped_.data(), mapped_.size());
  }

 private:
  [[nodiscard]] bool map(const Descriptor& file);

  std::optional<std::string> own_;
  std::span<char> mapped_;
  Descriptor published_;
};

}  // namespace trun::pool
