#include "transport/ssh/known_hosts.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>

#include "transport/descriptor.hpp"
#include "transport/folders.hpp"
#include "transport/secret.hpp"
#include "transport/text.hpp"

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

std::string hashed_name(std::string_view name, std::string_view salt) {
  std::string hash(SHA_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha1(), salt.data(), static_cast<int>(salt.size()), octets(name), name.size(),
       writable_octets(hash), nullptr);
  return formatted("|1|{}|{}", to_base64(salt), to_base64(hash));
}

bool matches(std::string_view patterns, const std::string& name) {
  if (patterns.starts_with("|1|")) {
    return patterns == hashed_name(name, from_base64(split(patterns, '|')[2]));
  }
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

KnownHost::KnownHost(const SshSettings& settings) {
  for (const std::string& file : settings.user_known_hosts) read(file, settings);
  for (const std::string& file : settings.global_known_hosts) read(file, settings);
}

void KnownHost::read(const std::string& file, const SshSettings& settings) {
  const std::string content = read_file(file, known_hosts_bytes_max).value_or("");
  const std::string name = known_hosts_name(settings);
  std::size_t number = 0;
  for (const std::string_view line : split(content, '\n')) {
    ++number;
    auto words = split_words(line);
    if (words.empty() || words[0].starts_with('#')) continue;
    std::string marker;
    if (words[0].starts_with('@')) {
      marker = words[0];
      words.erase(words.begin());
    }
    if (words.size() < 3) continue;
    const bool exact = matches(words[0], name);
    if (!exact && (settings.port == 22 || !matches(words[0], lowercase(settings.hostname))))
      continue;
    entries_.push_back({.marker = marker,
                        .key = {.type = std::string(words[1]), .base64 = std::string(words[2])},
                        .file = file,
                        .line = number,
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
  make_folders(path.substr(0, path.rfind('/')), 0700);
  const Descriptor file = open_file(path, O_RDWR | O_CREAT | O_APPEND);
  if (!file) return false;
  char last = '\n';
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  if (size > 0 && ::pread(file.get(), &last, 1, size - 1) != 1) return false;
  std::string name = known_hosts_name(settings);
  if (settings.hash_known_hosts) name = hashed_name(name, random_hex(SHA_DIGEST_LENGTH / 2));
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

std::string describe_refusal(const SshSettings& settings, const KeyFinding& finding,
                             std::string_view fingerprint) {
  const std::string place =
      finding.file.empty() ? "known_hosts" : formatted("{}:{}", finding.file, finding.line);
  if (finding.standing == KeyStanding::revoked) {
    return formatted(
        "its host key is revoked ({}): {}\nthe host needs a new key; ask whoever runs it", place,
        fingerprint);
  }
  if (finding.standing == KeyStanding::changed) {
    return formatted(
        "its host key has changed (the old one is at {}); it is now {}\n"
        "if you expected that, remove the old key: ssh-keygen {}-R '{}'",
        place, fingerprint, finding.file.empty() ? "" : formatted("-f '{}' ", finding.file),
        known_hosts_name(settings));
  }
  return formatted(
      "its host key is unknown: {}\nif that is the right key, add --accept-new-host-keys",
      fingerprint);
}

}  // namespace trun
