#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "orchestrator/plan/planner.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

/// With a fixed seed, unless RC_PARAMS gives another.
void holds(const auto& property) {
  ::setenv("RC_PARAMS", "seed=1 max_success=1000 noshrink=0", 0);
  CHECK(rc::check(property));
}

/// Pieces of the grammars, so that most texts come some way into a parser.
std::string jumble(const std::vector<std::uint8_t>& choices) {
  static const std::vector<std::string> pieces{"a",
                                               "gpu",
                                               "1",
                                               "07",
                                               "99999999999",
                                               "[",
                                               "]",
                                               "-",
                                               ",",
                                               ":",
                                               "::",
                                               "@",
                                               "\n",
                                               "\r\n",
                                               " ",
                                               "\t",
                                               "#",
                                               "=",
                                               "\"",
                                               "slots",
                                               "hosts",
                                               "[[hosts]]\n",
                                               "name=",
                                               "port=",
                                               "$(x)",
                                               "\xef\xbb\xbf",
                                               "\xff\xfe",
                                               std::string(1, '\0'),
                                               ".",
                                               "{",
                                               "}"};
  std::string text;
  for (const std::uint8_t choice : choices) text += pieces[choice % pieces.size()];
  return text;
}

TEST_CASE("frames carry any messages through any cuts, in each lane's order") {
  holds([](const std::vector<std::pair<std::uint8_t, std::string>>& messages,
           std::uint16_t piece_bytes) {
    FrameEncoder encoder;
    std::array<std::vector<std::string>, lane_count> sent;
    for (const auto& [number, text] : messages) {
      const std::size_t lane = number % lane_count;
      sent[lane].push_back(static_cast<char>(lane) + text +
                           std::string(number > 250 ? frame_bytes_max : 0, 'x'));
      encoder.push(static_cast<Lane>(lane), share(sent[lane].back()));
    }
    FrameDecoder decoder(message_bytes_max);
    std::array<std::vector<std::string>, lane_count> received;
    for (auto bytes = encoder.pending(); !bytes.empty(); bytes = encoder.pending()) {
      std::string_view piece = bytes.substr(0, piece_bytes % 5000U + 1 + bytes.size() / 500);
      const std::size_t size = piece.size();
      while (auto message = decoder.next(piece))
        received.at(static_cast<std::size_t>(message->front())).push_back(*message);
      encoder.consume(size);
    }
    return received == sent;
  });
}

TEST_CASE("a damaged message is decoded or refused") {
  holds([](const std::vector<std::pair<std::uint8_t, char>>& damage, const std::string& text) {
    FrameEncoder encoder;
    encoder.push(Lane::control, encode_from_agent(Facts{.notes = {Error(ErrorCode::system, text)},
                                                        .gpus = {{1, "x"}}})
                                    .bytes);
    std::string bytes(encoder.pending());
    for (const auto& [place, byte] : damage) bytes[place % bytes.size()] = byte;
    static_cast<void>(error_of([&] { fuzz::frames(bytes); }));
  });
}

TEST_CASE("a damaged parcel is decoded or refused") {
  holds([](const std::string& body, const std::vector<std::pair<std::uint16_t, char>>& damage) {
    const pool::FromWorker hello = pool::Hello{.token = "token"};
    std::string bytes = pool::parcel_head(encode_variant(hello), body.size()) + body;
    for (const auto& [place, byte] : damage) bytes[place % bytes.size()] = byte;
    static_cast<void>(error_of([&] { fuzz::parcels(bytes); }));
  });
}

TEST_CASE("any bytes become text that is safe to print") {
  holds([](const std::vector<std::uint8_t>& bytes) {
    const std::string safe = printable(std::string(bytes.begin(), bytes.end()), SIZE_MAX);
    return is_plain_text(safe) && printable(safe, SIZE_MAX) == safe;
  });
}

TEST_CASE("any host list gives plain names, or an error that is safe to print") {
  holds([](std::vector<std::uint8_t> choices, bool is_file) {
    choices.resize(choices.size() % 12);
    const std::string error =
        error_of([&] { (is_file ? fuzz::host_file : fuzz::host_list)(jumble(choices)); });
    return std::ranges::all_of(split(error, '\n'),
                               [](std::string_view line) { return printable(line, 5000) == line; });
  });
}

TEST_CASE("a range gives each of its numbers once, padded like its first") {
  holds([](std::uint16_t first, std::uint8_t more, std::uint8_t width) {
    const std::string low = formatted("{:0{}}", first, width % 8 + 1);
    const auto names = expand_names(formatted("n[{}-{}]x", low, first + more));
    return names.size() == more + 1U &&
           names.back() == formatted("n{:0{}}x", first + more, low.size());
  });
}

}  // namespace

}  // namespace trun
