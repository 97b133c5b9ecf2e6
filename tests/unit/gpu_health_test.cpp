#include "gpu/health.hpp"
#include "tests/unit/support.hpp"

namespace trun {

TEST_CASE("values that nvidia-smi does not know count as healthy") {
  std::vector<Gpu> gpus{{.uuid = "GPU-a"}};
  HealthQuery().judge(
      "GPU-a, [N/A], [Not Supported], [N/A], [Insufficient Permissions], [Unknown Error], [N/A], "
      "N/A, N/A, [N/A], 16, [N/A]\n",
      gpus);
  CHECK(gpus[0].unfit == "");
  CHECK(gpus[0].warnings.empty());
}

TEST_CASE("only a grave Xid of the GPU itself is a trouble") {
  const std::vector<Gpu> gpus{{.index = 0, .uuid = "GPU-a", .pci = "00000000:3B:00.0"},
                              {.index = 1, .uuid = "GPU-b", .pci = "00000000:5E:00.0"}};
  const auto troubles = find_troubles(
      gpus, gpus, "",
      "4,1,2,-;NVRM: Xid (PCI:0000:3b:00): 31, pid=12, name=python, Ch 00000008\n"
      "4,2,3,-;NVRM: Xid (PCI:0000:5e:00): 79, pid=13, GPU has fallen off the bus.\n");
  REQUIRE(troubles.size() == 1);
  CHECK(troubles[0].index == 1);
  check_mentions(troubles[0].text, "Xid 79");
}

TEST_CASE("only memory errors of this attempt are a trouble") {
  const std::vector<Gpu> before{{.uuid = "GPU-a", .ecc_errors = 2}};
  const std::vector<Gpu> after{{.uuid = "GPU-a", .ecc_errors = 3}};
  CHECK(find_troubles(before, before, "", "").empty());
  check_mentions(find_troubles(before, after, "", "").at(0).text, "1 uncorrected memory error");
}

}  // namespace trun
