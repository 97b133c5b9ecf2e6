#include "orchestrator/agent/host_survey.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/inspect/gpu_host.hpp"
#include "orchestrator/agent/ranks/open_mpi.hpp"
#include "orchestrator/agent/ranks/program.hpp"
#include "orchestrator/agent/voter_start.hpp"
#include "orchestrator/files/shared_libraries.hpp"
#include "orchestrator/plan/environment.hpp"
#include "transport/connect/own_binary.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

std::optional<Error> note_of_missing_python(const Survey& survey) {
  const auto active = survey.variables.find(python_environment_variable);
  const auto is_python = [](const std::string& word) {
    return word.ends_with(".py") || word.starts_with("python");
  };
  // `trun check` has no program.
  const bool matters = survey.command == std::vector<std::string>{"trun"} ||
                       survey.command.front() == "-m" ||
                       std::ranges::any_of(survey.command, is_python);
  if (!matters || survey.is_restart || survey.python || !survey.setup.empty() ||
      active == survey.variables.end() || is_folder(active->second))
    return std::nullopt;
  return Error(
      ErrorCode::system,
      formatted("your Python environment {} is missing there, so ranks get the host's own Python",
                printable(active->second)),
      "--sync-python sends it along, and --setup builds one there");
}

std::optional<Error> problem_with_glibc(const PythonNeeds& python) {
  const auto library = find_system_library("libc.so.6");
  const std::uint32_t minor = library ? read_library_needs(*library).glibc_minor : 0;
  if (minor >= python.glibc_minor) return std::nullopt;
  return Error(ErrorCode::system,
               formatted("it has {}, and {} of your Python environment needs glibc 2.{}",
                         library ? formatted("glibc 2.{}", minor) : "no glibc",
                         printable(python.glibc_file, 400), python.glibc_minor),
               "a Python from uv or conda needs less than the system's own; or let the host build "
               "its environment, as with --setup 'uv sync'");
}

HostProgram find_job_program(const Survey& survey, const Environment& environment,
                             const TellActivity& tell) {
  HostProgram program{choose_starting_point(survey, environment, tell)};
  const StartingPoint& start = program.start;
  const Project& project = survey.project;
  const bool is_program_sent = project.sync || project.has_data ||
                               std::ranges::count(project.files, 0U, &ProjectFile::argument) > 0;
  const bool may_change = survey.python || !survey.setup.empty() || survey.is_submitted;
  program.needs_staging = start.needs_copy || may_change;
  if (!may_change && !(start.needs_copy && is_program_sent)) {
    program.command = resolve_command(start.command, start.folder, environment);
  }
  return program;
}

std::string resolve_listed_address(const std::string& listed) {
  if (const auto numeric = IpAddress::parse(listed)) return numeric->text();
  for (const IpAddress& address : resolve(listed)) {
    if (!address.is_loopback()) return address.text();
  }
  throw UsageError(formatted(
      "its address {} is unknown there, or means loopback; give it as a number", quote(listed)));
}

}  // namespace

HostSurvey survey_host(const Survey& survey, const Environment& environment,
                       const std::optional<HostProgram>& known, const TellActivity& tell) {
  HostSurvey found;
  // Without /proc, the keeper could neither be started nor find the ranks' processes.
  if (::access(own_binary_path().c_str(), F_OK) != 0) {
    found.problems.emplace_back(ErrorCode::system,
                                "trun needs /proc there; mount it: mount -t proc proc /proc");
  }
  const bool is_in_session = survey.is_submitted && !environment_value("SSH_CONNECTION").empty();
  if (auto problem = is_in_session ? problem_with_logout() : std::nullopt) {
    found.problems.push_back(std::move(*problem));
  }
  if (auto problem = survey.python && !survey.is_only_head ? problem_with_glibc(*survey.python)
                                                           : std::nullopt) {
    found.problems.push_back(std::move(*problem));
  }
  found.program = known;
  if (!known) {
    tell("looking for the program");
    if (auto note = note_of_missing_python(survey)) found.notes.push_back(std::move(*note));
    try {
      found.program = find_job_program(survey, environment, tell);
      const std::string& note = found.program->start.note;
      if (!note.empty()) found.notes.emplace_back(ErrorCode::system, note);
    } catch (const Error& error) {
      found.problems.push_back(error);
    }
  }
  try {
    if (!survey.address.empty()) {
      tell("looking up the name " + survey.address);
      found.listed_address = resolve_listed_address(survey.address);
    }
  } catch (const Error& error) {
    found.problems.push_back(error);
  }
  found.gpu_tool = find_tool("nvidia-smi", environment);
  found.has_nvidia_devices = found.gpu_tool && has_nvidia_devices();
  found.set_by_site = variables_in_nccl_conf(environment);
  if (has_open_mpi_interfaces(environment))
    found.set_by_site.emplace_back("OMPI_MCA_btl_tcp_if_include");
  if (survey.find_gpus && found.gpu_tool) {
    for (Error& fault : find_infiniband_faults()) found.notes.push_back(std::move(fault));
  }
  return found;
}

}  // namespace trun
