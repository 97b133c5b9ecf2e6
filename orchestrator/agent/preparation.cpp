#include "orchestrator/agent/preparation.hpp"

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/inspect/clean_cache.hpp"
#include "orchestrator/agent/ranks/program.hpp"
#include "orchestrator/agent/voter_start.hpp"
#include "orchestrator/files/output_listing.hpp"
#include "orchestrator/files/store_cleaning.hpp"
#include "orchestrator/record/copies.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// Without persistence mode, nvidia-smi takes seconds for each GPU; on a sick driver it hangs.
constexpr Duration gpu_query_timeout = 20s;

}  // namespace

Preparation::Preparation(EventLoop& loop, AgentThreads& threads, Survey survey, SendToLauncher send)
    : loop_(loop),
      threads_(threads),
      survey_(std::move(survey)),
      send_(std::move(send)),
      tell_([post = loop.poster(), send = send_](const std::string& activity) {
        post([send, activity] { send(Busy{activity}); });
      }),
      environment_(base_environment(survey_)),
      probes_(loop, survey_.token, survey_.host, send_) {
  const std::optional<PythonNeeds>& python = survey_.python;
  if (python && python->is_optional && is_regular_file(python->folder + "/bin/python"))
    survey_.python.reset();
}

void Preparation::receive(ToAgent message) {
  if (!own_name_ && !survey_.job_id.empty())
    own_name_ = succeed_earlier_agent(survey_.job_id, survey_.host);
  std::visit(
      Overloaded{
          [&](Survey& survey) { begin_round(survey.round); },
          [&](Probe& probe) {
            for (const ProbeTarget& target : probe.targets) probes_.probe(target);
          },
          [&](Stage& order) { staging().stage(std::move(order)); },
          [&](UseSource& source) { staging().receive(source); },
          [&](ContentBlock& block) {
            if (!checkpoints_ || !checkpoints_->receive(block)) staging().receive(std::move(block));
          },
          [&](StartVoter& order) { start(std::move(order)); },
          [&](ReadRecords& request) {
            threads_.serving.run([request] { return read_record_copies(request); }, send_);
          },
          [&](ReadLogs& request) {
            threads_.serving.run([request] { return read_logs(request); }, send_);
          },
          [&](AskJob& request) {
            threads_.serving.run([request] { return ask_job(request); }, send_);
          },
          [&](JoinCheckpoints& order) { join(std::move(order)); },
          [&]<OneOf<LookAtFolder, CaptureFiles, AnnounceGeneration, CollectContent,
                    CommitGeneration, RestoreFolder, Relayed>
                  Order>(Order& order) { checkpoints().receive(std::move(order)); },
          [&](ListOutputs& request) { outputs().list(std::move(request)); },
          [&](WantContent& request) { outputs().sender().want(std::move(request)); },
          [&](ContentCredit& credit) { outputs().sender().add_credit(credit); },
          [&]<OneOf<HoldClaims, Announce, AskUse> Order>(Order& order) { sharing_.receive(order); },
          [&](Inspect&) { inspector_.emplace(loop_, environment_, send_); },
          [&](CleanCache& order) { clean(order); },
          []<class Other>(Other&) { TRUN_ASSERT(false); },
      },
      message);
}

void Preparation::close_ports() {
  probes_.close();
  file_port_.reset();
}

const Environment& Preparation::environment() const {
  return is_staged() ? staging_->ready()->environment : environment_;
}

const Command& Preparation::command() const {
  if (is_staged()) return staging_->ready()->command;
  if (!program_ || !program_->command) throw ProtocolError("a start on a host that is not ready");
  return *program_->command;
}

void Preparation::begin_round(std::uint32_t round) {
  survey_.round = round;
  if (is_surveying_) return;  // The answer that is on its way will serve for this round.
  is_surveying_ = true;
  close_ports();
  threads_.preparing.run([survey = survey_, environment = environment_, known = program_,
                          tell = tell_] { return survey_host(survey, environment, known, tell); },
                         [this](HostSurvey found) { take_findings(std::move(found)); });
}

void Preparation::take_findings(HostSurvey found) {
  program_ = std::move(found.program);
  gpu_tool_ = std::move(found.gpu_tool);
  has_nvidia_devices_ = found.has_nvidia_devices;
  facts_ = {.problems = std::move(found.problems),
            .notes = std::move(found.notes),
            .cores = usable_cores(),
            .listed_address = std::move(found.listed_address),
            .needs_staging = program_ && program_->needs_staging && !is_staged(),
            .set_by_site = std::move(found.set_by_site),
            .folder = program_ ? program_->start.folder : "",
            .is_work_folder = program_ && program_->start.needs_copy,
            .takes_python = survey_.python.has_value(),
            .file_clock = file_clock()};
  try {
    claim_ports();
  } catch (const Error& error) {
    facts_.problems.push_back(error);
  }
  find_gpus();
}

