#include "transport/connect/ssh/known_hosts.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t known_hosts_bytes_max = std::size_t{64} << 20;

const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* writable_octets(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(writable_octets(text), octets(bytes), static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  int size = EVP_DecodeBlock(writable_octets(bytes), octets(text), static_cast<int>(text.size()));
  for (; text.ends_with('='); text.remove_suffix(1)) --size;
  bytes.resize(static_cast<std::size_t>(std::max(size, 0)));
  return bytes;
}

/// Hashes names as HashKnownHosts does. Each line has its own salt, so a host costs a hash for
/// every line, and one context for all of them is several times as fast as HMAC().
class NameHasher {
 public:
  NameHasher() {
    std::string digest = "SHA1";
    const std::array parameters{OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                                OSSL_PARAM_construct_end()};
    EVP_MAC_CTX_set_params(context_.get(), parameters.data());
  }

  std::string hash(std::string_view name, const std::string& salt) {
    std::string hash(SHA_DIGEST_LENGTH, '\0');
    EVP_MAC_init(context_.get(), octets(salt), salt.size(), nullptr);
    EVP_MAC_update(context_.get(), octets(name), name.size());
    EVP_MAC_final(context_.get(), writable_octets(hash), nullptr, hash.size());
    return hash;
  }

 private:
  std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac_{EVP_MAC_fetch(nullptr, "HMAC", nullptr),
                                                         EVP_MAC_free};
  std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> context_{EVP_MAC_CTX_new(mac_.get()),
                                                                     EVP_MAC_CTX_free};
};

std::optional<KnownHostsFiles::Line> parse_known_host(std::string_view text, std::size_t number) {
  auto words = split_words(text);
  if (words.empty() || words[0].starts_with('#')) return std::nullopt;
  KnownHostsFiles::Line line{.number = number};
  if (words[0].starts_with('@')) {
    line.marker = words[0];
    words.erase(words.begin());
  }
  if (words.size() < 3) return std::nullopt;
  line.key = {.type = std::string(words[1]), .base64 = std::string(words[2])};
  if (!words[0].starts_with("|1|")) {
    line.patterns = words[0];
    return line;
  }
  const auto parts = split(words[0], '|');
  if (parts.size() != 4) return std::nullopt;
  line.salt = from_base64(parts[2]);
  line.hash = from_base64(parts[3]);
  return line;
}

bool matches(std::string_view patterns, const std::string& name) {
  bool found = false;
  for (const std::string_view pattern : split(patterns, ',')) {
    const bool negated = pattern.starts_with('!');
    std::string wildcard;  // Only * and ? are special; brackets belong to "[host]:port".
    for (const char letter : pattern.substr(negated ? 1 : 0)) {
      if (letter == '[' || letter == '\\') wildcard += '\\';
      wildcard += letter;
    }
    if (::fnmatch(wildcard.c_str(), name.c_str(), FNM_CASEFOLD) != 0) continue;
    if (negated) return false;
    found = true;
  }
  return found;
}

std::string known_hosts_name(const SshSettings& settings) {
  const std::string host = lowercase(settings.hostname);
  return settings.port == 22 ? host : formatted("[{}]:{}", host, settings.port);
}

}  // namespace

const std::vector<KnownHostsFiles::Line>& KnownHostsFiles::lines_of(const std::string& path) {
  std::string text = read_file(path, known_hosts_bytes_max).value_or("");
  if (!text.ends_with('\n')) text += '\n';
  File& file = files_[path];
  if (!text.starts_with(file.text)) file = {};
  auto new_lines = split(std::string_view(text).substr(file.text.size()), '\n');
  new_lines.pop_back();
  for (const std::string_view each : new_lines) {
    ++file.line_count;
    if (auto line = parse_known_host(each, file.line_count)) file.lines.push_back(std::move(*line));
  }
  file.text = std::move(text);
  return file.lines;
}

KnownHost::KnownHost(const SshSettings& settings, KnownHostsFiles& files) {
  for (const std::string& file : settings.user_known_hosts) collect(file, settings, files);
  for (const std::string& file : settings.global_known_hosts) collect(file, settings, files);
}

void KnownHost::collect(const std::string& file, const SshSettings& settings,
                        KnownHostsFiles& files) {
  const std::string name = known_hosts_name(settings);
  const std::string name_without_port = lowercase(settings.hostname);
  NameHasher hasher;
  for (const KnownHostsFiles::Line& line : files.lines_of(file)) {
    const auto names = [&](const std::string& wanted) {
      return line.patterns.empty() ? hasher.hash(wanted, line.salt) == line.hash
                                   : matches(line.patterns, wanted);
    };
    const bool exact = names(name);
    if (!exact && (settings.port == 22 || !names(name_without_port))) continue;
    entries_.push_back({.marker = line.marker,
                        .key = line.key,
                        .file = file,
                        .line = line.number,
                        .without_port = !exact});
  }
}

