// The messages that carry the ranks' calls to the launcher's rendezvous, and its answers back.
#pragma once

#include "transport/protocol/frames.hpp"
#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// Names a rank's call as its agent numbers it, so that a late answer cannot reach a later call.
struct Ticket {
  Rank rank{};
  std::uint64_t serial = 0;
  TRUN_FIELDS(rank, serial)
};

struct Arrival {
  Ticket ticket{};
  Call call{};
  /// A payload that could break the limit stays on its host until the launcher knows all sizes.
  std::uint64_t withheld_bytes = 0;
  TRUN_FIELDS(ticket, call, withheld_bytes)
};

/// Asks for withheld payloads, and is answered by a FetchedPayload for each.
struct FetchPayloads {
  static constexpr Lane lane = Lane::collective;
  std::vector<Ticket> tickets{};
  TRUN_FIELDS(tickets)
};

struct FetchedPayload {
  static constexpr Lane lane = Lane::collective;
  Ticket ticket{};
  std::string payload{};
  TRUN_FIELDS(ticket, payload)
};

/// A batch of a host's calls.
struct Arrivals {
  static constexpr Lane lane = Lane::collective;
  std::vector<Arrival> arrivals{};
  TRUN_FIELDS(arrivals)
};

/// The caller went away before the answer came.
struct Withdrawal {
  static constexpr Lane lane = Lane::collective;
  Ticket ticket{};
  TRUN_FIELDS(ticket)
};

/// Carries the payloads for the Release that follows, so that they are encoded once for all hosts.
struct ReleasePayloads {
  static constexpr Lane lane = Lane::collective;
  Payloads payloads{};
  TRUN_FIELDS(payloads)
};

/// Answers the calls that have these tickets.
struct Release {
  static constexpr Lane lane = Lane::collective;
  std::vector<Ticket> tickets{};
  CallResult result{};
  TRUN_FIELDS(tickets, result)
};

struct RankReport {
  Rank rank{};
  Report report{};
  TRUN_FIELDS(rank, report)
};

/// Ends some waits of one group's ranks. Each ticket has the serial of its rank's Report.
struct RankAlarm {
  std::uint64_t group = 0;
  std::vector<Ticket> waits{};
  CallResult result{};
  TRUN_FIELDS(group, waits, result)
};

/// The host that serves PyTorch's store sends this whenever it changes.
struct StoreState {
  std::uint64_t joins = 0;  ///< This many clients have come from init_process_group.
  bool has_clients = false;
  std::string refused{};  ///< This is the first address that was turned away.
  std::string dropped{};  ///< This says why the store first hung up on a client.
  bool operator==(const StoreState&) const = default;
  TRUN_FIELDS(joins, has_clients, refused, dropped)
};

/// Asks which ranks are connected to the store, and is answered by StoreClients. The store cannot
/// tell its clients' ranks, but their hosts can.
struct AskStoreClients {
  std::uint16_t port = 0;
  TRUN_FIELDS(port)
};

struct StoreClients {
  std::vector<Rank> ranks{};
  TRUN_FIELDS(ranks)
};

}  // namespace trun
