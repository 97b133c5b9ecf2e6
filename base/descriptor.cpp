#include "base/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"

namespace trun {
namespace {

/// Tells whether to repeat a read or write that has failed, and first waits if it would block.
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

namespace {

/// A message of one byte, with room for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

}  // namespace

bool send_descriptor(int socket, const Descriptor& passed) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = passed.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  return ::sendmsg(socket, &message.header, MSG_NOSIGNAL) == 1;
}

Descriptor receive_descriptor(int socket) {
  DescriptorMessage message;
  const ssize_t count = ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = count == 1 ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (rights == nullptr) {
    if (count >= 0) errno = EBADF;
    return {};
  }
  int number = -1;
  std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  return Descriptor(number);
}

Descriptor open_file(const std::string& path, int flags) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0600));
}

Descriptor memory_file(std::string_view bytes) {
  Descriptor file(::memfd_create("trun", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), bytes) || ::lseek(file.get(), 0, SEEK_SET) != 0) {
    throw_errno("cannot make a file in memory");
  }
  return file;
}

bool wait_for(int descriptor, short events, Duration patience) {
  pollfd entry{.fd = descriptor, .events = events, .revents = 0};
  return ::poll(&entry, 1, static_cast<int>(patience.count())) > 0;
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
