#include "worker/loader/surveying.hpp"

#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/data_error.hpp"
#include "worker/loader/file_checks.hpp"
#include "worker/loader/file_names.hpp"
#include "worker/loader/hash.hpp"

namespace trun::loader {
namespace {

// Opening a file takes about as long as reading this many bytes.
constexpr std::uint64_t open_cost_bytes = std::uint64_t{64} << 10;

/// What a rank has learned of its files. The fields after `surveys` are optional on the wire.
struct Findings {
  ErrorField error{};
  /// A header that equals the one before it is left out.
  std::vector<FileSurvey> surveys{};
  /// This is the most memory that one of its compressed files takes while it is open.
  std::uint64_t shard_bytes = 0;
  /// These have the files that the first rules read in another way, by their index in the catalog.
  std::map<std::uint64_t, FileSurvey> by_first_rules{};
  ErrorField refusal{};  ///< Only the first rules can read some file.
  bool first_rules_fail = false;
  TRUN_FIELDS(error, surveys, shard_bytes, by_first_rules, refusal, first_rules_fail)
};

void require_few_blocks(std::uint64_t blocks) {
  if (blocks <= blocks_max) return;
  worker::refuse(formatted("the data makes {} blocks, and the limit is {}; raise round_bytes",
                           blocks, blocks_max));
}

void require_fitting_settings(trun_format format, const LoaderSettings& settings) {
  const auto refuse = [&](std::string_view name, std::string_view purpose) {
    worker::refuse(formatted("{} is for {}, and these files are {}; leave it out", name, purpose,
                             format_names.at(format)));
  };
  if (format == TRUN_FORMAT_CSV) return;
  if (settings.quoting != TRUN_QUOTING_AUTO) refuse("quoting", "CSV");
  if (settings.skip_rows && format != TRUN_FORMAT_LINES) refuse("skip_rows", "CSV and lines");
}

/// Surveys one rank's files.
class Surveyor {
 public:
  Surveyor(Rank rank, const LoaderSettings& settings) : rank_(rank), settings_(settings) {}

  Findings findings;

  void add(const DataFile& file, std::uint64_t index) {
    const bool is_compressed = require_readable(file, settings_);
    require_fitting_settings(format_of(file.name(), settings_), settings_);
    FileSurvey survey = is_compressed ? survey_start(file) : survey_whole(file, index);
    if (survey.header == header_) survey.header.clear();
    if (!survey.header.empty()) header_ = survey.header;
    findings.surveys.push_back(std::move(survey));
  }

 private:
  [[nodiscard]] std::unique_ptr<Format> format_for(const DataFile& file, Rules rules) const {
    return make_format(format_of(file.name(), settings_), settings_, rules);
  }

  FileSurvey survey_start(const DataFile& file) {
    ByteStream bytes(file);
    const std::unique_ptr<RecordStream> records = format_for(file, Rules::current)->stream(bytes);
    if (!records) {
      file.fail(0,
                "it is compressed, and its format is read at random; unpack it, and name the "
                "unpacked file");
    }
    // A round takes a record or more from each open file, and the stream holds another.
    findings.shard_bytes =
        std::max(findings.shard_bytes, bytes.memory_bytes() + 2 * records->next().size());
    return {.header = records->header(),
            .digest = combine(settings_.skip_rows.value_or(0),
                              settings_.quoting == TRUN_QUOTING_OFF ? 1 : 0)};
  }

  FileSurvey survey_whole(const DataFile& file, std::uint64_t index) {
    FileSurvey survey;
    const auto by = [&](Rules rules) {
      return format_for(file, rules)->survey(file, settings_.block_bytes());
    };
    const bool may_have_old_states = !settings_.skip_rows && settings_.quoting == TRUN_QUOTING_AUTO;
    const bool has_new_checks = format_of(file.name(), settings_) == TRUN_FORMAT_CSV;
    const auto refusal = catch_data_error(rank_, [&] { survey = by(Rules::current); });
    if (may_have_old_states && (refusal ? has_new_checks : survey.differs_from_first_rules)) {
      const auto fault =
          catch_data_error(rank_, [&] { findings.by_first_rules[index] = by(Rules::first); });
      if (!fault && refusal) {
        if (!findings.refusal.is_set()) findings.refusal.set(refusal);
        return {};
      }
      findings.first_rules_fail = findings.first_rules_fail || fault.has_value();
    }
    if (refusal) throw Error(*refusal);
    return survey;
  }

