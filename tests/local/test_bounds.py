"""Logs, gathers and replacements of workers do not grow without a bound."""

import os
import re
import resource
import signal
import subprocess

import pytest
from support.running import SANITIZED, memory_mb, parent_of, wait_until

GAP = re.compile(r"trun: --max-log-size leaves out (\d+) bytes here\n")


def numbers(count):
    return "".join(f"{number}\n" for number in range(1, count + 1))


def log_of(local, rank=0):
    return local.jobs / local.status()["id"] / f"attempt-0/rank-{rank}.stdout.log"


@pytest.mark.parametrize("limit", [1024, 100_000, 2**20])
def test_a_limited_log_keeps_its_start_and_its_end(local, limit):
    printed = numbers(300_000)
    assert local.run(f"--max-log-size={limit}", "seq", "300000").out == printed
    saved = log_of(local).read_text()
    start, left_out, end = GAP.split(saved)
    assert printed.startswith(start) and printed.endswith("\n" + end) and start.endswith("\n")
    assert len(start) + int(left_out) + len(end) == len(printed)
    assert min(len(start), len(end)) >= limit / 8 and len(saved) <= limit
    assert local.run("logs", "--tail=1").out.endswith("300000\n")
    kept = set(os.listdir(log_of(local).parent)) - {"samples.json"}
    assert kept == {"rank-0.stdout.log", "ranks.json", "stdout.times"}


def test_a_log_at_its_limit_is_whole(local):
    local.run("--max-log-size=1K", "head", "-c1024", "/dev/zero")
    assert log_of(local).read_bytes() == bytes(1024)


def test_follow_goes_on_through_a_limited_log(local):
    run = local.start("--max-log-size=4K", "cat", stdin=subprocess.PIPE)
    local.wait_for_status()
    follow = local.start("logs", "--follow")
    lines = numbers(4000).splitlines(keepends=True)
    for first in range(0, 4000, 100):
        run.process.stdin.write("".join(lines[first : first + 100]).encode())
        run.process.stdin.flush()
        follow.wait_for(f"{first + 100}\n")
    run.process.stdin.close()
    assert [line.split()[-1] + "\n" for line in follow.expect(0).out.splitlines()] == lines


def test_logs_leave_room_on_their_disk(lab):
    disk = lab.head.mount_small_disk(".local", "8m")
    run = lab.run("-n2", "--prefix=", "sh", "-c", "yes 123456789 | head -c 10000000")
    assert len(run.raw) == 20_000_000 and run.err.count("the logs end here") == 1
    room = os.statvfs(disk)
    assert 0.4 < room.f_bavail / room.f_blocks < 0.6
    assert lab.status()["state"] == "succeeded"


def test_more_logs_than_descriptors_for_them(local):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))

    local.run("-n50", "sh", "-c", "echo a $RANK; trun barrier; echo b", preexec_fn=lower_limit)
    folder = log_of(local).parent
    saved = [(folder / f"rank-{rank}.stdout.log").read_text() for rank in range(50)]
    assert saved == [f"a {rank}\nb\n" for rank in range(50)]


@pytest.mark.skipif(SANITIZED, reason="measures memory")
def test_a_gather_is_refused_before_the_launcher_holds_it(lab):
    code = """import trun, time
try: trun.Worker().gather_object(b"x" * 70_000_000)
except trun.UsageError as error: print("refused:", error); time.sleep(600)"""
    run = lab.start("-H", "node[1-2]:2", "python3", "-c", code).wait_for("refused:", 4)
    assert "256 MiB" in run.out and memory_mb(run.pid) < 60


def test_replacements_of_a_dying_worker_back_off(local):
    code = """import os, threading, time, trun
if "TRUN_WORKER" in os.environ: threading.Timer(0.15, os._exit, [3]).start()
trun.run_pool(driver=lambda pool: time.sleep(600), worker=print)"""
    run = local.start("pool", "-n1", "python3", "-c", code).wait_for("starting another in 800ms")
    assert re.findall(r"starting another in (\w+)", run.err)[:3] == ["200ms", "400ms", "800ms"]


@pytest.mark.skipif(SANITIZED, reason="300 sanitized workers need too much memory")
def test_300_workers_are_replaced_at_once(local):
    def workers():
        return {rank["pid"] for rank in local.status()["ranks"][1:] if rank["state"] == "running"}

    run = local.start("pool", "-v", "-n300", "--tasks=-", "true", stdin=subprocess.PIPE)
    local.wait_for_status()
    old = workers()
    keeper = parent_of(min(old))
    # The orders pile up while first the launcher and then the keeper is held.
    os.kill(run.pid, signal.SIGSTOP)
    for pid in old:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in old), "the exits")
    os.kill(keeper, signal.SIGSTOP)
    os.kill(run.pid, signal.SIGCONT)
    run.wait_for(" again\n", 290)
    os.kill(keeper, signal.SIGCONT)
    wait_until(lambda: len(workers() - old) == 300, "all workers to be back")
