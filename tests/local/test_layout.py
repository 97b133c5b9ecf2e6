"""The source tree's own rules."""

import re

import pytest
from support.running import ROOT

MAY_INCLUDE = {
    "cmd": {"orchestrator", "worker", "gpu", "transport", "base"},
    "orchestrator": {"gpu", "transport", "base"},
    "worker": {"gpu", "transport", "base"},
    "gpu": {"transport", "base"},
    "transport": {"base"},
    "base": set(),
}
STATE_MACHINES = [
    "orchestrator/hosts/*",
    "orchestrator/plan/*",
    "orchestrator/job/**/*",
    "orchestrator/rendezvous/*",
    "orchestrator/succession/*",
    "orchestrator/agent/host_machine",
    "orchestrator/agent/keeper_watch",
    "orchestrator/agent/lease",
    "orchestrator/agent/keeper/keeper_machine",
    "orchestrator/agent/servers/call_queue",
    "transport/protocol/pacer",
]
INPUT_AND_OUTPUT = re.compile(
    r"base/(descriptor|folders|process|captured_run)|transport/io/(?!ip_address)|transport/connect/"
    r"|boost/(?!endian/|nowide/utf/)|libssh/|sys/(socket|stat)|unistd|fcntl|poll|netdb|thread"
    r"|filesystem|fstream"
)
READS_THE_HOST_FILE = "orchestrator/hosts/load.cpp"


def includes_of(path):
    return set(re.findall(r'^#include ["<](.*)[">]', (ROOT / path).read_text(), re.M))


def own_includes_of(path):
    return {name for name in includes_of(path) if "/" in name and (ROOT / name).is_file()}


def sources(pattern):
    found = [str(path.relative_to(ROOT)) for path in ROOT.glob(pattern + ".[ch]pp")]
    assert found, pattern
    return found


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_run_one_way(folder):
    allowed = {folder, *MAY_INCLUDE[folder]}
    for path in sources(f"{folder}/**/*"):
        assert {name.split("/")[0] for name in own_includes_of(path)} <= allowed, path


@pytest.mark.parametrize("pattern", STATE_MACHINES)
def test_decisions_reach_no_socket_file_or_process(pattern):
    for path in set(sources(pattern)) - {READS_THE_HOST_FILE}:
        reached, due = set(), {path}
        while due:
            reached |= due
            due = set().union(*map(own_includes_of, due)) - reached
        named = set().union(*map(includes_of, reached))
        assert not list(filter(INPUT_AND_OUTPUT.match, named)), path
        assert "Clock::now" not in (ROOT / path).read_text(), path
