#include "transport/connect/bootstrap.hpp"

#include <array>

#include "base/process.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// To mean the same to bash, zsh, tcsh and fish, the script has no single quote, backslash, ! or
// newline. It leaves the umask alone, which the ranks inherit. A noexec mount fails `test -x`.
// Where trun is cached, it starts no other program: even `id` would add 3% to a login.
constexpr std::string_view script =
    "trun_u=; "
    "while read -r trun_k trun_r trun_u trun_r; do [ \"$trun_k\" = Uid: ] && break; done "
    "2>/dev/null </proc/self/status; "
    "[ -n \"$trun_u\" ] || trun_u=$(id -u); "
    "trun_at() {{ trun_d=$1/.trun-$trun_u; trun_f=$trun_d/trun-{id}; [ -d \"$1\" ]; }}; "
    "trun_own() {{ [ -h \"$1\" ] && return 1; [ -O \"$1\" ]; }}; "
    "trun_say() {{ echo; echo trun-agent \"$@\"; }}; "
    "set -- {parents}; "
    "for trun_b; do "
    "{trust} && trun_at \"$trun_b\" && trun_own \"$trun_d\" && trun_own \"$trun_f\" && "
    "[ -x \"$trun_f\" ] && trun_say cached && exec \"$trun_f\" {agent}; "
    "done; "
    "for trun_b; do "
    "trun_at \"$trun_b\" || continue; "
    "mkdir -m 700 \"$trun_d\" 2>/dev/null; "
    "trun_own \"$trun_d\" && chmod 700 \"$trun_d\" 2>/dev/null || continue; "
    "set -- $(df -Pk \"$trun_d\" 2>/dev/null | tail -n 1); "
    "[ \"$4\" -lt {kibibytes} ] 2>/dev/null && continue; "
    "trun_t=$(mktemp \"$trun_d/upload.XXXXXX\" 2>/dev/null) || continue; "
    "chmod 700 \"$trun_t\"; "
    "[ -x \"$trun_t\" ] || {{ rm -f \"$trun_t\"; continue; }}; "
    "trap \"\" PIPE HUP; "
    "trun_p=plain; trun_x=cat; "
    "for trun_k in gzip zstd; do "
    "command -v $trun_k >/dev/null 2>&1 && trun_p=$trun_k && trun_x=\"$trun_k -dc\"; "
    "done; "
    "trun_say wants $trun_p $(uname -sm); "
    "read -r trun_n && head -c \"$trun_n\" | $trun_x >\"$trun_t\" && "
    "[ $(wc -c <\"$trun_t\") -eq {bytes} ] && "
    "mv -f \"$trun_t\" \"$trun_f\" && exec \"$trun_f\" {agent}; "
    "rm -f \"$trun_t\"; "
    "trun_say failed cannot store trun in \"$trun_d\"; exit 1; "
    "done; "
    "trun_say failed no folder is writable, has room and allows programs to run; exit 1";

constexpr std::array<std::pair<std::string_view, Packing>, 3> packing_names{
    {{"plain", Packing::plain}, {"gzip", Packing::gzip}, {"zstd", Packing::zstd}}};

// A signal is far shorter; the rest of a longer line is dropped.
constexpr std::size_t line_bytes_max = 4096;

}  // namespace

std::vector<std::string> cache_parents_here() {
  std::vector<std::string> parents;
  for (const std::string_view entry : split_words(cache_parents)) {
    std::string parent = entry.starts_with('$')
                             ? environment_value(std::string(entry.substr(1)).c_str())
                             : std::string(entry);
    if (parent.starts_with('/')) parents.push_back(std::move(parent));
  }
  return parents;
}

std::string bootstrap_command(std::string_view build_id, std::size_t binary_bytes,
                              bool trust_cache) {
  std::vector<std::string> parents;
  for (const auto parent : split_words(cache_parents))
    parents.push_back(formatted("\"{}\"", parent));
  const std::string parent_list = join(parents, " ");
  const std::size_t kibibytes = binary_bytes / 1024 + 1024;
  const std::string_view trust = trust_cache ? "true" : "false";
  const auto id = fmt::arg("id", build_id);
  const auto agent = fmt::arg("agent", agent_argument);
  const auto in = fmt::arg("parents", parent_list);
  const auto bytes = fmt::arg("bytes", binary_bytes);
  const auto room = fmt::arg("kibibytes", kibibytes);
  const auto trusted = fmt::arg("trust", trust);
  return formatted(
      "exec /bin/sh -c '{}'",
      format_arguments(script, fmt::make_format_args(id, agent, in, bytes, room, trusted)));
}

void BootstrapReader::feed(std::string_view bytes) { unread_ += bytes; }

BootstrapReader::Signal BootstrapReader::next() {
  for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos;) {
    const std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    const auto begins = [&](std::string_view start) {
      if (line.starts_with(start)) detail_ = printable(line.substr(start.size()));
      return line.starts_with(start);
    };
    if (line == trim(agent_greeting)) return Signal::agent_ready;
    if (begins("trun-agent cached")) return Signal::cached;
    for (const auto& [name, packing] : packing_names) {
      if (!begins(formatted("trun-agent wants {} ", name))) continue;
      packing_ = packing;
      return Signal::wants_binary;
    }
    if (begins("trun-agent failed ")) return Signal::failed;
    if (!trim(line).empty()) noise_ = printable(trim(line));
  }
  if (unread_.size() > line_bytes_max) unread_.resize(line_bytes_max);
  return Signal::none;
}

}  // namespace trun
