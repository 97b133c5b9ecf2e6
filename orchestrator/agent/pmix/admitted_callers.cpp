// What libpmix calls in place of listen, accept and send; see packaging/pmix.cmake.
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "base/descriptor.hpp"
#include "orchestrator/agent/pmix/messages.hpp"

extern "C" {

/// Closes PMIx's port before it has listened, and puts the agent's socket under its number.
int trun_pmix_listen(int socket, int /*backlog*/) {
  return ::dup2(trun::pmix::callers_descriptor, socket) < 0 ? -1 : 0;
}

int trun_pmix_accept(int socket, sockaddr* address, socklen_t* length) {
  trun::Descriptor caller = trun::receive_descriptor(socket);
  if (!caller) return -1;
  ::getpeername(caller.get(), address, length);
  return caller.release();
}

/// If its answer to a new rank cannot be sent, PMIx 4.2 frees the rank's entry while it is still
/// listed. So a send to a dead rank reports success, and the next read finds the lost connection.
ssize_t trun_pmix_send(int socket, const void* bytes, size_t count, int flags) {
  const ssize_t sent = ::send(socket, bytes, count, flags | MSG_NOSIGNAL);
  const bool is_gone = sent < 0 && (errno == EPIPE || errno == ECONNRESET);
  return is_gone ? static_cast<ssize_t>(count) : sent;
}

/// Stands in for munge and udev. A null result makes hwloc do without udev.
void* trun_pmix_absent() { return nullptr; }
}
