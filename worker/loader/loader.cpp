#include "worker/loader/loader.hpp"

#include <unistd.h>

#include <climits>
#include <cstdio>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/surveying.hpp"
#include "worker/loader/tar_walk.hpp"

namespace trun::loader {
namespace {

using worker::refuse;

constexpr std::uint64_t state_version = 1;
constexpr Duration look_interval = 25ms;
// The launcher shows these as what a rank is waiting in.
constexpr std::string_view making = "ShuffleLoader's look at the files";
constexpr std::string_view shuffling = "ShuffleLoader's next round";
constexpr std::string_view counting = "ShuffleLoader's count of the records";
constexpr std::array<std::string_view, 3> quoting_names{"None", "True", "False"};
constexpr std::array<std::string_view, 3> tail_names{"pad", "drop", "exact"};

/// What a rank tells the others when its loader is made.
struct LoaderInfo {
  std::vector<std::string> settings{};
  Site site{};
  std::string endpoint{};
  std::string key{};  ///< Rank 0's key admits callers to the links, and names the group.
  TRUN_FIELDS(settings, site, endpoint, key)
};

/// Describes the settings that all ranks must share.
std::vector<std::string> describe(const LoaderSettings& settings) {
  const char* encoding = settings.parquet.encoding;
  return {formatted("batch_size={}", settings.batch_size),
          formatted("seed={}", settings.seed),
          formatted("tail={}", tail_names.at(settings.tail)),
          formatted("round_bytes={}", settings.round_bytes),
          formatted("format={}", format_names.at(settings.format)),
          encoding != nullptr ? encoding : "no Parquet reader",
          formatted("quoting={}", quoting_names.at(settings.quoting)),
          "skip_rows=" + (settings.skip_rows ? std::to_string(*settings.skip_rows) : "None"),
          formatted("dtype={}", settings.tokens.type),
          formatted("window={}", settings.tokens.window),
          formatted("stride={}", settings.tokens.stride),
          formatted("header_bytes={}", settings.tokens.header_bytes)};
}

void print_note(const std::string& text) {
  (void)std::fputs(("trun: " + text + "\n").c_str(), stderr);
}

void require_equal_settings(const std::vector<LoaderInfo>& infos, const worker::Roster& roster) {
  for (Rank rank{1}; rank < infos.size(); ++rank) {
    const auto [first, other] = std::ranges::mismatch(infos[0].settings, infos[rank].settings);
    if (first == infos[0].settings.end() || other == infos[rank].settings.end()) continue;
    throw Error(ErrorCode::mismatch,
                formatted("ranks disagree on the ShuffleLoader: {} has {}, but {} has {}; give "
                          "every rank the same, as the loader itself gives each its own records",
                          roster.who(Rank{0}), *first, roster.who(rank), *other),
                {}, {rank});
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

Loader::Loader(worker::Core& core, LoaderSettings settings)
    : settings_(std::move(settings)),
      rank_(core.identity().rank),
      layout_{settings_.batch_size, core.identity().world_size},
      roster_(core.roster()),
      supervisor_(identity_in_job(core), settings_.interrupted) {
  supervisor_.set_timeout(core.timeout());
  try {
    find_data(core);
  } catch (const std::exception& thrown) {
    Error error = record_failure(thrown, making);
    hang_up(&error);
    throw Error(std::move(error));
  }
}

Loader::~Loader() {
  pipeline_.reset();
  hang_up(nullptr);
}

void Loader::hang_up(const Error* cause) {
  supervisor_.set_loader_step(peers_ ? peers_->exchanges() : 0, shuffling);
  supervisor_.close(cause);
}

std::vector<Site> Loader::meet(worker::Core& core, const Site& site) {
  LoaderInfo own{describe(settings_), site, "",
                 rank_ == 0 ? random_hex(TcpMesh::key_bytes / 2) : ""};
  Descriptor listener;
  if (layout_.ranks > 1) std::tie(listener, own.endpoint) = listen_for_ranks();
  std::vector<LoaderInfo> infos;
  for (const std::string& each :
       core.meet({Collective::allgather, "ShuffleLoader"}, encode(own), std::nullopt)) {
    infos.push_back(WireReader(each).read<LoaderInfo>());
  }
  require_equal_settings(infos, roster_);
  // A call is how the agent learns which group a connection has, and so where its alarms go.
  supervisor_.set_group(digest_of(infos[0].key) | 1);
  worker::payloads_of(supervisor_.call({Collective::barrier, "ShuffleLoader"}, ""));

  std::vector<std::string> endpoints;
  std::vector<Site> sites;
  for (LoaderInfo& info : infos) {
    endpoints.push_back(std::move(info.endpoint));
    sites.push_back(std::move(info.site));
  }
  peers_.emplace(rank_, endpoints, std::move(listener), infos[0].key);
  peers_->on_waiting([this](Rank peer) { still_waiting(peer, making); });
  (void)peers_->allgather("");  // This connects every pair while all ranks are listening.
  return sites;
}

void Loader::find_data(worker::Core& core) {
  const Patterns patterns(settings_.patterns);
  DataLocation location{working_folder(), "", roster_[rank_].host};
  std::vector<Site> sites = meet(core, Site::of(location, core.identity().node_rank, patterns));
  settle_roots(sites);
  location.root = sites[rank_].root;
  location.before_read = [this, looked = Clock::now()]() mutable {
    supervisor_.resumed();
    if (Clock::now() - looked < look_interval) return;
    looked = Clock::now();
    supervisor_.still_waiting(0ms, std::nullopt);
  };
  readings_ =
      survey_files(*peers_, list_files(*peers_, sites, patterns, location), settings_, location);
  supervisor_.resumed();
  is_refused_ = !readings_.current;
  data_ = readings_.current ? &*readings_.current : &readings_.earlier.front();
  location_ = {location.folder, location.root, location.host};
  pipeline_.emplace(*peers_, readings_, settings_, location_, roster_);
  if (rank_ == 0 && settings_.format == TRUN_FORMAT_AUTO && data_->format() == TRUN_FORMAT_NPY &&
      flat_integer_type(data_->header())) {
    print_note(
        formatted("note: {} is a flat array, so each number is a record; if they are tokens, pass "
                  "format=\"tokens\" and a window, or else format=\"npy\"",
                  quote(location_.root + data_->catalog().files.front().name)));
  }
}

void Loader::still_waiting(Rank peer, std::string_view description) {
  const std::uint64_t exchanges = peers_->exchanges();
  if (!wait_ || wait_->first != exchanges) {
    supervisor_.resumed();
    supervisor_.set_loader_step(exchanges, description);
    wait_ = {exchanges, Clock::now()};
  }
  supervisor_.still_waiting(elapsed(wait_->second, Clock::now()), peer);
}

Error Loader::record_failure(const std::exception& thrown, std::string_view description) {
  Error error = worker::as_error(thrown);
  bool breaks_loader = error.code() == ErrorCode::job_gone;
  if (error.code() == ErrorCode::link_lost) {
    const Rank peer = error.ranks().front();
    const std::string message = formatted("the ShuffleLoader of {} lost its connection to {}: {}",
                                          roster_.who(rank_), roster_.who(peer), error.text());
    supervisor_.set_loader_step(peers_->exchanges(), description);
    error = supervisor_.explain(Error(ErrorCode::peer, message, {}, {peer}), peer);
    breaks_loader = error.code() != ErrorCode::interrupted;
  }
  if (worker::status_of(error) == TRUN_ERROR_SYSTEM) {
    error = Error(ErrorCode::system, roster_.who(rank_) + ": " + error.text());
    breaks_loader = true;
  }
  if (breaks_loader) broken_ = error;
  return error;
}

void Loader::begin_epoch(std::uint64_t epoch) {
  if (is_refused_) throw Error(readings_.refusal.value());
  if (!resumes_ || bookmark_.epoch != epoch) bookmark_ = {epoch};
  resumes_ = false;
  // The order matters: otherwise the thread would use the freed share for more of the old epoch.
  pipeline_->begin(*data_, bookmark_);
  pipeline_->give_back(std::move(share_));
  reached_ = bookmark_;
  position_ = batch_end_ = 0;
  is_in_epoch_ = has_more_shares_ = true;
  awaits_first_batch_ = bookmark_.round == 0 && bookmark_.offset == 0;
}

void Loader::leave() {
  pipeline_->leave();
  pipeline_->give_back(std::move(share_));
  is_in_epoch_ = false;
}

auto Loader::await(std::string_view description, const auto& attempt) {
  if (broken_) throw Error(*broken_);
  wait_.reset();
  try {
    auto result = attempt();
    for (; !result; result = attempt()) still_waiting(pipeline_->awaited(), description);
    supervisor_.resumed();
    return result;
  } catch (const std::exception& thrown) {
    Error error = record_failure(thrown, description);
    supervisor_.resumed();
    throw Error(std::move(error));
  }
}

void Loader::take_share() {
  share_ = await(shuffling, [this] { return pipeline_->take(look_interval); });
  const std::optional<Error> error = share_->span.error;
  if (!error) return;
  leave();
  supervisor_.report_failure(*error);
  throw Error(*error);
}

/// Every rank waits for the whole global batch, so all agree on whether it is full, on the place
/// after it, and on the batch at which bad data stops them.
const Batch& Loader::next() {
  if (!is_in_epoch_) refuse("the ShuffleLoader is in no epoch; begin one with epoch()");
  if (position_ == batch_end_) {
    batch_.clear();
    batch_end_ += layout_.global_batch();
  }
  while (position_ < batch_end_ && (share_ || has_more_shares_)) {
    if (!share_) take_share();
    const RoundSpan& span = share_->span;
    const std::uint64_t before = layout_.routed(rank_, span.begin);
    const std::uint64_t first = layout_.routed(rank_, position_);
    position_ = std::min(batch_end_, span.end());
    share_->move_to(batch_, first - before, layout_.routed(rank_, position_) - before);
    reached_ = span.bookmark_at(position_);
    has_more_shares_ = !span.is_last;
    if (position_ == span.end()) pipeline_->give_back(std::exchange(share_, nullptr));
  }
  if (position_ < batch_end_ && settings_.tail != TRUN_TAIL_EXACT) batch_.clear();
  if (std::exchange(awaits_first_batch_, false) && rank_ == 0 && batch_.sizes.empty())
    note_no_batch();
  batch_end_ = position_;
  bookmark_ = reached_;
  return batch_;
}

void Loader::note_no_batch() const {
  std::string reason = formatted(
      "its {} do not fill a global batch of {}, and tail is \"drop\"; lower batch_size, or pad",
      count_of(position_, "record"), layout_.global_batch());
  if (position_ == 0) {
    reason = data_->format() == TRUN_FORMAT_TOKENS ? "no file is as long as a window"
                                                   : "the files hold no record";
  }
  print_note(formatted("warning: epoch {} of the ShuffleLoader has no batch: {}", bookmark_.epoch,
                       reason));
}

std::uint64_t Loader::batches_per_epoch() {
  if (is_refused_) throw Error(readings_.refusal.value());
  std::optional<std::uint64_t> known = data_->records();
  if (!known) known = await(counting, [this] { return pipeline_->count(look_interval); });
  const std::uint64_t records = known.value();
  const std::uint64_t full = records / layout_.global_batch();
  const std::uint64_t rest = records % layout_.global_batch();
  if (settings_.tail == TRUN_TAIL_DROP) return full;
  const std::uint64_t before_own =
      settings_.tail == TRUN_TAIL_EXACT ? rank_ * layout_.batch_size : 0;
  return full + (rest > before_own ? 1 : 0);
}

trun_batch Loader::files() {
  file_names_.clear();
  for (const FileEntry& file : data_->catalog().files) {
    file_names_.add(file.name);
    file_names_.add(location_.path_of(file.name));
  }
  return file_names_.view();
}

trun_members Loader::members() {
  if (data_->format() != TRUN_FORMAT_TAR) refuse("only the records of tar files have members");
  member_names_.clear();
  member_spans_.clear();
  std::size_t at = 0;
  for (const std::uint32_t size : batch_.sizes) {
    SampleWalk walk(TarWalk(batch_.bytes.view().substr(at, size)),
                    data_->rules() == Rules::first ? SampleWalk::Others::kept
                                                   : SampleWalk::Others::kept_if_first);
    bool is_first = true;
    walk.next([&](const TarMember& member) {
      member_names_.add(std::exchange(is_first, false) ? member.key() : "");
      member_names_.add(member.field());
      member_spans_.push_back(at + member.content);
      member_spans_.push_back(at + member.content + member.size);
    });
    at += size;
  }
  return {member_names_.view(), member_spans_.data()};
}

trun_loader_state Loader::state() const {
  return {.size = sizeof(trun_loader_state),
          .version = state_version,
          .seed = settings_.seed,
          .round_bytes = settings_.round_bytes,
          .data_digest = is_refused_ ? 0 : data_->digest(),
          .epoch = bookmark_.epoch,
          .round = bookmark_.round,
          .offset = bookmark_.offset,
          .round_digest = bookmark_.round_digest};
}

void Loader::load(const trun_loader_state& state, std::string shard_places) {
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
  const DataSet* data = readings_.find(state.data_digest);
  if (data == nullptr && is_refused_) throw Error(readings_.refusal.value());
  if (data == nullptr) {
    std::uint64_t bytes = 0;
    for (const FileEntry& file : data_->catalog().files) bytes += file.size;
    refuse(formatted(
        "the data has changed since the state was saved, or is read with other arguments: it is "
        "now {} of {}; restore the files, or begin an epoch without the state",
        count_of(data_->catalog().files.size(), "file"), format_bytes(bytes)));
  }
  if (data->open_shards() == 0 &&
      state.round > EpochOrder::rounds_max(*data, settings_.round_bytes)) {
    refuse(formatted("the state is damaged: this data has no round {}", state.round));
  }
  leave();
  bookmark_ = {state.epoch, state.round, state.offset, state.round_digest, std::move(shard_places)};
  data_ = data;
  is_refused_ = false;
  resumes_ = true;
}

}  // namespace trun::loader
