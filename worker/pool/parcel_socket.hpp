// Parcels on a socket: the 32-bit size of the fields, the 64-bit size of the body, then the two.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "transport/protocol/frames.hpp"
#include "worker/pool/messages.hpp"

namespace trun::pool {

struct Parcel {
  std::string fields;
  std::string body;
};

/// A body is these pieces, one after another.
using BodyParts = std::span<const std::string_view>;

[[nodiscard]] std::size_t size_of(BodyParts parts);

/// Encodes all of a parcel but its body.
[[nodiscard]] std::string parcel_head(std::string_view fields, std::size_t body_bytes);

class ParcelDecoder {
 public:
  /// Until this is called a body is refused, so that an unknown caller cannot make us allocate.
  void allow_bodies(std::size_t bytes_max = body_bytes_max) { body_limit_ = bytes_max; }

  /// Takes bytes off the front of `input` until a parcel is whole or `input` is empty.
  /// Throws ProtocolError for a size past its limit.
  [[nodiscard]] std::optional<Parcel> next(std::string_view& input);

  /// Amid a large body, this returns the place of its next bytes, so that they need no copying.
  /// Otherwise it is empty.
  [[nodiscard]] std::span<char> room();
  /// Takes note that `count` bytes were put into `room`. `next` then tells if the parcel is whole.
  void filled(std::size_t count) { body_filled_ += count; }

 private:
  std::size_t body_limit_ = 0;
  std::string sizes_;
  std::uint32_t fields_bytes_ = 0;
  std::uint64_t body_bytes_ = 0;
  std::size_t body_filled_ = 0;
  Parcel parcel_;
};

/// One end of a connection. A failed write is left for the next read to report.
class ParcelSocket {
 public:
  explicit ParcelSocket(Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  void allow_bodies() { decoder_.allow_bodies(); }

  /// Adds the parcels that have come, without waiting. Returns false once the connection is of no
  /// use.
  [[nodiscard]] bool receive(std::vector<Parcel>& parcels);

  /// The driver sends with these three, which never wait. `body` may be null.
  void queue(const ToWorker& message, const SharedBytes& body);
  void flush();
  [[nodiscard]] bool has_output() const { return !output_.empty(); }

  /// A worker sends with this, which returns once the kernel has it all.
  void send(const FromWorker& message, BodyParts body = {}) const;

  /// Ends the connection, also for processes that were forked from this one.
  void hang_up();

 private:
  void send_whole(std::string_view bytes) const;

  Descriptor socket_;
  ParcelDecoder decoder_;
  std::string gathered_;  ///< Small parcels gather here, and follow `output_` in one write.
  std::deque<SharedBytes> output_;
  std::size_t written_ = 0;  ///< This much of the first of `output_` is written.
};

}  // namespace trun::pool
