// The encoding of messages: little-endian numbers, and a 32-bit count before each string, list or
// map. A message is one byte for its place in its variant, then its fields in order.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "base/clock.hpp"
#include "base/error.hpp"

/// Lists the members of a struct that travel, in their order on the wire.
#define TRUN_FIELDS(...)                          \
  auto fields() { return std::tie(__VA_ARGS__); } \
  [[nodiscard]] auto fields() const { return std::tie(__VA_ARGS__); }

namespace trun {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept WireNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept WireStruct = requires(T value) { value.fields(); };

/// Encodes values one after another.
class WireWriter {
 public:
  void put(const WireNumber auto& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put(Duration value) { put(static_cast<std::uint64_t>(value.count())); }
  void put(const std::string& text) {
    put_count(text.size());
    bytes_ += text;
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put_count(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::set<T>& items) {
    put_count(items.size());
    for (const T& item : items) put(item);
  }
  template <class Key, class Value>
  void put(const std::map<Key, Value>& entries) {
    put_count(entries.size());
    for (const auto& [key, value] : entries) {
      put(key);
      put(value);
    }
  }
  void put(const WireStruct auto& value) {
    std::apply([this](const auto&... field) { (put(field), ...); }, value.fields());
  }

  [[nodiscard]] std::string take() { return std::move(bytes_); }

 private:
  void put_count(std::size_t count) { put(static_cast<std::uint32_t>(count)); }

  std::string bytes_;
};

/// Decodes values one after another. It throws ProtocolError rather than read past the end, and
/// allocates only for bytes that it holds.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : bytes_(bytes) {}

  template <WireNumber T>
  void get(T& value) {
    std::memcpy(&value, take(sizeof value).begin(), sizeof value);
  }
  void get(bool& value) { value = read<std::uint8_t>() != 0; }
  void get(Duration& value) {
    const auto count = read<std::uint64_t>();
    if (count > static_cast<std::uint64_t>(duration_max.count())) {
      throw ProtocolError("a time is out of range");
    }
    value = Duration(count);
  }
  void get(std::string& text) { text = take(read<std::uint32_t>()); }
  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    if (read<bool>()) value = read<T>();
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    for (auto count = read_count(); count > 0; --count) items.push_back(read<T>());
  }
  template <class T>
  void get(std::set<T>& items) {
    for (auto count = read_count(); count > 0; --count) items.insert(read<T>());
  }
  template <class Key, class Value>
  void get(std::map<Key, Value>& entries) {
    for (auto count = read_count(); count > 0; --count) get(entries[read<Key>()]);
  }
  void get(WireStruct auto& value) {
    std::apply([this](auto&... field) { (get(field), ...); }, value.fields());
  }

  /// Reads a struct whose last fields may be missing; those keep the values that they have. The
  /// bytes must end between two fields, and a struct inside a field must be whole.
  void get_fields_present(WireStruct auto& value) {
    [[maybe_unused]] const auto get_if_present = [this](auto& field) {
      if (!bytes_.empty()) get(field);
    };
    std::apply([&](auto&... field) { (get_if_present(field), ...); }, value.fields());
  }

  template <class T>
  [[nodiscard]] T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  static constexpr std::uint32_t items_max = 1U << 22;

  std::uint32_t read_count() {
    const auto count = read<std::uint32_t>();
    if (count > items_max || count > bytes_.size()) throw ProtocolError("a list is too long");
    return count;
  }
  std::string_view take(std::size_t size) {
    if (size > bytes_.size()) throw ProtocolError("a message is cut short");
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  std::string_view bytes_;
};

[[nodiscard]] std::string encode(const auto& value) {
  WireWriter writer;
  writer.put(value);
  return writer.take();
}

template <class... Messages>
[[nodiscard]] std::string encode_variant(const std::variant<Messages...>& message) {
  WireWriter writer;
  writer.put(static_cast<std::uint8_t>(message.index()));
  std::visit([&](const auto& alternative) { writer.put(alternative); }, message);
  return writer.take();
}

/// A later version may append fields to a message, so bytes after the known fields are ignored, and
/// fields that an earlier version did not send keep their defaults. Stored data should be read with
/// WireReader::read instead, which takes a missing field for damage.
template <class Variant>
[[nodiscard]] Variant decode_variant(std::string_view bytes) {
  WireReader reader(bytes);
  const auto type = reader.read<std::uint8_t>();
  if (type >= std::variant_size_v<Variant>) {
    throw ProtocolError("unknown message type " + std::to_string(type));
  }
  Variant message;
  const auto decode_if_chosen = [&]<std::size_t Index>(std::in_place_index_t<Index>) {
    if (Index == type) reader.get_fields_present(message.template emplace<Index>());
  };
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (decode_if_chosen(std::in_place_index<Index>), ...);
  }(std::make_index_sequence<std::variant_size_v<Variant>>{});
  return message;
}

}  // namespace trun
