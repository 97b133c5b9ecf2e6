"""The NCCL back end's failures, against the stand-ins; and its bindings, against the real NCCL."""

import re
from pathlib import Path

import pytest
from support.gpus import with_gpus
from support.running import BUILD

BENCH = ("bench", "allreduce", "-b", "1K", "-e", "1K", "--iters", "2")
WORKER = ("python3", "-c", "import trun; print(trun.Worker('nccl'))")


def test_the_default_follows_the_gpus(local):
    code = "import trun; w = trun.Worker(); print(w.backend, w.device)"
    gpus = [*with_gpus(local.tmp, 2), "--prefix="]
    assert local.run(*gpus, "-n", "2", "python3", "-c", code).lines == ["nccl 0", "nccl 1"]
    assert local.run(*gpus, "-n", "3", "python3", "-c", code).lines == ["cpu 0", "cpu 0", "cpu 1"]


@pytest.mark.parametrize("fault", ["init", "call", "async"])
def test_an_error_in_nccl_aborts_and_names_its_rank(local, fault):
    run = local.run(*BENCH, *with_gpus(local.tmp, 2), "-x", f"STAND_IN_FAULT=1:{fault}", status=125)
    assert "rank 1 on localhost: NCCL failed: an injected error: its details" in run.err
    assert "stand-in: aborted" in run.err and "broken rule" not in run.err


@pytest.mark.parametrize("fault", ["init-hang", "hang"])
def test_a_hang_in_nccl_meets_its_deadline(local, fault):
    options = [*with_gpus(local.tmp, 2), "-x", f"STAND_IN_FAULT=1:{fault}", "--barrier-timeout=2s"]
    run = local.run(*BENCH, *options, status=124)
    assert "timed out after 2s" in run.err and "broken rule" not in run.err


def test_a_wrong_result_fails_the_benchmark(local):
    run = local.run(*BENCH, *with_gpus(local.tmp, 2), "-x", "STAND_IN_FAULT=1:wrong", status=1)
    assert "FAILED" in run.out and "came out wrong" in run.err


def test_three_ranks_on_two_gpus_are_refused(local):
    gpus = [*with_gpus(local.tmp, 2), "-n", "3"]
    for run in (local.run(*BENCH, *gpus, status=2), local.run(*gpus, *WORKER, status=1)):
        assert "ranks 0 and 2 on localhost share a GPU" in run.err and "--backend cpu" in run.err


def test_nccl_never_falls_back(local):
    run = local.run(*BENCH, "--backend", "nccl", status=125)
    assert re.search("localhost: (no NVIDIA driver|no GPU|this trun was built without)", run.err)
    gpus = [*with_gpus(local.tmp, 2, ["libcuda.so.1"]), "-x", "TRUN_NCCL_LIBRARY=/missing"]
    run = local.run(*BENCH, *gpus, status=125)
    assert "localhost: cannot load TRUN_NCCL_LIBRARY" in run.err and "--backend cpu" in run.err
    assert local.run(*BENCH, *gpus, "--backend", "cpu", "--json").json()["backend"] == "cpu"


def test_every_function_is_in_the_real_nccl(local):
    with_gpus(local.tmp, 1)
    headers = re.search("NCCL_HEADERS:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    real = next(Path(headers).parent.glob("lib*/**/libnccl.so.2"))
    run = local.run("-x", f"TRUN_NCCL_LIBRARY={real}", "--gpus-per-rank=0", *WORKER, status=1)
    assert "no GPU is visible" in run.err  # The same report would name a library that failed.
    assert "cannot load" not in run.err and "lacks" not in run.err
    libm = local.run("-x", "TRUN_NCCL_LIBRARY=libm.so.6", *WORKER, status=1)
    assert "it lacks ncclGetErrorString" in libm.err
