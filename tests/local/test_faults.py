"""Verdicts, restarts, hangs and signals, on one machine."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from support.gpus import PYTHON
from support.running import TORCH_BIN, alive, proc_stat, wait_until

GLOO = """
import atexit, os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
# A traceback keeps the group alive, and its threads could abort Python as it shuts down.
atexit.register(os._exit, 1)
open(f"pid-{{dist.get_rank()}}", "w").write(str(os.getpid()))
def outlive_peers():
    dist.destroy_process_group()
    while any(os.path.exists("/proc/" + open(f"pid-{{rank}}").read()) for rank in (0, 2)):
        time.sleep(0.01)
def misbehave():
    print("pid", os.getpid())
    {}
def train():
    for step in range(10):
        if step == 5 and dist.get_rank() == 1:
            misbehave()
        dist.all_reduce(torch.ones(4))
train()
"""


def verdict_of(run):
    lines = run.err.splitlines()
    count = next((n for n, line in enumerate(reversed(lines)) if line[:5] != "trun:"), len(lines))
    assert count <= 25
    return "\n".join(lines[-count:])


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("raise ValueError('bad batch')", 1, r"in train\n.*in misbehave\n.*ValueError: bad batch"),
        ("outlive_peers(); os._exit(9)", 9, "with status 9"),
        ("os._exit(0)", 1, "exited with status 0 while other ranks still needed it"),
    ],
)
def test_gloo_peers_only_follow(local, fault, status, words):
    local.write("train.py", GLOO.format(fault))
    verdict = verdict_of(local.run("-n", "3", PYTHON, "train.py", status=status))
    assert verdict.startswith("trun: rank 1 on localhost") and re.search(words, verdict, re.S)
    failure = local.status()["failure"]
    assert failure["rank"] == 1
    assert all(line in verdict for line in failure["reason"].splitlines())


def test_a_foreign_sigkill_is_named_with_the_peak_memory(local):
    code = "import os, time; big = b'x' * (200 << 20); print('pid', os.getpid()); time.sleep(600)"
    run = local.start("-n", "2", "python3", "-c", code)
    os.kill(run.pids(2)[1], signal.SIGKILL)
    verdict = verdict_of(run.expect(137))
    assert re.search(r"SIGKILL, which trun did not send; its peak memory was 2\d\d", verdict)
    assert "OOM" not in verdict and "rank 0 stopped" in verdict


def test_the_error_file_wins_over_stderr(local):
    error = {"message": {"message": "x", "extraInfo": {"py_callstack": "KeyError: 'recorded'"}}}
    local.write("error.json", json.dumps(error))
    script = "cp error.json $TORCHELASTIC_ERROR_FILE; echo noise >&2; exit 1"
    assert "KeyError: 'recorded'" in verdict_of(local.run("sh", "-c", script, status=1))


def test_nothing_of_an_attempt_reaches_the_next(local):
    script = """
        [ $TRUN_ATTEMPT = 0 ] || ! kill -0 $(cat stray-$RANK) 2>/dev/null || exit 99
        setsid sh -c 'trap "" TERM; exec sleep 600' & echo $! >stray-$RANK
        echo $TRUN_ATTEMPT $TORCHELASTIC_RESTART_COUNT $MASTER_PORT $TRUN_TOKEN
        trun barrier up
        [ $TRUN_ATTEMPT$RANK != 01 ] || exit 3
        trun barrier attempt-$TRUN_ATTEMPT
    """
    run = local.run("-n", "2", "--max-restarts=5", "--prefix=", "sh", "-c", script)
    first, second = (line.split() for line in sorted(set(run.lines)))
    assert (first[:2], second[:2]) == (["0", "0"], ["1", "1"])
    assert first[2] != second[2] and first[3] != second[3]
    job = local.status()
    assert (job["attempt"], job["failure"], job["restarted_after"]["rank"]) == (1, None, 1)
    for attempt in "01":
        log = local.jobs / job["id"] / f"attempt-{attempt}/rank-1.stdout.log"
        assert log.read_text().split()[::4] == [attempt]


def test_restarts_back_off_and_end(local):
    run = local.run("--max-restarts=3", "sh", "-c", "echo try; exit 3", status=3)
    assert run.out == "try\n" * 4
    assert re.findall(r"restarting(.*) \(", run.err) == ["", " in 250ms", " in 500ms"]
    options = ["--max-restarts=9", "--no-restart-on=1,40-49"]
    run = local.run(*options, "sh", "-c", "echo try; exit $((39 + TRUN_ATTEMPT))", status=40)
    assert run.out == "try\n" * 2


def test_no_restart_follows_a_timeout_or_an_interrupt(local):
    local.run("--max-restarts=1000", "--timeout=1s", "false", status=124)
    run = local.start("--max-restarts=1000", "false").wait_for("restart 4 of")
    run.process.send_signal(signal.SIGINT)
    run.expect(130)


def test_stdin_goes_on_after_a_restart(local):
    script = 'read line; echo "$TRUN_ATTEMPT got $line"; [ $TRUN_ATTEMPT = 1 ] && cat'
    run = local.start("--max-restarts=1", "sh", "-c", script, stdin=subprocess.PIPE)
    os.write(run.process.stdin.fileno(), b"a\n")
    local.wait_for_status(lambda job: job["attempt"] == 1)
    run.process.stdin.write(b"b\n" + b"x" * 3_000_000)
    run.process.stdin.close()
    assert run.expect(0).out == "0 got a\n1 got b\n" + "x" * 3_000_000


@pytest.mark.parametrize("tool", ["py-spy", "gdb", "/proc"])
def test_stacks_set_the_odd_rank_apart(local, tool):
    light = (
        "import time, trun\nw = trun.Worker()\nif w.rank == 1: print('pid 0'); time.sleep(600)\n"
    )
    # gdb takes many seconds to read PyTorch's symbols.
    local.write(
        "train.py", light + "w.barrier()" if tool == "gdb" else GLOO.format("time.sleep(600)")
    )
    tools = local.folder / "tools"
    tools.mkdir()
    if found := shutil.which(tool, path=f"{TORCH_BIN}:/usr/bin"):
        (tools / tool).symlink_to(found)
    wrapper = ("/bin/sh", "-c", f"{PYTHON} train.py; exit")
    local.start("-n", "3", "--no-torch-hook", *wrapper, env={"PATH": str(tools)}).pids(1)

    def grouped():
        report = local.run("stacks").out
        return f"ranks 0,2 on localhost (from {tool})" in report and report

    report = wait_until(grouped, lambda: local.run("stacks").out)
    assert report.startswith(f"rank 1 on localhost (from {tool})")
    assert ("misbehave (train.py" if tool == "py-spy" else "nanosleep") in report.split(
        "ranks 0,2"
    )[0]


def test_a_stall_saves_stacks_and_restarts(local):
    script = "[ $TRUN_ATTEMPT = 2 ] && exit; [ $RANK = 2 ] && exec sleep 600; trun barrier"
    run = local.run(
        "-n", "3", "--stall-timeout=2s", "--max-restarts=1", "sh", "-c", script, status=124
    )
    assert run.err.count("the job counts as stalled at 2s") == run.err.count("the job stalled") == 2
    job = local.status()
    assert (job["failure"]["kind"], job["failure"]["rank"]) == ("timeout", 2)
    assert (local.jobs / job["id"] / "attempt-0/stacks.txt").read_text().startswith("rank 2 on")


def test_slow_progress_is_no_stall(local):
    code = """import os, sys, time, trun
