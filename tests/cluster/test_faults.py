"""Lost hosts, full disks and terminal signals, over SSH."""

import os
import signal

import pytest
from support.running import alive, proc_stat, wait_until

QUICK = ("--host-timeout=3", "--grace=1", "--connect-timeout=5", "--prefix=")
# A rank holds a lock that its replacement needs at once, and ignores SIGTERM.
RANK = """#!/bin/sh
exec 9>$SHARED/rank-$RANK; flock -n 9 || exit 99
trap '' TERM
echo "attempt $TRUN_ATTEMPT: $RANK/$WORLD_SIZE on $TRUN_HOST."
until [ -e $SHARED/end-$TRUN_ATTEMPT ]; do sleep 0.05; done
exit $(cat $SHARED/end-$TRUN_ATTEMPT)
"""


def start(lab, hosts, *options):
    lab.write("rank", RANK)
    lab.run("-H", lab.all, "true")
    shared = ("-x", f"SHARED={lab.shared}", "--no-restart-on=99")
    return lab.start("-H", hosts, *QUICK, *shared, *options, "./rank")


def hosts_in(run, attempt, ranks):
    wait_until(lambda: run.out.count(f"attempt {attempt}: ") == ranks, run.__str__)
    return [line.split()[-1][:-1] for line in run.lines if line.startswith(f"attempt {attempt}:")]


def end(lab, attempt, status):
    (lab.shared / "next").write_text(str(status))
    (lab.shared / "next").rename(lab.shared / f"end-{attempt}")


def test_a_spare_stands_in_until_the_host_returns(make_lab):
    lab = make_lab(4)
    run = start(lab, "node[1-4]:1", "-n", "3", "--max-restarts=2")
    assert hosts_in(run, 0, 3) == ["node1", "node2", "node3"]
    lab[2].cut()
    assert hosts_in(run, 1, 3) == ["node1", "node4", "node3"]
    assert "host node2 lost" in run.err and "going on without node2" in run.err
    assert "rank 0 moves" not in run.err
    lab[2].heal()
    end(lab, 1, 3)
    assert hosts_in(run, 2, 3) == ["node1", "node2", "node3"]
    end(lab, 2, 0)
    run.expect(0)
    lab.assert_clean()


def test_a_restart_reconnects_and_other_agents_stay(lab):
    run = start(lab, lab.all, "--max-restarts=1")
    hosts_in(run, 0, 2)
    lab[1].stop_sshd()  # A new connection to it would fail.
    lab[2].crash()
    run.wait_for("host node2 lost")
    lab[2].recover()
    assert hosts_in(run, 1, 2) == ["node1", "node2"]
    end(lab, 1, 0)
    run.expect(0)


@pytest.mark.parametrize(("options", "ranks"), [((), 1), (("-n", "2"), 2)])
def test_min_hosts_goes_on_with_fewer(lab, options, ranks):
    run = start(lab, lab.all, "--max-restarts=1", "--min-hosts=1", *options)
    hosts_in(run, 0, 2)
    lab[1].crash()
    assert hosts_in(run, 1, ranks) == ["node2"] * ranks and f"attempt 1: 0/{ranks}" in run.out
    end(lab, 1, 0)
    run.expect(0)


def test_without_a_replacement_the_job_ends(lab):
    run = start(lab, lab.all, "--max-restarts=5")
    hosts_in(run, 0, 2)
    lab[2].crash()
    assert "cannot restart" in run.expect(125).err and "--min-hosts" in run.err
    assert lab.status()["failure"]["host"] == "node2"


def test_min_hosts_applies_at_the_first_start(make_lab):
    lab = make_lab(3)
    lab[1].stop_sshd()
    options = ("-H", lab.all, "--connect-timeout=5", "--prefix=")
    run = lab.run(*options, "--min-hosts=2", "hostname")
    assert run.lines == ["node2", "node3"] and "going on without node1" in run.err
    assert "--min-hosts is 3" in lab.run(*options, "--min-hosts=3", "true", status=125).err


def test_suspending_spares_the_ssh_children(lab):
    script = f"echo pid $$; until [ -e {lab.shared}/go ]; do sleep 0.05; done"
    run = lab.start("-H", lab.all, "--via=ssh", "sh", "-c", script)
    pids = run.pids(2)
    os.killpg(run.pid, signal.SIGTSTP)
    wait_until(lambda: all(proc_stat(pid)[0] in "TD" for pid in [run.pid, *pids]), "all to stop")
    assert [pid for pid in lab.head.pids() if alive(pid) and proc_stat(pid)[0] == "T"] == [run.pid]
    (lab.shared / "go").touch()
    os.killpg(run.pid, signal.SIGCONT)
    run.expect(0)


def test_a_full_disk_costs_one_warning(lab):
    lab.head.as_root("mkdir /tmp/small; mount -t tmpfs -o size=64k,mode=777 small /tmp/small")
    env = {"XDG_STATE_HOME": "/tmp/small"}
    script = "seq 100000; seq 100000 >&2; [ $TRUN_ATTEMPT = 1 ]"
    run = lab.run(
        "-n", "2", "--max-restarts=1", "--grace=60", "sh", "-c", f"trap '' TERM; {script}", env=env
    )
    assert len(run.lines) == 400000 and run.err.count("no space left") == 1
    assert lab.run("status", "--json", env=env).err == ""


def test_an_agent_that_is_frozen_with_a_lock_does_not_hold_up_its_successor(lab):
    lab.cwd += "/project"
    lab.write("project/.keep", "")
    setup = "--setup=[ -e ~/once ] || { touch ~/once; echo in setup; sleep 600; }"
    limits = ["--host-timeout=2s", "--max-restarts=1", "-n1", "--grace=0"]
    run = lab.start("-H", "node1", "--sync", *limits, setup, "true").wait_for("in setup")
    os.kill(lab[1].pid_of("trun"), signal.SIGSTOP)
    run.expect(0)
