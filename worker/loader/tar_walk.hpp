#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace trun::loader {

/// A file in a tar archive.
struct TarMember {
  std::string name;
  std::uint64_t begin = 0;  ///< Of its first header.
  std::uint64_t content = 0;
  std::uint64_t size = 0;
  std::uint64_t end = 0;  ///< After its padding.

  /// As in WebDataset: the name up to the first dot of its last part, and what follows that dot.
  [[nodiscard]] std::string_view key() const;
  [[nodiscard]] std::string_view field() const;
};

struct TarDamage {
  std::uint64_t offset;
  std::string problem;
};

/// Goes through the files of an archive in the V7, ustar, GNU or pax format, or of a part of one.
/// Folders and macOS's "._" files hold no data, and are passed over. Throws TarDamage.
class TarWalk {
 public:
  /// Gives that many bytes from an offset, which last until its next call.
  using Read = std::function<std::string_view(std::uint64_t offset, std::uint64_t bytes)>;

  TarWalk(Read read, std::uint64_t size) : read_(std::move(read)), size_(size) {}
  explicit TarWalk(std::string_view bytes);

  [[nodiscard]] std::optional<TarMember> next();
  /// Whether the last thing seen was the zeros that end an archive.
  [[nodiscard]] bool saw_end() const { return saw_end_; }

 private:
  /// What extended headers say of the entry that follows them.
  struct Overrides {
    std::optional<std::string> name;
    std::optional<std::uint64_t> size;
  };

  void read_extension(char type, const TarMember& entry, Overrides& overrides) const;

  Read read_;
  std::uint64_t size_;
  std::uint64_t offset_ = 0;
  bool saw_end_ = false;
};

}  // namespace trun::loader
