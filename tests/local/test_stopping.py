"""Every way that a job ends, and that nothing outlives it."""

import os
import signal

import pytest
from support.running import alive, parent_of, wait_until

# Leaves a grandchild in a session of its own that ignores SIGTERM, then follows the file `next`.
STRAY = """
setsid -f sh -c 'trap "" TERM HUP; echo stray pid $$; exec sleep 600'
echo rank pid $$
until [ -s next ]; do sleep 0.05; done
. ./next
"""


def start_with_strays(local, *options):
    run = local.start("-n", "2", *options, "sh", "-c", STRAY)
    return run, run.pids(4)


@pytest.mark.parametrize(
    ("ending", "status"), [("exit 0", 0), ("[ $RANK = 1 ] && exit 7; sleep 600", 7)]
)
def test_nothing_survives_the_ranks(local, ending, status):
    run, pids = start_with_strays(local)
    local.write("next", ending)
    run.expect(status)
    assert not any(map(alive, pids)) and not list(local.tmp.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_nothing_survives_a_signal(local, number):
    run, pids = start_with_strays(local)
    os.killpg(run.pid, number)
    run.expect(128 + number)
    assert not any(map(alive, pids))
    assert local.status()["state"] == "stopped"


@pytest.mark.parametrize("victims", ["launcher", "agent", "keeper", "launcher agent"])
def test_nothing_survives_sigkill(local, victims):
    run, pids = start_with_strays(local)
    keeper = parent_of(pids[0])
    own = {"launcher": run.pid, "keeper": keeper, "agent": parent_of(keeper)}
    for victim in victims.split():
        os.kill(own[victim], signal.SIGKILL)
    if "launcher" in victims:
        run.expect(-signal.SIGKILL)
        assert local.status()["state"] == "lost"
    else:
        assert "host localhost lost, with ranks 0-1" in run.expect(125).err
    wait_until(lambda: not any(map(alive, pids + list(own.values()))), "the clean-up")
    assert not list(local.tmp.iterdir())


@pytest.mark.parametrize("frozen", ["launcher", "agent"])
def test_silence_ends_the_job(local, frozen):
    run, pids = start_with_strays(local, "--host-timeout", "1s", "--grace", "1s")
    os.kill(run.pid if frozen == "launcher" else parent_of(parent_of(pids[0])), signal.SIGSTOP)
    wait_until(lambda: not any(map(alive, pids)), "the lease to end")
    os.kill(run.pid, signal.SIGCONT)
    assert "--host-timeout" in run.expect(125).err


def test_failure_names_rank_host_and_cause(local):
    run = local.run("-n", "3", "sh", "-c", "[ $RANK = 2 ] && kill -SEGV $$; sleep 600", status=139)
    assert "rank 2 on localhost" in run.err and "was killed by SIGSEGV" in run.err
    status = local.status()
    assert (status["failure"]["kind"], status["failure"]["rank"]) == ("rank", 2)
    assert [rank["state"] for rank in status["ranks"]] == ["stopped", "stopped", "failed"]


def test_rank_under_a_wrapper_gets_its_grace(local):
    local.write(
        "save", "#!/bin/sh\ntrap 'sleep 1; echo saved; exit' TERM; echo up; sleep 600 & wait\n"
    )
    run = local.start("-n", "2", "sh", "-c", "./save; true").wait_for("up\n", 2)
    run.process.send_signal(signal.SIGINT)
    assert run.expect(130).out.count("saved") == 2


def test_second_interrupt_skips_the_grace(local):
    run = local.start("--grace", "1h", "sh", "-c", "trap '' TERM; echo pid $$; sleep 600")
    (pid,) = run.pids(1)
    run.process.send_signal(signal.SIGINT)
    run.wait_for("Ctrl-C kills at once")
    assert alive(pid)
    run.process.send_signal(signal.SIGINT)
    run.expect(130)
    assert not alive(pid)


def test_timeout_kills_after_the_grace(local):
    options = ("--timeout", "1s", "--grace", "200ms", "-n", "2")
    run = local.run(*options, "sh", "-c", "trap '' TERM; [ $RANK = 0 ] || sleep 600", status=124)
    assert "timed out after 1s (--timeout); rank 1 on localhost had not finished" in run.err


def test_rank_may_outlast_the_others(local):
    script = "[ $RANK = 1 ] && exit; until [ -e go ]; do sleep 0.05; done; echo saved"
    run = local.start("-n", "2", "sh", "-c", script)
    local.wait_for_status(lambda job: "succeeded" in [rank["state"] for rank in job["ranks"]])
    local.write("go", "")
    assert "saved" in run.expect(0).out
