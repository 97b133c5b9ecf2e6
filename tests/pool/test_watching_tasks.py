"""What can be seen of the tasks of trun pool --tasks while they run, and afterwards."""

import json

from pool.test_task_files import by_task, start_tasks
from support.running import wait_until

PROGRAM = """
import os, sys, time
name = sys.argv[1]
print("out of", name, flush=True)
print("err of", name, file=sys.stderr, flush=True)
if name == "raises":
    raise ValueError("no such seed")
while name == "hangs" and not os.path.exists("go"):
    time.sleep(0.01)
print("unfinished", end="")
"""


def test_a_task_is_followed_live_and_its_stack_is_read(local):
    local.write("job.py", PROGRAM)
    run = start_tasks(local, "quick\n\nraises\nhangs\n", "-n2", "python3", "job.py")
    local.wait_for_status(
        lambda job: any("task 3" in rank.get("last_line", "") for rank in job["ranks"])
    )
    follower = local.start("logs", "--task", "3", "-f").wait_for("err of hangs")
    assert follower.out == "out of hangs\n" and "task 3 began on" in follower.err
    assert "has not begun" in local.run("logs", "--task", "4", status=2).err

    stacks = wait_until(
        lambda: "nanosleep" in (out := local.run("stacks").out) and out or "job.py" in out and out,
        "the task's stack",
    )
    assert "serve_tasks" not in stacks
    local.write("go", "")
    assert follower.expect(0).out == "out of hangs\nunfinished"
    assert "task 3 ended with status 0" in follower.err
    assert "ValueError: no such seed" in run.expect(1).err
    assert {task: row["number"] for task, row in by_task(run).items()} == {
        "quick": 1,
        "raises": 2,
        "hangs": 3,
    }
    assert local.run("logs").out == run.out
    assert "ValueError: no such seed" in local.run("logs", "--task", "2").err
    assert "ran no task 4" in local.run("logs", "--task", "4", status=2).err


def test_a_task_keeps_its_number_when_others_are_skipped(local):
    command = (
        "--results",
        "r.jsonl",
        "sh",
        "-c",
        "echo $2; test $1 != c -o -e again",
        "sh",
        "{}",
        "{#}",
    )
    start_tasks(local, "a\nb\nc\nd\n", *command).expect(1)
    local.write("again", "")
    start_tasks(local, "a\nb\nc\nd\n", *command).expect(0)
    last = json.loads((local.folder / "r.jsonl").read_text().splitlines()[-1])
    assert (last["task"], last["number"], last["stdout"]) == ("c", 3, "3\n")
    assert local.run("logs", "--task", "3").out == "3\n"


def test_a_task_cannot_write_into_the_log_of_another(local):
    start_tasks(local, "task 2 out: forged\nsecond\n", "-n1", "printf", "\\n%s\\n").expect(0)
    assert local.run("logs", "--task", "2").out == "\nsecond\n"


def test_other_jobs_have_no_tasks(local):
    local.run("true")
    assert "trun pool --tasks" in local.run("logs", "--task", "1", status=2).err
