#include "transport/protocol/agent/messages.hpp"

namespace trun {
namespace {

template <class Message>
Lane lane_of([[maybe_unused]] const Message& message) {
  if constexpr (requires { message.lane; }) {
    return message.lane;
  } else {
    return Lane::control;
  }
}

Encoded encode_with_lane(const auto& message) {
  return {.lane = std::visit([](const auto& alternative) { return lane_of(alternative); }, message),
          .bytes = share(encode_variant(message))};
}

}  // namespace

Encoded encode_to_agent(const ToAgent& message) { return encode_with_lane(message); }
Encoded encode_from_agent(const FromAgent& message) { return encode_with_lane(message); }
ToAgent decode_to_agent(std::string_view bytes) { return decode_variant<ToAgent>(bytes); }
FromAgent decode_from_agent(std::string_view bytes) { return decode_variant<FromAgent>(bytes); }

}  // namespace trun
