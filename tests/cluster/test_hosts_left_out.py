"""Whenever a listed host gets no rank, trun says which and why."""

import pytest
from support.gpus import with_gpus


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-n1"], "node2: not needed for 1 rank\n"),
        (["--exclude=node2"], "node2: left out by --exclude\n"),
        (["--select=name=node1"], "node2: left out by --select name=node1\n"),
    ],
)
def test_by_the_request(local, options, words):
    assert words in local.run("-H", "node[1-2]:1", "--dry-run", "--offline", *options).err


def test_for_too_few_gpus(lab):
    lab.write("hosts.toml", '[[hosts]]\nname = "node1"\n[[hosts]]\nname = "node2"\ngpus = [0]\n')
    run = lab.run("-H", "hosts.toml", *with_gpus(lab.shared, 2), "--gpus-per-rank=2", "true")
    assert "without node2: it has 1 usable GPU of 2, and --gpus-per-rank is 2" in run.err


@pytest.mark.parametrize("fault", ["down", "full disk"])
def test_a_spare_stands_in_at_the_first_start(lab, fault):
    lab.write("demo/data", "x" * 100_000)
    lab.cwd += "/demo"
    if fault == "down":
        lab[1].stop_sshd()
    else:
        lab[1].mount_small_disk(".local", "16k")
    job = ["-H", "node[1-2]:1", "-n1", "--connect-timeout=3", "--sync", "hostname"]
    assert "node1" in lab.run(*job, status=125).err
    run = lab.run("--max-restarts=1", *job)
    assert run.out == "node2\n" and "going on without node1: " in run.err
    assert lab.status()["attempt"] == 0
