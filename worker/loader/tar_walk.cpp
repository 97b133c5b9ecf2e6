#include "worker/loader/tar_walk.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {
namespace {

using namespace std::string_view_literals;

constexpr std::uint64_t unit_bytes = 512;
constexpr std::size_t type_at = 156;
// Sizes are cut to this, which is past any file, so that offsets cannot overflow.
constexpr std::uint64_t entry_bytes_ceiling = std::uint64_t{1} << 62;

std::string_view up_to_nul(std::string_view field) { return field.substr(0, field.find('\0')); }

/// Reads octal digits, or binary after a byte of 0x80.
std::optional<std::uint64_t> number_in(std::string_view field) {
  const bool binary = field.front() == '\x80';
  std::uint64_t number = 0;
  for (const char each : binary ? field.substr(1) : trim(up_to_nul(field))) {
    if (number >> 54 != 0 || (!binary && (each < '0' || each > '7'))) return std::nullopt;
    const auto code = static_cast<unsigned char>(each);
    number = binary ? number << 8 | code : number << 3 | (code & 7U);
  }
  return number;
}

unsigned sum_of(std::string_view bytes) {
  unsigned sum = 0;
  for (const char each : bytes) sum += static_cast<unsigned char>(each);
  return sum;
}

std::string name_in(std::string_view header) {
  std::string name(up_to_nul(header.substr(0, 100)));
  if (header.substr(257, 6) != "ustar\0"sv || header[345] == '\0') return name;
  return formatted("{}/{}", up_to_nul(header.substr(345, 155)), name);
}

std::string_view base_of(std::string_view name) { return name.substr(name.rfind('/') + 1); }

[[noreturn]] void fail_as_damaged(std::uint64_t offset) {
  throw TarDamage{offset, offset == 0 ? "it does not start as a tar archive does; check its format"
                                      : "a tar header is damaged; copy the file again"};
}

[[noreturn]] void fail_as_special(const TarMember& entry) {
  throw TarDamage{entry.begin,
                  formatted("{} is a link, a device or a sparse file; make the archive with tar "
                            "--dereference --hard-dereference, and without --sparse",
                            quote(entry.name))};
}

}  // namespace

std::string_view TarMember::key() const {
  return std::string_view(name).substr(0, name.find('.', name.size() - base_of(name).size() + 1));
}

std::string_view TarMember::field() const {
  return std::string_view(name).substr(std::min(key().size() + 1, name.size()));
}

bool TarMember::is_data() const {
  const std::string_view path = std::string_view(name).substr(name.starts_with("./") ? 2 : 0);
  const std::string_view top = path.substr(0, path.find('/'));
  if (top.size() >= 4 && top.starts_with("__") && top.ends_with("__")) return false;
  return !base_of(name).starts_with('.') && contains(base_of(name), ".");
}

TarWalk::TarWalk(Read read, std::uint64_t size)
    : TarWalk(std::move(read),
              [size](std::uint64_t /*begin*/, std::uint64_t end) { return std::min(end, size); }) {}

TarWalk::TarWalk(std::string_view bytes)
    : TarWalk([bytes](std::uint64_t at, std::uint64_t size) { return bytes.substr(at, size); },
              bytes.size()) {}

std::optional<TarMember> TarWalk::next() {
  Overrides overrides;
  for (std::uint64_t begin = offset_;;) {
    const std::uint64_t available = reach_(begin, offset_ + unit_bytes) - offset_;
    if (available == 0) return std::nullopt;
    if (available < unit_bytes) {
      throw TarDamage{offset_, "it is truncated inside a tar header; copy it again"};
    }
    const std::string_view header = read_(offset_, unit_bytes);
    const unsigned sum = sum_of({header.begin(), unit_bytes});
    saw_end_ = sum == 0;
    if (saw_end_) {  // Another archive may follow, as after `cat`.
      begin = offset_ += unit_bytes;
      continue;
    }
    const std::string_view checksum = header.substr(148, 8);
    const auto size = number_in(header.substr(124, 12));
    if (!size || number_in(checksum) != sum - sum_of(checksum) + 8 * ' ') fail_as_damaged(offset_);
    const char type = header[type_at];
    const bool is_extension = contains("xXgLKV", {&type, 1});
    TarMember entry{name_in(header), begin, offset_ + unit_bytes, *size};
    if (!is_extension) {
      if (overrides.name) entry.name = std::move(*overrides.name);
      entry.size = type == '5' ? 0 : overrides.size.value_or(*size);
      overrides = {};
    }
    entry.end = entry.content + (std::min(entry.size, entry_bytes_ceiling) + unit_bytes - 1) /
                                    unit_bytes * unit_bytes;
    if (const std::uint64_t reached = reach_(begin, entry.end); reached < entry.end) {
      throw TarDamage{begin, formatted("it is truncated inside {}, after {}; copy it again",
                                       quote(entry.name), count_of(reached, "byte"))};
    }
    offset_ = entry.end;
    if (is_extension) {
      read_extension(type, entry, overrides);
      continue;
    }
    begin = offset_;
    if (type == '5' || entry.name.ends_with('/') || base_of(entry.name).starts_with("._")) continue;
    if (type != '0' && type != '\0' && type != '7') fail_as_special(entry);
    if (entry.name.empty()) fail_as_damaged(entry.begin);
    return entry;
  }
}

void TarWalk::read_extension(char type, const TarMember& entry, Overrides& overrides) const {
  if (type != 'L' && type != 'x' && type != 'X') return;
  if (entry.size > header_bytes_max) {
    throw TarDamage{entry.begin, formatted("an extended header is larger than the limit of {}; "
                                           "make the archive with tar --no-xattrs",
                                           format_bytes(header_bytes_max))};
  }
  std::string_view text = read_(entry.content, entry.size);
  if (type == 'L') {
    overrides.name = up_to_nul(text);
    return;
  }
  while (!text.empty()) {  // Each item is "LENGTH NAME=VALUE\n".
    const std::size_t space = text.find(' ');
    const auto length = parse_unsigned(text.substr(0, space));
    if (!length || *length > text.size() || space >= *length - 1 || *length == 0) {
      fail_as_damaged(entry.content);
    }
    const std::string_view item = text.substr(space + 1, *length - space - 2);
    if (item.starts_with("path=")) overrides.name = item.substr(5);
    if (item.starts_with("size=")) overrides.size = parse_unsigned(item.substr(5));
    if (item.starts_with("GNU.sparse.")) fail_as_special(entry);
    text.remove_prefix(*length);
  }
}

bool SampleWalk::next(const std::function<void(const TarMember&)>& visit) {
  if (!std::exchange(has_begun_, true)) advance();
  if (!member_) return false;
  for (const std::string key(member_->key()); member_ && member_->key() == key; advance()) {
    visit(*member_);
  }
  return true;
}

void SampleWalk::advance() {
  while ((member_ = walk_.next())) {
    if (others_ == Others::kept_if_first)
      others_ = member_->is_data() ? Others::skipped : Others::kept;
    if (others_ == Others::kept || member_->is_data()) return;
    ++skipped_;
  }
}

}  // namespace trun::loader
