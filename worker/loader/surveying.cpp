#include "worker/loader/surveying.hpp"

#include "transport/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/problem.hpp"

namespace trun::loader {
namespace {

// What opening a file costs, as bytes that could be read in that time.
constexpr std::uint64_t opening_bytes = std::uint64_t{64} << 10;

struct Findings {
  Problem problem{};
  /// A header that equals the one before it is left out.
  std::vector<Survey> surveys{};
  TRUN_FIELDS(problem, surveys)
};

void require_few_blocks(std::uint64_t blocks) {
  if (blocks <= blocks_max) return;
  worker::refuse(formatted("the data makes {} blocks, and the limit is {}; raise round_bytes",
                           blocks, blocks_max));
}

trun_format format_of(const FileEntry& file, const Settings& settings) {
  return settings.format == TRUN_FORMAT_AUTO ? format_of_name(file.name) : settings.format;
}

Findings survey_own(Rank rank, const Catalog& catalog, std::span<const Rank> readers,
                    const Settings& settings, const Place& place) {
  Findings findings;
  findings.problem = problem_of(rank, [&] {
    std::string header;
    for (std::size_t index = 0; index < readers.size(); ++index) {
      if (readers[index] != rank) continue;
      const FileEntry& entry = catalog.files[index];
      const DataFile file(place, entry.name);
      const trun_format format = format_of(entry, settings);
      file.require_size(entry.size);
      require_readable(file, format);
      Survey survey = make_format(format, settings.parquet)->survey(file, settings.block_bytes());
      if (survey.header == header) survey.header.clear();
      if (!survey.header.empty()) header = survey.header;
      findings.surveys.push_back(std::move(survey));
    }
  });
  return findings;
}

/// Writers differ in which of CSV's names they quote.
std::string without_quotes(std::string header) {
  std::erase(header, '"');
  return header;
}

void require_alike(const Catalog& catalog, const std::vector<Survey>& surveys,
                   const Settings& settings, const Place& place) {
  const auto name_of = [&](std::size_t index) {
    return quote(place.root + catalog.files[index].name);
  };
  const trun_format format = format_of(catalog.files.front(), settings);
  std::optional<std::size_t> first;
  for (std::size_t index = 0; index < surveys.size(); ++index) {
    if (const trun_format its = format_of(catalog.files[index], settings); its != format) {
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
        name_of(*first), format == TRUN_FORMAT_NPY ? "row type" : "header",
        quote(surveys[*first].header), name_of(index), quote(header)));
  }
}

}  // namespace

DataSet survey_files(Peers& peers, Catalog catalog, const Settings& settings, const Place& place) {
  std::vector<Chore> chores;
  std::uint64_t blocks = 0;
  for (const FileEntry& file : catalog.files) {
    chores.push_back({file.holders, file.size + opening_bytes});
    if (format_of(file, settings) != TRUN_FORMAT_PARQUET) {
      blocks += file.size / settings.block_bytes();
    }
  }
  require_few_blocks(blocks);
  const std::vector<Rank> readers = share_out(catalog, chores, 0);

  std::vector<Findings> all;
  for (std::string& message : peers.allgather(
           worker::encode(survey_own(peers.rank(), catalog, readers, settings, place)))) {
    all.push_back(WireReader(std::exchange(message, {})).read<Findings>());
    all.back().problem.raise();
  }
  std::vector<Survey> surveys;
  surveys.reserve(readers.size());
  std::vector<std::size_t> taken(all.size());
  for (const Rank reader : readers) {
    surveys.push_back(std::move(all[reader].surveys.at(taken[reader]++)));
  }
  require_alike(catalog, surveys, settings, place);

  const trun_format format = format_of(catalog.files.front(), settings);
  DataSet data(std::move(catalog), std::move(surveys), format, settings.block_bytes());
  require_few_blocks(data.block_count());
  return data;
}

}  // namespace trun::loader
