// The rest of a program that exists only to be linked with one folder's library.
#include "base/carried_files.hpp"

// The real binary gets these two from packaging/carry.cmake.
extern "C" const trun::CarriedFile trun_carried_files[1] = {};
extern "C" const std::size_t trun_carried_count = 0;

int main() { return 0; }
