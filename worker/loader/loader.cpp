#include "worker/loader/loader.hpp"

#include <unistd.h>

#include <climits>

#include "transport/secret.hpp"
#include "transport/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/surveying.hpp"
#include "worker/loader/tar_walk.hpp"

namespace trun::loader {
namespace {

using worker::Fault;
using worker::refuse;

constexpr std::uint64_t state_version = 1;
constexpr Duration look_interval = 25ms;
// The launcher shows these; `trun status` names a wait by its first word.
constexpr std::string_view making = "ShuffleLoader's look at the files";
constexpr std::string_view shuffling = "ShuffleLoader's next round";
constexpr std::array<std::string_view, 3> tail_names{"pad", "drop", "exact"};

/// What a rank tells the others when its loader is made.
struct Card {
  std::vector<std::string> settings{};
  Site site{};
  std::string endpoint{};
  std::string key{};  ///< Rank 0's admits to the links, and names the group.
  TRUN_FIELDS(settings, site, endpoint, key)
};

/// Those that all ranks must share.
std::vector<std::string> describe(const Settings& settings) {
  const char* encoding = settings.parquet.encoding;
  return {formatted("batch_size={}", settings.batch_size),
          formatted("seed={}", settings.seed),
          formatted("tail={}", tail_names.at(settings.tail)),
          formatted("round_bytes={}", settings.round_bytes),
          formatted("format={}", format_names.at(settings.format)),
          encoding != nullptr ? encoding : "no Parquet reader"};
}

void require_equal_settings(const std::vector<Card>& cards, const worker::Roster& roster) {
  for (Rank rank = 1; rank < cards.size(); ++rank) {
    const auto [first, other] = std::ranges::mismatch(cards[0].settings, cards[rank].settings);
    if (first == cards[0].settings.end() || other == cards[rank].settings.end()) continue;
    throw Fault{TRUN_ERROR_MISMATCH,
                formatted("ranks disagree on the ShuffleLoader: {} has {}, but {} has {}; give "
                          "every rank the same, as the loader itself gives each its own records",
                          roster.who(0), *first, roster.who(rank), *other),
                {rank}};
  }
}

std::string working_folder() {
  std::array<char, PATH_MAX> path{};
  if (::getcwd(path.data(), path.size()) == nullptr) throw_errno("cannot tell the working folder");
  return path.data() + std::string(path[1] == '\0' ? "" : "/");
}

std::optional<RankIdentity> identity_in_job(const worker::Core& core) {
  return core.identity().rendezvous.empty() ? std::nullopt : std::optional(core.identity());
}

}  // namespace

Loader::Loader(worker::Core& core, Settings settings)
    : settings_(std::move(settings)),
      rank_(core.identity().rank),
      seating_{settings_.batch_size, core.identity().world_size},
      roster_(core.roster()),
      supervisor_(identity_in_job(core), settings_.interrupted) {
  supervisor_.set_timeout(core.timeout());
  try {
    find_data(core);
  } catch (...) {
    Fault fault = current_fault(making);
    hang_up(&fault);
    throw Fault(std::move(fault));
  }
}

Loader::~Loader() {
  pipeline_.reset();
  hang_up(nullptr);
}

void Loader::hang_up(const Fault* cause) {
  supervisor_.stand_after(peers_ ? peers_->exchanges() : 0, shuffling);
  supervisor_.close(cause);
}

std::vector<Site> Loader::meet(worker::Core& core, const Site& site) {
  Card own{describe(settings_), site, "", rank_ == 0 ? random_hex(TcpMesh::key_bytes / 2) : ""};
  Descriptor listener;
  if (seating_.ranks > 1) std::tie(listener, own.endpoint) = listen_for_ranks();
  std::vector<Card> cards;
  for (const std::string& each :
       core.meet({Collective::allgather, "ShuffleLoader"}, worker::encode(own), std::nullopt)) {
    cards.push_back(WireReader(each).read<Card>());
  }
  require_equal_settings(cards, roster_);
  // A call is how the agent learns which group a connection has, and so where its alarms go.
  supervisor_.set_group(digest_of(cards[0].key) | 1);
  supervisor_.call({Collective::barrier, "ShuffleLoader"}, "");

  std::vector<std::string> endpoints;
  std::vector<Site> sites;
  for (Card& card : cards) {
    endpoints.push_back(std::move(card.endpoint));
    sites.push_back(std::move(card.site));
  }
  peers_.emplace(rank_, endpoints, std::move(listener), cards[0].key);
  peers_->on_waiting([this](Rank peer) { still_waiting(peer, making); });
  (void)peers_->allgather("");  // Connects every pair while all ranks are listening.
  return sites;
}

void Loader::find_data(worker::Core& core) {
  const Patterns patterns(settings_.patterns);
  Place place{working_folder(), "", roster_[rank_].host};
  std::vector<Site> sites = meet(core, Site::of(place, core.identity().node_rank, patterns));
  settle_roots(sites);
  place.root = sites[rank_].root;
  place.before_read = [this, looked = Clock::now()]() mutable {
    supervisor_.resumed();
    if (Clock::now() - looked < look_interval) return;
    looked = Clock::now();
    supervisor_.still_waiting(0ms, std::nullopt);
  };
  data_.emplace(
      survey_files(*peers_, list_files(*peers_, sites, patterns, place), settings_, place));
  supervisor_.resumed();
  pipeline_.emplace(*peers_, *data_, settings_, std::move(place), roster_);
}

void Loader::still_waiting(Rank peer, std::string_view description) {
  const std::uint64_t exchanges = peers_->exchanges();
  if (!wait_ || wait_->first != exchanges) {
    supervisor_.resumed();
    supervisor_.stand_after(exchanges, description);
    wait_ = {exchanges, Clock::now()};
  }
  supervisor_.still_waiting(elapsed(wait_->second, Clock::now()), peer);
}

Fault Loader::current_fault(std::string_view description) {
  try {
    try {
      throw;
    } catch (const LinkLost& lost) {
      supervisor_.stand_after(peers_->exchanges(), description);
      broken_ =
          supervisor_.explain({TRUN_ERROR_PEER,
                               formatted("the ShuffleLoader of {} lost its connection to {}: {}",
                                         roster_.who(rank_), roster_.who(lost.peer), lost.reason),
                               {lost.peer}},
                              lost.peer);
    }
  } catch (const Fault& fault) {
    return fault;
  } catch (const AgentGone& error) {
    broken_ = {TRUN_ERROR_PEER, error.what()};
  } catch (const std::exception& error) {
    broken_ = {TRUN_ERROR_SYSTEM, roster_.who(rank_) + ": " + error.what()};
  }
  return *broken_;
}

void Loader::begin_epoch(std::uint64_t epoch) {
  if (!std::exchange(resumes_, false) || bookmark_.epoch != epoch) bookmark_ = {epoch};
  // In this order, or the thread would use the freed share for more of the old epoch.
  pipeline_->begin(bookmark_);
  pipeline_->give_back(std::move(share_));
  reached_ = bookmark_;
  position_ = batch_end_ = 0;
  is_in_epoch_ = has_more_shares_ = true;
}

void Loader::leave() {
  pipeline_->leave();
  pipeline_->give_back(std::move(share_));
  is_in_epoch_ = false;
}

void Loader::take_share() {
  if (broken_) throw Fault(*broken_);
  wait_.reset();
  try {
    while (!(share_ = pipeline_->take(look_interval))) {
      still_waiting(pipeline_->awaited(), shuffling);
    }
  } catch (...) {
    Fault fault = current_fault(shuffling);
    supervisor_.resumed();
    throw Fault(std::move(fault));
  }
  supervisor_.resumed();
  if (!share_->stretch.problem) return;
  Fault fault = share_->stretch.problem.fault();
  leave();
  supervisor_.tell(fault);
  throw Fault(std::move(fault));
}

/// Every rank waits for the whole global batch, so all agree on whether it is full, on the place
/// after it, and on the batch at which bad data stops them.
const Batch& Loader::next() {
  if (!is_in_epoch_) refuse("the ShuffleLoader is in no epoch; begin one with epoch()");
  if (position_ == batch_end_) {
    batch_.clear();
    batch_end_ += seating_.global_batch();
  }
  while (position_ < batch_end_ && (share_ || has_more_shares_)) {
    if (!share_) take_share();
    const Stretch& stretch = share_->stretch;
    const std::uint64_t before = seating_.seated(rank_, stretch.begin);
    const std::uint64_t first = seating_.seated(rank_, position_);
    position_ = std::min(batch_end_, stretch.end());
    share_->move_to(batch_, first - before, seating_.seated(rank_, position_) - before);
    reached_ = stretch.bookmark_at(position_);
    has_more_shares_ = !stretch.is_last;
    if (position_ == stretch.end()) pipeline_->give_back(std::exchange(share_, nullptr));
  }
  if (position_ < batch_end_ && settings_.tail != TRUN_TAIL_EXACT) batch_.clear();
  batch_end_ = position_;
  bookmark_ = reached_;
  return batch_;
}

trun_members Loader::members() {
  if (data_->format() != TRUN_FORMAT_TAR) refuse("only the records of tar files have members");
  member_names_.clear();
  member_spans_.clear();
  std::size_t at = 0;
  for (const std::uint32_t size : batch_.sizes) {
    TarWalk walk(batch_.bytes.view().substr(at, size));
    for (bool is_first = true; const auto member = walk.next(); is_first = false) {
      member_names_.add(is_first ? member->key() : "");
      member_names_.add(member->field());
      member_spans_.push_back(at + member->content);
      member_spans_.push_back(at + member->content + member->size);
    }
    at += size;
  }
  return {member_names_.view(), member_spans_.data()};
}

trun_loader_state Loader::state() const {
  return {.size = sizeof(trun_loader_state),
          .version = state_version,
          .seed = settings_.seed,
          .round_bytes = settings_.round_bytes,
          .data_digest = data_->digest(),
          .epoch = bookmark_.epoch,
          .round = bookmark_.round,
          .offset = bookmark_.offset,
          .round_digest = bookmark_.round_digest};
}

void Loader::load(const trun_loader_state& state) {
  if (state.version != state_version) {
    refuse(
        formatted("the state has version {}, and this trun reads version {}; use the trun that "
                  "saved it, or a later one",
                  state.version, state_version));
  }
  const auto require_equal = [](std::string_view name, std::uint64_t saved, std::uint64_t own) {
    if (saved == own) return;
    refuse(
        formatted("the state was saved with {0}={1}, but this loader has {0}={2}, which gives "
                  "another order; pass {0}={1}",
                  name, saved, own));
  };
  require_equal("seed", state.seed, settings_.seed);
  require_equal("round_bytes", state.round_bytes, settings_.round_bytes);
  if (state.data_digest != data_->digest()) {
    refuse(
        formatted("the data has changed since the state was saved: it is now {}, with {} of "
                  "records; restore the files, or begin an epoch without the state",
                  count_of(data_->catalog().files.size(), "file"), format_bytes(data_->bytes())));
  }
  if (state.round > EpochOrder::rounds_max(*data_, settings_.round_bytes)) {
    refuse(formatted("the state is damaged: this data has no round {}", state.round));
  }
  leave();
  bookmark_ = {state.epoch, state.round, state.offset, state.round_digest};
  resumes_ = true;
}

}  // namespace trun::loader
