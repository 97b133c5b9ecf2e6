#include "worker/loader/decoders.hpp"

#define ZLIB_CONST
#define ZSTD_STATIC_LINKING_ONLY
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "worker/loader/byte_stream.hpp"

namespace trun::loader {
namespace {

constexpr std::uint64_t input_bytes = std::uint64_t{64} << 10;
// zstd's levels up to 19 need no more than this.
constexpr std::uint64_t usual_zstd_window_bytes = std::uint64_t{8} << 20;

class PlainDecoder final : public Decoder {
 public:
  explicit PlainDecoder(const DataFile& file) : file_(file) {}

  std::size_t read(std::span<char> target) override {
    const std::size_t bytes = std::min(target.size(), file_.size() - offset_);
    file_.read_into(target.data(), offset_, bytes);
    offset_ += bytes;
    return bytes;
  }
  [[nodiscard]] std::uint64_t window_bytes() const override { return 0; }

 private:
  const DataFile& file_;
  std::uint64_t offset_ = 0;
};

/// Decodes one frame after another. gzip calls its frames members.
class FrameDecoder : public Decoder {
 public:
  explicit FrameDecoder(const DataFile& file) : file_(file) {}

  std::size_t read(std::span<char> target) final {
    const std::size_t wanted = target.size();
    while (!target.empty()) {
      if (input_.empty()) refill();
      if (input_.empty() && !is_in_frame_) break;
      const std::size_t input_before = input_.size();
      const std::size_t room_before = target.size();
      is_in_frame_ = decode(input_, target, is_in_frame_);
      if (is_in_frame_ && input_before == 0 && target.size() == room_before) {
        fail("it is truncated inside its compressed data; copy it again");
      }
    }
    return wanted - target.size();
  }

 protected:
  /// Takes from `input` and `target` what it has used. Returns whether a frame is unfinished.
  virtual bool decode(std::string_view& input, std::span<char>& target, bool is_in_frame) = 0;

  [[noreturn]] void fail(std::string_view problem) const {
    file_.fail(offset_ - input_.size(), problem);
  }
  [[noreturn]] void fail_as_damaged(std::string_view detail) const {
    fail(formatted("its compressed data is damaged ({}); copy it again", detail));
  }

 private:
  void refill() {
    buffer_.resize(0);
    file_.append_to(buffer_, offset_, input_bytes);
    input_ = buffer_.view();
    offset_ += input_.size();
  }

  const DataFile& file_;
  Buffer buffer_;
  std::string_view input_;
  std::uint64_t offset_ = 0;
  bool is_in_frame_ = false;
};

class GzipDecoder final : public FrameDecoder {
 public:
  explicit GzipDecoder(const DataFile& file) : FrameDecoder(file) {
    constexpr int gzip_only = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_only) != Z_OK) throw std::bad_alloc();
  }
  GzipDecoder(const GzipDecoder&) = delete;
  GzipDecoder& operator=(const GzipDecoder&) = delete;
  ~GzipDecoder() override { inflateEnd(&stream_); }

  [[nodiscard]] std::uint64_t window_bytes() const override { return 1U << MAX_WBITS; }

 private:
  bool decode(std::string_view& input, std::span<char>& target, bool is_in_frame) override {
    if (!is_in_frame) {  // As gzip itself does, this passes over the zeros that pad a file.
      input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
      if (input.empty()) return false;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(target.data());
    stream_.avail_out = static_cast<uInt>(target.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    target = target.last(stream_.avail_out);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      fail_as_damaged(stream_.msg != nullptr ? stream_.msg : "zlib gives no reason");
    }
    return status != Z_STREAM_END;
  }

  z_stream stream_{};
};

class ZstdDecoder final : public FrameDecoder {
 public:
  ZstdDecoder(const DataFile& file, std::string_view head) : FrameDecoder(file) {
    if (!context_) throw std::bad_alloc();
    ZSTD_frameHeader header{};
    if (ZSTD_getFrameHeader(&header, head.data(), head.size()) == 0 &&
        header.frameType == ZSTD_frame) {
      window_bytes_ = header.windowSize;
    }
    // Only the first frame, which the loader has allowed for, may raise libzstd's limit.
    const int bits =
        static_cast<int>(std::bit_width(std::max<std::uint64_t>(window_bytes_, 1) - 1));
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                           std::clamp(bits, ZSTD_WINDOWLOG_LIMIT_DEFAULT, ZSTD_WINDOWLOG_MAX_64));
  }

  [[nodiscard]] std::uint64_t window_bytes() const override { return window_bytes_; }

 private:
  bool decode(std::string_view& input, std::span<char>& target, bool /*is_in_frame*/) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{target.data(), target.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    const ZSTD_ErrorCode code = ZSTD_getErrorCode(result);
    if (code == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (code == ZSTD_error_frameParameter_windowTooLarge) {
      fail(
          "a zstd frame needs a window over the limit, which is 2 GiB for the first frame, and the "
          "first one's or 128 MiB for the others; compress it again without --long");
    }
    if (code != ZSTD_error_no_error) fail_as_damaged(ZSTD_getErrorString(code));
    input.remove_prefix(from.pos);
    target = target.subspan(to.pos);
    return result != 0;
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::uint64_t window_bytes_ = usual_zstd_window_bytes;
};

}  // namespace

std::unique_ptr<Decoder> make_decoder(const DataFile& file) {
  const std::string head = file.read(0, ZSTD_FRAMEHEADERSIZE_MAX);
  switch (compression_of(head)) {
    case Compression::gzip:
      return std::make_unique<GzipDecoder>(file);
    case Compression::zstd:
      return std::make_unique<ZstdDecoder>(file, head);
    default:
      return std::make_unique<PlainDecoder>(file);
  }
}

}  // namespace trun::loader
