"""A host that is slow, busy or partly frozen is neither lost nor allowed to hold the job up."""

import contextlib
import fcntl
import os
import signal

import pytest
from support.running import TRUN, alive, wait_until

QUICK = ("--host-timeout=3", "--grace=1", "--connect-timeout=3")


@pytest.fixture
def synced(lab):
    """The lab, with a project that both hosts have a copy of."""
    lab.write("demo/file", "x")
    lab.cwd += "/demo"
    lab.run("-H", lab.all, "--sync", "true")
    return lab


@contextlib.contextmanager
def locked_work_folder(host):
    (path,) = host.home.glob(".local/share/trun/projects/*/.trun-lock")
    with path.open("r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 0)
        yield


@pytest.mark.parametrize("via", ["libssh", "ssh"])
def test_data_on_a_slow_link_loses_no_host(synced, via):
    """SSH's window would take 8 s to drain, and so would the data."""
    lab = synced
    lab.write("demo/data", os.urandom(600_000))
    lab.head.throttle("2mbit")
    script = "yes 'a line of a log' | head -c 800000"
    run = lab.run("-H", lab.all, *QUICK, "--via", via, "--sync", "--prefix=", "sh", "-c", script)
    assert len(run.raw) == 1_600_000, run.err


def test_a_first_upload_may_outlast_the_connect_timeout(lab):
    """ssh takes the last 2 MB at once, and they need longer than the timeout to arrive."""
    lab[1].throttle(f"{TRUN.stat().st_size * 8 // 12}bit")
    assert lab.run("-H", "node1", "--via=ssh", "--connect-timeout=2", "echo", "ran").out == "ran\n"


def test_a_held_lock_is_named_and_waited_for(synced):
    lab = synced
    with locked_work_folder(lab[1]):
        run = lab.start("-H", lab.all, "--host-timeout=1500ms", "--sync", "echo", "ran")
        run.wait_for("waiting for node1, which is waiting for another process to unlock")
    assert run.expect(0).out.count("ran") == 2


def test_a_name_lookup_that_hangs_is_named(lab):
    lab[1].firewall("udp dport 53 drop")
    lab.write("hosts.toml", '[[hosts]]\nname = "node1"\naddress = "far.test"\n')
    run = lab.start("-H", "hosts.toml", "--host-timeout=1500ms", "true")
    run.wait_for("node1, which is looking up the name far.test")
    run.process.send_signal(signal.SIGINT)
    assert "--host-timeout" not in run.expect(130).err
    lab.assert_clean()


def test_a_frozen_keeper_does_not_hold_up_a_failure(lab):
    script = f"""echo pid $$; [ $RANK = 0 ] || exec sleep 600
until [ -e {lab.shared}/go ]; do sleep 0.05; done; exit 7"""
    run = lab.start("-H", lab.all, "--grace=1", "--host-timeout=10m", "sh", "-c", script)
    pids = run.pids(2)
    os.kill(lab[2].pid_of("rank-keeper"), signal.SIGSTOP)
    (lab.shared / "go").touch()
    run.expect(7)
    assert not any(map(alive, pids))
    lab.assert_clean()


def test_a_frozen_keeper_and_a_cut_link_leave_no_rank_beside_its_replacement(lab):
    script = f"""exec 9>{lab.shared}/lock; flock -n 9 || exit 99
echo up; [ $TRUN_ATTEMPT = 1 ] || sleep 600"""
    run = lab.start("-H", "node[1-2]:1", "-n1", *QUICK, "--max-restarts=1", "sh", "-c", script)
    run.wait_for("up")
    os.kill(lab[1].pid_of("rank-keeper"), signal.SIGSTOP)
    lab[1].cut()
    run.expect(0)
    assert lab[1].job_processes() == []


def test_an_agent_that_wakes_after_its_lease_starts_nothing(synced):
    lab = synced
    script = f"touch {lab.shared}/$TRUN_HOST"
    with locked_work_folder(lab[1]):
        run = lab.start("-v", "-H", lab.all, *QUICK, "--sync", "sh", "-c", script)
        run.wait_for("node2: has the files").wait_for(": reaches ", 2)
        agent = lab[2].pid_of("trun")
        os.kill(agent, signal.SIGSTOP)
    assert "host node2 lost" in run.expect(125).err
    os.kill(agent, signal.SIGCONT)
    lab.assert_clean()
    assert os.listdir(lab.shared) == ["node1"]


def test_a_pool_runs_without_a_host_that_was_lost_just_before_the_start(synced):
    lab = synced
    lab.write("tasks", "600\n")
    options = ["-v", "-H", "node[1-2]:1", *QUICK, "--sync", "--detach", "--tasks=../tasks"]
    with locked_work_folder(lab[1]):
        run = lab.start("pool", *options, "--results=../results", "sleep")
        run.wait_for("node2: has the files").wait_for(": reaches ", 2)
        lab[2].cut()
    run.expect(0)
    assert lab.status()["state"] == "running"
    lab.run("stop", "last")


def test_a_launcher_without_a_network_blames_no_host(lab):
    run = lab.start("-H", lab.all, *QUICK, "sh", "-c", "echo up; sleep 600").wait_for("up", 2)
    lab.head.cut()
    assert "all 2 hosts vanished at once" in run.expect(125).err
    failure = lab.status()["failure"]
    assert (failure["host"], failure["rank"]) == (None, None)
    wait_until(lambda: not any(host.job_processes() for host in lab.nodes), "the leases to end")
