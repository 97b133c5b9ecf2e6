"""The source tree's own rules."""

import re

from support.running import ROOT

MAY_INCLUDE = {
    "cmd": {"orchestrator", "worker", "gpu", "transport"},
    "orchestrator": {"gpu", "transport"},
    "worker": {"gpu", "transport"},
    "gpu": {"transport"},
    "transport": set(),
}
INPUT_AND_OUTPUT = {"transport/event_loop.hpp", "transport/tcp.hpp", "transport/process.hpp"}


def includes_of(path):
    named = re.findall(r'^#include "(.*)"', (ROOT / path).read_text(), re.M)
    return {name for name in named if "/" in name}


def sources_in(folder):
    return [str(path.relative_to(ROOT)) for path in (ROOT / folder).rglob("*.[ch]pp")]


def test_includes_run_one_way():
    for folder, below in MAY_INCLUDE.items():
        for path in sources_in(folder):
            assert {name.split("/")[0] for name in includes_of(path)} <= {folder, *below}, path


def test_decisions_reach_no_socket_or_process():
    for folder in ("hosts", "plan", "job", "rendezvous"):
        for path in sources_in(f"orchestrator/{folder}"):
            reached, due = set(), {path}
            while due:
                reached |= due
                due = set().union(*map(includes_of, due)) - reached
            assert not reached & INPUT_AND_OUTPUT, path
