#include "gpu/loaded/nccl_library.hpp"

#include <sys/wait.h>

#include "transport/descriptor.hpp"
#include "transport/folders.hpp"
#include "transport/process.hpp"

namespace trun {
namespace {

constexpr const char* nccl_name = "libnccl.so.2";

/// Empty if there is no such Python.
std::string module_path_of(const char* python) {
  const auto program = find_in_path(python, environment_value("PATH"));
  if (!program) return "";
  Pipe pipe = make_pipe();
  const Spawned child =
      spawn({.program = *program,
             .arguments = {*program, "-c", "import sys; print(*sys.path, sep=':', end='')"},
             .standard_streams = {-1, pipe.writer.get(), -1}});
  if (child.error != 0) return "";
  pipe.writer.reset();
  std::string path = read_all(pipe.reader.get(), std::size_t{1} << 20).value_or("");
  pipe.reader.reset();
  ::waitpid(child.pid, nullptr, 0);
  return path;
}

std::optional<std::string> find_in_packages(const std::string& module_path) {
  for (const std::string_view folder : split(module_path, ':')) {
    std::string path = formatted("{}/nvidia/nccl/lib/{}", folder, nccl_name);
    if (folder.starts_with('/') && is_regular_file(path)) return path;
  }
  return std::nullopt;
}

Library open_path(const std::string& path, std::string_view origin) {
  if (void* handle = ::dlopen(path.c_str(), RTLD_NOW)) return {handle, path};
  throw Error(exit_status::host, formatted("cannot load {}: {}", origin, std::string(::dlerror())));
}

Library open_nccl(const std::string& python_path) {
  if (void* handle = ::dlopen(nccl_name, RTLD_NOW | RTLD_NOLOAD)) return {handle, nccl_name};
  if (const std::string named = environment_value("TRUN_NCCL_LIBRARY"); !named.empty()) {
    return open_path(named, "TRUN_NCCL_LIBRARY");
  }
  if (void* handle = ::dlopen(nccl_name, RTLD_NOW)) return {handle, nccl_name};
  auto path = find_in_packages(python_path);
  for (const char* python : {"python3", "python"}) {
    if (!path) path = find_in_packages(module_path_of(python));
  }
  if (path) return open_path(*path, "Python's NCCL");
  throw Error(exit_status::host,
              "no NCCL: libnccl.so.2 is neither on the loader's path nor among Python's packages; "
              "install it, or set TRUN_NCCL_LIBRARY");
}

}  // namespace

NcclLibrary NcclLibrary::load(const std::string& python_path) { return {open_nccl(python_path)}; }

ncclConfig_t NcclLibrary::non_blocking() {
  // The first version of the struct, which every later NCCL takes, ends after `blocking`.
  constexpr std::size_t first_size = 24;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.size = first_size;
  config.version = NCCL_VERSION(2, 14, 0);
  config.blocking = 0;
  return config;
}

}  // namespace trun
