"""The released exit statuses, each with a cause that still gives it."""

import shlex
import signal
import subprocess

import pytest

RANK_1_SLEEPS = "[ $RANK = 1 ] && exec sleep 600;"


@pytest.mark.parametrize(
    ("status", "line"),
    [
        (0, "-n2 true"),
        (7, f"-n2 sh -c '{RANK_1_SLEEPS} exit 7'"),
        (137, "sh -c 'kill -KILL $$'"),
        (1, "-n2 sh -c 'trun barrier name$RANK'"),
        (1, "-n2 sh -c '[ $RANK = 1 ] || trun barrier'"),
        (1, "pool -n1 --tasks tasks false"),
        (2, "--bogus true"),
        (2, "-H a[ true"),
        (2, "-H localhost:1 -n2 true"),
        (2, "barrier"),
        (2, "broadcast"),
        (2, "status nothing"),
        (124, "--timeout 50ms sleep 600"),
        (124, "--stall-timeout 50ms sleep 600"),
        (124, f"-n2 --barrier-timeout 50ms sh -c '{RANK_1_SLEEPS} trun barrier || exit 9'"),
        (125, "-H a --via-exec 'false {host}' true"),
        (125, "check -H a --via-exec 'false {host}'"),
        (125, "-H a,localhost --via-exec 'false {host}' /missing"),
        (126, "./tasks"),
        (127, "./missing"),
    ],
)
def test_status_of(local, status, line):
    local.write("tasks", "a\n", 0o644)
    assert local.start(*shlex.split(line)).expect(status).process.returncode == status


@pytest.mark.parametrize(
    ("name", "status"), [("SIGHUP", 129), ("SIGINT", 130), ("SIGQUIT", 131), ("SIGTERM", 143)]
)
def test_status_after_a_signal(local, name, status):
    number = signal.Signals[name]
    # A shell's background job inherits some of these as ignored.
    run = local.start(
        "sh",
        "-c",
        "echo up; exec sleep 600",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    run.wait_for("up\n").process.send_signal(number)
    run.expect(status)
    assert (local.status()["state"], local.status()["exit_code"]) == ("stopped", status)


def test_status_after_stop(local):
    run = local.start("sleep", "600")
    local.run("stop", local.wait_for_status()["id"])
    run.expect(143)
    assert local.status()["state"] == "stopped"


def test_status_after_stdout_is_closed(local):
    run = local.start("yes", stdout=subprocess.PIPE)
    assert run.process.stdout.read(2) == b"y\n"
    run.process.stdout.close()
    run.expect(141)


@pytest.mark.parametrize(
    ("call", "status"), [("barrier --timeout 1ms", 124), ("broadcast --root 2", 2)]
)
def test_status_of_a_call_inside_a_rank(local, call, status):
    run = local.start("-n2", "sh", "-c", f"{RANK_1_SLEEPS} trun {call}; echo status $?; sleep 600")
    assert f"status {status}\n" in run.wait_for("] status ").out