w = trun.Worker()
print("up")
done = bytearray(1)
while not done[0]:
    time.sleep(0.1)
    done[0] = os.path.exists("go")
    if sys.argv[1] == "print": print()
    if sys.argv[1] == "objects": done = w.broadcast_object(done)
    if sys.argv[1] == "buffers": w.allreduce(done)"""
    options = ["-n", "2", "--stall-timeout=3s"]
    steps = ("print", "objects", "buffers")
    runs = [local.start(*options, "python3", "-c", code, step) for step in steps]
    for run in runs:
        run.wait_for("up", 2)
    # A silent job that began later runs into the same limit.
    assert "stall" in local.run(*options, "sleep", "600", status=124).err
    local.write("go", "")
    for run in runs:
        run.expect(0)


def test_time_held_back_by_a_reader_is_no_stall(local):
    options = ["--stall-timeout=1s", "--timeout=3s"]
    run = local.start(*options, "yes", stdout=subprocess.PIPE).expect(124)
    assert "(--timeout)" in run.err and "stall" not in run.err


def test_a_stall_names_the_last_rank_left(local):
    local.run("-n3", "--stall-timeout=2s", "sh", "-c", "[ $RANK != 1 ] || sleep 600", status=124)
    assert local.status()["failure"]["rank"] == 1


def test_stragglers_are_pointed_out(local):
    run = local.start("-n", "3", "--barrier-warn=300ms", "sh", "-c", "[ $RANK != 1 ] || sleep 600")
    run.wait_for("exited 0, but rank")


def test_user_signals_reach_each_rank_once(local):
    code = """import signal
