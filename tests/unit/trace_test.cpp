#include "orchestrator/record/trace.hpp"

#include "tests/unit/support.hpp"

namespace trun {

TEST_CASE("a long trace keeps its start and its end, and says how much is missing") {
  const JobSpec spec;
  Trace trace(spec, Instant());
  for (int step = 0; step < 100'000; ++step) trace.add(formatted("step {}.", step), Instant());
  const std::string text = trace.take_text();
  CHECK(text.size() < 2 * Trace::part_bytes_max + 100);
  CHECK(text.starts_with("trun events 1\n0.000s step 0.\n"));
  CHECK(text.ends_with("step 99999.\n"));
  const auto kept = std::ranges::count(text, '\n') - 2;
  check_mentions(text, count_of(static_cast<std::size_t>(100'000 - kept), "line") + " left out");
}

}  // namespace trun
