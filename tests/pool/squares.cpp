// A pool in C++, for test_calls.py.
#include <iostream>
#include <trun/trun.hpp>

namespace {

std::string work(trun::Task& task) {
  if (task.payload == "x") throw std::runtime_error("no number");
  int& visits = std::any_cast<int&>(task.state.try_emplace("visits", 0).first->second);
  ++visits;
  if (task.payload == "visits") return std::to_string(visits);
  const long number = std::stol(std::string(task.payload));
  const long offset = task.shared.empty() ? 0 : std::stol(std::string(task.shared));
  return std::to_string(number * number + offset);
}

int drive(trun::Pool& pool) {
  const auto squares = pool.map({"1", "2", "3"}, {{"a", "b", ""}, "10"});
  std::cout << squares[0] << ' ' << squares[1] << ' ' << squares[2] << '\n';
  std::cout << "visits " << pool.map({"visits"}, {{""}}).front() << '\n';
  try {
    (void)pool.map({"1", "x"});
  } catch (const trun::TaskError& error) {
    const std::string text = error.what();
    std::cout << "task " << error.index() << text.substr(text.rfind(':')) << '\n';
  }
  int next = 0;
  long sum = 0;
  pool.imap(
      [&]() -> std::optional<trun::TaskInput> {
        if (next == 1000) return std::nullopt;
        return trun::TaskInput{std::to_string(next++)};
      },
      [&](std::size_t /*index*/, std::string_view result) {
        sum += std::stol(std::string(result));
      });
  std::cout << "sum " << sum << '\n';
  return 5;
}

}  // namespace

int main() {
  try {
    return trun::run_pool(drive, work);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
