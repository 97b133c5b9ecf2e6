#include "transport/io/descriptor_stream.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>

namespace trun {

DescriptorStream::DescriptorStream(EventLoop& loop, Descriptor input, Descriptor output)
    : input_(std::move(input)), output_(std::move(output)), input_watcher_(loop, input_.get()) {
  if (output_) output_watcher_.emplace(loop, output_.get());
  input_watcher_.when_readable([this] { read(); });
}

std::size_t DescriptorStream::write_some(std::string_view bytes) {
  const ssize_t count = ::write((output_ ? output_ : input_).get(), bytes.data(), bytes.size());
  // A broken connection swallows the bytes; the reading side reports it, after the last input.
  if (count < 0 && errno != EAGAIN && errno != EINTR) return bytes.size();
  const std::size_t taken = count < 0 ? 0 : static_cast<std::size_t>(count);
  if (taken < bytes.size()) {
    (output_watcher_ ? *output_watcher_ : input_watcher_).when_writable([this] {
      report_writable();
    });
  }
  return taken;
}

void DescriptorStream::read() {
  if (silent()) return;
  static std::array<char, std::size_t{256} * 1024> buffer;  // Only the loop's thread reads.
  const ssize_t count = ::read(input_.get(), buffer.data(), buffer.size());
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
    on_input_ended();
    return;
  }
  if (count > 0) report_data({buffer.data(), static_cast<std::size_t>(count)});
  input_watcher_.when_readable([this] { read(); });
}

}  // namespace trun
