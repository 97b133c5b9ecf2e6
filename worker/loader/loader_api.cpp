// The loader's C ABI: no exception leaves it, and nothing behind it sees a fork or a second caller.
#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/core/handle.hpp"
#include "worker/core/last_error.hpp"
#include "worker/loader/loader.hpp"

using namespace trun;
using namespace trun::loader;
using worker::guarded;
using worker::refuse;

struct trun_loader {
  trun_loader(worker::Core& core, LoaderSettings settings) : loader(core, std::move(settings)) {}
  Loader loader;
  unsigned forks_before = worker::forks_so_far();
  std::mutex busy;
};

namespace {

std::unique_lock<std::mutex> claim(trun_loader& handle) {
  std::unique_lock lock(handle.busy, std::try_to_lock);
  if (!lock) refuse("another call on this ShuffleLoader is running; it takes one at a time");
  return lock;
}

trun_status with_loader(trun_loader* handle, const auto& action) {
  return guarded([&] {
    if (handle == nullptr) refuse("this ShuffleLoader is closed");
    if (handle->forks_before != worker::forks_so_far()) {
      refuse("this ShuffleLoader belongs to the process that made it, not to a fork of that");
    }
    const auto lock = claim(*handle);
    action(handle->loader);
  });
}

TokenWindows checked_tokens(const trun_loader_options& given, trun_format format) {
  if (format != TRUN_FORMAT_TOKENS) {
    if (given.dtype == nullptr && given.window == 0 && given.stride == 0 && given.header_bytes == 0)
      return {};
    refuse("dtype, window, stride and header_bytes are for tokens; set format to tokens too");
  }
  if (given.window == 0) refuse("tokens need a window: the number of them in a record");
  TokenWindows tokens{.window = given.window,
                      .stride = given.stride != 0 ? given.stride : given.window,
                      .header_bytes = given.header_bytes};
  if (given.dtype == nullptr) return tokens;
  for (const int bytes : {1, 2, 4, 8}) {
    const std::string name = formatted("int{}", 8 * bytes);
    if (given.dtype != name && given.dtype != "u" + name) continue;
    tokens.type = formatted("{}{}{}", bytes == 1 ? '|' : '<', *given.dtype, bytes);
    return tokens;
  }
  refuse(formatted("dtype is {}; it must be a type of integers, such as uint16 or int32",
                   quote(given.dtype)));
}

LoaderSettings checked_settings(const trun_loader_options& given, std::uint32_t ranks) {
  using worker::checked_choice;
  using worker::number_in;
  LoaderSettings settings{
      .batch_size = given.batch_size,
      .seed = given.seed,
      .round_bytes = given.round_bytes != 0 ? given.round_bytes : round_bytes_default,
      .tail = static_cast<trun_tail>(
          checked_choice(number_in(given.tail), TRUN_TAIL_EXACT + 1, "trun_tail")),
      .format = static_cast<trun_format>(
          checked_choice(number_in(given.format), format_names.size(), "trun_format")),
      .parquet = worker::options_or_default(given.parquet),
      .quoting = static_cast<trun_quoting>(
          checked_choice(number_in(given.quoting), TRUN_QUOTING_OFF + 1, "trun_quoting"))};
  if (given.has_skip_rows != 0 || given.skip_rows != 0) settings.skip_rows = given.skip_rows;
  settings.tokens = checked_tokens(given, settings.format);
  if (settings.batch_size == 0 || settings.batch_size > batch_size_max) {
    refuse(
        formatted("batch_size is {}; it must be from 1 to {}", given.batch_size, batch_size_max));
  }
  if (const std::uint64_t most = std::min(round_bytes_max, share_bytes_max / 2 * ranks);
      settings.round_bytes > most) {
    refuse(formatted("round_bytes is {}, and the limit for {} is {}", given.round_bytes,
                     count_of(ranks, "rank"), format_bytes(most)));
  }
  if (given.pattern_count > files_max) {
    refuse(formatted("there are {} patterns, and the limit is {}", given.pattern_count, files_max));
  }
  for (std::size_t index = 0; index < given.pattern_count; ++index) {
    if (given.patterns == nullptr || given.patterns[index] == nullptr) refuse("a pattern is NULL");
    settings.patterns.emplace_back(given.patterns[index]);
  }
  if (given.interrupted != nullptr) {
    settings.interrupted = [given] { return given.interrupted(given.context) != 0; };
  }
  return settings;
}

void require_sized(const trun_loader_state* state) {
  if (state == nullptr) refuse("`state` is NULL");
  if (state->size < sizeof *state) refuse("set the `size` of the state to its sizeof");
}

}  // namespace

