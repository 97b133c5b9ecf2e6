#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/unit/support.hpp"
#include "worker/loader/order.hpp"
#include "worker/loader/patterns.hpp"
#include "worker/loader/share.hpp"
#include "worker/loader/tar_walk.hpp"

namespace trun::loader {

TEST_CASE("a permutation gives every number once") {
  for (const std::uint64_t count : {0U, 1U, 2U, 97U, 65536U, 65537U, 131072U, 131101U}) {
    const Permutation permutation(count, count);
    std::vector<bool> seen(count);
    for (std::uint64_t index = 0; index < count; ++index) seen.at(permutation(index)) = true;
    CHECK(std::ranges::count(seen, true) == count);
  }
}

TEST_CASE("a large permutation parts neighbours as a random one would") {
  constexpr std::uint64_t count = 100'003;
  constexpr std::uint64_t bins = 32;
  for (const std::uint64_t distance : {1U, 256U}) {
    const Permutation permutation(count, distance);
    std::vector<double> pairs(bins * bins);
    for (std::uint64_t index = 0; index + distance < count; ++index) {
      ++pairs[permutation(index) * bins / count * bins +
              permutation(index + distance) * bins / count];
    }
    const double expected = static_cast<double>(count - distance) / (bins * bins);
    double chi_square = 0;
    for (const double found : pairs) chi_square += std::pow(found - expected, 2) / expected;
    CHECK(chi_square == doctest::Approx(31 * 31).epsilon(0.15));  // About 3.5 deviations.
  }
}

TEST_CASE("a row belongs to the block that holds its first byte") {
  for (const std::uint64_t row_bytes : {1U, 7U, 64U, 100U}) {
    const FileSurvey survey{.begin = 128, .end = 128 + 53 * row_bytes, .row_bytes = row_bytes};
    std::uint64_t next = survey.begin;
    for (std::uint64_t index = 0; index < survey.block_count(64); ++index) {
      const Block block = survey.block(index, 64);
      CHECK(block.begin == next);
      CHECK(block.records > 0);
      CHECK((block.begin - 128) / 64 == (block.end - row_bytes - 128) / 64);
      next += block.records * row_bytes;
    }
    CHECK(next == survey.end);
  }
}

TEST_CASE("rounds are of equal size and hold every block once") {
  for (const std::uint64_t bytes : {1U, 10240U, 10241U, 99'999U}) {
    const DataSet data({{{"a"}}, {{Rank{0}}}}, {{.end = bytes}}, TRUN_FORMAT_LINES, 10);
    const EpochOrder order(data, 10240, 1, 2);
    CHECK(order.rounds() == (bytes + 10239) / 10240);
    std::vector<std::uint64_t> all;
    for (std::uint64_t round = 0; round < order.rounds(); ++round) {
      const std::vector<std::uint64_t> blocks = order.blocks_of(round);
      CHECK(blocks.size() <= data.block_count() / order.rounds() + 2);
      all.insert(all.end(), blocks.begin(), blocks.end());
    }
    std::ranges::sort(all);
    std::vector<std::uint64_t> expected((bytes + 9) / 10);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(all == expected);
  }
}

TEST_CASE("a rank's seats are numbered without gaps") {
  const BatchLayout layout{.batch_size = 3, .ranks = 4};
  std::vector<std::uint64_t> taken(layout.ranks);
  for (std::uint64_t position = 0; position < 40; ++position) {
    for (Rank rank{}; rank < layout.ranks; ++rank) {
      CHECK(layout.routed(rank, position) == taken[rank]);
    }
    const BatchLayout::Destination destination = layout.destination_of(position);
    CHECK(destination.index == taken[destination.rank]++);
  }
}

TEST_CASE("a block goes to a rank that has its file") {
  const Catalog catalog{.groups = {ranks_of({0, 1}), ranks_of({2})}};
  const std::vector<ReadItem> items{{0, 10}, {0, 10}, {1, 99}, {0, 10}, {0, 10}};
  CHECK(assign_readers(catalog, items, 0) == ranks_of({0, 0, 2, 1, 1}));
  CHECK(assign_readers(catalog, items, 1) == ranks_of({1, 1, 2, 0, 0}));
}

TEST_CASE("a share gives its records in the order of their slots, whatever their sizes") {
  constexpr std::uint64_t count = 3001;
  const auto record_of = [](std::uint64_t slot) {
    const std::uint64_t size = slot % 100 == 0 ? slot * 17 : slot % 301;
    return (std::to_string(slot) + std::string(size, static_cast<char>(slot))).substr(0, size);
  };
  PagePool pool;
  Share share(pool);
  for (const std::uint64_t guessed_bytes : {0U, 2U << 20, 1U << 31}) {
    share.clear();
    share.make_slots(count, guessed_bytes, 0);
    const Permutation arrivals(count, guessed_bytes);
    for (std::uint64_t at = 0; at < count; ++at) share.put(arrivals(at), record_of(arrivals(at)));
    CHECK_THROWS_AS(share.put(count, ""), ProtocolError);
    Batch found;
    Batch expected;
    for (std::uint64_t at = 0; at < count; at += 7)
      share.move_to(found, at, std::min(at + 7, count));
    for (std::uint64_t slot = 0; slot < count; ++slot) expected.add(record_of(slot));
    CHECK(found.sizes == expected.sizes);
    CHECK((found.bytes.view() == expected.bytes.view()));
  }
}

TEST_CASE("records take the pages of the blocks that have been dealt") {
  PagePool pool;
  Share share(pool);
  const std::string first(PagePool::page_bytes + 1, 'a');
  share.keep(first);
  share.keep("second");
  share.make_slots(1, 0, 0);
  CHECK(!share.has_room());
  Buffer block;
  CHECK(share.take_kept(first.size(), block) == first);
  CHECK(share.has_room());
  share.put(0, "record");
  CHECK(!share.has_room());
  CHECK(share.take_kept(6, block) == "second");
}

TEST_CASE("braces expand as in a shell") {
  using Texts = std::vector<std::string>;
  CHECK(expand_braces("{a,}-{09..10}") == Texts{"a-09", "a-10", "-09", "-10"});
  CHECK(expand_braces("{9..10}") == Texts{"9", "10"});
  CHECK(expand_braces("}{x}{2..1}{") == Texts{"}{x}{2..1}{"});
}

TEST_CASE("a key ends at the first dot of the file's own name") {
  const TarMember member{"v1.2/cat.seg.png"};
  CHECK(member.key() == "v1.2/cat");
  CHECK(member.field() == "seg.png");
  CHECK(TarMember{".hidden"}.key() == ".hidden");
  CHECK(TarMember{"plain"}.field().empty());
}

}  // namespace trun::loader
