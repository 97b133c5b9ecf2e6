// Linked into a sanitizer build, because no variable reaches every agent. See tests/conftest.py.
#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
const char* __asan_default_options() { return "log_path=/var/tmp/trun-sanitizer"; }
const char* __ubsan_default_options() {
  return "log_path=/var/tmp/trun-sanitizer:print_stacktrace=1";
}
const char* __tsan_default_options() {
  return "log_path=/var/tmp/trun-sanitizer:atexit_sleep_ms=0";
}
// The sanitizer cannot see the plain flag that ends libpmix's listening thread. It also takes the
// descriptors of a spawned child, which has a table of its own, for the parent's.
const char* __tsan_default_suppressions() {
  return "race:^listen_thread$\nrace:^free_descriptor$\nrace:^become$";
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
}
#pragma GCC visibility pop
