// Tests the parsers of what a host says about its processes and GPUs.
#include <unistd.h>

#include "base/proc_stat.hpp"
#include "gpu/nvidia_smi.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

TEST_CASE("a process's name cannot shift the fields of its stat file") {
  const std::string_view text =
      "42 (a) S 9 (b) R 7 8 6 0 -1 4194304 90 0 0 0 30 12 5 5 20 0 1 0 100 8192 321 0\n";
  const ProcStat stat = parse_proc_stat(text).value_or(ProcStat{});
  CHECK(stat.parent == 7);
  CHECK(stat.group == 8);
  CHECK(stat.session == 6);
  CHECK(stat.cpu_ticks == 42);
  CHECK(stat.resident_pages == 321);
  CHECK(!parse_proc_stat(text.substr(0, text.find(" 321"))).has_value());
  CHECK(!parse_proc_stat("").has_value());
  CHECK(read_proc_stat(::getpid()).value_or(ProcStat{}).parent == ::getppid());
}

TEST_CASE("nvidia-smi's warnings and placeholders are not taken for numbers") {
  const auto loads = nvidia_smi::parse_loads("WARNING: infoROM\n0, 97, 2\n1, [N/A], [N/A]\n");
  REQUIRE(loads.size() == 2);
  CHECK(loads.at(0).percent.value_or(0) == 97);
  CHECK(loads.at(0).used_bytes.value_or(0) == 2U << 20);
  CHECK(!loads.at(1).percent.has_value());
  CHECK(!loads.at(1).used_bytes.has_value());

  const auto processes = nvidia_smi::parse_process_memory("12, 3\n[N/A], 1\n13, [N/A]\n");
  REQUIRE(processes.size() == 2);
  CHECK(processes[0].bytes.value_or(0) == 3U << 20);
  CHECK(!processes[1].bytes.has_value());
  CHECK(processes[1].printed == "[N/A]");
}

}  // namespace
}  // namespace trun
