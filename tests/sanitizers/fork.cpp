// GCC 12's sanitizers can keep their allocator's lock across a fork, and a child that allocates
// then spins for ever. Asio allocates there only to tell a context of the fork, and the context
// that `start_helper` passes has nothing to renew. So this replaces that inline function.
void skip_notify_fork(void* registry, int event) asm(
    "_ZN5boost4asio6detail16service_registry11notify_forkENS0_17execution_context10fork_eventE");

void skip_notify_fork(void* /*registry*/, int /*event*/) {}
