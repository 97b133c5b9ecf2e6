// Files of two hosts are put in order, though the hosts' clocks differ.
#include "orchestrator/job/checkpoints/folder_union.hpp"

#include <doctest/doctest.h>

namespace trun {
namespace {

/// The host reads its clock when it is asked, and its answer then takes `delay`.
void measure(HostView& view, Duration at, Duration skew, Duration delay) {
  view.note_clock(std::chrono::nanoseconds(at + skew).count(), Instant(at), Instant(at + delay));
}

SeenFile written_at(Duration time) {
  SeenFile file;
  file.is_written = true;
  file.entry.modified = std::chrono::nanoseconds(time).count();
  return file;
}

TEST_CASE("a late answer does not hide that a shard is newer than its marker") {
  HostView first;
  HostView second;
  measure(first, 10s, 0s, 1ms);
  measure(second, 10s, 7s, 1ms);
  measure(first, 11s, 0s, 3s);
  measure(second, 11s, 7s, 3s);
  const SeenFile marker = written_at(10500ms);
  const SeenFile own_shard = written_at(17499ms);
  const SeenFile next_shard = written_at(17700ms);
  CHECK(UnionFile{&second, &next_shard}.is_later_than({&first, &marker}));
  CHECK_FALSE(UnionFile{&second, &own_shard}.is_later_than({&first, &marker}));
}

TEST_CASE("a clock that was set is measured anew") {
  HostView view;
  measure(view, 100s, 0s, 1ms);
  measure(view, 101s, -60s, 1ms);
  CHECK(std::chrono::nanoseconds(view.offset_min) == 60s);
  CHECK(std::chrono::nanoseconds(view.offset_max) == 60001ms);
}

}  // namespace
}  // namespace trun
