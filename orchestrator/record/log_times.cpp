#include "orchestrator/record/log_times.hpp"

#include <array>
#include <ctime>
#include <utility>

#include "base/text.hpp"
#include "orchestrator/hosts/host.hpp"
#include "orchestrator/output/log_files.hpp"

namespace trun {

LogTimes::LogTimes(const std::string& folder, Stream stream)
    : path_(folder + "/" + times_name(stream)) {}

const std::optional<LogTimes::Entry>& LogTimes::peek() {
  if (!file_.is_open()) file_.open(path_);
  file_.clear();
  for (std::string piece; !next_ && std::getline(file_, piece);) {
    line_ += piece;
    if (file_.eof()) break;
    const std::string line = std::exchange(line_, "");
    if (!std::exchange(has_heading_, true) && line + "\n" != times_heading)
      throw Error(ErrorCode::system,
                  formatted("{} is damaged, or of a later version; leave out --timestamps", path_));
    const auto words = split(line, ' ');
    const auto number = [&](std::size_t at) {
      return at < words.size() ? parse_unsigned(words[at]) : std::nullopt;
    };
    if (const auto rank = number(0); rank && *rank < ranks_max)
      next_ = {static_cast<Rank>(*rank), number(1).value_or(0), number(2).value_or(0)};
  }
  return next_;
}

std::string format_timestamp(std::uint64_t milliseconds) {
  const auto seconds = static_cast<std::time_t>(milliseconds / 1000);
  std::tm local{};
  std::array<char, 32> text{};
  if (milliseconds == 0 || ::localtime_r(&seconds, &local) == nullptr)
    return "---------- --:--:--.---";
  const std::size_t size = std::strftime(text.data(), text.size(), "%F %T", &local);
  return formatted("{}.{:03}", std::string_view(text.data(), size), milliseconds % 1000);
}

}  // namespace trun
