// The launcher's end of copying files: which files a command needs, and reading them out.
#pragma once

#include "transport/agent_messages.hpp"
#include "transport/descriptor.hpp"

namespace trun {

/// Each host reads its copy whole to compare it, and must keep up its heartbeats meanwhile.
inline constexpr std::uint64_t project_file_bytes_max = std::uint64_t{2} << 30;

/// The places in `command` that name a program or an interpreter's script.
[[nodiscard]] std::vector<std::size_t> program_arguments(const std::vector<std::string>& command);

/// Those of them that are files under the current folder, which is `folder`. Throws Error.
[[nodiscard]] Project describe_project(const std::string& folder,
                                       const std::vector<std::string>& command);

/// Reads some of a project's files as a series of chunks.
class FileSource {
 public:
  /// `files` must outlive this.
  FileSource(std::string folder, const std::vector<ProjectFile>& files,
             std::vector<std::uint32_t> wanted);

  [[nodiscard]] std::uint64_t bytes_left() const { return bytes_left_; }
  /// Nothing after the last. Throws Error if a file cannot be read.
  [[nodiscard]] std::optional<FileChunk> next();

 private:
  std::string folder_;
  const std::vector<ProjectFile>& files_;
  std::vector<std::uint32_t> wanted_;
  std::uint64_t offset_ = 0;
  std::uint64_t bytes_left_ = 0;
  Descriptor open_;
};

}  // namespace trun
