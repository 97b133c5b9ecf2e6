#include "orchestrator/files/block_reader.hpp"

#include <zstd.h>

#include <algorithm>
#include <ctime>
#include <memory>

#include "orchestrator/files/content.hpp"

namespace trun {
namespace {

// This bounds the time that a block of tiny files takes.
constexpr std::size_t pieces_max = 2048;
constexpr Duration level_interval = 250ms;

}  // namespace

BlockReader::BlockReader(WantContent request, Locate locate, int level_max)
    : request_(std::move(request)),
      locate_(std::move(locate)),
      level_max_(level_max),
      level_(std::min(level_max, ZSTD_CLEVEL_DEFAULT)) {}

ContentBlock BlockReader::read() {
  ContentBlock block{.request = request_.request};
  while (!is_done() && block.bytes.size() < block_bytes && block.pieces.size() < pieces_max &&
         add_piece(block)) {
  }
  if (block.bytes.empty()) return block;
  choose_level();
  compress(block);
  return block;
}

bool BlockReader::add_piece(ContentBlock& block) {
  using Kind = ContentPiece::Kind;
  WantedFile& file = request_.files[next_file_];
  if (!location_.file && file.offset < file.size && is_digest(file.digest)) {
    location_ = locate_(request_, file.digest);
  }
  const std::optional<Chunk> chunk =
      location_.file ? read_chunk(location_.file.get(), file.offset, file.size, buffer_)
                     : std::nullopt;
  if (!chunk) {
    if (std::exchange(location_, {}).may_grow) return false;
    block.pieces.push_back({Kind::absent});
    end_file();
    return true;
  }
  block.pieces.push_back({chunk->data.empty() ? Kind::zeros : Kind::data, chunk->length});
  block.bytes += chunk->data;
  file.offset += chunk->length;
  if (file.offset == file.size) end_file();
  return true;
}

void BlockReader::end_file() {
  location_ = {};
  ++next_file_;
}

// A thread that is mostly idle waits for the link, so more effort pays. A busy one holds it up.
void BlockReader::choose_level() {
  const Instant now = Clock::now();
  if (now - level_chosen_at_ < level_interval) return;
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  const auto busy = std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
  const auto percent = 100 * (busy - busy_until_then_) / (now - level_chosen_at_);
  if (level_chosen_at_ != Instant() && percent < 40) level_ = std::min(level_ + 1, level_max_);
  if (level_chosen_at_ != Instant() && percent > 80) level_ = std::max(level_ - 1, 0);
  level_chosen_at_ = now;
  busy_until_then_ = busy;
}

void BlockReader::compress(ContentBlock& block) {
  if (level_ == 0) return;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  // zstd gives up if it cannot save 2%.
  std::string packed(block.bytes.size() - block.bytes.size() / 50, '\0');
  const std::size_t size =
      ZSTD_compressCCtx(context.get(), packed.data(), packed.size(), block.bytes.data(),
                        block.bytes.size(), is_dense_ ? 1 : level_);
  is_dense_ = ZSTD_isError(size) != 0 || size > block.bytes.size() / 4 * 3;
  if (ZSTD_isError(size) != 0) return;
  packed.resize(size);
  block.bytes = std::move(packed);
  block.is_compressed = true;
}

std::string unpack(ContentBlock& block) {
  if (!block.is_compressed) return std::move(block.bytes);
  const unsigned long long size = ZSTD_getFrameContentSize(block.bytes.data(), block.bytes.size());
  if (size > block_bytes_max) throw ProtocolError("a block is too large");
  std::string data(size, '\0');
  if (ZSTD_decompress(data.data(), data.size(), block.bytes.data(), block.bytes.size()) != size) {
    throw ProtocolError("a block is damaged");
  }
  return data;
}

}  // namespace trun
