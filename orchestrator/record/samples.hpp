// What an attempt's ranks have used over time, at a resolution that falls as the attempt grows.
#pragma once

#include <array>

#include "orchestrator/job/status.hpp"

namespace trun {

/// The measures, in their order. All are percentages, but memory is in mebibytes.
inline constexpr std::array measure_names{"cpu", "gpu", "memory", "waiting"};

struct Samples {
  static constexpr float unknown = -1;
  struct Generation {
    std::uint32_t number = 0;
    WallTime time = 0;
  };
  /// Each measure has a row for each interval, and in it a mean for each rank.
  using Rows = std::vector<std::vector<float>>;

  WallTime began = 0;
  double interval = 2;  ///< This is in seconds.
  std::array<Rows, measure_names.size()> rows{};
  std::vector<Generation> generations{};  ///< Of very many, only some are kept.
};

class Sampler {
 public:
  /// It takes a sample when one is due, and begins anew with each attempt.
  void observe(const JobStatus& status, WallTime now);
  /// Tells whether there is news that is worth a write by now.
  [[nodiscard]] bool is_due(WallTime now) const;
  [[nodiscard]] bool has_news() const { return has_news_; }
  [[nodiscard]] const Samples& take(WallTime now);

 private:
  void note_generation(const JobStatus& status);
  void add_sample(const JobStatus& status, WallTime now);
  void halve();

  Samples samples_;
  std::vector<std::uint32_t> counts_;  ///< Each row is the mean of so many samples.
  std::uint32_t last_generation_ = 0;
  std::uint32_t generation_stride_ = 1;
  WallTime sampled_at_ = 0;
  WallTime taken_at_ = 0;
  bool has_news_ = false;
};

[[nodiscard]] std::string samples_file_text(const Samples& samples);
/// Throws Error if the text is damaged, or of a later version.
[[nodiscard]] Samples parse_samples_file(std::string_view text);

}  // namespace trun
