// The shuffle loader for C++17 and later: a thin layer over loader.h, which has the contracts.
#pragma once

#include <optional>

#include "loader.h"
#include "trun.hpp"

namespace trun {
inline namespace v1 {

enum class Tail : std::uint8_t { pad, drop, exact };

struct LoaderOptions {
  std::uint64_t batch_size = 0;
  std::uint64_t seed = 0;
  Tail tail = Tail::pad;
  std::uint64_t round_bytes = 0;  ///< Zero is the default, 512 MiB.
  trun_format format = TRUN_FORMAT_AUTO;
  trun_quoting quoting = TRUN_QUOTING_AUTO;
  std::optional<std::uint64_t> skip_rows{};
  const char* dtype = nullptr;
  std::uint64_t window = 0;
  std::uint64_t stride = 0;
  std::uint64_t header_bytes = 0;
};

/// `for (const auto& batch : loader.epoch(3))` gives vectors of views, which last for one turn.
class ShuffleLoader {
 public:
  using Batch = std::vector<std::string_view>;
  using State = trun_loader_state;

  /// One walk through an epoch. It must not outlive its loader.
  class Epoch {
   public:
    struct End {};
    struct Iterator {
      ShuffleLoader* loader;
      const Batch& operator*() const { return loader->batch_; }
      void operator++() const { loader->advance(); }
      bool operator!=(End /*end*/) const { return !loader->batch_.empty(); }
    };

    explicit Epoch(ShuffleLoader& loader) : loader_(loader), walk_(++loader.walks_) {}
    Epoch(const Epoch&) = delete;
    Epoch& operator=(const Epoch&) = delete;
    ~Epoch() {
      if (loader_.handle_ && walk_ == loader_.walks_) trun_loader_leave(loader_.handle());
    }

    [[nodiscard]] Iterator begin() const {
      loader_.advance();
      return {&loader_};
    }
    [[nodiscard]] static End end() { return {}; }

   private:
    ShuffleLoader& loader_;
    std::uint64_t walk_;
  };

  ShuffleLoader(const Worker& worker, const std::vector<std::string>& patterns,
                const LoaderOptions& given) {
    std::vector<const char*> texts;
    texts.reserve(patterns.size());
    for (const std::string& pattern : patterns) texts.push_back(pattern.c_str());
    trun_loader_options options{};
    options.size = sizeof options;
    options.patterns = texts.data();
    options.pattern_count = texts.size();
    options.batch_size = given.batch_size;
    options.seed = given.seed;
    options.round_bytes = given.round_bytes;
    options.tail = static_cast<trun_tail>(given.tail);
    options.format = given.format;
    options.quoting = given.quoting;
    options.has_skip_rows = given.skip_rows ? 1 : 0;
    options.skip_rows = given.skip_rows.value_or(0);
    options.dtype = given.dtype;
    options.window = given.window;
    options.stride = given.stride;
    options.header_bytes = given.header_bytes;
    trun_loader* made = nullptr;
    Worker::check(trun_loader_create(worker.handle(), &options, &made));
    handle_.reset(made);
  }

  /// Also done by the destructor; a second time does nothing.
  void close() { handle_.reset(); }
  [[nodiscard]] trun_loader* handle() const { return handle_.get(); }

  [[nodiscard]] std::string_view header() const {
    std::size_t size = 0;
    const char* text = trun_loader_header(handle(), &size);
    return {text, size};
  }

  [[nodiscard]] std::uint64_t batches_per_epoch() const {
    std::uint64_t batches = 0;
    Worker::check(trun_loader_batches_per_epoch(handle(), &batches));
    return batches;
  }

  [[nodiscard]] Epoch epoch(std::uint64_t number) {
    Worker::check(trun_loader_epoch(handle(), number));
    return Epoch(*this);
  }

  [[nodiscard]] State state_dict() const {
    State state{};
    state.size = sizeof state;
    Worker::check(trun_loader_save_state(handle(), &state));
    return state;
  }
  void load_state_dict(const State& state) const {
    Worker::check(trun_loader_load_state(handle(), &state));
  }

  /// For compressed files, save these bytes beside the state. They make its resume quick.
  [[nodiscard]] std::string shards() const {
    const char* bytes = nullptr;
    std::size_t size = 0;
    Worker::check(trun_loader_save_shards(handle(), &bytes, &size));
    return {bytes, size};
  }
  void load_state_dict(const State& state, const std::string& saved_shards) const {
    Worker::check(trun_loader_load_state_with_shards(handle(), &state, saved_shards.data(),
                                                     saved_shards.size()));
  }

 private:
  struct Close {
    void operator()(trun_loader* loader) const { trun_loader_close(loader); }
  };

  void advance() {
    trun_batch records{};
    Worker::check(trun_loader_next(handle(), &records, nullptr));
    batch_.clear();
    for (std::size_t index = 0; index < records.count; ++index) {
      batch_.emplace_back(records.data, records.sizes[index]);
      records.data += records.sizes[index];
    }
  }

  std::unique_ptr<trun_loader, Close> handle_;
  Batch batch_;
  std::uint64_t walks_ = 0;
};

}  // namespace v1
}  // namespace trun
