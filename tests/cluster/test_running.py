"""A job in flight on other hosts: its streams, and its end."""

import os
import signal
import subprocess

import pytest
from support.running import alive, parent_of, wait_until

both_ways = pytest.mark.parametrize("via", ["libssh", "ssh"])

STRAY = """
setsid -f sh -c 'trap "" TERM HUP; exec sleep 600'
echo pid $$
exec sleep 600
"""


@both_ways
def test_bulk_data_in_both_directions(lab, via):
    data = os.urandom(30_000_000)
    script = "trun broadcast | if [ $RANK = 1 ]; then cat; else cat >/dev/null; fi; seq 300000 >&2"
    with lab.write("data", data).open("rb") as source:
        run = lab.run(
            "-q",
            "--via",
            via,
            "-H",
            lab.all,
            "--prefix",
            "{rank}",
            "sh",
            "-c",
            script,
            stdin=source,
        )
    (log,) = lab.head.home.glob(".local/state/trun/jobs/*/*/rank-1.stdout.log")
    assert log.read_bytes() == data
    assert sorted(run.err.split()) == sorted(f"{r}{n + 1}" for r in "01" for n in range(300000))


def test_pdb_on_a_remote_rank(lab, terminal):
    script = """import os, sys
if os.environ['RANK'] == '3': breakpoint()
else: assert not sys.stdin.read()
pass"""
    run = lab.start(
        "-H", "node[1-2]:2", "--stdin", "3", "python3", "-c", script, **terminal.streams
    )
    terminal.wait_for("[3 node2] (Pdb) ")
    terminal.type("p 6 * 7\n")
    terminal.wait_for("[3 node2] 42")
    terminal.type("c\n")
    run.expect(0)


@both_ways
def test_interrupt_reaches_ranks_as_sigterm(lab, via):
    script = "trap 'sleep 1; echo saved; exit' TERM; echo up; sleep 600 & wait"
    run = lab.start("--via", via, "-H", lab.all, "sh", "-c", script).wait_for("up\n", 2)
    os.killpg(run.pid, signal.SIGINT)
    assert run.expect(130).out.count("saved") == 2
    lab.assert_clean()


@both_ways
@pytest.mark.parametrize("victim", ["launcher", "agent", "sshd"])
def test_nothing_survives_sigkill(lab, via, victim):
    run = lab.start("--via", via, "-H", lab.all, "sh", "-c", STRAY)
    agent = parent_of(parent_of(run.pids(2)[1]))
    os.kill({"launcher": run.pid, "agent": agent, "sshd": parent_of(agent)}[victim], signal.SIGKILL)
    if victim != "launcher":
        assert "host node2 lost, with rank 1" in run.expect(125).err
    lab.assert_clean()


@both_ways
def test_cut_link_ends_the_job_on_both_sides(lab, via):
    options = ("--via", via, "-H", lab.all, "--host-timeout", "2s")
    run = lab.start(
        *options,
        "sh",
        "-c",
        STRAY.replace("exec sleep 600\n", "while sleep 0.01; do seq 9999 >&2; done"),
        stderr=subprocess.DEVNULL,
    )
    run.pids(2)
    lab[2].cut()
    run.expect(125)
    failure = lab.status()["failure"]
    assert (failure["kind"], failure["host"]) == ("host", "node2")
    lab.assert_clean()


def test_short_cut_costs_nothing(lab):
    script = "echo pid $$; read -r go || true; trun barrier"
    run = lab.start(
        "-H", lab.all, "--host-timeout", "15s", "sh", "-c", script, stdin=subprocess.PIPE
    )
    pids = run.pids(2)
    lab[1].cut()
    # The simulator tries cuts of every length up to the promised third of the timeout.
    wait_until(lambda: "backoff:2" in lab[1].as_root("ss -tin"), "a heartbeat to be lost twice")
    lab[1].heal()
    assert all(map(alive, pids))
    run.process.stdin.close()
    run.expect(0)
