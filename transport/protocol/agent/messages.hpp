// The protocol between the launcher and an agent. Both are the same build, so it has no version.
// Each topic has a header of its own; include this one only to send or receive.
#pragma once

#include <functional>
#include <variant>

#include "base/overloaded.hpp"
#include "transport/protocol/agent/checkpoints.hpp"
#include "transport/protocol/agent/files.hpp"
#include "transport/protocol/agent/inspect.hpp"
#include "transport/protocol/agent/lease.hpp"
#include "transport/protocol/agent/output.hpp"
#include "transport/protocol/agent/ranks.hpp"
#include "transport/protocol/agent/rendezvous.hpp"
#include "transport/protocol/agent/startup.hpp"
#include "transport/protocol/agent/submit.hpp"
#include "transport/protocol/agent/torch.hpp"

namespace trun {

using ToAgent =
    std::variant<Survey, Probe, Stage, ContentBlock, Start, Stop, Heartbeat, OutputCredit, Input,
                 ReleasePayloads, Release, RankAlarm, Dismiss, SendSignal, Pause, AskStacks,
                 Respawn, KillRank, PoolNews, Inspect, CleanCache, AskStoreClients, FetchPayloads,
                 UseSource, WantContent, ContentCredit, ListOutputs, JoinCheckpoints, LookAtFolder,
                 CaptureFiles, AnnounceGeneration, CollectContent, CommitGeneration, RestoreFolder,
                 Relayed, StartVoter, ReadRecords, ReadLogs, AskJob, HoldClaims, Announce, AskUse,
                 InWorld, AskTorch, AskGpuHealth>;
using FromAgent =
    std::variant<Facts, ProbeResult, WantContent, Staged, Started, RankExited, Leaving, Finished,
                 Heartbeat, Output, InputCredit, Arrivals, Withdrawal, RankReport, Pause, Stacks,
                 Respawned, PoolOrder, PoolCounts, Usage, Inspection, CacheCleaned, RankAborted,
                 StoreState, StoreClients, ContentCredit, FetchedPayload, Busy, GpuTroubles,
                 NeedsSource, StageProgress, SetupOutput, ContentBlock, Outputs, CheckpointsJoined,
                 FolderView, FilesCaptured, Holding, Relayed, VoterStarted, RecordCopies, LogPieces,
                 JobAnswer, ClaimsHeld, HostUse, UseReport, InWorld, TorchSeen, TorchStates,
                 GpuHealth, Terminated, HostWarning>;

/// A message's bytes, and the lane in which they travel.
struct Encoded {
  Lane lane;
  SharedBytes bytes;
};

[[nodiscard]] Encoded encode_to_agent(const ToAgent& message);
[[nodiscard]] Encoded encode_from_agent(const FromAgent& message);
/// Both decoders throw ProtocolError.
[[nodiscard]] ToAgent decode_to_agent(std::string_view bytes);
[[nodiscard]] FromAgent decode_from_agent(std::string_view bytes);

}  // namespace trun
