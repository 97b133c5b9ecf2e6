#include "transport/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "transport/error.hpp"

namespace trun {
namespace {

/// After a failed read or write: waits if need be, and tells whether to try again.
bool ready_to_retry(int descriptor, short events) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd entry{.fd = descriptor, .events = events, .revents = 0};
  ::poll(&entry, 1, -1);
  return true;
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this != &other) {
    reset();
    number_ = other.release();
  }
  return *this;
}

void Descriptor::reset() {
  if (number_ < 0) return;
  const int saved = errno;  // Callers report the failure that made them give up.
  ::close(release());
  errno = saved;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  return {.reader = Descriptor(ends[0]), .writer = Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot make a socket pair");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor duplicate(int descriptor) {
  Descriptor copy(::fcntl(descriptor, F_DUPFD_CLOEXEC, 3));
  if (!copy) throw_errno("cannot duplicate a file descriptor");
  return copy;
}

void set_non_blocking(int descriptor) {
  ::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

Descriptor open_file(const std::string& path, int flags) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0600));
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (!ready_to_retry(descriptor, POLLOUT)) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> read_all(int descriptor, std::size_t bytes_max) {
  std::string content;
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0) {
      if (ready_to_retry(descriptor, POLLIN)) continue;
      return std::nullopt;
    }
    if (static_cast<std::size_t>(count) > bytes_max - content.size()) {
      errno = EFBIG;
      return std::nullopt;
    }
    content.append(buffer.data(), static_cast<std::size_t>(count));
  }
}

std::optional<std::string> read_file(const std::string& path, std::size_t bytes_max) {
  const Descriptor file = open_file(path, O_RDONLY);
  return file ? read_all(file.get(), bytes_max) : std::nullopt;
}

}  // namespace trun
