"""The NCCL back end's failures, against the stand-ins; and its bindings, against the real NCCL."""

import re
import subprocess
from pathlib import Path

import pytest
from support.gpus import with_gpus
from support.running import BUILD, ROOT, TORCH_BIN

BENCH = ("bench", "allreduce", "-b", "1K", "-e", "1K", "--iters", "2")
WORKER = ("python3", "-c", "import trun; print(trun.Worker('nccl'))")


def test_the_default_follows_the_gpus(local):
    code = "import trun; w = trun.Worker(); print(w.backend, w.device)"
    gpus = [*with_gpus(local.tmp, 2), "--prefix="]
    assert local.run(*gpus, "-n", "2", "python3", "-c", code).lines == ["nccl 0", "nccl 1"]
    assert local.run(*gpus, "-n", "3", "python3", "-c", code).lines == ["cpu 0", "cpu 0", "cpu 1"]


@pytest.mark.parametrize("fault", ["init", "call", "async"])
@pytest.mark.parametrize("blocking", "01")
def test_an_error_in_nccl_aborts_and_names_its_rank(local, fault, blocking):
    options = ["-x", f"STAND_IN_FAULT=1:{fault}", "-x", f"NCCL_COMM_BLOCKING={blocking}"]
    run = local.run(*BENCH, *with_gpus(local.tmp, 2), *options, status=125)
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


GPU_TESTS = ROOT / "tests/gpu"
ON_GPU = f"""
import sys, time, trun
sys.path.append({str(GPU_TESTS)!r})
sys.dont_write_bytecode = True
from driver import *
w = trun.Worker(timeout=30)
use_device(w.device)
stream = new_stream()
"""


def on_gpus(local, code, *options, ranks=2, status=0):
    options = [*with_gpus(local.tmp, ranks), f"-n{ranks}", "--prefix=", *options]
    run = local.run(*options, "python3", "-c", ON_GPU + code, status=status)
    assert "broken rule" not in run.err
    return run


@pytest.mark.parametrize(
    ("gpus", "parts"),
    [
        (1, "check streams killed_peer bench"),
        (2, "conformance"),
        (2, "timeouts beside_nccl"),
    ],
)
def test_the_script_for_real_gpus_passes_on_the_stand_ins(local, gpus, parts):
    options = with_gpus(local.tmp, gpus, beside_torch=True)
    variables = dict(option[6:].split("=", 1) for option in options)
    variables["PATH"] = f"{TORCH_BIN}:{variables['PATH']}"
    variables |= {"LARGE_MIB": "1", "XDG_STATE_HOME": str(local.tmp)}
    command = [GPU_TESTS / "run.sh", BUILD, *parts.split()]
    run = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert run.stdout.endswith("failed: nothing\n"), run.stdout + run.stderr


@pytest.mark.parametrize("cases", ["busy_receiver", "queued graph own_nccl_call killed_peer"])
@pytest.mark.parametrize("blocking", "01")
def test_cases_with_either_kind_of_communicator(local, cases, blocking):
    options = [*with_gpus(local.tmp, 2), "-n2", "-x", f"NCCL_COMM_BLOCKING={blocking}"]
    command = ["python3", "-B", GPU_TESTS / "cases.py", *cases.split()]
    run = local.run(*options, *command, status=137 if "killed" in cases else 0)
    assert f"[0 localhost] passed: {cases}" in run.out


def test_a_worker_that_sees_no_gpu_memory_never_starts_nccl(local):
    code = """import array, trun
with trun.Worker() as w:
    w.barrier()
    w.allreduce(array.array("f", [1]), wait=False)
    w.synchronize()
    maps = open("/proc/self/maps").read()
    print(w.backend, "libcuda" in maps, "libnccl" in maps)"""
    run = local.run(*with_gpus(local.tmp, 2), "-n2", "--prefix=", "python3", "-c", code)
    assert run.lines == ["nccl False False"] * 2


def test_a_missing_nccl_is_named_at_its_first_use(local):
    code = "print('made', flush=True); w.allreduce(Number(1, stream))"
    run = on_gpus(local, code, "-x", "TRUN_NCCL_LIBRARY=/missing", status=1)
    assert run.lines == ["made"] * 2 and "localhost: cannot load TRUN_NCCL_LIBRARY" in run.err


