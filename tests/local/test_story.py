"""status and logs tell how each attempt ended, with the true reason and in plain text."""

import contextlib
import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from support.gpus import PYTHON
from support.running import ROOT, SANITIZED, wait_until

FAILS_IN_TURN = "[ $RANK = $((TRUN_ATTEMPT > 0)) ] && exit $((3 + TRUN_ATTEMPT)); sleep 600"


def test_status_has_a_line_for_each_attempt(local):
    local.run("-n2", "--max-restarts=2", "sh", "-c", FAILS_IN_TURN, status=5)
    attempts = [(each["attempt"], each["failure"]["rank"]) for each in local.status()["attempts"]]
    assert attempts == [(0, 0), (1, 1), (2, 1)]
    lines = [line for line in local.run("status", "last").out.splitlines() if "Attempt" in line]
    assert [line.split()[1::2][:2] + line.split()[-1:] for line in lines] == [
        ["0", "0", "3"],
        ["1", "1", "4"],
        ["2", "1", "5"],
    ]


def test_a_released_record_has_its_attempts_too(local):
    shutil.copytree(ROOT / "tests/fixtures/records-v1-kinds", local.jobs)
    job = local.status("restarted")
    assert [each["failure"] for each in job["attempts"]] == [job["restarted_after"], job["failure"]]


def test_an_interrupt_between_attempts_hides_no_verdict(local):
    run = local.start("--max-restarts=99", "false").wait_for("restarting in 1s")
    run.process.send_signal(signal.SIGINT)
    run.expect(130)
    attempts = local.status()["attempts"]
    assert [each["failure"]["kind"] for each in attempts[:4]] == ["rank"] * 4
    assert local.run("logs").err.endswith("trun: interrupted (SIGINT)\n")


def test_follow_shows_each_verdict_and_restart(local):
    script = "echo up; until [ -e go ]; do sleep 0.05; done; exit $((3 + TRUN_ATTEMPT))"
    local.start("--max-restarts=2", "sh", "-c", script).wait_for("up")
    local.wait_for_status()
    follow = local.start("logs", "--follow").wait_for("up")
    local.write("go", "")
    endings = [line.rsplit(" ", 2)[1:] for line in follow.expect(0).err.splitlines()]
    assert endings == [
        ["status", "3"],
        ["attempt", "1"],
        ["status", "4"],
        ["attempt", "2"],
        ["status", "5"],
    ]
    assert local.run("logs", "--attempt=all").err == follow.err


def test_a_word_in_an_exception_moves_no_blame(local):
    code = "import os, time\nif os.environ['RANK'] == '1': time.sleep(600)\n{}['NCCL_TIMEOUT']"
    local.run("-n2", "python3", "-c", code, status=1)
    assert local.status()["failure"]["rank"] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("'k', 'v' * (2**23 + 1)", "limit of 8 MiB"), ("'k' * 8193, 'v'", "limit of 8 KiB")],
)
def test_the_stores_limits_are_named(local, arguments, words):
    code = f"""import os, torch.distributed as dist
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
store.set({arguments})
store.get("k")"""
    run = local.run(PYTHON, "-c", code, status=1)
    assert words in run.err and "--store rank0" in run.err


def test_a_debugger_that_fails_is_not_called_missing(local):
    """A process can have only one tracer, so the real gdb fails on it."""
    code = "import ctypes, time; ctypes.CDLL(None).ptrace(0, 0, 0, 0); print('up'); time.sleep(600)"
    # With -E there is no Python hook, whose signal would end the tracing and give a stack.
    local.start("python3", "-Eu", "-c", code).wait_for("up")
    local.wait_for_status()
    report = local.run("stacks").out
    assert "gdb failed" in report and "install" not in report


@pytest.mark.parametrize(
    ("then", "status"),
    [
        ("os.system('true'); sys.exit(3)", 3),
        ("os.execvp('sh', ['sh', '-c', 'exit 4'])", 4),
        ("os.kill(os.getpid(), signal.SIGUSR1)", 128 + signal.SIGUSR1),
    ],
)
def test_a_program_that_asks_to_be_traced_ends_with_its_own_status(local, then, status):
    code = f"import ctypes, os, signal, sys; ctypes.CDLL(None).ptrace(0, 0, 0, 0); {then}"
    local.run("python3", "-c", code, status=status)
    local.write("tasks", "one\n")
    task = local.run("pool", "--tasks=tasks", "--retries=0", "python3", "-c", code, "{}", status=1)
    assert task.json()["exit_code"] == status


@pytest.fixture
def small_cgroup():
    """The file that lists the processes of a new memory cgroup, inside our own, with 100 MB."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    is_v1 = "memory" in groups
    parent = f"/sys/fs/cgroup/memory{groups['memory']}" if is_v1 else f"/sys/fs/cgroup{groups['']}"
    folder = Path(parent, f"trun-test-{os.getpid()}")
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir()
            stack.callback(folder.rmdir)
            (folder / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text("100M")
        except OSError as error:
            pytest.skip(f"no memory cgroup can be made here: {error}")
        yield folder / "cgroup.procs"
        wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup to empty")


@pytest.mark.skipif(SANITIZED, reason="a sanitized trun does not fit the cgroup")
@pytest.mark.parametrize(
    ("job", "status"), [(["run"], 137), (["pool", "-n1", "--retries=0", "--tasks=tasks"], 1)]
)
def test_the_oom_killer_is_named(local, small_cgroup, job, status):
    local.write("tasks", "1\n")
    hog = ["python3", "-c", "b'x' * 2**32"]
    run = local.spawn("sh", "-c", 'echo $$ >"$0"; exec "$@"', small_cgroup, local.trun, *job, *hog)
    run.expect(status)
    assert "OOM killer" in run.out + run.err


@pytest.mark.parametrize(
    "text",
    [
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"\xe0\x80\xaf",
        "\u202e".encode(),
        "\u2066".encode(),
        "\u2028".encode(),
    ],
)
def test_truns_own_words_are_plain_text(local, text):
    local.write("words", b"a" + text + "é日本\n".encode())
    run = local.run("sh", "-c", "cat words >&2; exit 1", "a\u202eb", status=1)
    own = run.err[run.err.index("trun: ") :] + local.run("status", "last").out
    assert own.count("?é日本") >= 2 and set(own) - set(map(chr, range(32, 127))) == set("é日本\n")


def test_a_name_cannot_reorder_the_table(local):
    local.run("--name", "a\u202eb", "true")
    assert "a?b" in local.run("status").out and local.status("a\u202eb")["exit_code"] == 0


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        (b"a\rb\n", ["a\rb"]),
        (b"a\r\nb\rc\r\n", ["a", "b\rc"]),
        (b"a\r\r\nb", ["a", "b"]),
        (b"a\rb\r", ["a", "b"]),
    ],
)
def test_one_line_is_one_task(local, text, tasks):
    local.write("tasks", text)
    run = local.run("pool", "-n1", "--tasks=tasks", "true")
    assert sorted(json.loads(line)["task"] for line in run.lines) == tasks


def test_the_launcher_answers_a_request_that_it_does_not_know(local):
    def frame(text):
        return len(text).to_bytes(4, "little") + text

    local.start("sleep", "600")
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(60)
        caller.connect("\0trun-job-" + local.wait_for_status()["id"])
        caller.sendall(frame(b"dance"))
        assert caller.recv(100) == frame(b"unknown request")
