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
// libpmix ends its listening thread through a plain flag, which the sanitizer cannot see.
const char* __tsan_default_suppressions() { return "race:pmix_ptl_base_start_listening"; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
}
#pragma GCC visibility pop
