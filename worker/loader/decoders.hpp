// Turns a file's bytes into unpacked ones, with zlib and libzstd.
#pragma once

#include <memory>
#include <span>

#include "worker/loader/data_file.hpp"

namespace trun::loader {

class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Fills `target`, unless the data ends. Throws Error for a truncated or damaged file.
  virtual std::size_t read(std::span<char> target) = 0;
  /// Returns how many of the unpacked bytes the decoder must remember.
  [[nodiscard]] virtual std::uint64_t window_bytes() const = 0;
};

/// Chooses by the first bytes of `file`, which must outlive the decoder.
[[nodiscard]] std::unique_ptr<Decoder> make_decoder(const DataFile& file);

}  // namespace trun::loader
