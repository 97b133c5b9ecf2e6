#include "orchestrator/agent/inspect/post_mortem.hpp"

#include <nlohmann/json.hpp>

#include "base/descriptor.hpp"
#include "base/folders.hpp"

namespace trun {
namespace {

constexpr std::size_t file_bytes_max = std::size_t{256} << 10;

}  // namespace

std::optional<std::string> read_error_file(const std::string& path) {
  using Json = nlohmann::ordered_json;
  const auto text = is_regular_file(path) ? read_file(path, file_bytes_max) : std::nullopt;
  if (!text) return std::nullopt;
  const Json file = Json::parse(*text, nullptr, false);
  for (const char* place : {"/message/extraInfo/py_callstack", "/message/message", "/message"}) {
    const Json::json_pointer pointer(place);
    if (file.contains(pointer) && file[pointer].is_string())
      return file[pointer].get<std::string>();
  }
  return std::nullopt;
}

}  // namespace trun
