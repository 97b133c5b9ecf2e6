"""The released keys of every JSON output, with their types and meanings."""

import json

from compatibility.hosts import local_hosts
from compatibility.shapes import NUMBER, assert_fits
from support.running import wait_until

SUMMARY = {"id": str, "command": list, "started": NUMBER, "world_size": int, "host_count": 1}
JOB = {
    **SUMMARY,
    "name": None,
    "updated": NUMBER,
    "folder": str,
    "launcher": {"host": str, "pid": int},
    "attempt": 0,
    "waiting": None,
    "failure": None,
    "restarted_after": None,
    "suspended": False,
}
TIMES = {"time_us": NUMBER, "algbw": NUMBER, "busbw": NUMBER, "wrong": 0}


def rank(number, state, exit_code, **more):
    return dict(rank=number, host=str, pid=int, state=state, exit_code=exit_code, **more)


def test_plans(local):
    local.write("hosts.toml", 'hosts = [{ name = "a", gpus = [2, 3] }, { name = "b" }]')
    rows = [(0, "a", 0, 0, [2]), (1, "a", 1, 0, [3]), (2, "b", 0, 1, [])]
    ranks = [dict(zip(("rank", "host", "local_rank", "node_rank", "gpus"), row)) for row in rows]
    for command in ("run", "pool"):
        plan = local.run(command, "-H", "hosts.toml", "--dry-run", "--offline", "--json").json()
        assert_fits(plan, {"world_size": 3, "ranks": ranks}, command)
        plan = local.run(command, *local_hosts(local, "a", gpus=1), "--dry-run", "--json").json()
        assert_fits(plan, {"world_size": 1, "ranks": [{**ranks[0], "gpus": [0]}]}, command)


def test_list_of_jobs(local):
    assert_fits(local.run("status", "--json").json(), {"jobs": []})
    local.run("--name", "first", "true")
    local.run("-n2", "false", status=1)
    jobs = [
        {**SUMMARY, "name": None, "state": "failed", "exit_code": 1, "world_size": 2},
        {**SUMMARY, "name": "first", "state": "succeeded", "exit_code": 0, "command": ["true"]},
    ]
    assert_fits(local.run("status", "--json").json(), {"jobs": jobs})


def test_running_job(local):
    script = "echo hello; [ $RANK = 1 ] && exec sleep 600; trun barrier step"
    hosts = [*local_hosts(local, "a", gpus=2), "--workdir", local.folder]
    run = local.start(*hosts, "sh", "-c", script).wait_for("hello", 2)
    job = local.wait_for_status(
        lambda job: (
            job["waiting"] and all(each.get("gpu_percent") is not None for each in job["ranks"])
        )
    )
    usage = dict.fromkeys(["cpu_percent", "memory_bytes", "gpu_percent", "gpu_memory_bytes"], int)
    output = {"last_line": "hello", "last_line_seconds": NUMBER}
    expected = {
        **JOB,
        "state": "running",
        "exit_code": None,
        "launcher": {"host": str, "pid": run.pid},
        "waiting": {"name": "step", "description": str, "seconds": NUMBER, "missing": [1]},
        "ranks": [rank(number, "running", None, **usage, **output) for number in range(2)],
    }
    assert_fits(job, expected)


def test_job_that_failed_after_a_restart_and_its_files(local):
    script = "[ $RANK = 0 ] && exec sleep 600; echo out; echo err >&2; exit $((3 + TRUN_ATTEMPT))"
    local.run("-n2", "--max-restarts=1", "sh", "-c", script, status=4)
    failure = {"kind": "rank", "rank": 1, "host": "localhost", "reason": str}
    job = {**JOB, "state": "failed", "exit_code": 4, "attempt": 1}
    job.update(failure=failure, restarted_after=failure)
    ranks = [rank(0, "stopped", 143), rank(1, "failed", 4)]
    assert_fits(local.status(), {**job, "ranks": ranks})

    record = local.jobs / local.status()["id"]
    assert_fits(json.loads((record / "job.json").read_text()), {**job, "version": int})
    stored = json.loads((record / "attempt-1/ranks.json").read_text())
    assert_fits(stored, {"version": int, "ranks": ranks, "failure": failure})
    assert (record / "attempt-0/rank-1.stdout.log").read_text() == "out\n"
    assert (record / "attempt-1/rank-1.stderr.log").read_text() == "err\n"


