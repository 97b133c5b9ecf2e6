// Times and checks one row of a benchmark.
#pragma once

#include "worker/bench/pattern.hpp"
#include "worker/bench/session.hpp"

namespace trun::bench {

/// One collective at one size, with nccl-tests' counts and formulas.
class Trial {
 public:
  struct Shape {
    std::uint64_t bytes_wanted;
    std::uint8_t type;
    std::uint8_t op;
    bool in_place;
  };
  struct Result {
    double time_us = 0;
    double algbw = 0;
    double busbw = 0;
    std::uint64_t wrong = 0;
  };

  [[nodiscard]] static bool reduces(Test test);
  [[nodiscard]] static bool has_root(Test test);
  [[nodiscard]] static bool works_in_place(Test test);

  /// Both buffers hold the largest size of the sweep.
  Trial(const Session& session, const Shape& shape, std::byte* first, std::byte* second);

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t bytes() const;
  /// Times it, then checks it apart from the timing. The result is the same on every rank.
  [[nodiscard]] Result run() const;

 private:
  /// `shift` moves the call that many bytes into both buffers.
  void call(std::size_t shift = 0) const;
  [[nodiscard]] double seconds_per_call(std::uint32_t iterations) const;
  [[nodiscard]] Pattern::Recipe fill(std::uint32_t seed) const;
  [[nodiscard]] std::uint64_t count_wrong(const Pattern::Recipe& recipe) const;

  const Session& session_;
  Test test_;
  Shape shape_;
  std::size_t ranks_;
  std::size_t input_parts_;
  std::size_t output_parts_;
  std::size_t count_ = 0;
  std::size_t part_bytes_ = 0;
  std::byte* input_;
  std::byte* output_;
};

}  // namespace trun::bench
