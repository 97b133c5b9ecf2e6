#include "orchestrator/record/samples.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr int samples_version = 1;
constexpr double sample_interval = 1;
constexpr double first_save_interval = 5;
// A measure has at most so many rows, and so many values unless even the fewest rows pass that.
constexpr std::size_t sample_rows_max = 240;
constexpr std::size_t sample_rows_min = 8;
constexpr std::size_t sample_values_max = std::size_t{1} << 17;
constexpr std::size_t generations_kept_max = 200;

std::array<float, measure_names.size()> measures_of(const RankStatus& rank) {
  const auto known = [](const auto& value) {
    return value ? static_cast<float>(*value) : Samples::unknown;
  };
  if (!rank.usage) return {Samples::unknown, Samples::unknown, Samples::unknown, Samples::unknown};
  return {static_cast<float>(rank.usage->cpu_percent), known(rank.usage->gpu_percent),
          static_cast<float>(rank.usage->memory_bytes) / 0x1p20F, known(rank.wait_percent)};
}

/// `weight` is the share of `other`.
float blend(float value, float other, float weight) {
  if (value < 0 || other < 0) return std::max(value, other);
  return value + ((other - value) * weight);
}

}  // namespace

void Sampler::observe(const JobStatus& status, WallTime now) {
  if (status.attempt_started == 0) return;
  if (samples_.began != status.attempt_started) {
    samples_ = {.began = status.attempt_started};
    counts_.clear();
    sampled_at_ = taken_at_ = samples_.began;
    has_news_ = false;
  }
  note_generation(status);
  if (status.state == State::running && std::abs(now - sampled_at_) >= sample_interval)
    add_sample(status, now);
}

void Sampler::note_generation(const JobStatus& status) {
  const std::optional<CheckpointStatus>& last = status.checkpoint;
  if (!last || std::exchange(last_generation_, last->generation) == last->generation ||
      last->time < samples_.began)
    return;
  std::vector<Samples::Generation>& kept = samples_.generations;
  if (kept.size() >= generations_kept_max) generation_stride_ *= 2;
  std::erase_if(kept, [this](const auto& each) { return each.number % generation_stride_ != 0; });
  kept.push_back({last->generation, last->time});
  has_news_ = true;
}

void Sampler::add_sample(const JobStatus& status, WallTime now) {
  sampled_at_ = now;
  has_news_ = true;
  const std::size_t ranks = status.ranks.size();
  const auto rows_max =
      static_cast<double>(std::clamp(sample_values_max / ranks, sample_rows_min, sample_rows_max));
  const double age = std::max(now - samples_.began, 0.0);
  while (age / samples_.interval >= rows_max) halve();
  const auto row = static_cast<std::size_t>(age / samples_.interval);
  counts_.resize(std::max(counts_.size(), row + 1));
  for (Samples::Rows& rows : samples_.rows)
    rows.resize(counts_.size(), std::vector(ranks, Samples::unknown));
  const float weight = 1 / static_cast<float>(++counts_[row]);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const auto values = measures_of(status.ranks[rank]);
    for (std::size_t measure = 0; measure < values.size(); ++measure) {
      float& mean = samples_.rows.at(measure)[row][rank];
      mean = blend(mean, values.at(measure), weight);
    }
  }
}

void Sampler::halve() {
  samples_.interval *= 2;
  const std::size_t kept = (counts_.size() + 1) / 2;
  for (std::size_t to = 0; to < kept; ++to) {
    const std::size_t first = 2 * to;
    const std::size_t second = std::min(first + 1, counts_.size() - 1);
    for (Samples::Rows& rows : samples_.rows) {
      for (std::size_t rank = 0; rank < rows[to].size(); ++rank)
        rows[to][rank] = blend(rows[first][rank], rows[second][rank], 0.5F);
    }
    counts_[to] = counts_[first] + (second > first ? counts_[second] : 0);
  }
  counts_.resize(kept);
  for (Samples::Rows& rows : samples_.rows) rows.resize(kept);
}

bool Sampler::is_due(WallTime now) const {
  constexpr double save_interval_max = 60;
  return has_news_ && now - taken_at_ >= std::clamp((now - samples_.began) / 10,
                                                    first_save_interval, save_interval_max);
}

const Samples& Sampler::take(WallTime now) {
  has_news_ = false;
  taken_at_ = now;
  return samples_;
}

std::string samples_file_text(const Samples& samples) {
  using Value = nlohmann::ordered_json;
  Value file{
      {"version", samples_version}, {"began", samples.began}, {"interval", samples.interval}};
  for (std::size_t measure = 0; measure < measure_names.size(); ++measure) {
    Value& rows = file[measure_names.at(measure)] = Value::array();
    for (const std::vector<float>& means : samples.rows.at(measure)) {
      Value& row = rows.emplace_back(Value::array());
      for (const float mean : means) row.push_back(std::lround(mean));
    }
  }
  file["generations"] = Value::array();
  for (const auto& [number, time] : samples.generations)
    file["generations"].push_back({number, time});
  // A copy of a record is refreshed when a file's end has changed.
  file["written"] = wall_time();
  return file.dump() + "\n";
}

Samples parse_samples_file(std::string_view text) try {
  const auto file = nlohmann::ordered_json::parse(text);
  if (file.at("version").get<int>() > samples_version)
    throw Error(ErrorCode::system, "it is of a later version");
  Samples samples{file.at("began").get<double>(), file.at("interval").get<double>()};
  for (std::size_t measure = 0; measure < measure_names.size(); ++measure)
    file.at(measure_names.at(measure)).get_to(samples.rows.at(measure));
  for (const auto& each : file.at("generations"))
    samples.generations.push_back({each.at(0).get<std::uint32_t>(), each.at(1).get<double>()});
  return samples;
} catch (const nlohmann::json::exception&) {
  throw Error(ErrorCode::system, "it is damaged");
}

}  // namespace trun
