#include "transport/agent_messages.hpp"

namespace trun {
namespace {

template <class Message>
Lane lane_of(const Message& /*message*/) {
  if constexpr (requires { Message::lane; }) {
    return Message::lane;
  } else {
    return Lane::control;
  }
}

Encoded encode(const auto& message) {
  return {.lane = std::visit([](const auto& alternative) { return lane_of(alternative); }, message),
          .bytes = share(encode_variant(message))};
}

}  // namespace

Encoded encode_to_agent(const ToAgent& message) { return encode(message); }
Encoded encode_from_agent(const FromAgent& message) { return encode(message); }
ToAgent decode_to_agent(std::string_view bytes) { return decode_variant<ToAgent>(bytes); }
FromAgent decode_from_agent(std::string_view bytes) { return decode_variant<FromAgent>(bytes); }

}  // namespace trun
