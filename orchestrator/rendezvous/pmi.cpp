#include "orchestrator/rendezvous/pmi.hpp"

#include <charconv>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t put_bytes_max = std::size_t{16} << 20;

std::string_view field_of(std::string_view line, std::string_view name) {
  for (const std::string_view word : split_words(line)) {
    if (word.starts_with(name) && word.substr(name.size()).starts_with('='))
      return word.substr(name.size() + 1);
  }
  return {};
}

}  // namespace

Pmi::Pmi(std::uint32_t world_size, const std::string& process_mapping, std::string name)
    : world_size_(world_size), name_(std::move(name)) {
  if (!process_mapping.empty()) values_["PMI_process_mapping"] = process_mapping;
}

Pmi::Answer Pmi::handle(Rank rank, std::string_view line) {
  const std::string_view command = field_of(line, "cmd");
  const std::string_view key = field_of(line, "key");
  if (command == "init") {
    puts_[rank];
    return {"cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"};
  }
  if (command == "get_maxes") return {"cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024"};
  if (command == "get_appnum") return {"cmd=appnum appnum=0"};
  if (command == "get_my_kvsname") return {"cmd=my_kvsname kvsname=" + name_};
  if (command == "get_universe_size") return {formatted("cmd=universe_size size={}", world_size_)};
  if (command == "put") {
    if (puts_[rank].size() > put_bytes_max) return {"cmd=put_result rc=-1 msg=too_much"};
    const std::string& value = values_[std::string(key)] = field_of(line, "value");
    puts_[rank] += formatted("{} {}\n", key, value);
    return {"cmd=put_result rc=0 msg=success"};
  }
  if (command == "get") {
    const auto found = values_.find(key);
    return {found == values_.end() ? "cmd=get_result rc=-1 msg=absent value=unknown"
                                   : "cmd=get_result rc=0 msg=success value=" + found->second};
  }
  if (command == "barrier_in") return {.barrier = std::exchange(puts_[rank], {})};
  if (command == "finalize") {
    puts_.erase(rank);
    return {"cmd=finalize_ack"};
  }
  if (command == "abort") {
    const std::string_view text = field_of(line, "exitcode");
    int code = 1;
    std::from_chars(text.begin(), text.end(), code);
    return {.abort = code};
  }
  if (command.ends_with("_name"))
    return {formatted("cmd={}_result rc=1 msg=unsupported", command.substr(0, command.size() - 5))};
  if (line == "endcmd") return {"cmd=spawn_result rc=1"};
  if (command.empty()) return {};  // The line is part of a request to spawn.
  throw ProtocolError("an unknown PMI command");
}

void Pmi::learn(std::span<const std::string> puts) {
  for (const std::string& of_one_rank : puts) {
    for (const std::string_view line : split(of_one_rank, '\n')) {
      const std::size_t space = line.find(' ');
      if (space != std::string_view::npos)
        values_[std::string(line.substr(0, space))] = line.substr(space + 1);
    }
  }
}

}  // namespace trun
