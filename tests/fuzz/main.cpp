// libFuzzer's entry, for the target that TRUN_FUZZ_TARGET names.
#include "tests/fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    trun::fuzz::TRUN_FUZZ_TARGET({data, size});
    return 0;
  } catch (const trun::Error&) {
    return 0;  // A refusal is a right answer.
  }
}
