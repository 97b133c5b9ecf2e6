#include "worker/pool/parcel_socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/text.hpp"

namespace trun::pool {
namespace {

constexpr std::size_t sizes_bytes = sizeof(std::uint32_t) + sizeof(std::uint64_t);
// A smaller body costs less to copy than to write by itself.
constexpr std::size_t copied_bytes_max = std::size_t{16} << 10;
// One worker's flood must not keep the driver from the others.
constexpr std::size_t bytes_per_turn_max = std::size_t{8} << 20;
// Room for a body is cleared in steps, each of which the cache still holds when its bytes come.
constexpr std::size_t room_bytes_max = std::size_t{256} << 10;

/// Moves bytes from `input` until `target` has `size` of them, and tells whether it does.
bool fill(std::string& target, std::size_t size, std::string_view& input) {
  const std::string_view piece = input.substr(0, size - target.size());
  target += piece;
  input.remove_prefix(piece.size());
  return target.size() == size;
}

bool is_passing(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

std::size_t size_of(BodyParts parts) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  return size;
}

std::string parcel_head(std::string_view fields, std::size_t body_bytes) {
  WireWriter writer;
  writer.put(static_cast<std::uint32_t>(fields.size()));
  writer.put(static_cast<std::uint64_t>(body_bytes));
  return writer.take().append(fields);
}

std::optional<Parcel> ParcelDecoder::next(std::string_view& input) {
  if (sizes_.size() < sizes_bytes) {
    if (!fill(sizes_, sizes_bytes, input)) return std::nullopt;
    WireReader reader(sizes_);
    reader.get(fields_bytes_);
    reader.get(body_bytes_);
    if (fields_bytes_ > fields_bytes_max || body_bytes_ > body_limit_) {
      throw ProtocolError("a parcel is over the limit of " + format_bytes(body_limit_));
    }
    parcel_.body.reserve(body_bytes_);
  }
  if (!fill(parcel_.fields, fields_bytes_, input)) return std::nullopt;
  if (!input.empty()) {
    parcel_.body.resize(body_filled_);
    fill(parcel_.body, body_bytes_, input);
    body_filled_ = parcel_.body.size();
  }
  if (body_filled_ < body_bytes_) return std::nullopt;
  sizes_.clear();
  body_filled_ = 0;
  body_bytes_ = 0;
  return std::exchange(parcel_, {});
}

std::span<char> ParcelDecoder::room() {
  if (body_filled_ == 0 || body_bytes_ - body_filled_ <= copied_bytes_max) return {};
  parcel_.body.resize(std::min(body_bytes_, body_filled_ + room_bytes_max));
  return std::span(parcel_.body).subspan(body_filled_);
}

bool ParcelSocket::receive(std::vector<Parcel>& parcels) {
  std::array<char, 65536> buffer;
  for (std::size_t total = 0; total < bytes_per_turn_max;) {
    const std::span<char> room = decoder_.room();
    const std::span<char> target = room.empty() ? buffer : room;
    const ssize_t result = ::recv(descriptor(), target.data(), target.size(), 0);
    if (result <= 0) return result < 0 && is_passing(errno);
    const auto count = static_cast<std::size_t>(result);
    std::string_view input(buffer.data(), room.empty() ? count : 0);
    if (!room.empty()) decoder_.filled(count);
    try {
      while (auto parcel = decoder_.next(input)) parcels.push_back(std::move(*parcel));
    } catch (const ProtocolError&) {
      return false;
    }
    if (count < target.size()) break;
    total += count;
  }
  return true;
}

void ParcelSocket::queue(const ToWorker& message, const SharedBytes& body) {
  const std::size_t size = body ? body->size() : 0;
  gathered_ += parcel_head(encode_variant(message), size);
  if (size > copied_bytes_max) {
    output_.push_back(share(std::exchange(gathered_, {})));
    output_.push_back(body);
  } else if (body) {
    gathered_ += *body;
  }
}

void ParcelSocket::flush() {
  if (!gathered_.empty()) output_.push_back(share(std::exchange(gathered_, {})));
  while (!output_.empty()) {
    const std::string_view rest = std::string_view(*output_.front()).substr(written_);
    const ssize_t count = ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && is_passing(errno)) return;
    written_ += count < 0 ? rest.size() : static_cast<std::size_t>(count);
    if (written_ < output_.front()->size()) return;
    output_.pop_front();
    written_ = 0;
  }
}

void ParcelSocket::send(const FromWorker& message, BodyParts body) const {
  std::string gathered = parcel_head(encode_variant(message), size_of(body));
  for (const std::string_view part : body) {
    if (part.size() <= copied_bytes_max) {
      gathered += part;
    } else {
      send_whole(std::exchange(gathered, {}));
      send_whole(part);
    }
  }
  send_whole(gathered);
}

void ParcelSocket::send_whole(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (is_passing(errno)) {
      wait_for(descriptor(), POLLOUT, 1s);
    } else {
      return;
    }
  }
}

void ParcelSocket::hang_up() { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace trun::pool