KeyFinding KnownHost::judge(const HostKey& key) const {
  const auto find = [&](auto&& condition) -> const Entry* {
    const auto entry = std::ranges::find_if(entries_, condition);
    return entry == entries_.end() ? nullptr : &*entry;
  };
  const auto same = [&](const Entry& entry) { return entry.key.base64 == key.base64; };
  const auto plain = [](const Entry& entry) { return entry.marker.empty(); };
  const auto direct = [&](const Entry& entry) { return plain(entry) && !entry.without_port; };

  if (const auto* entry =
          find([&](auto& each) { return each.marker == "@revoked" && same(each); })) {
    return {.standing = KeyStanding::revoked, .file = entry->file, .line = entry->line};
  }
  if (find([&](auto& each) { return direct(each) && same(each); }) != nullptr) {
    return {.standing = KeyStanding::known};
  }
  if (const auto* entry = find(direct)) {
    return {.standing = KeyStanding::changed, .file = entry->file, .line = entry->line};
  }
  const bool known_without_port =
      find([&](auto& each) { return plain(each) && same(each); }) != nullptr;
  return {.standing = known_without_port ? KeyStanding::known : KeyStanding::unknown};
}

std::string KnownHost::preferred_algorithms() const {
  std::vector<std::string> algorithms{"ssh-ed25519",         "ecdsa-sha2-nistp256",
                                      "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521",
                                      "rsa-sha2-512",        "rsa-sha2-256"};
  for (const bool without_port : {true, false}) {
    std::ranges::stable_partition(algorithms, [&](const std::string& algorithm) {
      const std::string type = algorithm.starts_with("rsa-") ? "ssh-rsa" : algorithm;
      return std::ranges::any_of(entries_, [&](const Entry& entry) {
        return entry.marker.empty() && entry.without_port == without_port && entry.key.type == type;
      });
    });
  }
  return join(algorithms, ",");
}

bool KnownHost::has_certificate_authority() const {
  return std::ranges::any_of(entries_,
                             [](const Entry& entry) { return entry.marker == "@cert-authority"; });
}

bool remember_host_key(const SshSettings& settings, const HostKey& key) {
  if (settings.user_known_hosts.empty()) return true;
  const std::string& path = settings.user_known_hosts.front();
  make_folders(std::filesystem::path(path).parent_path(), 0700);
  const Descriptor file = open_file(path, O_RDWR | O_CREAT | O_APPEND);
  if (!file) return false;
  char last = '\n';
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  if (size > 0 && ::pread(file.get(), &last, 1, size - 1) != 1) return false;
  std::string name = known_hosts_name(settings);
  if (settings.hash_known_hosts) {
    const std::string salt = random_hex(SHA_DIGEST_LENGTH / 2);
    name = formatted("|1|{}|{}", to_base64(salt), to_base64(NameHasher().hash(name, salt)));
  }
  return write_all(file.get(),
                   formatted("{}{} {} {}\n", last == '\n' ? "" : "\n", name, key.type, key.base64));
}

std::string fingerprint_of(const HostKey& key) {
  const std::string blob = from_base64(key.base64);
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(octets(blob), blob.size(), writable_octets(hash));
  const std::string text = to_base64(hash);
  return formatted("{} SHA256:{}", key.type, text.substr(0, text.find('=')));
}

StreamEnd describe_refusal(const SshSettings& settings, const KeyFinding& finding,
                           std::string_view fingerprint) {
  const std::string place =
      finding.file.empty() ? "known_hosts" : formatted("{}:{}", finding.file, finding.line);
  if (finding.standing == KeyStanding::revoked) {
    return {.reason = formatted("its host key is revoked ({}): {}", place, fingerprint),
            .hint = "the host needs a new key; ask whoever runs it"};
  }
  if (finding.standing == KeyStanding::changed) {
    return {.reason = formatted("its host key has changed (the old one is at {}); it is now {}",
                                place, fingerprint),
            .hint = formatted("if you expected that, remove the old key: ssh-keygen {}-R '{}'",
                              finding.file.empty() ? "" : formatted("-f '{}' ", finding.file),
                              known_hosts_name(settings))};
  }
  return {.reason = formatted("its host key is unknown: {}", fingerprint),
          .hint = "if that is the right key, add --accept-new-host-keys"};
}

}  // namespace trun