  Rank rank_;
  const LoaderSettings& settings_;
  std::string header_;
};

Findings survey_own(Rank rank, const Catalog& catalog, std::span<const Rank> readers,
                    const LoaderSettings& settings, const DataLocation& location) {
  Surveyor surveyor(rank, settings);
  surveyor.findings.error.set(catch_data_error(rank, [&] {
    for (std::size_t index = 0; index < readers.size(); ++index) {
      if (readers[index] != rank) continue;
      const DataFile file(location, catalog.files[index].name);
      file.require_size(catalog.files[index].size);
      surveyor.add(file, index);
    }
  }));
  return std::move(surveyor.findings);
}

/// Returns the findings of all ranks as one, with the surveys in the catalog's order.
Findings gather_findings(Peers& peers, const Findings& own, std::span<const Rank> readers) {
  std::vector<Findings> all;
  Findings sum;
  for (std::string& message : peers.allgather(encode(own))) {
    Findings& each = all.emplace_back();
    WireReader(std::exchange(message, {})).get_fields_present(each);
    each.error.throw_if_set();
    sum.shard_bytes = std::max(sum.shard_bytes, each.shard_bytes);
    sum.by_first_rules.merge(each.by_first_rules);
    if (!sum.refusal.is_set()) sum.refusal = each.refusal;
    sum.first_rules_fail = sum.first_rules_fail || each.first_rules_fail;
  }
  sum.surveys.reserve(readers.size());
  std::vector<std::size_t> taken(all.size());
  for (const Rank reader : readers) {
    sum.surveys.push_back(std::move(all[reader].surveys.at(taken[reader]++)));
  }
  return sum;
}

/// Writers differ in which of CSV's names they quote.
std::string without_quotes(std::string header) {
  std::erase(header, '"');
  return header;
}

void require_alike(const Catalog& catalog, const std::vector<FileSurvey>& surveys,
                   const LoaderSettings& settings, const DataLocation& location) {
  const auto name_of = [&](std::size_t index) {
    return quote(location.root + catalog.files[index].name);
  };
  const trun_format format = format_of(catalog.files.front().name, settings);
  std::optional<std::size_t> first;
  for (std::size_t index = 0; index < surveys.size(); ++index) {
    if (const trun_format its = format_of(catalog.files[index].name, settings); its != format) {
      worker::refuse(
          formatted("{} is {}, but {} is {}; a loader takes one format, so narrow the pattern",
                    name_of(0), format_names.at(format), name_of(index), format_names.at(its)));
    }
    const std::string& header = surveys[index].header;
    if (header.empty()) continue;
    if (!first) first = index;
    if (without_quotes(header) == without_quotes(surveys[*first].header)) continue;
    worker::refuse(formatted(
        "{} has the {} {}, but {} has {} (offset 0); make them agree, or use a loader for each",
        name_of(*first), surveys[index].row_bytes != 0 ? "row type" : "header",
        quote(surveys[*first].header), name_of(index), quote(header)));
  }
}

DataSet make_data_set(Catalog catalog, std::vector<FileSurvey> surveys, Rules rules,
                      std::uint64_t shard_bytes, const LoaderSettings& settings,
                      const DataLocation& location) {
  require_alike(catalog, surveys, settings, location);
  const trun_format format = format_of(catalog.files.front().name, settings);
  std::uint64_t open_shards = 0;
  std::uint64_t blocks = 0;
  if (shard_bytes > 0) {
    open_shards = std::clamp<std::uint64_t>(
        std::max(settings.round_bytes, open_shards_bytes_min) / shard_bytes, 1, open_shards_max);
  }
  for (FileSurvey& survey : surveys) {
    if (open_shards > 0) survey = {.header = survey.header, .digest = survey.digest};
    blocks += survey.block_count(settings.block_bytes());
  }
  require_few_blocks(blocks);
  return {std::move(catalog), std::move(surveys), format, settings.block_bytes(), rules,
          open_shards};
}

std::size_t depth_of(const FileEntry& file) {
  return static_cast<std::size_t>(std::ranges::count(file.name, '/'));
}

/// The first rules gave Parquet's rows no labels from folders, and did not look into a folder's
/// folders. Returns the data sets that they may have made of these files.
std::vector<DataSet> parquet_by_first_rules(const Catalog& catalog,
                                            std::vector<FileSurvey>& surveys,
                                            const LoaderSettings& settings) {
  std::vector<DataSet> found;
  const auto has_label = [](const FileEntry& file) {
    return contains(file.name.substr(0, file.name.rfind('/') + 1), "=");
  };
  const std::size_t top = depth_of(std::ranges::min(catalog.files, {}, depth_of));
  Catalog top_files{.groups = catalog.groups};
  std::vector<FileSurvey> top_surveys;
  for (std::size_t index = 0; index < surveys.size(); ++index) {
    if (depth_of(catalog.files[index]) != top) continue;
    top_files.files.push_back(catalog.files[index]);
    top_surveys.push_back(surveys[index]);
  }
  if (top_surveys.size() < surveys.size()) {
    found.emplace_back(std::move(top_files), std::move(top_surveys), TRUN_FORMAT_PARQUET,
                       settings.block_bytes(), Rules::first);
  }
  if (std::ranges::any_of(catalog.files, has_label)) {
    found.emplace_back(catalog, surveys, TRUN_FORMAT_PARQUET, settings.block_bytes(), Rules::first);
    ++surveys.front().digest;  // A state then tells whether its rows have labels.
  }
  return found;
}

}  // namespace

Readings survey_files(Peers& peers, Catalog catalog, const LoaderSettings& settings,
                      const DataLocation& location) {
  std::vector<ReadItem> items;
  std::uint64_t blocks = 0;
  for (const FileEntry& file : catalog.files) {
    items.push_back({file.holders, file.size + open_cost_bytes});
    if (format_of(file.name, settings) != TRUN_FORMAT_PARQUET && !is_named_compressed(file.name)) {
      blocks += file.size / settings.block_bytes();
    }
  }
  require_few_blocks(blocks);
  const std::vector<Rank> readers = assign_readers(catalog, items, 0);
  Findings found = gather_findings(
      peers, survey_own(peers.rank(), catalog, readers, settings, location), readers);

  Readings readings;
  if (format_of(catalog.files.front().name, settings) == TRUN_FORMAT_PARQUET) {
    require_alike(catalog, found.surveys, settings, location);
    readings.earlier = parquet_by_first_rules(catalog, found.surveys, settings);
  } else if (!found.by_first_rules.empty() && !found.first_rules_fail && found.shard_bytes == 0) {
    std::vector<FileSurvey> surveys = found.surveys;
    for (auto& [index, survey] : found.by_first_rules) surveys.at(index) = std::move(survey);
    // If the first rules fail here, no state can have been saved with them.
    (void)catch_data_error(peers.rank(), [&] {
      readings.earlier.push_back(
          make_data_set(catalog, std::move(surveys), Rules::first, 0, settings, location));
    });
  }
  if (found.refusal.is_set()) {
    if (readings.earlier.empty()) found.refusal.throw_if_set();
    readings.refusal = catch_data_error(peers.rank(), [&] { found.refusal.throw_if_set(); });
    return readings;
  }
  readings.current.emplace(make_data_set(std::move(catalog), std::move(found.surveys),
                                         Rules::current, found.shard_bytes, settings, location));
  return readings;
}

}  // namespace trun::loader
