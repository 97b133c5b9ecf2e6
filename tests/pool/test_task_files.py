"""trun pool --tasks."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from support.running import ROOT, alive, wait_until


def rows_of(text):
    return [json.loads(line) for line in text.split("\n") if line]


def start_tasks(machine, tasks, *arguments):
    machine.write("tasks.txt", tasks)
    return machine.start("pool", "--tasks", "tasks.txt", *arguments)


def by_task(run):
    return {row["task"]: row for row in rows_of(run.out)}


def test_each_line_is_one_argument(local):
    lines = ["two words", " padded ", "$(touch owned); '\"\\", "{}", "--help", "*", "é✓", "# 1"]
    messy = "\ufeff" + "\r\n\r\n \t\n".join(lines)
    rows = by_task(start_tasks(local, messy, "printf", "%s|%s", "{}", "<{}{}>").expect(0))
    assert {task: row["stdout"] for task, row in rows.items()} == {
        line: f"{line}|<{line}{line}>" for line in lines
    }
    row = rows["*"]
    assert row["host"] and 0 < row["seconds"] < 60
    assert (row["exit_code"], row["stderr"], row["attempts"], row["version"]) == (0, "", 1, 1)
    assert (
        by_task(start_tasks(local, "last\n", "echo", "a").expect(0))["last"]["stdout"] == "a last\n"
    )

    rows = by_task(start_tasks(local, "a b\nx; touch owned\n", "sh", "-c", "echo {}").expect(1))
    assert rows["a b"]["stdout"] == "a b\n" and "not run" in rows["x; touch owned"]["error"]
    assert not (local.folder / "owned").exists()


def test_failures_retries_and_timeouts(local):
    tasks = {
        "echo out; echo err >&2; exit 3": (3, 1),
        "kill -SEGV $$": (139, 2),
        "test -e flag || { touch flag; kill -KILL $$; }": (0, 2),
        "kill -KILL $PPID": (125, 2),
        "sleep 600 & echo $!; wait": (124, 2),
        "sleep 600 & cat": (0, 1),
        'test -z "$TRUN_POOL$TRUN_TOKEN$RANK" && test -n "$TRUN_WORKER"': (0, 1),
        "head -c 9000000 /dev/zero | tr '\\0' x; printf '\\377end'": (0, 1),
    }
    options = ("-n3", "--retries=1", "--task-timeout=1", "sh", "-c", "{}")
    run = start_tasks(local, "\n".join(tasks), *options).expect(1)
    rows = by_task(run)
    assert {task: (row["exit_code"], row["attempts"]) for task, row in rows.items()} == tasks
    failed, _, _, _, timed_out, _, _, long = (rows[task] for task in tasks)
    assert (failed["stdout"], failed["stderr"]) == ("out\n", "err\n")
    assert not alive(int(timed_out["stdout"]))
    assert long["truncated"] and long["stdout"] == "x" * (8 * 2**20 - 4) + "\ufffdend"
    assert run.err.count("4 of 8 tasks failed") == 1


def test_a_dead_worker_takes_only_its_running_task_with_it(local):
    local.write(
        "job.sh",
        """#!/bin/sh
        test "$1" = last && until test -e seen; do sleep 0.01; done && exit
        sleep 600 &
        echo $! $PPID >"$1.new" && mv "$1.new" "$1"
        test "$1" = finished || wait""",
    )
    run = start_tasks(local, "finished\nrunning\nlast\n", "-n1", "--retries=0", "./job.sh")
    wait_until((local.folder / "running").exists, "the second task")
    left, _ = map(int, (local.folder / "finished").read_text().split())
    child, worker = map(int, (local.folder / "running").read_text().split())
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not alive(child), "the end of the running task's child", timeout=20)
    assert alive(left)
    local.write("seen", "")
    assert [row["exit_code"] for row in rows_of(run.expect(1).out)] == [0, 125, 0]


def test_a_program_under_a_wrapper_has_the_grace_to_save(local):
    local.write(
        "job.sh",
        """#!/bin/sh
        trap 'sleep 1; echo saving; touch saved; exit' TERM
        sleep 600 &
        touch began
        wait""",
    )
    run = start_tasks(local, "./job.sh; true\n", "-n1", "sh", "-c", "{}")
    wait_until((local.folder / "began").exists, "the task")
    run.process.send_signal(signal.SIGINT)
    assert run.expect(130).out == "" and (local.folder / "saved").exists()


def test_stdin_is_served_as_it_comes(local):
    run = local.start("pool", "--tasks", "-", "--recycle-after=1", "echo", stdin=subprocess.PIPE)
    for number in range(8):
        run.process.stdin.write(b"%d\n" % number)
        run.process.stdin.flush()
        run.wait_for(f'"stdout":"{number}\\n"')
    run.process.stdin.write(b"good\nbad\0\n")
    run.process.stdin.close()
    assert "stdin, line 10" in run.expect(2).err
    assert len(rows_of(run.out)) == 9


def test_a_rerun_does_only_what_has_not_succeeded(local):
    local.write(
        "job.sh",
        """#!/bin/sh
        echo "$1" >>ran
        test -e mended && exit
        case $1 in
          fail) exit 1 ;;
          slow) trap 'touch saved; exit 0' TERM INT; touch began; sleep 600 & wait ;;
        esac""",
    )
    tasks = b"a\ncaf\xe9\nfail\nslow\na\ncaf\xe8\n"
    options = ("-n1", "--results", "done.jsonl", "./job.sh")
    results = local.folder / "done.jsonl"
    run = start_tasks(local, tasks, *options)
    wait_until(lambda: (local.folder / "began").exists(), "the slow task")
    wait_until(lambda: results.read_text().count("\n") == 3, "three results")
    assert "another pool is writing" in start_tasks(local, tasks, *options).expect(2).err
    run.process.send_signal(signal.SIGINT)
    assert run.expect(130).out == "" and (local.folder / "saved").exists()

    with results.open("a") as torn:
        torn.write('{"task":"slow","host":"h","exit_code":0,"std')
    local.write("mended", "")
    local.write("ran", "")
    assert "4 left to run" in start_tasks(local, tasks, *options).expect(0).err
    assert "0 left to run" in start_tasks(local, tasks, *options).expect(0).err
    assert (local.folder / "ran").read_bytes() == b"fail\nslow\na\ncaf\xe8\n"
    assert [row["exit_code"] for row in rows_of(results.read_text())] == [0, 0, 1, 0, 0, 0, 0]


def test_results_of_version_1_are_resumed(local):
    results = local.folder / "done.jsonl"
    shutil.copy(ROOT / "tests/fixtures/pool-results-v1.jsonl", results)
    start_tasks(local, b"ok\nfailed\ncaf\xe9\nslow\n", "--results", results, "true").expect(0)
    assert sorted(row["task"] for row in rows_of(results.read_text())[4:]) == ["failed", "slow"]


def test_results_that_cannot_be_written_fail_the_job(local):
    run = start_tasks(local, "a\n", "--results", "/dev/full", "true").expect(125)
    assert "no space left" in run.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--tasks missing true", "cannot read 'missing'"),
        ("--tasks . true", "is a directory"),
        ("--tasks utf16 true", "'utf16', line 1"),
        ("--tasks long true", "'long', line 2: the line is over the limit"),
        ("--tasks good --results good true", "the same file"),
        ("--tasks good --results notes true", "'notes', line 1: 'my notes' is not a result"),
        ("--tasks good --results newer true", "version 2"),
        ("--tasks good {}", "sh -c {}"),
        ("--tasks good --prefix x true", "leave out --prefix"),
        ("--tasks good --max-restarts 1 true", "use --results"),
        ("--tasks good", "no program"),
        ("--results out true", "goes with --tasks"),
        ("--max-rss 500 true", "give a unit"),
    ],
)
def test_bad_input_starts_nothing_and_changes_nothing(local, arguments, words):
    files = {
        "good": b"a\n",
        "utf16": "a\n".encode("utf-16"),
        "long": b"a\n" + b"x" * 200_000,
        "notes": b"my notes",
        "newer": b'{"task":"a","version":2}\n',
    }
    for name, content in files.items():
        local.write(name, content)
    assert words in local.run("pool", *arguments.split(), status=2).err
    assert {path.name: path.read_bytes() for path in local.folder.iterdir()} == files
    assert not local.jobs.exists()


def test_a_missing_program_is_one_error(local):
    assert start_tasks(local, "a\nb\n", "no-such-program").expect(127).out == ""


def test_tasks_spread_over_hosts_that_lack_the_program(lab):
    lab.write("where.py", "import os, sys\nprint(os.environ['TRUN_HOST'], sys.argv[1])\n")
    tasks = [str(number) for number in range(12)]
    run = start_tasks(lab, "\n".join(tasks), "-H", lab.all, "-n2", "where.py", "{}").expect(0)
    rows = rows_of(run.out)
    assert sorted(row["task"] for row in rows) == sorted(tasks)
    assert all(row["stdout"] == f"{row['host']} {row['task']}\n" for row in rows)
    assert {row["host"] for row in rows} == {"node1", "node2"}
    lab.assert_clean()


def test_placeholders_are_those_of_gnu_parallel(local):
    lines = [
        "a/b.c/d.tar.gz",
        "a.b/c",
        "plain",
        "/top.txt",
        "a/b/",
        "a//b.",
        ".hidden",
        "./x y.z",
        "{#}.{/}",
        "/",
    ]
    command = ("printf", "%s|", "{.}", "{/}", "{//}", "{/.}", "<{#}>")
    rows = by_task(start_tasks(local, "\n".join(lines), *command).expect(0))
    theirs = local.spawn("parallel", "--will-cite", "-kq", *command, "::::", "tasks.txt").expect(0)
    assert "".join(rows[line]["stdout"] for line in lines) == theirs.out

    rows = by_task(start_tasks(local, "a\n", "sh", "-c", "echo ${#} $1", "sh").expect(0))
    assert rows["a"]["stdout"] == "1 a\n"
    start_tasks(local, "x; touch owned.txt\n", "sh", "-c", "echo {.}").expect(1)
    assert not (local.folder / "owned").exists()
