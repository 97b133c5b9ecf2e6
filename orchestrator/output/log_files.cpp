#include "orchestrator/output/log_files.hpp"

#include <fcntl.h>

#include <cerrno>

#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// Leaves most of a limit of 1,024 descriptors to the connections; past it, files are reopened.
constexpr std::size_t open_files_max = 128;

}  // namespace

std::string log_name(Rank rank, Stream stream) {
  return formatted("rank-{}.{}.log", rank, stream == Stream::out ? "stdout" : "stderr");
}

std::optional<std::string> LogFiles::append(const Output& output) {
  if (folder_.empty() || output.bytes.empty()) return std::nullopt;
  const auto folder = [&] {
    return folder_per_rank_ ? formatted("{}/{}", folder_, output.rank) : folder_;
  };
  const auto path = [&] {
    const std::string name = log_name(output.rank, output.stream);
    return folder() + "/" + (folder_per_rank_ ? name.substr(name.find('.') + 1) : name);
  };
  if (open_.size() > open_files_max) open_.clear();
  Descriptor& file = open_[{output.rank, output.stream}];
  if (!file && make_folders(folder(), 0700))
    file = open_file(path(), O_WRONLY | O_CREAT | O_APPEND);
  if (file && write_all(file.get(), output.bytes)) return std::nullopt;
  const std::string reason = errno_text(errno);
  std::string failure = formatted("cannot write {}: {}", path(), reason);
  folder_.clear();
  return failure;
}

}  // namespace trun
