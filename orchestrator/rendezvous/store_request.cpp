#include "orchestrator/rendezvous/store_request.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// The fields of each StoreQuery: a key (k), a value (v), a number of 4 or 8 bytes, or a count (*)
// of repeats of the remaining fields. A key or a value is its length in 8 bytes, and then its text.
constexpr auto shapes =
    std::to_array<std::string_view>({"4", "kv", "kvv", "k", "k8", "*k", "*k", "", "k", "kv", "*k",
                                     "*kv", "", "4", "kv", "k", "k", "", "k8"});
constexpr std::uint32_t magic_number = 0x3c85f7ce;

std::uint64_t number_in(std::string_view field) {
  std::uint64_t number = 0;
  std::memcpy(&number, field.begin(), field.size());
  return number;
}

void check_size(std::string_view what, std::uint64_t bytes, std::uint64_t bytes_max) {
  if (bytes <= bytes_max) return;
  throw ProtocolError(formatted("{} of {} is over the limit of {}", what, count_of(bytes, "byte"),
                                format_bytes(bytes_max)));
}

}  // namespace

std::optional<StoreRequest> StoreRequestDecoder::next(std::string_view& bytes) {
  while (true) {
    const std::string_view piece = bytes.substr(0, field_bytes_ - field_.size());
    bytes.remove_prefix(piece.size());
    field_ += piece;
    request_bytes_ += piece.size();
    if (field_.size() < field_bytes_) return std::nullopt;
    take_field();
    if (!fields_left_.empty()) continue;
    is_in_request_ = false;
    request_bytes_ = 0;
    return std::exchange(request_, {});
  }
}

void StoreRequestDecoder::take_field() {
  const char kind = is_in_request_ ? fields_left_.front() : 'q';
  const bool is_text = kind == 'k' || kind == 'v';
  if (kind == '4' && dialect_ == Dialect::unknown) {
    dialect_ = number_in(field_) == magic_number ? Dialect::current : Dialect::old;
    if (dialect_ == Dialect::old) {
      begin_request(0);
      field_bytes_ = sizeof(std::uint64_t);  // These 4 bytes are the start of the key's length.
      return;
    }
  }
  std::string field = std::exchange(field_, {});
  if (is_text && !has_length_) {
    const std::uint64_t length = number_in(field);
    check_size(kind == 'k' ? "a key" : "a value", length,
               kind == 'k' ? key_bytes_max : value_bytes_max);
    check_size("a request", request_bytes_ + length, request_bytes_max);
    has_length_ = true;
    field_bytes_ = length;
    return;
  }
  if (is_in_request_) fields_left_.remove_prefix(1);
  if (kind == 'q') {
    begin_request(static_cast<std::uint8_t>(field.front()));
  } else if (is_text) {
    (kind == 'k' ? request_.keys : request_.values).push_back(std::move(field));
  } else if (kind == '*') {
    repeats_left_ = number_in(field);
    if (repeats_left_ > keys_max) {
      throw ProtocolError(
          formatted("a request with {} keys is over the limit of {}", repeats_left_, keys_max));
    }
    repeated_fields_ = std::exchange(fields_left_, "");
  } else {
    request_.number = number_in(field);
  }
  move_to_next_field();
}

void StoreRequestDecoder::begin_request(std::uint8_t number) {
  if (dialect_ == Dialect::unknown && number != 0) dialect_ = Dialect::old;
  const std::size_t query = number + (dialect_ == Dialect::old ? 1U : 0U);
  if (query >= shapes.size()) throw ProtocolError(formatted("query {} is unknown", query));
  request_.query = static_cast<StoreQuery>(query);
  fields_left_ = shapes.at(query);
  is_in_request_ = true;
}

void StoreRequestDecoder::move_to_next_field() {
  if (fields_left_.empty() && repeats_left_ > 0) {
    --repeats_left_;
    fields_left_ = repeated_fields_;
  }
  has_length_ = false;
  field_bytes_ = fields_left_.starts_with('4') ? sizeof(std::uint32_t) : sizeof(std::uint64_t);
  if (fields_left_.empty()) field_bytes_ = 1;
}

}  // namespace trun
