// File descriptors, and blocking reads and writes on them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.hpp"

namespace trun {

/// Owns a file descriptor. Everything that trun opens is close-on-exec.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }
  void reset();

 private:
  int number_ = -1;
};

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

[[nodiscard]] Pipe make_pipe();
[[nodiscard]] std::pair<Descriptor, Descriptor> make_socket_pair();
[[nodiscard]] Descriptor duplicate(int descriptor);
void set_non_blocking(int descriptor);

/// These pass a descriptor through a Unix socket. Both set errno on failure.
bool send_descriptor(int socket, const Descriptor& passed);
[[nodiscard]] Descriptor receive_descriptor(int socket);

/// Returns an empty descriptor on failure, with errno set. A new file gets mode 0600.
[[nodiscard]] Descriptor open_file(const std::string& path, int flags);

/// Returns a file that holds the bytes in memory, to be read from its start. Throws Error.
[[nodiscard]] Descriptor memory_file(std::string_view bytes);

/// Waits for one of poll's `events`. Returns false after `patience`, or after a signal.
bool wait_for(int descriptor, short events, Duration patience);

/// Blocks until all is written, also on a non-blocking descriptor. Returns false on failure, with
/// errno set.
bool write_all(int descriptor, std::string_view bytes);

/// Both read to the end. On failure they return nothing and set errno, which is EFBIG past
/// `bytes_max`.
[[nodiscard]] std::optional<std::string> read_all(int descriptor, std::size_t bytes_max);
[[nodiscard]] std::optional<std::string> read_file(const std::string& path, std::size_t bytes_max);

}  // namespace trun
