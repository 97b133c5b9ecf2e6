import json

import pytest
from support.gpus import with_gpus
from support.running import THREADS_SANITIZED

FACTORS = {
    "allreduce": 4 / 3,
    "allgather": 2 / 3,
    "reducescatter": 2 / 3,
    "alltoall": 2 / 3,
    "broadcast": 1,
    "reduce": 1,
    "sendrecv": 1,
}


@pytest.mark.parametrize("backend", ["cpu", "nccl"])
def test_every_collective_has_the_formulas_of_nccl_tests(local, backend):
    options = ["-n", "3", "-b", "1K", "-e", "1M", "-f", "32"]
    options += ["--iters", "2", "--root", "2", "--json"]
    options += with_gpus(local.tmp, 3) if backend == "nccl" else []
    for name, factor in FACTORS.items():
        report = local.run("bench", name, *options).json()
        assert (report["collective"], report["backend"], report["world_size"]) == (name, backend, 3)
        first = 1008 if factor == 2 / 3 else 1024
        assert report["results"][0]["bytes"] == first
        for row in report["results"]:
            assert row["wrong"] == 0
            assert row["algbw"] == pytest.approx(row["bytes"] / row["time_us"] / 1000)
            assert row["busbw"] == pytest.approx(row["algbw"] * factor)
    assert local.run("bench", "barrier", *options).json()["results"][0]["time_us"] > 0


def test_every_type_and_operation_is_checked(local):
    options = ["-n", "5", "-b", "100", "-e", "100K", "-f", "1000", "-d", "all", "-o", "all"]
    rows = local.run("bench", "allreduce", *options, "--iters=1", "--json").json()["results"]
    assert len(rows) == 10 * 5 * 2 and not any(row["wrong"] for row in rows)


@pytest.mark.skipif(THREADS_SANITIZED, reason="the sanitizer slows it to 20 MB/s")
def test_without_flags_it_sweeps_two_ranks(local):
    lines = local.run("bench", "allreduce").out.splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert "2 ranks on the cpu back end" in lines[0] and "# Out of bounds values : 0 OK" in lines
    assert [int(row[0]) for row in rows] == [2**power for power in range(3, 27)]
    assert {len(row) for row in rows} == {13}


def test_a_detached_run_leaves_its_report_in_the_logs(local):
    job = local.run("bench", "allreduce", "-e", "64", "--json", "--detach").out.strip()
    assert local.wait_for_status(lambda job: job["state"] == "succeeded")["id"] == job
    report = json.loads(local.run("logs", job, "--show-ranks=0").out.replace("[0 localhost] ", ""))
    assert [row["bytes"] for row in report["results"]] == [8, 16, 32, 64]


def test_one_rank_gets_an_explanation(local):
    assert "bus bandwidth is zero" in local.run("bench", "allreduce", "-n", "1", "-e", "8").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "name a collective"),
        ("allredux", "not one of allreduce"),
        ("allreduce -g 8", "one rank for each GPU"),
        ("allreduce -b 2M -e 1M", "more than -e"),
        ("allreduce -e 9Q", "not a size"),
        ("allreduce -i 0", "limit of 4096 sizes"),
        ("allreduce -b 1T", "lower -e"),
        ("broadcast --root 2", "ranks are 0 to 1"),
        ("allreduce --pairs", "needs --hosts"),
    ],
)
def test_bad_flags(local, arguments, words):
    assert words in local.run("bench", *arguments.split(), status=2).err
