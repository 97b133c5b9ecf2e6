#include <random>

#include "orchestrator/hosts/hosts_toml.hpp"
#include "orchestrator/hosts/load.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

std::string summary(const HostList& list) {
  std::vector<std::string> entries;
  entries.reserve(list.hosts.size());
  for (const Host& host : list.hosts) {
    entries.push_back(formatted("{}{}{}{}", host.user.empty() ? "" : host.user + "@", host.name,
                                host.slots ? formatted("*{}", *host.slots) : "",
                                host.is_local ? "(here)" : ""));
  }
  return join(entries, " ");
}

HostList from_toml(std::string_view text) {
  return parse_hosts_toml(text, "dir/h.toml", "/home/me");
}

TEST_CASE("host lists") {
  const auto parsed = [](const char* list) { return summary(load_hosts(list, "/")); };
  CHECK(parsed("gpu[08-10]:8,ada@big") == "gpu08*8 gpu09*8 gpu10*8 ada@big");
  CHECK(parsed("r[1-2]n[1,9-10].x") == "r1n1.x r1n9.x r1n10.x r2n1.x r2n9.x r2n10.x");
  CHECK(parsed("a, b,a") == "a*2 b");
  CHECK(parsed("[::1]:2,fd00::2,10.0.0.[1-2]") == "::1*2 fd00::2 10.0.0.1 10.0.0.2");
  CHECK(parsed("localhost:2,me@localhost") == "localhost*2(here) me@localhost");
}

TEST_CASE("bad host lists") {
  for (const auto& [list, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"a,,b", "empty"},
           {"a:0", "slots, from 1"},
           {"a:22", "looks like a port"},
           {"a:2,a", "listed twice"},
           {"a[3-1]", "bad range"},
           {"a[1-2", "closing"},
           {"$(x)", "not a host name"},
           {"-l@a", "not a user name"},
           {"a[0-18446744073709551615]", "bad range"},
           {"a[1-300]b[1-300]", "limit of 65536"},
           {"a[1-60000],b[1-60000]", "limit of 65536"},
           {"hostfile", "cannot read the host file"}}) {
    check_mentions(error_of([text = list] { static_cast<void>(load_hosts(text, "/")); }), message);
  }
}

constexpr std::string_view sample = R"([defaults]
user = "ada"
slots = 2
labels = { rack = "a", tier = 1 }

[[hosts]]
name = "localhost"

[[hosts]]
name = "localhost"
port = 2222
identity = "keys/id"
labels = { rack = "b" }
)";

TEST_CASE("a host's keys are laid over the defaults") {
  const HostList list = from_toml(sample);
  CHECK(summary(list) == "ada@localhost*2(here) ada@localhost*2");
  CHECK(list.hosts[1].labels == Variables{{"rack", "b"}, {"tier", "1"}});
  CHECK(list.hosts[1].identity == "dir/keys/id");
  CHECK(summary(from_toml("\xef\xbb\xbfhosts = [\"a\",\r\n\"b:4\"]")) == "a b*4");
}

TEST_CASE("errors in hosts.toml give the line") {
  for (const auto& [text, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"\nhost = []", "h.toml:2: unknown key 'host'; did you mean 'hosts'?"},
           {"[[hosts]]\nname = 'a'\nslots = '2'", "h.toml:3: slots must be a whole number"},
           {"[[hosts]]\nslots = 2", "h.toml:1: this host needs a name"},
           {"[[hosts]]\nname = 'a'\n[[hosts]]\nname = 'a'", "(line 2 and line 4)"},
           {"[hosts]\nname = 'a'", "h.toml:1: hosts must be [[hosts]] tables"},
           {"hosts = [\n'a b']", "h.toml:2: 'a b' is not a host name"},
           {"hosts = ['a']\n[env]\nRANK = 1", "h.toml:3: RANK is set by trun"},
           {"version = 2\nnew = 1", "upgrade trun"},
           {"\n\nhosts = [", "h.toml:3: this is not valid TOML"}}) {
    check_mentions(error_of([content = text] { from_toml(content); }), message);
  }
}

TEST_CASE("a damaged hosts.toml is read or refused by name") {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string text(sample);
    for (int edits = 0; edits < 3; ++edits) {
      text[random() % text.size()] =
          round % 2 == 0 ? sample[random() % sample.size()] : static_cast<char>(random());
    }
    const std::string error = error_of([&] { from_toml(text); });
    CHECK((error.empty() || error.starts_with("dir/h.toml")));
  }
}

}  // namespace
}  // namespace trun
