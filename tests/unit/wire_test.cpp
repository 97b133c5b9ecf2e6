// How a message may grow from one version to the next.
#include "transport/protocol/wire.hpp"

#include "tests/unit/support.hpp"

namespace trun {
namespace {

struct WirePair {
  std::uint8_t first = 0;
  std::uint8_t second = 0;
  TRUN_FIELDS(first, second)
};

struct EarlierMessage {
  std::string text{};
  TRUN_FIELDS(text)
};

struct LaterMessage {
  std::string text{};
  std::uint32_t number = 7;
  WirePair pair{1, 2};
  TRUN_FIELDS(text, number, pair)
};

using EarlierProtocol = std::variant<EarlierMessage>;
using LaterProtocol = std::variant<LaterMessage>;

TEST_CASE("fields that an earlier version does not send keep their defaults") {
  const std::string bytes = encode_variant(EarlierProtocol(EarlierMessage{"text"}));
  const auto message = std::get<0>(decode_variant<LaterProtocol>(bytes));
  CHECK(message.text == "text");
  CHECK(message.number == 7);
  CHECK(message.pair.second == 2);
}

TEST_CASE("fields that a later version appends are ignored") {
  const std::string bytes = encode_variant(LaterProtocol(LaterMessage{"text"}));
  CHECK(std::get<0>(decode_variant<EarlierProtocol>(bytes)).text == "text");
}

TEST_CASE("a struct inside a message must be whole") {
  std::string bytes = encode_variant(LaterProtocol(LaterMessage{"text"}));
  bytes.pop_back();
  CHECK_THROWS_AS(static_cast<void>(decode_variant<LaterProtocol>(bytes)), ProtocolError);
}

TEST_CASE("stored data may lack no field") {
  WireWriter writer;
  writer.put(EarlierMessage{"text"});
  const std::string bytes = writer.take();
  CHECK_THROWS_AS(static_cast<void>(WireReader(bytes).read<LaterMessage>()), ProtocolError);
}

}  // namespace
}  // namespace trun