wanted = {signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("up")
print(signal.sigwait(wanted).name)
print(signal.sigwait(wanted).name, len(signal.sigpending()))"""
    run = local.start("-n", "3", "--prefix=", "python3", "-c", code).wait_for("up", 3)
    os.killpg(run.pid, signal.SIGUSR1)
    run.wait_for("SIGUSR1", 3)
    os.killpg(run.pid, signal.SIGUSR2)
    assert run.expect(0).lines == ["SIGUSR1"] * 3 + ["SIGUSR2 0"] * 3 + ["up"] * 3


def test_ctrl_z_pauses_ranks_leases_and_deadlines(local, terminal):
    script = (
        "echo $$ >pid-$RANK; [ $RANK = 0 ] || until [ -e go ]; do sleep 0.05; done; trun barrier"
    )
    local.write("job", f"#!/bin/sh\n{script}\n")
    os.mkfifo(local.folder / "never")
    local.spawn("setsid", "-wc", "bash", "--norc", "-i", **terminal.streams)
    limits = "--host-timeout 2 --grace 0 --barrier-timeout 4 --timeout 4 --stall-timeout 4"
    terminal.type(f"{local.trun} -n 2 --stdin none {limits} ./job\n")
    pids = [rank["pid"] for rank in local.wait_for_status(lambda job: job["waiting"])["ranks"]]
    terminal.type("\x1a")
    terminal.wait_for("Stopped")
    wait_until(lambda: all(proc_stat(pid)[0] in "TD" for pid in pids), "the ranks to stop")
    assert local.status()["suspended"]
    # A job that has the same limits, and began later, runs into them.
    local.run(
        "-n2",
        *limits.split(),
        "sh",
        "-c",
        "[ $RANK = 0 ] && trun barrier; read -r _ <never",
        status=124,
    )
    assert all(alive(pid) for pid in pids)
    local.write("go", "")
    terminal.type("fg; echo status $?\n")
    terminal.wait_for("status 0")


def test_a_job_under_nohup_outlives_its_terminal(local):
    master, slave = os.openpty()
    script = "until [ -e go ]; do echo alive; sleep 0.02; done"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    line = f"trap '' HUP; exec {local.trun} -n 2 sh -c '{script}'"
    run = local.spawn("setsid", "-wc", "sh", "-c", line, **streams)
    local.wait_for_status()
    os.close(slave)
    os.close(master)
    local.write("go", "")
    run.expect(0)


def test_fifty_jobs_leave_nothing(local):
    code = "import os, trun; print('pid', os.getpid()); trun.Worker().allreduce(bytearray(99999))"
    for number in range(50):
        run = local.run(
            "-n", "2", "python3", "-c", f"{code}; os._exit({number % 2})", status=number % 2
        )
        assert not any(alive(pid) for pid in run.pids(2))
    assert not list(local.tmp.iterdir())
