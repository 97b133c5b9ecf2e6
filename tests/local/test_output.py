"""Ranks' output and input."""

import os
import signal
import subprocess

from support.running import SANITIZED, TRUN, alive, memory_mb, proc_stat, wait_until

FRAGMENTS = r"""
import os
rank = int(os.environ["RANK"])
letter = bytes([65 + rank])
for line in range(200):
    for _ in range(5):
        os.write(1, letter * 7)
    os.write(1, b"\xff\xfe\n")
os.write(1, letter * 500_000)
os.write(1, letter * 500_000 + b"\n")
os.write(1, b"no newline")
"""


def test_fragments_become_whole_lines_and_logs_are_exact(local):
    run = local.run("-n", "16", "--prefix", "{rank}|", "python3", "-c", FRAGMENTS)
    lines = run.raw.split(b"\n")
    assert lines.pop() == b"" and len(lines) == 16 * 202
    (logs,) = local.jobs.glob("*/attempt-0")
    for rank in range(16):
        letter, prefix = bytes([65 + rank]), b"%d|" % rank
        wrote = [letter * 35 + b"\xff\xfe"] * 200 + [letter * 1_000_000, b"no newline"]
        assert [line[len(prefix) :] for line in lines if line.startswith(prefix)] == wrote
        assert (logs / f"rank-{rank}.stdout.log").read_bytes() == b"\n".join(wrote)


def test_streams_stay_apart_and_hidden_ranks_are_saved(local):
    run = local.run("-n", "4", "--show-ranks", "1,3", "sh", "-c", "echo out; echo err >&2")
    assert run.lines == ["[1 localhost] out", "[3 localhost] out"]
    assert sorted(run.err.splitlines()) == ["[1 localhost] err", "[3 localhost] err"]
    assert [log.read_text() for log in local.jobs.glob("*/*/rank-*.stderr.log")] == ["err\n"] * 4


def test_a_lone_rank_is_a_plain_filter(local):
    data = os.urandom(6_000_000).replace(b"\n", b"")
    with local.write("data", data).open("rb") as source:
        assert local.run("cat", stdin=source).raw == data


def test_endless_line_is_split_at_the_limit(local):
    run = local.run("--prefix", ">", "head", "-c", str(9 << 20), "/dev/zero")
    assert [len(line) - 1 for line in run.raw.splitlines()] == [4 << 20, 4 << 20, 1 << 20]


def test_only_the_chosen_rank_reads_stdin_and_its_prompt_shows(local):
    script = 'if [ $RANK = 2 ]; then printf "name? "; fi; read -r name; echo "got <$name>"'
    run = local.start("-n", "3", "--stdin", "2", "sh", "-c", script, stdin=subprocess.PIPE)
    run.wait_for("got <>", 2).wait_for("[2 localhost] name? ")
    run.process.stdin.write(b"ada\n")
    run.process.stdin.flush()
    assert "got <ada>" in run.expect(0).out


def test_buffered_c_output_shows_at_once_on_a_terminal(local, terminal):
    source = '#include <stdio.h>\n#include <unistd.h>\nint main() { printf("early\\n"); pause(); }'
    subprocess.run(["g++", local.write("a.cpp", source), "-o", local.folder / "a"], check=True)
    run = local.start("-n", "2", "./a", **terminal.streams)
    terminal.wait_for("[1 localhost] early\r\n")
    run.process.send_signal(signal.SIGINT)
    run.expect(130)


def test_pty_can_be_forced_or_refused(local, terminal):
    probe = ("sh", "-c", "test -t 1 && echo terminal || echo pipe")
    assert local.run(*probe).out == "pipe\n"
    assert local.run("--pty", "always", *probe).out == "terminal\n"
    local.run("--pty", "never", *probe, **terminal.streams)
    terminal.wait_for("pipe")


def test_progress_bar_is_live_on_a_terminal(local, terminal):
    script = r"""[ $RANK = 0 ] && exec cat
    for i in $(seq 1000); do printf "\r$i/1000" >&2; done; sleep 600"""
    local.start("-n", "2", "sh", "-c", script, **terminal.streams)
    terminal.wait_for("[1 localhost] 1000/1000")
    assert "\n" not in terminal.seen


def test_background_job_is_not_stopped_by_the_terminal(local, terminal):
    script = f"set -m; {TRUN} sh -c 'echo up; read -r x; echo got $x' & read -r go; fg"
    run = local.spawn("setsid", "-wc", "bash", "-c", script, **terminal.streams)
    terminal.wait_for("up")
    launcher = local.wait_for_status()["launcher"]["pid"]
    assert proc_stat(launcher)[0] != "T"
    terminal.type("go\nhello\n")
    terminal.wait_for("got hello")
    run.expect(0)


def test_closed_stdout_ends_the_job(local):
    for command in (["yes"], ["sh", "-c", "echo once; exec sleep 600"]):
        run = local.start("-n", "2", *command, stdout=subprocess.PIPE)
        run.process.stdout.readline()
        run.process.stdout.close()
        assert run.expect(141).err == ""


def test_stalled_reader_holds_back_neither_failure_nor_memory(local):
    script = (
        "[ $RANK = 0 ] && exec yes; until [ -e fail ]; do sleep 0.05; done; echo why >&2; exit 3"
    )
    run = local.start("-n", "2", "sh", "-c", script, stdout=subprocess.PIPE)
    wait_until(lambda: list(local.jobs.glob("*/*/rank-0.stdout.log")), "output")
    flooder = local.wait_for_status()["ranks"][0]["pid"]
    wait_until(lambda: proc_stat(flooder)[0] == "S", "the flood to be held back")
    local.write("fail", "")
    run.wait_for("exited with status 3").wait_for("[1 localhost] why")
    assert not alive(flooder) and local.status()["state"] == "failed"
    assert memory_mb(run.pid) < 64 or SANITIZED
    shown = run.process.stdout.read()
    run.expect(3)
    (log,) = local.jobs.glob("*/*/rank-0.stdout.log")
    assert shown.replace(b"[0 localhost] ", b"") == log.read_bytes()


def test_timeout_does_not_wait_for_a_stalled_reader(local):
    local.run("--timeout", "500ms", "yes", stdout=subprocess.PIPE, status=124)
