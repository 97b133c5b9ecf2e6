// Reads WebDataset's tar. Neighbouring files with one key are a record, which is itself a tar
// archive.
#include <set>
#include <unordered_set>

#include "base/text.hpp"
#include "worker/loader/format.hpp"
#include "worker/loader/hash.hpp"
#include "worker/loader/tar_walk.hpp"

namespace trun::loader {
namespace {

// An archive that is out of order repeats one of its first keys, so no more are remembered. Many
// streams are open at once, so each remembers fewer.
constexpr std::size_t keys_remembered_max = 65536;
constexpr std::size_t keys_remembered_by_stream_max = 2048;
// Reading through a file this small is faster than a system call for the next header.
constexpr std::uint64_t read_through_bytes = 8192;
constexpr std::uint64_t long_read_bytes = std::uint64_t{64} << 10;
// This holds a pax header, its text and the true header.
constexpr std::uint64_t short_read_bytes = 1536;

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

/// The checks of an archive's samples, in their order.
class SampleChecks {
 public:
  SampleChecks(const DataFile& file, std::size_t keys_max) : file_(file), keys_max_(keys_max) {}

  /// Visits the files of the walk's next sample. Returns false at the archive's end.
  bool next(SampleWalk& walk, const std::function<void(const TarMember&)>& visit) try {
    std::set<std::string> names;
    const bool has_one = walk.next([&](const TarMember& member) {
      if (names.empty()) begin_sample(member);
      end_ = member.end;
      if (end_ - begin_ > record_bytes_max)
        file_.fail_as_too_large(begin_, "split " + quote(member.key()));
      if (!names.insert(member.name).second) {
        file_.fail(member.begin, formatted("it holds {} twice; give each record a key of its own",
                                           quote(member.name)));
      }
      visit(member);
    });
    if (!has_one && !walk.saw_end()) {
      file_.fail(file_.size(),
                 "it is truncated: the zeros that end a tar archive are missing; copy it again, or "
                 "close its writer");
    }
    return has_one;
  } catch (const TarDamage& damage) {
    file_.fail(damage.offset, damage.problem);
  }

  /// These two tell where the latest sample lies. Both are zero before the first.
  [[nodiscard]] std::uint64_t begin() const { return begin_; }
  [[nodiscard]] std::uint64_t end() const { return end_; }

 private:
  void begin_sample(const TarMember& first) {
    begin_ = first.begin;
    const std::uint64_t key = digest_of(first.key());
    if (keys_.contains(key)) {
      file_.fail(begin_, formatted("the files with the key {} are not next to each other; make "
                                   "the archive with tar --sort=name",
                                   quote(first.key())));
    }
    if (keys_.size() < keys_max_) keys_.insert(key);
  }

  const DataFile& file_;
  std::size_t keys_max_;
  std::unordered_set<std::uint64_t> keys_;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

FileSurvey scan(const DataFile& file, std::uint64_t block_bytes, SampleWalk::Others others) {
  Window window(file);
  const auto read = [&](std::uint64_t at, std::uint64_t bytes) { return window.read(at, bytes); };
  SampleWalk walk(TarWalk(read, file.size()), others);
  SampleChecks samples(file, keys_remembered_max);
  FileSurvey survey;
  const auto add_to_digest = [&survey](const TarMember& member) {
    survey.digest = combine(combine(survey.digest, digest_of(member.name)), member.size);
  };
  while (samples.next(walk, add_to_digest)) {
    survey.add_record(samples.begin(), samples.end(), block_bytes);
  }
  // An archive in which no name has a field is still one of samples.
  if (survey.scanned.empty() && walk.skipped() > 1)
    return scan(file, block_bytes, SampleWalk::Others::kept);
  survey.differs_from_first_rules = walk.skipped() > 0;
  return survey;
}

class TarStream final : public RecordStream {
 public:
  explicit TarStream(ByteStream& bytes)
      : bytes_(bytes),
        walk_(TarWalk([this](std::uint64_t at, std::uint64_t size) { return held(at, size); },
                      [this](std::uint64_t begin, std::uint64_t end) { return hold(begin, end); }),
              SampleWalk::Others::skipped),
        samples_(bytes.file(), keys_remembered_by_stream_max) {}

  std::string_view next() override {
    sample_.resize(0);
    samples_.next(walk_, [this](const TarMember& member) {
      sample_.append(held(member.begin, member.end - member.begin));
    });
    if (samples_.end() == 0 && walk_.skipped() > 1) {
      bytes_.file().fail(0, "none of its files is named like KEY.jpg; rename them, or unpack it");
    }
    return sample_.view();
  }

 private:
  [[nodiscard]] std::string_view held(std::uint64_t at, std::uint64_t size) const {
    return bytes_.held().substr(at - bytes_.offset(), size);
  }

  std::uint64_t hold(std::uint64_t begin, std::uint64_t end) {
    if (end - begin > record_bytes_max) bytes_.file().fail_as_too_large(begin, "split its file");
    bytes_.consume(begin - bytes_.offset());
    while (bytes_.held().size() < end - begin && !bytes_.has_all()) (void)bytes_.extend();
    return std::min(end, begin + bytes_.held().size());
  }

  ByteStream& bytes_;
  SampleWalk walk_;
  SampleChecks samples_;
  Buffer sample_;
};

class Tar final : public Format {
 public:
  explicit Tar(Rules rules) : keeps_all_(rules == Rules::first) {}

  [[nodiscard]] FileSurvey survey(const DataFile& file, std::uint64_t block_bytes) const override {
    return scan(file, block_bytes, keeps_all_ ? Others::kept : Others::skipped);
  }

  void split(const BlockSource& source, std::string_view loaded,
             const RecordVisitor& visit) const override try {
    SampleWalk walk(TarWalk(loaded), keeps_all_ ? Others::kept : Others::kept_if_first);
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    const std::function<void(const TarMember&)> widen = [&](const TarMember& member) {
      if (end == 0) begin = member.begin;
      end = member.end;
    };
    for (; walk.next(widen); end = 0) visit(loaded.substr(begin, end - begin));
  } catch (const TarDamage& damage) {
    source.file.fail_as_changed(source.block.begin + damage.offset);
  }

  [[nodiscard]] std::unique_ptr<RecordStream> stream(ByteStream& bytes) const override {
    return std::make_unique<TarStream>(bytes);
  }

 private:
  using Others = SampleWalk::Others;

  bool keeps_all_;
};

}  // namespace

std::unique_ptr<Format> make_tar_format(Rules rules) { return std::make_unique<Tar>(rules); }

}  // namespace trun::loader
