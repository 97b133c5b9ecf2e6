#include <thread>

#include "cmd/commands.hpp"
#include "cmd/print.hpp"
#include "cmd/values.hpp"
#include "orchestrator/hosts/host.hpp"
#include "orchestrator/job/status.hpp"
#include "orchestrator/record/log_reader.hpp"
#include "orchestrator/record/record.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

int logs_command(Arguments arguments) {
  Flags flags("trun logs [JOB] [OPTIONS]",
              "Prints a job's saved output, rank by rank: stdout to stdout, and stderr to stderr.");
  LogChoice choice;
  bool follow = false;
  std::optional<std::uint32_t> attempt;
  flags.option("--show-ranks", "LIST", "Only these ranks: 0,4-7", [&](const auto& value) {
    choice.ranks = parse_number_list(value, "ranks", ranks_max);
  });
  flags.flag("-f,--follow", "Go on until the job ends, through restarts", follow);
  flags.option("--tail", "N", "Only the last N lines of each rank's streams",
               [&](const auto& value) { choice.tail = parse_count(value, 0, UINT32_MAX); });
  flags.option("--attempt", "N", "That attempt, from 0 (the latest)",
               [&](const auto& value) { attempt = parse_count(value, 0, UINT32_MAX); });
  const std::vector<std::string> words = flags.parse(arguments, 1);

  Record record = find_record(words.empty() ? "last" : words.front());
  if (attempt > record.status.attempt) {
    throw UsageError(formatted("job {} has no attempt {}; its latest is {}", record.id, *attempt,
                               record.status.attempt));
  }
  if (choice.ranks && record.world_size > 0 && choice.ranks->size() > record.world_size) {
    throw UsageError(formatted("--show-ranks names rank {}, but the job's ranks are 0 to {}",
                               choice.ranks->size() - 1, record.world_size - 1));
  }
  if (!attempt && record.status.attempt > 0) {
    print_note(formatted("this is attempt {}; --attempt 0 shows the first", record.status.attempt));
  }
  std::optional<LogReader> reader;
  for (std::uint32_t current = attempt.value_or(record.status.attempt);;) {
    const bool is_over = has_ended(record.status.state) || current < record.status.attempt;
    if (!reader && record.world_size > 0) reader.emplace(record, current, choice);
    if (reader) reader->print_new(is_over || !follow);
    if (!follow || (is_over && (attempt || current == record.status.attempt))) break;
    if (is_over) {
      ++current;
      reader.reset();
    } else {
      std::this_thread::sleep_for(100ms);
    }
    choice.tail.reset();
    record = find_record(record.id);
  }
  if (const auto failure = record.status.failure; failure && !attempt) print_note(failure->reason);
  return 0;
}

}  // namespace trun
