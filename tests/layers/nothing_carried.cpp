// An empty table of carried files. The real binary gets its table from packaging/carry.cmake.
#include "base/carried_files.hpp"

extern "C" const trun::CarriedFile trun_carried_files[1] = {};
extern "C" const std::size_t trun_carried_count = 0;