def test_other_kinds_of_failure(local):
    local.run("--timeout=50ms", "sleep", "600", status=124)
    assert_fits(local.status()["failure"], {"kind": "timeout", "rank": None, "host": None})
    local.run("-H", "a", "--via-exec", "false {host}", "true", status=125)
    assert_fits(local.status()["failure"], {"kind": "host", "rank": None, "host": "a"})
    local.run("./missing", status=127)
    assert_fits(local.status()["failure"], {"kind": "usage", "reason": str})
    run = local.start("sh", "-c", "echo up; exec sleep 600").wait_for("up\n")
    local.run("stop", "last")
    run.expect(143)
    assert_fits(local.status(), {"state": "stopped", "failure": {"kind": "interrupted"}})


def test_job_whose_launcher_was_killed(local):
    run = local.start("sleep", "600")
    local.wait_for_status()
    run.process.kill()
    job = local.wait_for_status(lambda job: job["state"] != "running")
    assert_fits(job, {"state": "lost", "exit_code": None, "ranks": [{"state": "lost"}]})


def test_detached_job_prints_its_id(local):
    job = local.run("--detach", "true").out.strip()
    wait_until(lambda: local.status(job)["state"] == "succeeded", "the job's end")
    assert local.status()["id"] == job and (local.jobs / job / "launcher.log").exists()


def test_results_and_status_of_a_pool(local):
    tasks = b"echo out; echo err >&2\nexit 3\nkill -KILL $$\n: caf\xe9\n"
    local.write("tasks", tasks + b"head -c 9000000 /dev/zero | tr -c a a\n")
    run = local.run("pool", "-n1", "--retries=1", "--tasks=tasks", "sh", "-c", "{}", status=1)
    rows = sorted(map(json.loads, run.lines), key=lambda row: row["task"])
    row = {"task": str, "host": "localhost", "exit_code": 0, "stdout": str, "stderr": str}
    row.update(seconds=NUMBER, attempts=1, version=int)
    expected = [
        {**row, "task": ": caf\ufffd", "task_hex": b": caf\xe9".hex()},
        {**row, "stdout": "out\n", "stderr": "err\n"},
        {**row, "task": "exit 3", "exit_code": 3},
        {**row, "truncated": True},
        {**row, "exit_code": 137, "attempts": 2, "error": str},
    ]
    assert_fits(rows, expected)
    counts = {"succeeded": 3, "failed": 2, "running": 0, "total": 5}
    assert_fits(local.status(), {**SUMMARY, "state": "failed", "exit_code": 1, "tasks": counts})


def test_bench(local):
    report = local.run("bench", "allreduce", "-b8", "-e16", "--iters=1", "--json").json()
    row = {**TIMES, "type": "float", "op": "sum", "in_place": TIMES}
    results = [{**row, "bytes": 8, "count": 2}, {**row, "bytes": 16, "count": 4}]
    assert_fits(
        report, {"collective": "allreduce", "backend": "cpu", "world_size": 2, "results": results}
    )


def test_bench_of_pairs(local):
    hosts = local_hosts(local, "a,b")
    report = local.run("bench", "--pairs", *hosts, "-e1K", "--iters=1", "--json").json()
    pairs = [{"from": "a", "to": "b", "algbw": NUMBER}, {"from": "b", "to": "a", "algbw": NUMBER}]
    expected = {"collective": str, "backend": "cpu", "world_size": 2, "results": [], "wrong": 0}
    assert_fits(report, {**expected, "pairs": pairs, "slow_hosts": list})


def test_check(local):
    report = local.run("check", *local_hosts(local, "a", gpus=1), "--json").json()
    text, limit = (str, type(None)), (int, type(None))
    host = {
        "host": "a",
        "reached": True,
        "gpus": [{"index": 0, "model": str, "used_bytes": 0, "total_bytes": 80 << 30, "users": []}],
        **dict.fromkeys(["user", "cpu", "driver", "address", "interface"], str),
        **dict.fromkeys(["nccl", "python"], text),
        **dict.fromkeys(["cores", "disk_bytes", "shm_bytes"], int),
        **dict.fromkeys(["open_files", "processes", "locked_bytes"], limit),
        "skew_seconds": NUMBER,
    }
    assert_fits(report, {"ok": True, "hosts": [host], "findings": list})

    report = local.run("check", "-Ha", "--via-exec", "false {host}", "--json", status=125).json()
    findings = [{"severity": "error", "hosts": ["a"], "text": str, "remedy": str}]
    assert_fits(
        report, {"ok": False, "hosts": [{"host": "a", "reached": False}], "findings": findings}
    )
