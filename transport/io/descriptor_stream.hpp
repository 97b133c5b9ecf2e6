// A byte stream over a socket or a pair of pipes.
#pragma once

#include "base/descriptor.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// A byte stream over a socket, or over one descriptor for each direction.
class DescriptorStream : public ByteStream {
 public:
  DescriptorStream(EventLoop& loop, Descriptor input, Descriptor output = {});

  std::size_t write_some(std::string_view bytes) override;

 protected:
  virtual void on_input_ended() { report_end({.reason = "the connection closed"}); }

 private:
  void read();

  Descriptor input_;
  Descriptor output_;
  Watcher input_watcher_;
  std::optional<Watcher> output_watcher_;
};

}  // namespace trun
