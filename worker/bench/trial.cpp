#include "worker/bench/trial.hpp"

#include <algorithm>

#include "worker/core/operation.hpp"

namespace trun::bench {
namespace {

// Without --iters, a GPU makes as many calls as nccl-tests does, and a CPU fills a short time.
constexpr std::uint32_t gpu_iterations = 20;
constexpr double seconds_per_size = 0.04;
constexpr double iterations_min = 3;
constexpr double iterations_max = 100000;

}  // namespace

bool Trial::reduces(Test test) {
  return test == Test::allreduce || test == Test::reduce || test == Test::reducescatter;
}
bool Trial::has_root(Test test) { return test == Test::broadcast || test == Test::reduce; }
bool Trial::works_in_place(Test test) { return test < Test::alltoall; }

Trial::Trial(const Session& session, const Shape& shape, std::byte* first, std::byte* second)
    : session_(session),
      test_(session.settings.test),
      shape_(shape),
      ranks_(static_cast<std::size_t>(session.ranks())),
      input_parts_(test_ == Test::reducescatter || test_ == Test::alltoall ? ranks_ : 1),
      output_parts_(test_ == Test::allgather || test_ == Test::alltoall ? ranks_ : 1),
      input_(first),
      output_(second) {
  const std::size_t element_bytes = worker::type_bytes.at(shape.type);
  count_ = shape.bytes_wanted / element_bytes;
  if (test_ == Test::allgather || test_ == Test::reducescatter || test_ == Test::alltoall) {
    count_ = count_ / ranks_ * element_bytes / 16 * 16 / element_bytes;
  }
  part_bytes_ = count_ * element_bytes;
  if (!shape.in_place) return;
  std::byte* const own = first + part_bytes_ * static_cast<std::size_t>(session.rank());
  input_ = output_parts_ > 1 ? own : first;
  output_ = input_parts_ > 1 ? own : first;
}

std::size_t Trial::bytes() const { return part_bytes_ * std::max(input_parts_, output_parts_); }

void Trial::call(std::size_t shift) const {
  const std::byte* const input = input_ + shift;
  std::byte* const output = output_ + shift;
  trun_worker* const worker = session_.worker;
  const trun_call_options* const options = &session_.options;
  const auto type = static_cast<trun_type>(shape_.type);
  const auto op = static_cast<trun_op>(shape_.op);
  const auto root = static_cast<int>(session_.settings.root);
  switch (test_) {
    case Test::allreduce:
      return check(trun_allreduce(worker, input, output, count_, type, op, options));
    case Test::allgather:
      return check(trun_allgather(worker, input, output, count_, type, options));
    case Test::reducescatter:
      return check(trun_reduce_scatter(worker, input, output, count_, type, op, options));
    case Test::broadcast:
      return check(trun_broadcast(worker, input, output, count_, type, root, options));
    case Test::reduce:
      return check(trun_reduce(worker, input, output, count_, type, op, root, options));
    case Test::alltoall:
      return check(trun_alltoall(worker, input, output, count_, type, options));
    case Test::sendrecv: {
      const int ranks = session_.ranks();
      return check(trun_sendrecv(worker, input, output, count_, type, (session_.rank() + 1) % ranks,
                                 (session_.rank() + ranks - 1) % ranks, options));
    }
    case Test::barrier:
      return check(trun_barrier(worker, "bench", nullptr));
  }
}

double Trial::seconds_per_call(std::uint32_t iterations) const {
  // On a GPU the calls move through the buffers, as in nccl-tests, so that its cache does not help.
  const std::size_t places =
      session_.on_gpu() && bytes() > 0 ? session_.settings.sizes.back() / bytes() : 1;
  session_.synchronize();
  session_.combine({}, TRUN_SUM);
  const Instant began = Clock::now();
  for (std::uint32_t iteration = 0; iteration < iterations; ++iteration) {
    call(iteration % places * bytes());
  }
  session_.synchronize();
  const std::chrono::duration<double> took = Clock::now() - began;
  return session_.combined(took.count() / iterations, TRUN_AVG);
}

Trial::Result Trial::run() const {
  const BenchSettings& settings = session_.settings;
  static_cast<void>(fill(0));
  for (std::uint32_t round = 0; round < settings.warm_ups; ++round) call();
  const bool fills_time = settings.iterations == 0 && !session_.on_gpu();
  std::uint32_t iterations = fills_time ? 1 : gpu_iterations;
  if (settings.iterations > 0) iterations = settings.iterations;
  double seconds = seconds_per_call(iterations);
  // Each estimate comes from more calls than the last, so one slow call cannot cut the run short.
  while (fills_time && iterations < iterations_max &&
         seconds * iterations < (iterations == 1 ? 10 : 0.5) * seconds_per_size) {
    iterations = static_cast<std::uint32_t>(std::clamp(
        seconds_per_size / seconds, iterations_min, std::min(iterations * 64.0, iterations_max)));
    seconds = seconds_per_call(iterations);
  }

  std::uint64_t wrong = 0;
  for (std::uint32_t seed = 1; seed <= std::max(settings.checks, 1U); ++seed) {
    const Pattern::Recipe recipe = fill(seed);
    call();
    session_.synchronize();
    wrong += count_wrong(recipe);
  }
  const double others = static_cast<double>(ranks_ - 1) / static_cast<double>(ranks_);
  double factor = has_root(test_) || test_ == Test::sendrecv ? 1 : others;
  if (test_ == Test::allreduce) factor *= 2;
  const double algbw = static_cast<double>(bytes()) / seconds / 1e9;
  return {seconds * 1e6, algbw, algbw * factor,
          static_cast<std::uint64_t>(session_.combined(static_cast<double>(wrong), TRUN_SUM))};
}

Pattern::Recipe Trial::fill(std::uint32_t seed) const {
  // Data that is only moved is dense on every rank, as it is for one rank's reduction.
  const Pattern::Recipe recipe{shape_.type, shape_.op, reduces(test_) ? session_.ranks() : 1, seed};
  // The output starts out wrong, so that a call that does nothing cannot pass.
  Pattern::of_rank({shape_.type, TRUN_SUM, 1, seed + 1}, -1)
      .fill(session_.memory, output_, count_ * output_parts_);
  Pattern::of_rank(recipe, session_.rank()).fill(session_.memory, input_, count_ * input_parts_);
  return recipe;
}

std::uint64_t Trial::count_wrong(const Pattern::Recipe& recipe) const {
  Memory& memory = session_.memory;
  const int rank = session_.rank();
  const auto root = static_cast<int>(session_.settings.root);
  const std::size_t first = input_parts_ > 1 ? count_ * static_cast<std::size_t>(rank) : 0;
  if (test_ == Test::reduce && rank != root) return 0;
  if (reduces(test_)) return Pattern::of_all(recipe).count_wrong(memory, output_, count_, first);
  std::uint64_t wrong = 0;
  for (std::size_t part = 0; part < output_parts_; ++part) {
    int source = test_ == Test::broadcast ? root : static_cast<int>(part);
    if (test_ == Test::sendrecv) source = (rank + session_.ranks() - 1) % session_.ranks();
    wrong += Pattern::of_rank(recipe, source)
                 .count_wrong(memory, output_ + part * part_bytes_, count_, first);
  }
  return wrong;
}

}  // namespace trun::bench
