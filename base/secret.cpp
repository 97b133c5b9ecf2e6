#include "base/secret.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {

std::string random_hex(std::size_t bytes) {
  std::string random(bytes, '\0');
  if (::getentropy(random.data(), random.size()) != 0) throw_errno("cannot get random bytes");
  return to_hex(random);
}

bool secrets_equal(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  volatile unsigned difference = 0;
  for (std::size_t at = 0; at < a.size(); ++at) {
    difference = difference | static_cast<unsigned char>(a[at] ^ b[at]);
  }
  return difference == 0;
}

}  // namespace trun