trun_status trun_loader_create(trun_worker* worker, const trun_loader_options* options,
                               trun_loader** loader) {
  return guarded([&] {
    if (loader == nullptr) refuse("`loader` is NULL");
    *loader = nullptr;
    worker::borrow_core(worker, [&](worker::Core& core) {
      *loader = new trun_loader(
          core, checked_settings(worker::options_or_default(options), core.identity().world_size));
    });
  });
}

trun_status trun_loader_close(trun_loader* loader) {
  if (loader == nullptr || loader->forks_before != worker::forks_so_far()) return TRUN_OK;
  return guarded([&] {
    claim(*loader).unlock();
    delete loader;
  });
}

trun_format trun_loader_format(const trun_loader* loader) {
  return loader != nullptr ? loader->loader.data().format() : TRUN_FORMAT_AUTO;
}

const char* trun_loader_header(const trun_loader* loader, size_t* size) {
  const trun_format format = trun_loader_format(loader);
  const bool has_one =
      format == TRUN_FORMAT_CSV || format == TRUN_FORMAT_NPY || format == TRUN_FORMAT_TOKENS;
  if (size != nullptr) *size = has_one ? loader->loader.data().header().size() : 0;
  return has_one ? loader->loader.data().header().c_str() : "";
}

trun_status trun_loader_epoch(trun_loader* loader, uint64_t epoch) {
  return with_loader(loader, [&](Loader& self) { self.begin_epoch(epoch); });
}

trun_status trun_loader_next(trun_loader* loader, trun_batch* batch, trun_loader_state* state) {
  return with_loader(loader, [&](Loader& self) {
    if (batch == nullptr) refuse("`batch` is NULL");
    if (state != nullptr) require_sized(state);
    *batch = self.next().view();
    if (state != nullptr) *state = self.state();
  });
}

trun_status trun_loader_members(trun_loader* loader, trun_members* members) {
  return with_loader(loader, [&](Loader& self) {
    if (members == nullptr) refuse("`members` is NULL");
    *members = self.members();
  });
}

trun_status trun_loader_leave(trun_loader* loader) {
  return with_loader(loader, [](Loader& self) { self.leave(); });
}

trun_status trun_loader_save_state(trun_loader* loader, trun_loader_state* state) {
  return with_loader(loader, [&](const Loader& self) {
    require_sized(state);
    *state = self.state();
  });
}

trun_status trun_loader_load_state(trun_loader* loader, const trun_loader_state* state) {
  return trun_loader_load_state_with_shards(loader, state, nullptr, 0);
}

trun_status trun_loader_save_shards(trun_loader* loader, const char** shards, size_t* size) {
  return with_loader(loader, [&](const Loader& self) {
    if (shards == nullptr || size == nullptr) refuse("`shards` or `size` is NULL");
    *shards = self.shard_places().data();
    *size = self.shard_places().size();
  });
}

trun_status trun_loader_load_state_with_shards(trun_loader* loader, const trun_loader_state* state,
                                               const char* shards, size_t size) {
  return with_loader(loader, [&](Loader& self) {
    require_sized(state);
    if (size > header_bytes_max) refuse("the state's \"shards\" are damaged; leave them out");
    self.load(*state, worker::checked_payload(shards, size));
  });
}

trun_status trun_loader_batches_per_epoch(trun_loader* loader, uint64_t* batches) {
  return with_loader(loader, [&](Loader& self) {
    if (batches == nullptr) refuse("`batches` is NULL");
    *batches = self.batches_per_epoch();
  });
}

trun_status trun_loader_files(trun_loader* loader, trun_batch* names) {
  return with_loader(loader, [&](Loader& self) {
    if (names == nullptr) refuse("`names` is NULL");
    *names = self.files();
  });
}
