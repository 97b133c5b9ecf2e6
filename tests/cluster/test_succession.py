"""A submitted job loses its head, or other hosts."""

import os
import signal

import pytest
from support.running import wait_until
from support.submitting import AWAIT, QUICK, let_go, ready_lab, submit

# The lock is on a folder that all hosts share, so it shows ranks of two attempts at once.
RESUMING = """
exec 9>>{shared}/rank$RANK; flock -n 9 || touch {shared}/overlap
mkdir -p out; echo "found $(cat out/part* 2>/dev/null | xargs)"
echo $TRUN_ATTEMPT >out/part$RANK; trun checkpoint; await go
"""


@pytest.fixture
def lab(make_lab):
    made = ready_lab(make_lab, 3)
    yield made
    assert not (made.shared / "overlap").exists()


def start(lab, *options, hosts=None):
    job = submit(
        lab, RESUMING.format(shared=lab.shared), "--checkpoints=out", *options, hosts=hosts
    )
    saved(lab, attempt=0)
    return job


def saved(lab, attempt):
    def is_saved(job):
        return (
            job["attempt"] == attempt and (job["checkpoint"] or {}).get("generation") == attempt + 1
        )

    return lab.wait_for_status(is_saved)


def finish(lab):
    let_go(lab, "go")
    lab.run("wait")
    lab.assert_clean()


def send(name, number):
    return lambda host: os.kill(host.pid_of(name), number)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda host: host.crash(), id="crash"),
        pytest.param(lambda host: host.cut(), id="cut"),
        pytest.param(lambda host: host.firewall("tcp dport != 22 drop"), id="deaf"),
        pytest.param(send("trun-voter", signal.SIGKILL), id="voter-killed"),
        pytest.param(send("trun-head", signal.SIGKILL), id="launcher-killed"),
        pytest.param(send("trun-head", signal.SIGSTOP), id="launcher-frozen"),
    ],
)
def test_another_head_restarts_the_job_from_the_last_generation(lab, fault):
    start(lab, "-n2")
    fault(lab[1])
    status = saved(lab, attempt=1)
    assert status["attempts"][0]["failure"]["host"] == "node1"
    assert lab.run("logs").out.count("found 0 0") == 2
    let_go(lab, "go")
    lab.run("wait")
    lab[1].heal()
    lab[1].as_root("nft flush ruleset")
    lab.assert_clean()


def test_a_frozen_head_that_thaws_runs_nothing(lab):
    start(lab, "-n2")
    frozen = [lab[1].pid_of(name) for name in ("trun-voter", "trun-head")]
    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    assert saved(lab, attempt=1)["head"] == "node2"
    for pid in reversed(frozen):
        os.kill(pid, signal.SIGCONT)
    finish(lab)
    assert lab.status()["attempt"] == 1


def test_logs_say_which_attempts_are_out_of_reach(lab):
    start(lab, "-n2")
    lab[1].crash()
    saved(lab, attempt=1)
    finish(lab)
    logs = lab.run("logs", "--attempt=all", "--connect-timeout=1s")
    assert "the logs of attempt 0 are on node1" in logs.err and logs.out.count("found") == 2
    lab[1].recover()
    assert lab.run("logs", "--attempt=all").out.count("found") == 4


def test_without_a_restart_left_the_loss_of_the_head_is_the_verdict(lab):
    submit(lab, "await never", "-n2")
    lab[1].crash()
    assert "host node1 lost, which was the head" in lab.run("wait", status=125).err
    lab.assert_clean()


def test_a_broken_switch_costs_one_restart(lab):
    start(lab, "-n2")
    for node in lab.nodes:
        node.cut()
    wait_until(lambda: not any(node.pid_of("sh") for node in lab.nodes), "the end of the ranks")
    for node in lab.nodes:
        node.heal()
    saved(lab, attempt=1)
    finish(lab)


def test_the_survivor_of_two_waits_for_the_user(lab):
    job = start(lab, "-n1", hosts="node[1-2]")
    lab[1].crash()
    wait_until(lambda: "waiting for a new head" in lab.run("status", job).out, "the lack of a head")
    assert f"--resume {job}" in lab.run("status", job).out
    lab.run("stop", job)
    lab.assert_clean()
    submit(lab, "cat out/part0", "--checkpoints=out", f"--resume={job}", hosts="node[2-3]")
    lab.run("wait", "last")
    assert lab.run("logs").out.split()[-1] == "0"


def test_a_head_that_is_not_listed_runs_no_rank(lab):
    start(lab, "-n1", "--head=node3", hosts="node[1-2]")
    lab[1].crash()
    status = saved(lab, attempt=1)
    assert (status["head"], status["ranks"][0]["host"]) == ("node3", "node2")
    finish(lab)


def test_nothing_is_left_when_every_voter_is_killed(lab):
    start(lab, "-n2")
    for node in lab.nodes:
        os.kill(node.pid_of("trun-voter"), signal.SIGKILL)
    lab.assert_clean()
    assert "was lost" in lab.run("wait", status=125).err


def test_a_job_without_a_spare_says_so_and_how_to_go_on(lab):
    script = AWAIT + RESUMING.format(shared=lab.shared)
    run = lab.run("submit", "-H", lab.all, *QUICK, "--checkpoints=out", "sh", "-c", script)
    assert "no host is left as a spare" in run.err
    saved(lab, attempt=0)
    lab[3].crash()
    verdict = lab.run("wait", status=125).err
    assert f"--resume {run.out.strip()}" in verdict and "waits for a reboot" not in verdict
    lab[3].recover()
    for option in ("-n2", "--min-hosts=2"):
        run = lab.run("submit", "-H", lab.all, "--max-restarts=1", option, "true")
        assert "as a spare" not in run.err
        lab.run("wait")


def test_status_marks_a_head_that_does_not_answer(lab):
    lab.run("submit", "-H", lab.all, "-n2", "--host-timeout=1h", "sleep", "600")
    assert not lab.status()["stale"]
    lab[1].crash()
    assert "running?" in lab.run("status").out
    assert "its head on node1 does not answer" in lab.run("status", "last").out
    assert lab.status()["stale"]
