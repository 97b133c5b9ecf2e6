"""The trace of a job: what -v shows, and what events.log keeps."""

import re

from support.running import ROOT

LINE = re.compile(r"\d+\.\d{3}s \S.*")


def steps_of(text):
    """Returns a trace's steps, without their times and without what varies between runs."""
    header, *lines = text.splitlines()
    assert header == "trun events 1" and all(map(LINE.fullmatch, lines))
    return [re.sub(r"job \w+|\d+ cores?|trun [\d.]+", "", line.split(" ", 1)[1]) for line in lines]


def trace_of(local):
    return (local.jobs / local.status()["id"] / "events.log").read_text()


def test_the_trace_of_a_restart_is_like_the_sample(local):
    local.run("--max-restarts=1", "--gpus-per-rank=0", "sh", "-c", "exit $((3 - 3 * TRUN_ATTEMPT))")
    sample = (ROOT / "tests/fixtures/events-v1.log").read_text()
    assert steps_of(trace_of(local)) == steps_of(sample)


def test_verbose_shows_the_trace_and_leaves_stdout_alone(local):
    run = local.run("-v", "echo", "hello")
    assert run.out == "hello\n"
    assert run.err.splitlines() == [f"trun: {line}" for line in trace_of(local).splitlines()[1:]]


def test_the_trace_holds_no_secret(local):
    script = "echo $TRUN_TOKEN; echo $KEY >&2; echo $1 | trun broadcast >/dev/null; exit 1"
    run = local.run("-x", "KEY=variable-s3cret", "sh", "-c", script, "sh", "word-s3cret", status=1)
    trace = trace_of(local)
    assert "rank 0 exited with status 1" in trace
    assert run.out.strip() not in trace and "s3cret" not in trace
