#include "transport/connect/upload.hpp"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

std::string pack_with_zstd(std::string_view bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0) throw Error(ErrorCode::system, "cannot compress trun's own binary");
  packed.resize(size);
  return packed;
}

std::string pack_with_gzip(std::string_view bytes) {
  constexpr int gzip_format = MAX_WBITS + 16;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_format, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int result = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) throw Error(ErrorCode::system, "cannot compress trun's own binary");
  return packed;
}

}  // namespace

std::string_view upload_bytes(Packing packing) {
  static std::map<Packing, std::string> uploads;
  std::string& upload = uploads[packing];
  if (!upload.empty()) return upload;
  const std::string_view binary = own_binary_bytes();
  if (packing == Packing::plain) upload = binary;
  if (packing == Packing::gzip) upload = pack_with_gzip(binary);
  if (packing == Packing::zstd) upload = pack_with_zstd(binary);
  return upload.insert(0, formatted("{}\n", upload.size()));
}

}  // namespace trun
