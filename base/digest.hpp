// SHA-256 digests, by which trun tells whether a host has a file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct SHA256state_st;

namespace trun {

class Sha256 {
 public:
  Sha256();
  Sha256(const Sha256&) = delete;
  Sha256& operator=(const Sha256&) = delete;
  ~Sha256();

  void add(std::string_view bytes);
  /// Returns the digest in hexadecimal.
  [[nodiscard]] std::string finish();

 private:
  std::unique_ptr<SHA256state_st> context_;
};

/// Returns the digest in hexadecimal.
[[nodiscard]] std::string digest_of(std::string_view bytes);
/// Returns nothing, with errno set, if the file cannot be read.
[[nodiscard]] std::optional<std::string> digest_of_file(const std::string& path);

}  // namespace trun
