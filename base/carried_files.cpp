#include "base/carried_files.hpp"

#include <fcntl.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/folders.hpp"

extern "C" const trun::CarriedFile trun_carried_files[];
extern "C" const std::size_t trun_carried_count;

namespace trun {

void CarriedFile::write_to(const std::string& path, unsigned mode) const {
  if (const std::size_t slash = path.rfind('/'); slash != std::string::npos) {
    make_folders(path.substr(0, slash), 0777);
  }
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file || !write_all(file.get(), {start, end})) throw_errno("cannot write " + path);
}

std::span<const CarriedFile> carried_files() { return {trun_carried_files, trun_carried_count}; }

}  // namespace trun
