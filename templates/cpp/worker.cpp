// Every rank contributes its number, and all of them get the sum.
#include <iostream>
#include <trun/trun.hpp>
#include <vector>

int main() {
  try {
    const trun::Worker worker(trun::Backend::cpu);
    std::vector<float> values(1024, static_cast<float>(worker.rank() + 1));
    worker.allreduce(values);
    std::cout << "rank " << worker.rank() << " of " << worker.world_size() << ": the sum is "
              << values.front() << '\n';
  } catch (const trun::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