@pytest.mark.parametrize("wait", [True, False])
def test_messages_before_any_collective_need_only_their_ends(local, wait):
    code = f"""
def number(value): return Number(value, stream)
got = [number(-1) for _ in range(4)]
if w.rank == 0: w.send(number(5), 1, wait={wait})
if w.rank == 1: w.recv(got[0], 0, wait={wait})
w.barrier()
w.sendrecv(number(7), w.rank, w.rank, out=got[1], wait={wait})
for out in got[2:]:
    w.sendrecv(number(w.rank), (w.rank + 1) % 3, (w.rank - 1) % 3, out=out, wait={wait})
    w.allreduce(number(1), wait={wait})
w.synchronize()
print(w.rank, *(each.value() for each in got))"""
    run = on_gpus(local, code, ranks=3)
    assert run.lines == ["0 -1 7 2 2", "1 5 7 0 0", "2 -1 7 1 1"]
    assert [run.err.count(f"init of {ranks} ranks") for ranks in (1, 2, 3)] == [3, 6, 3]


@pytest.mark.parametrize("wait", [True, False])
def test_ranks_that_have_finished_are_not_blamed_for_a_stuck_gpu(local, wait):
    code = f"""
w.allreduce(Number(1, stream))
keep_busy(stream, 600 * (w.rank == 2))
w.broadcast(Number(1, stream), timeout=2, wait={wait})
w.synchronize()
time.sleep(600)"""
    run = on_gpus(local, code, ranks=3, status=124)
    assert "for rank 2 on localhost, whose GPU is still busy" in run.err
    assert local.status()["failure"]["rank"] == 2


def test_a_rank_in_synchronize_is_not_absent_from_a_barrier(local):
    code = """
w.allreduce(Number(1, stream))
if w.rank == 1: w.recv(Number(1, stream), 2, wait=False); w.synchronize()
if w.rank == 2: time.sleep(600)
w.barrier(timeout=2)"""
    on_gpus(local, code, ranks=3, status=124)
    assert "waiting for rank 2 on" in local.status()["failure"]["reason"]


@pytest.mark.parametrize("end", ["", "w.close()", "cuda('cuStreamSynchronize', stream)"])
def test_a_queued_call_that_fails_unseen_fails_the_job(local, end):
    code = f"""
w.allreduce(Number(1, stream))
if w.rank == 0: w.allreduce(Number(1, stream), wait=False); {end}"""
    run = on_gpus(local, code, status=1)
    assert "no synchronize() followed it" in run.err and local.status()["failure"]["rank"] == 1


@pytest.mark.parametrize("wait", [True, False])
def test_an_exit_without_close_loses_no_data(local, wait):
    code = f"""
got = Number(7 * (1 - w.rank), stream)
if w.rank == 0:
    keep_busy(stream, 0.3)
    w.send(got, 1, wait={wait})
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(w))
else:
    w.recv(got, 0, wait={wait})
    w.synchronize()
    print(got.value())"""
    assert on_gpus(local, code, "-x", "STAND_IN_FAULT=0:slow-proxy").lines == ["7"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("use_device(0); a = Number(1, stream)", "is on GPU 0, but this rank's is GPU 1"),
        ("a = Number(1, stream); a.__cuda_array_interface__['mask'] = a", "has a mask"),
    ],
)
def test_arrays_that_nccl_cannot_take_are_refused(local, code, words):
    assert words in on_gpus(local, f"{code}; w.allreduce(a)", status=1).err


def test_an_ending_that_blocks_hides_no_traceback(local):
    code = """
with w:
    w.allreduce(Number(1, stream))
    if w.rank: w.allreduce(Number(1, stream), wait=False); raise ValueError("mine")
    time.sleep(600)"""
    run = on_gpus(local, code, "-x", "STAND_IN_FAULT=1:stuck-end", status=1)
    assert "trun:   ValueError: mine" in run.err


def test_an_abort_that_blocks_hides_no_timeout(local):
    code = """
w.allreduce(Number(1, stream))
keep_busy(stream, 600 * w.rank)
try: w.allreduce(Number(1, stream), timeout=1)
except trun.TimeoutError: print("timed out")"""
    assert on_gpus(local, code, "-x", "STAND_IN_FAULT=0:stuck-end").lines == ["timed out"] * 2


def test_pythons_own_nccl_comes_before_the_systems(local):
    gpus = with_gpus(local.tmp, 1)
    own = local.write("nvidia/nccl/lib/libnccl.so.2", (BUILD / "tests/libnccl.so.2").read_bytes())
    code = "import trun; w = trun.Worker('nccl'); print(open('/proc/self/maps').read())"
    maps = local.run(*gpus, "-x", f"PYTHONPATH={local.folder}", "python3", "-c", code).out
    assert set(re.findall(r"\S*libnccl\S*", maps)) == {str(own)}
