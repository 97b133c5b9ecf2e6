#include "orchestrator/files/content_receiver.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <span>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/files/block_reader.hpp"

namespace trun {
namespace {

// One request names at most so many files.
constexpr std::size_t batch_files_max = 16384;
constexpr std::uint64_t stat_block_bytes = 512;

std::atomic<std::uint32_t> requests_made{0};

}  // namespace

/// One request, and the writing of its answer.
class ContentReceiver::Batch {
 public:
  Batch(const ContentReceiver& receiver, FileList& failed) : receiver_(receiver), failed_(failed) {}

  void add(const FileEntry& file) {
    const std::uint64_t offset = resume_offset(file);
    if (file.size == 0) {
      open(file, 0);
      finish(file);
      return;
    }
    files_.push_back(&file);
    request_.files.push_back({file.digest, file.size, offset});
  }

  /// Returns false if the link has broken.
  bool run(const ContentLink& link, bool is_retry) {
    if (files_.empty()) return true;
    request_.request = ++requests_made;
    request_.shipment = receiver_.shipment_;
    request_.window = link.window;
    request_.is_retry = is_retry;
    link.want(request_);
    while (next_ < files_.size()) {
      std::optional<ContentBlock> block = link.blocks->take(link.patience);
      if (!block) break;
      if (block->request != request_.request) continue;
      write(*block);
      link.credit({request_.request});
    }
    std::ranges::copy(std::span(files_).subspan(next_), std::back_inserter(failed_));
    return next_ == files_.size();
  }

 private:
  /// The last chunk is always fetched, so that every file gets a piece.
  [[nodiscard]] std::uint64_t resume_offset(const FileEntry& file) const {
    struct stat status{};
    if (file.size <= chunk_bytes || ::lstat(receiver_.partial_path(file).c_str(), &status) != 0) {
      return 0;
    }
    return std::min(static_cast<std::uint64_t>(status.st_size), file.size - 1) / chunk_bytes *
           chunk_bytes;
  }

  void write(ContentBlock& block) {
    const std::string bytes = unpack(block);
    std::string_view data = bytes;
    for (const auto& [kind, length] : block.pieces) {
      if (next_ == files_.size()) throw ProtocolError("more content than was asked for");
      const FileEntry& file = *files_[next_];
      if (kind == ContentPiece::Kind::absent) {
        failed_.push_back(&file);
        hash_.reset();
        ++next_;
        continue;
      }
      if (!hash_) open(file, request_.files[next_].offset);
      const std::uint64_t left = file.size - hash_->size();
      const bool is_data = kind == ContentPiece::Kind::data;
      const bool fits = is_data ? length == std::min(left, chunk_bytes) && length <= data.size()
                                : length <= left && length % chunk_bytes == 0;
      if (!fits) throw ProtocolError("a piece that does not fit its file");
      const Chunk chunk{length, data.substr(0, is_data ? length : 0)};
      data.remove_prefix(chunk.data.size());
      if (!append_chunk(partial_.get(), hash_->size(), chunk)) fail(file);
      if (receiver_.shipment_ == checkpoint_shipment) {
        start_writeback(partial_.get(), hash_->size(), chunk);
      }
      hash_->add(chunk);
      receiver_.count_(chunk.data.size());
      if (length < left) continue;
      finish(file);
      ++next_;
    }
  }

  void open(const FileEntry& file, std::uint64_t offset) {
    const std::string path = receiver_.partial_path(file);
    partial_ = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW | (offset == 0 ? O_TRUNC : 0));
    hash_.emplace(ContentHash::holes_in(file.digest));
    if (!partial_) fail(file);
    if (offset == 0) return;
    if (::ftruncate(partial_.get(), static_cast<off_t>(offset)) != 0 ||
        !hash_->add_file(partial_.get(), offset)) {
      fail(file);
    }
    receiver_.count_(hash_->data_bytes());
  }

  void finish(const FileEntry& file) {
    const std::string path = receiver_.partial_path(file);
    if (hash_.value().finish() == file.digest) {
      receiver_.store_.admit(std::move(partial_), path, file);
    } else {
      ::unlink(path.c_str());
      failed_.push_back(&file);
    }
    hash_.reset();
  }

  /// The part that has arrived goes, because it may be what fills the disk.
  [[noreturn]] void fail(const FileEntry& file) const {
    const std::string reason = errno_text(errno);
    ::unlink(receiver_.partial_path(file).c_str());
    throw Error(ErrorCode::system, formatted("cannot write {} to {}: {}", quote(file.path),
                                             parent_folder(receiver_.store_.folder()), reason));
  }

  const ContentReceiver& receiver_;
  FileList& failed_;
  FileList files_;
  WantContent request_;
  std::size_t next_ = 0;
  Descriptor partial_;
  std::optional<ContentHash> hash_;  ///< This is set while a file is open.
};

ContentReceiver::ContentReceiver(Store store, std::string shipment, CountBytes count)
    : store_(std::move(store)), shipment_(std::move(shipment)), count_(std::move(count)) {}

FileList ContentReceiver::fetch(const ContentLink& link, const FileList& files, bool is_retry) {
  const std::string folder = store_.partial_folder(shipment_);
  if (!make_folders(folder, 0700)) throw_errno("cannot write to " + store_.folder());
  FileList failed;
  std::span rest(files);
  for (bool is_up = true; is_up && !rest.empty();) {
    const std::size_t count = std::min(rest.size(), batch_files_max);
    Batch batch(*this, failed);
    for (const FileEntry* file : rest.first(count)) batch.add(*file);
    rest = rest.subspan(count);
    is_up = batch.run(link, is_retry);
  }
  failed.insert(failed.end(), rest.begin(), rest.end());
  return failed;
}

std::string ContentReceiver::partial_path(const FileEntry& file) const {
  return store_.partial_folder(shipment_) + "/" + file.digest;
}

std::uint64_t ContentReceiver::room_for(const FileList& files) const {
  std::uint64_t bytes = 0;
  for (const FileEntry* file : files) {
    struct stat status{};
    if (file->size > chunk_bytes) ::lstat(partial_path(*file).c_str(), &status);
    const auto present = static_cast<std::uint64_t>(status.st_blocks) * stat_block_bytes;
    bytes += file->data_bytes - std::min(file->data_bytes, present);
  }
  return bytes;
}

}  // namespace trun
