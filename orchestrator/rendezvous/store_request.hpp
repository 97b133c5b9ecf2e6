// The requests of PyTorch's store, and their decoder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trun {

/// The numbers are those on the wire.
enum class StoreQuery : std::uint8_t {
  validate,
  set,
  compare_set,
  get,
  add,
  check,
  wait,
  count_keys,
  delete_key,
  append,
  multi_get,
  multi_set,
  cancel_wait,
  ping,
  queue_push,
  queue_pop,
  queue_length,
  list_keys,
  barrier
};

struct StoreRequest {
  StoreQuery query{};
  std::vector<std::string> keys{};
  std::vector<std::string> values{};
  std::uint64_t number = 0;  ///< This is an amount to add, a barrier's size or a ping's nonce.
};

/// Decodes one client's bytes as they come, and reads each of them once.
class StoreRequestDecoder {
 public:
  /// The first three are the limits of PyTorch's own server.
  static constexpr std::uint64_t key_bytes_max = 8192;
  static constexpr std::uint64_t value_bytes_max = std::uint64_t{8} << 20;
  static constexpr std::uint64_t keys_max = 131072;
  static constexpr std::uint64_t request_bytes_max = std::uint64_t{256} << 20;

  /// Takes bytes from the front until a request is whole or none are left. Throws ProtocolError.
  [[nodiscard]] std::optional<StoreRequest> next(std::string_view& bytes);
  /// Returns how much of an unfinished request is held.
  [[nodiscard]] std::size_t bytes_held() const { return request_bytes_; }

 private:
  void take_field();
  void begin_request(std::uint8_t number);
  void move_to_next_field();

  /// PyTorch 2.1 sends no `validate`, and so numbers its queries from `set`. Its first request is a
  /// query 0 only if it sets a key, whose length cannot be the magic number.
  enum class Dialect : std::uint8_t { unknown, current, old };

  Dialect dialect_ = Dialect::unknown;
  StoreRequest request_;
  std::size_t request_bytes_ = 0;
  std::string_view fields_left_;  ///< This is the rest of the query's shape.
  std::string_view repeated_fields_;
  std::uint64_t repeats_left_ = 0;
  bool has_length_ = false;
  std::string field_;
  std::size_t field_bytes_ = 1;
  bool is_in_request_ = false;
};

}  // namespace trun