void Preparation::claim_ports() {
  facts_.addresses = interface_addresses();
  facts_.network_stack = network_stack_id();
  if (survey_.answer_probes) probes_.listen(facts_.addresses);
  if (survey_.passes_files && program_ && program_->needs_staging) {
    file_port_.emplace(loop_, threads_.serving, survey_.token,
                       locate_arriving(Store(data_folder(environment_)), current_shipment_),
                       facts_.addresses);
  }
  port_ = claim_port();
  facts_.free_port = port_.port;
  // Workers trust whoever listens at the driver's port.
  if (survey_.hold_port) held_port_ = hold_port(port_.port);
  second_port_ = claim_port();
  facts_.second_port = second_port_.port;
  role_ports_.clear();
  while (role_ports_.size() < survey_.role_ports)
    facts_.role_ports.push_back(role_ports_.emplace_back(claim_port()).port);
}

void Preparation::find_gpus() {
  if (const auto mask = environment_.find("CUDA_VISIBLE_DEVICES"); mask != environment_.end()) {
    facts_.gpu_mask = mask->second;
  }
  if (!survey_.find_gpus || !gpu_tool_) {
    facts_.use = sharing_.survey_use({});
    send_facts();
    return;
  }
  send_(Busy{"waiting for nvidia-smi"});
  gpu_survey_.emplace(loop_, *gpu_tool_, gpu_query_timeout,
                      [this](GpuSurvey::Result found) { take_gpus(std::move(found)); });
}

void Preparation::take_gpus(GpuSurvey::Result found) {
  facts_.use = sharing_.survey_use(found);
  facts_.gpus = std::move(found.gpus);
  // A host whose GPUs have all gone must not pass for one that never had any.
  const bool has_lost_all = has_had_gpus_ && facts_.gpus.empty();
  has_had_gpus_ = has_had_gpus_ || !facts_.gpus.empty();
  const std::string how = found.failure.empty() ? "it lists no GPU any more" : found.failure;
  if (has_lost_all ||
      (!found.failure.empty() && (found.is_driver_at_fault || has_nvidia_devices_))) {
    facts_.problems.emplace_back(ErrorCode::system,
                                 "it has NVIDIA devices, but nvidia-smi failed: " + how,
                                 "a reboot often mends a driver; --exclude leaves the host out, "
                                 "and --gpus-per-rank 0 needs no GPU");
  } else if (!found.failure.empty()) {
    facts_.notes.emplace_back(ErrorCode::system, "nvidia-smi failed, so trun sees 0 GPUs: " + how);
  }
  send_facts();
}

void Preparation::send_facts() {
  is_surveying_ = false;
  facts_.round = survey_.round;
  send_(facts_);
}

Staging& Preparation::staging() {
  if (!program_) throw ProtocolError("files for a host that is not ready");
  if (staging_) return *staging_;
  return staging_.emplace(loop_, threads_.preparing, survey_, program_->start, current_shipment_,
                          send_);
}

OutputServer& Preparation::outputs() {
  return outputs_ ? *outputs_ : outputs_.emplace(loop_, threads_.serving, send_);
}

CheckpointKeeper& Preparation::checkpoints() {
  if (!checkpoints_) throw ProtocolError("a checkpoint for a host that has not joined");
  return *checkpoints_;
}

void Preparation::join(JoinCheckpoints order) {
  if (checkpoints_) throw ProtocolError("a second order to keep checkpoints");
  // A host that cannot run the program can still keep copies.
  const std::string folder = program_ ? program_->start.folder : survey_.project.folder;
  checkpoints_.emplace(loop_, threads_, survey_, environment_, folder, facts_.addresses,
                       std::move(order), send_);
}

void Preparation::start(StartVoter order) try {
  order.data_folder = data_folder(environment_);
  const auto answer = std::make_shared<Descriptor>(
      start_voter(order, is_staged() ? staging_->ready()->locks : std::vector<int>()));
  threads_.preparing.run([answer] { return await_voter(*answer); }, send_);
} catch (const Error& error) {
  send_(VoterStarted{error});
}

void Preparation::note_end() {
  if (checkpoints_) checkpoints_->note_end();
}

void Preparation::clean(const CleanCache& order) {
  threads_.preparing.run(
      [order, environment = environment_] {
        if (!order.job.empty())
          return CacheCleaned{.store = remove_job(environment, order.job, order.own_folder)};
        CacheCleaned cleaned = clean_cache(order.older_than);
        cleaned.store = clean_store(environment, order.older_than);
        return cleaned;
      },
      send_);
}

}  // namespace trun
