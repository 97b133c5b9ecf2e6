#include "transport/digest.hpp"

// The EVP interface would start OpenSSL's providers, a cost on every agent's path to its ranks.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <fcntl.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>

#include "transport/descriptor.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

class Sha256 {
 public:
  Sha256() { SHA256_Init(&context_); }
  void add(std::string_view bytes) { SHA256_Update(&context_, bytes.data(), bytes.size()); }
  std::string finish() {
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), &context_);
    return to_hex(digest);
  }

 private:
  SHA256_CTX context_{};
};

}  // namespace

std::string digest_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

std::optional<std::string> digest_of_file(const std::string& path) {
  const Descriptor file = open_file(path, O_RDONLY);
  if (!file) return std::nullopt;
  Sha256 hash;
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count < 0) return std::nullopt;
    if (count == 0) return hash.finish();
    hash.add({buffer.data(), static_cast<std::size_t>(count)});
  }
}

}  // namespace trun
