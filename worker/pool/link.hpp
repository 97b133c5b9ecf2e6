// Parcels on a socket: the 32-bit size of the fields, the 64-bit size of the body, then the two.
#pragma once

#include <deque>
#include <vector>

#include "transport/descriptor.hpp"
#include "transport/frames.hpp"
#include "worker/pool/messages.hpp"

namespace trun::pool {

struct Parcel {
  std::string fields;
  std::string body;
};

/// All of a parcel but its body.
[[nodiscard]] std::string parcel_head(std::string_view fields, std::size_t body_bytes);

class ParcelDecoder {
 public:
  /// Until then a body is refused, so that a stranger cannot make us allocate.
  void allow_bodies() { body_limit_ = body_bytes_max; }

  /// Takes bytes off the front of `input` until a parcel is whole or `input` is empty.
  /// Throws ProtocolError for a size past its limit.
  [[nodiscard]] std::optional<Parcel> next(std::string_view& input);

 private:
  std::size_t body_limit_ = 0;
  std::string sizes_;
  std::uint32_t fields_bytes_ = 0;
  std::uint64_t body_bytes_ = 0;
  Parcel parcel_;
};

/// One end of a connection. A failed write is left for the next read to report.
class Link {
 public:
  explicit Link(Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  void allow_bodies() { decoder_.allow_bodies(); }

  /// Adds the parcels that have come, without waiting. False once the connection is of no use.
  [[nodiscard]] bool receive(std::vector<Parcel>& parcels);

  /// For the driver, which never waits. `body` may be null.
  void queue(const ToWorker& message, const SharedBytes& body);
  void flush();
  [[nodiscard]] bool has_output() const { return !output_.empty(); }

  /// For a worker: returns when the kernel has it all.
  void send(const FromWorker& message, std::string_view body = {}) const;

  /// Ends the connection, also for processes that were forked from this one.
  void hang_up();

 private:
  Descriptor socket_;
  ParcelDecoder decoder_;
  std::string gathered_;  ///< Small parcels, which follow `output_` in one write.
  std::deque<SharedBytes> output_;
  std::size_t written_ = 0;  ///< Of the first of `output_`.
};

/// False after `patience`, or after a signal.
bool wait_for(int descriptor, short events, Duration patience);

}  // namespace trun::pool
