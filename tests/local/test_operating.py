"""Detaching, logs, stop, clean, and what the screens show."""

import contextlib
import json
import re
import signal
import subprocess

import pytest
from support.gpus import PYTHON
from support.running import ROOT, alive, proc_stat, wait_until
from support.screen import Screen

WAIT = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def screen(local):
    with contextlib.closing(Screen(local)) as opened:
        yield opened


@pytest.fixture
def detach(local):
    jobs = []

    def start(*arguments):
        run = local.start("--detach", *arguments, stdout=subprocess.PIPE)
        jobs.append(run.process.stdout.read().decode().strip())  # Ends only if nothing holds it.
        run.expect(0)
        return jobs[-1]

    yield start
    for job in jobs:
        local.start("stop", job).process.wait()


def test_a_detached_job_is_followed_through_a_restart(local, detach):
    script = f"test -t 1 && echo a$TRUN_ATTEMPT; echo oh >&2; {WAIT}; "
    script += "trun barrier; [ $TRUN_ATTEMPT = 1 ]"
    job = detach("-n", "2", "--max-restarts=1", "sh", "-c", script)
    assert local.status(job)["state"] == "running"
    follow = local.start("logs", job[:6], "--follow").wait_for("a0", 2)
    local.write("go", "")
    assert follow.expect(0).lines == [f"[{r} localhost] a{a}" for r in "01" for a in "01"]
    old = local.run("logs", "--attempt", "0", "--show-ranks", "1")
    assert (old.out, old.err) == ("[1 localhost] a0\n", "[1 localhost] oh\n")
    assert "restarting" in (local.jobs / job / "launcher.log").read_text()
    assert "its latest is 1" in local.run("logs", "--attempt", "2", status=2).err


def test_detach_reports_a_failed_start(local):
    run = local.run("--detach", "./absent", status=127)
    assert run.out == "" and "cannot find the program" in run.err


@pytest.mark.parametrize(("lines", "first"), [(0, 50001), (3, 49998), (30000, 20001), (99999, 1)])
def test_tail(local, lines, first):
    local.run("seq", "50000")
    assert local.run("logs", "--tail", str(lines)).out.split() == list(
        map(str, range(first, 50001))
    )


def test_stop_reaches_only_its_job(local, detach):
    first, second = (detach("--name", "twin", "sleep", "600") for _ in range(2))
    refusal = local.run("stop", "twin", status=2).err
    assert first in refusal and second in refusal
    pid = local.status(first)["ranks"][0]["pid"]
    local.run("stop", first)
    assert not alive(pid) and local.status(first)["exit_code"] == 143
    # A dead launcher's record, whose pid now belongs to the second job's.
    record = local.jobs / first / "job.json"
    stale = {"state": "running", "launcher": local.status(second)["launcher"]}
    record.write_text(json.dumps({**json.loads(record.read_text()), **stale}))
    assert "already ended (lost)" in local.run("stop", first).err
    assert local.status(second)["state"] == "running"


def test_stop_ends_a_suspended_job(local):
    run = local.start("sleep", "600")
    local.wait_for_status()
    run.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: proc_stat(run.pid)[0] == "T", "the launcher to stop")
    local.run("stop", "last")
    run.expect(143)


def test_clean_spares_new_running_and_unreadable_records(local, detach):
    local.run("true")
    running = detach("sleep", "600")
    (local.jobs / "future").mkdir()
    (local.jobs / "future/job.json").write_text('{"version": 99}')
    assert "Removed 0" in local.run("clean").out
    assert "future" in local.run("clean", "--older-than", "0").err
    assert {path.name for path in local.jobs.iterdir()} == {running, "future"}


