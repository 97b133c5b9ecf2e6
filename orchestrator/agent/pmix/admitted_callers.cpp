// What libpmix calls in place of listen and accept; see packaging/pmix.cmake.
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

/// Stands in for munge and udev. A null result makes hwloc do without udev.
void* trun_pmix_absent() { return nullptr; }
}
