// WebDataset's tar: neighbouring files with one key are a record, which is itself a tar archive.
#include <set>
#include <unordered_set>

#include "transport/text.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/hash.hpp"
#include "worker/loader/tar_walk.hpp"

namespace trun::loader {
namespace {

// An archive that is out of order repeats one of its first keys, so no more are remembered.
constexpr std::size_t keys_remembered_max = 65536;
// Reading through a file this small is faster than a system call for the next header.
constexpr std::uint64_t read_through_bytes = 8192;
constexpr std::uint64_t long_read_bytes = std::uint64_t{64} << 10;
constexpr std::uint64_t short_read_bytes = 1536;  // A pax header, its text and the true header.

/// Reads ahead while headers lie close together, and skips the content of large files.
class Window {
 public:
  explicit Window(const DataFile& file) : file_(file) {}

  std::string_view read(std::uint64_t offset, std::uint64_t bytes) {
    close_reads_ = offset - latest_ <= read_through_bytes ? close_reads_ + 1 : 0;
    latest_ = offset;
    if (offset + bytes > offset_ + buffer_.size()) {
      buffer_.resize(0);
      offset_ = offset;
      file_.append_to(buffer_, offset,
                      std::max(bytes, close_reads_ > 16 ? long_read_bytes : short_read_bytes));
    }
    return buffer_.view().substr(offset - offset_, bytes);
  }

 private:
  const DataFile& file_;
  Buffer buffer_;
  std::uint64_t offset_ = 0;
  std::uint64_t latest_ = 0;
  std::uint64_t close_reads_ = 0;
};

Survey scan(const DataFile& file, std::uint64_t block_bytes) {
  Window window(file);
  TarWalk walk([&](std::uint64_t at, std::uint64_t bytes) { return window.read(at, bytes); },
               file.size());
  Survey survey;
  std::unordered_set<std::uint64_t> keys;
  for (std::optional<TarMember> member = walk.next(); member;) {
    const std::string key(member->key());
    const std::uint64_t begin = member->begin;
    if (keys.contains(digest_of(key))) {
      file.fail(begin, formatted("the files with the key {} are not next to each other; make the "
                                 "archive with tar --sort=name",
                                 quote(key)));
    }
    if (keys.size() < keys_remembered_max) keys.insert(digest_of(key));
    std::uint64_t end = begin;
    for (std::set<std::string> names; member && member->key() == key; member = walk.next()) {
      end = member->end;
      if (end - begin > record_bytes_max) file.fail_as_too_large(begin, "split " + quote(key));
      if (!names.insert(member->name).second) {
        file.fail(member->begin, formatted("it holds {} twice; give each record a key of its own",
                                           quote(member->name)));
      }
      survey.digest = combine(combine(survey.digest, digest_of(member->name)), member->size);
    }
    survey.add_record(begin, end, block_bytes);
  }
  if (!walk.saw_end()) {
    file.fail(file.size(),
              "it is truncated: the zeros that end a tar archive are missing; copy it again, or "
              "close its writer");
  }
  return survey;
}

class Tar final : public Format {
 public:
  [[nodiscard]] Survey survey(const DataFile& file, std::uint64_t block_bytes) const override {
    try {
      return scan(file, block_bytes);
    } catch (const TarDamage& damage) {
      file.fail(damage.offset, damage.problem);
    }
  }

  void split(const Source& source, std::string_view loaded, const Visit& visit) const override {
    try {
      TarWalk walk(loaded);
      for (std::optional<TarMember> member = walk.next(); member;) {
        const TarMember first = *member;
        std::uint64_t end = 0;
        for (; member && member->key() == first.key(); member = walk.next()) end = member->end;
        visit(loaded.substr(first.begin, end - first.begin));
      }
    } catch (const TarDamage& damage) {
      source.file.fail_as_changed(source.block.begin + damage.offset);
    }
  }
};

}  // namespace

std::unique_ptr<Format> make_tar_format() { return std::make_unique<Tar>(); }

}  // namespace trun::loader