def test_status_shows_use_last_lines_and_who_waits(local):
    code = """import os, trun
w = trun.Worker("cpu")
print("\\x1b[2J\\x1b]0;x\\x07step", w.rank, "z" * 300)
big = b"x" * (w.rank * 300 << 20)
while w.rank == 1: pass
w.barrier("eval")"""
    gpus = {"PATH": f"{ROOT}/tests/stand_ins:/usr/bin", "STAND_IN_GPUS": "2", "STAND_IN_BUSY": "1"}
    local.start("-n", "2", "python3", "-c", code, env=gpus)
    row = r"\n1 +localhost +\d+ +awaited +[1-9]\d*% +3\d\dM +97% 40.0G +\d+s +.*step 1"
    table = wait_until(lambda: re.search(row, out := local.run("status").out) and out, local.status)
    assert "\x1b" not in table and "\x07" not in table and "barrier 'eval' has waited" in table
    assert max(map(len, table[table.index("RANK  HOST") :].splitlines())) <= 80


def test_a_large_job_shows_its_odd_rank_first(local):
    script = "echo up; [ $RANK = 77 ] && exec sleep 600; exec trun barrier"
    local.start("-n", "100", "sh", "-c", script)
    local.wait_for_status(lambda job: job["waiting"] and job["waiting"]["missing"] == [77])
    table = local.run("status", "last").out
    assert "100 ranks: 1 awaited, 99 waiting" in table and len(table.splitlines()) < 24
    assert re.search(r"LAST LINE\n77 ", table)
    assert {rank["last_line"] for rank in local.status()["ranks"]} == {"up"}


def test_watch_refreshes_until_the_end(local, screen):
    local.start("sh", "-c", f"echo first; {WAIT}; echo second")
    local.wait_for_status()
    screen.type("trun status last --watch; echo back $?")
    screen.wait_for("running", "first")
    local.write("go", "")
    assert screen.wait_for("succeeded", "back 0").count("LAST LINE") == 1


def test_tqdm_bars_of_several_ranks_stay_legible(local, screen):
    code = """import os, time, tqdm
def pause(name):
    while not os.path.exists(name): time.sleep(0.02)
for epoch in tqdm.trange(2, desc="epoch", mininterval=0):
    for step in tqdm.trange(50, desc="step", leave=False, mininterval=0, miniters=1):
        if step == 10: tqdm.tqdm.write(f"note {epoch}")
        if (epoch, step) == (1, 30): pause("go")
"""
    local.write("bars.py", code)
    screen.type(f"trun -n 3 {PYTHON} bars.py; echo back $?")
    text = screen.wait_for(*(f"[{rank} localhost] step:  60%" for rank in range(3)))
    assert [text.count(piece) for piece in ("step:", "epoch:", "note 0", "note 1")] == [3] * 4
    assert re.search(r"\x1b\[3\dm\[0 localhost\]", screen.text("-e"))
    local.write("go", "")
    assert screen.wait_for("back 0").count("epoch: 100%") == 3


def test_following_logs_draws_unfinished_bars_behind_their_prefixes(local, terminal):
    script = r"printf '\r 10%%|#\r 20%%|##' >&2; until [ -e go ]; do sleep 0.05; done"
    local.run("-n2", "--detach", "sh", "-c", script)
    run = local.start("logs", "-f", env={"TERM": "xterm", "NO_COLOR": "1"}, **terminal.streams)
    terminal.wait_for("[1 localhost]  20%|##")
    local.write("go", "")
    run.expect(0)


def test_the_list_of_jobs_fits_80_columns(local):
    local.run("echo", "x" * 100)
    assert max(map(len, local.run("status").out.splitlines())) == 80


def test_checkpoints_after_the_program_get_a_note(local):
    assert "trun keeps no checkpoints" in local.run("echo", "--checkpoints", "out").err


def test_no_color_is_honoured(local, terminal):
    local.run("-n", "2", "echo", "hi", env={"TERM": "xterm", "NO_COLOR": "1"}, **terminal.streams)
    terminal.wait_for("[1 localhost] hi")
    assert "[3" not in terminal.seen


def test_fold_merges_equal_lines_and_keeps_each_ranks_order(local):
    script = (
        "trun barrier; echo same; echo rank $RANK; echo half $((RANK / 4)); echo same; echo same"
    )
    lines = local.run("-n", "8", "--fold", "sh", "-c", script).out.splitlines()
    assert lines.count("[0-7] same") == 3 and len(lines) == 13
    assert lines.index("[5 localhost] rank 5") < lines.index("[4-7] half 1") < 11
