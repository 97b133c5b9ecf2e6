#include <random>
#include <set>

#include "tests/unit/support.hpp"
#include "transport/connect/bootstrap.hpp"
#include "transport/connect/ssh/settings.hpp"
#include "transport/protocol/agent/messages.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {
namespace {

std::string drain(FrameEncoder& encoder) {
  std::string wire;
  for (auto bytes = encoder.pending(); !bytes.empty(); bytes = encoder.pending()) {
    wire += bytes;
    encoder.consume(bytes.size());
  }
  return wire;
}

void feed(FrameDecoder& decoder, std::string_view bytes, std::vector<std::string>& messages) {
  while (auto message = decoder.next(bytes)) messages.push_back(std::move(*message));
}

TEST_CASE("frames survive a cut at any byte") {
  FrameEncoder encoder;
  encoder.push(Lane::control, share("first"));
  encoder.push(Lane::bulk, share("second"));
  const std::string wire = drain(encoder);
  for (std::size_t cut = 0; cut <= wire.size(); ++cut) {
    FrameDecoder decoder(100);
    std::vector<std::string> messages;
    feed(decoder, std::string_view(wire).substr(0, cut), messages);
    feed(decoder, std::string_view(wire).substr(cut), messages);
    CHECK(messages == std::vector<std::string>{"first", "second"});
  }
}

TEST_CASE("control overtakes a long message that is under way") {
  const std::string bulk(5 * frame_bytes_max + 1, 'x');
  FrameEncoder encoder;
  encoder.push(Lane::bulk, share(bulk));
  std::string wire(encoder.pending());
  encoder.consume(wire.size());
  encoder.push(Lane::control, share("beat"));
  wire += drain(encoder);
  FrameDecoder decoder(bulk.size());
  std::vector<std::string> messages;
  feed(decoder, wire, messages);
  CHECK(messages == std::vector<std::string>{"beat", bulk});
}

TEST_CASE("sizes past a limit are refused from the header alone") {
  const auto error_for = [](std::string_view header) {
    return error_of([&] { static_cast<void>(FrameDecoder(100).next(header)); });
  };
  check_mentions(error_for({"\x65\0\0\0", 4}), "message is over the limit of 100 bytes");
  check_mentions(error_for({"\xff\xff\xff\0", 4}), "frame is over the limit");
  check_mentions(error_for("GET "), "not the start of a frame");
}

TEST_CASE("a damaged message is decoded or refused, never more") {
  const Facts facts{
      .problems = {UsageError("text", "hint")}, .gpus = {{1, "GPU-1"}}, .gpu_mask = "1"};
  const std::string intact = *encode_from_agent(facts).bytes;
  CHECK(*encode_from_agent(decode_from_agent(intact)).bytes == intact);
  // Only a cut between two fields leaves a message, which is what an earlier version would send.
  std::set<std::size_t> field_starts;
  std::size_t offset = 1;
  const auto pass_field = [&](const auto& field) {
    field_starts.insert(offset);
    WireWriter writer;
    writer.put(field);
    offset += writer.take().size();
  };
  std::apply([&](const auto&... field) { (pass_field(field), ...); }, facts.fields());
  for (std::size_t size = 0; size < intact.size(); ++size) {
    const std::string cut = intact.substr(0, size);
    if (field_starts.contains(size)) {
      CHECK(encode_from_agent(decode_from_agent(cut)).bytes->starts_with(cut));
    } else {
      CHECK_THROWS_AS(static_cast<void>(decode_from_agent(cut)), ProtocolError);
    }
  }
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string damaged = intact;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    refused += error_of([&] { static_cast<void>(decode_from_agent(damaged)); }).empty() ? 0 : 1;
  }
  CHECK(refused > 0);
}

TEST_CASE("times") {
  CHECK(parse_duration("30") == 30s);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(format_duration(parse_duration("7d")) == "7d");
  CHECK(format_duration(125s) == "2m5s");
  for (const char* bad : {"", "s", "-1", "1e3", "1.2.3", "5 m", "inf", "99999999999999999999d"}) {
    CHECK_THROWS_AS(static_cast<void>(parse_duration(bad)), UsageError);
  }
}

TEST_CASE("foreign text cannot steer a terminal") {
  CHECK(printable("\x1b[2Jred\x1b[0m\a\xff caf\xc3\xa9\n\xc2\x9b") == "red?? caf\xc3\xa9 ??");
  CHECK(clip("caf\xc3\xa9s", 5) == "caf\xc3\xa9s");
  CHECK(clip("\xc3\xa9tudes", 5) == "\xc3\xa9t...");
  CHECK(last_line("one\n10%\r20%\r\n\n") == "20%");
}

TEST_CASE("the bootstrap script means the same to every login shell") {
  const std::string command = bootstrap_command("abc", 100, true);
  CHECK(split(command, '\'').size() == 3);
  CHECK(command.find_first_of("\\!\n") == std::string::npos);
}

TEST_CASE("an SSH option that libssh would ignore calls for ssh") {
  const SshOptions defaults = parse_ssh_options("user me\nport 22\nforwardagent no\nciphers a,b\n");
  const auto settings_for = [&](std::string_view text) {
    return settings_from_options({.name = "h"}, {"me", "/h"}, parse_ssh_options(text), defaults);
  };
  const SshSettings plain = settings_for(
      "user you\nport 23\nforwardagent no\nciphers b\nsendenv LANG\nidentityfile ~/key\n");
  CHECK(plain.openssh_options.empty());
  CHECK(plain.ciphers == "b");
  CHECK(plain.identity_files == std::vector<std::string>{"/h/key"});
  for (const char* line : {"forwardagent yes", "proxyjump j", "optionofthefuture on", "sendenv X",
                           "identityfile ~/%h"}) {
    CHECK(settings_for(line).openssh_options.size() == 1);
  }
}

}  // namespace
}  // namespace trun
