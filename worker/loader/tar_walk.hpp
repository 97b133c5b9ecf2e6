// Parses the headers of tar archives.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace trun::loader {

/// A file in a tar archive.
struct TarMember {
  std::string name;
  std::uint64_t begin = 0;  ///< Its first header starts here.
  std::uint64_t content = 0;
  std::uint64_t size = 0;
  std::uint64_t end = 0;  ///< Its padding ends here.

  /// As in WebDataset, the key is the name up to the first dot of its last part. The field is what
  /// follows that dot.
  [[nodiscard]] std::string_view key() const;
  [[nodiscard]] std::string_view field() const;
  /// Tells whether WebDataset takes it for data: it has a field, and is neither hidden nor under a
  /// name such as __meta__.
  [[nodiscard]] bool is_data() const;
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
  /// Returns the lesser of `end` and the archive's size. No byte before `begin` is read again.
  using Reach = std::function<std::uint64_t(std::uint64_t begin, std::uint64_t end)>;

  TarWalk(Read read, Reach reach) : read_(std::move(read)), reach_(std::move(reach)) {}
  TarWalk(Read read, std::uint64_t size);
  explicit TarWalk(std::string_view bytes);

  [[nodiscard]] std::optional<TarMember> next();
  /// Tells whether the last thing seen was the zeros that end an archive.
  [[nodiscard]] bool saw_end() const { return saw_end_; }

 private:
  /// What extended headers say of the entry that follows them.
  struct Overrides {
    std::optional<std::string> name;
    std::optional<std::uint64_t> size;
  };

  void read_extension(char type, const TarMember& entry, Overrides& overrides) const;

  Read read_;
  Reach reach_;
  std::uint64_t offset_ = 0;
  bool saw_end_ = false;
};

/// Goes through the samples of an archive: the runs of files with one key.
class SampleWalk {
 public:
  /// What becomes of the files that are not data.
  enum class Others : std::uint8_t {
    skipped,
    kept,
    /// This suits bytes that begin with a sample, which shows how their archive was read.
    kept_if_first,
  };

  SampleWalk(TarWalk walk, Others others) : walk_(std::move(walk)), others_(others) {}

  /// Visits the files of the next sample. Returns false if there is none.
  bool next(const std::function<void(const TarMember&)>& visit);
  [[nodiscard]] bool saw_end() const { return walk_.saw_end(); }
  [[nodiscard]] std::uint64_t skipped() const { return skipped_; }

 private:
  void advance();

  TarWalk walk_;
  Others others_;
  bool has_begun_ = false;
  std::optional<TarMember> member_;
  std::uint64_t skipped_ = 0;
};

}  // namespace trun::loader
