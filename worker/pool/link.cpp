#include "worker/pool/link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "transport/text.hpp"

namespace trun::pool {
namespace {

constexpr std::size_t sizes_bytes = sizeof(std::uint32_t) + sizeof(std::uint64_t);
// A smaller body costs less to copy than to write by itself.
constexpr std::size_t copied_bytes_max = std::size_t{16} << 10;
// So that one flood cannot keep the driver from its other workers.
constexpr int reads_per_turn_max = 128;

/// Moves bytes from `input` until `target` has `size` of them, and tells whether it does.
bool fill(std::string& target, std::size_t size, std::string_view& input) {
  const std::string_view piece = input.substr(0, size - target.size());
  target += piece;
  input.remove_prefix(piece.size());
  return target.size() == size;
}

bool is_passing(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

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
  if (!fill(parcel_.fields, fields_bytes_, input) || !fill(parcel_.body, body_bytes_, input)) {
    return std::nullopt;
  }
  sizes_.clear();
  return std::exchange(parcel_, {});
}

bool Link::receive(std::vector<Parcel>& parcels) {
  std::array<char, 65536> buffer;
  for (int turn = 0; turn < reads_per_turn_max; ++turn) {
    const ssize_t count = ::recv(descriptor(), buffer.data(), buffer.size(), 0);
    if (count <= 0) return count < 0 && is_passing(errno);
    std::string_view input(buffer.data(), static_cast<std::size_t>(count));
    try {
      while (auto parcel = decoder_.next(input)) parcels.push_back(std::move(*parcel));
    } catch (const ProtocolError&) {
      return false;
    }
    if (static_cast<std::size_t>(count) < buffer.size()) break;
  }
  return true;
}

void Link::queue(const ToWorker& message, const SharedBytes& body) {
  const std::size_t size = body ? body->size() : 0;
  gathered_ += parcel_head(encode_variant(message), size);
  if (size > copied_bytes_max) {
    output_.push_back(share(std::exchange(gathered_, {})));
    output_.push_back(body);
  } else if (body) {
    gathered_ += *body;
  }
}

void Link::flush() {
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

void Link::send(const FromWorker& message, std::string_view body) const {
  std::string head = parcel_head(encode_variant(message), body.size());
  if (body.size() <= copied_bytes_max) head += std::exchange(body, {});
  for (std::string_view rest : {std::string_view(head), body}) {
    while (!rest.empty()) {
      const ssize_t count = ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (count >= 0) {
        rest.remove_prefix(static_cast<std::size_t>(count));
      } else if (is_passing(errno)) {
        wait_for(descriptor(), POLLOUT, 1s);
      } else {
        return;
      }
    }
  }
}

void Link::hang_up() { ::shutdown(socket_.get(), SHUT_RDWR); }

bool wait_for(int descriptor, short events, Duration patience) {
  pollfd entry{.fd = descriptor, .events = events, .revents = 0};
  return ::poll(&entry, 1, static_cast<int>(patience.count())) > 0;
}

}  // namespace trun::pool
