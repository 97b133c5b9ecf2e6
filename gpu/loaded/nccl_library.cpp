#include "gpu/loaded/nccl_library.hpp"

#include "base/captured_run.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"

namespace trun {
namespace {

constexpr const char* nccl_name = "libnccl.so.2";
// Python can take many seconds to start from a busy network file system.
constexpr Duration python_timeout = 60s;

/// Returns an empty path if there is no such Python, or if it does not answer in time.
std::string module_path_of(const char* python) {
  const auto program = find_in_path(python, environment_value("PATH"));
  if (!program) return "";
  const CapturedRun run =
      run_captured({.program = *program,
                    .arguments = {*program, "-c", "import sys; print(*sys.path, sep=':', end='')"}},
                   python_timeout);
  return run.timed_out ? "" : run.out;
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
  throw Error(ErrorCode::system, formatted("cannot load {}: {}", origin, std::string(::dlerror())));
}

Library open_nccl(const std::string& python_path) {
  if (void* handle = ::dlopen(nccl_name, RTLD_NOW | RTLD_NOLOAD)) return {handle, nccl_name};
  if (const std::string named = environment_value("TRUN_NCCL_LIBRARY"); !named.empty()) {
    return open_path(named, "TRUN_NCCL_LIBRARY");
  }
  // A PyTorch that is imported later binds to the NCCL that is loaded now, so Python's own wins.
  auto path = find_in_packages(python_path);
  const std::string in_conda = formatted("{}/lib/{}", environment_value("CONDA_PREFIX"), nccl_name);
  if (!path && !environment_value("CONDA_PREFIX").empty() && is_regular_file(in_conda))
    path = in_conda;
  if (path) return open_path(*path, "Python's NCCL");
  if (void* handle = ::dlopen(nccl_name, RTLD_NOW)) return {handle, nccl_name};
  for (const char* python : {"python3", "python"}) {
    if (!path) path = find_in_packages(module_path_of(python));
  }
  if (path) return open_path(*path, "Python's NCCL");
  throw Error(ErrorCode::system,
              "no NCCL: libnccl.so.2 is neither on the loader's path nor among Python's packages; "
              "install it, or set TRUN_NCCL_LIBRARY");
}

}  // namespace

NcclLibrary NcclLibrary::load(const std::string& python_path) { return {open_nccl(python_path)}; }

void NcclLibrary::check(ncclResult_t result) const {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string detail = printable(trim(last_error(nullptr)), 500);
  throw Error(ErrorCode::device, formatted("NCCL failed: {}{}{}", error_string(result),
                                           detail.empty() ? "" : ": ", detail));
}

bool NcclLibrary::is_idle(ncclComm_t communicator) const {
  ncclResult_t state = ncclSuccess;
  check(async_error(communicator, &state));
  check(state);
  return state == ncclSuccess;
}

std::string NcclLibrary::version_text() const {
  int code = 0;
  version(&code);
  return formatted("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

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
