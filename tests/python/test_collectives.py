"""The worker library on one machine, through its Python package."""

import signal
import textwrap

import pytest
from support.gpus import PYTHON, with_gpus
from support.running import PACKAGE, ROOT, THREADS_SANITIZED, wait_until

CONFORMANCE = str(ROOT / "tests/python/conformance.py")
PRELUDE = "import array, os, signal, sys, time, trun\nw = trun.Worker()\n"
PRELUDE += "data = array.array('f', [1] * 100000)\n"


def start(local, ranks, body, *options, python="python3"):
    script = local.write("rank.py", PRELUDE + textwrap.dedent(body))
    return local.start("-n", str(ranks), *options, python, script)


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_cpu_back_end_conforms(local, ranks):
    assert local.run("-n", str(ranks), PYTHON, CONFORMANCE, "cpu").out.count("conforms") == ranks


@pytest.mark.parametrize("ranks", [1, 3])
def test_nccl_back_end_conforms(local, ranks):
    gpus = with_gpus(local.tmp, ranks, beside_torch=True)
    run = local.run(*gpus, "-n", str(ranks), PYTHON, CONFORMANCE, "nccl")
    assert run.out.count("conforms") == run.err.count("stand-in: destroyed") == ranks


def test_tensors_and_rounding_match_pytorch(local):
    body = """
        import torch
        for kind in (torch.float16, torch.bfloat16):
            every = torch.arange(-32768, 32768, dtype=torch.int16).view(kind)
            other = every[torch.randperm(65536, generator=torch.Generator().manual_seed(1))]
            for op, plain in dict(sum=torch.add, prod=torch.mul, max=torch.maximum).items():
                found = w.allreduce((other if w.rank else every).clone(), op)
                wanted = plain(every, other)
                torch.testing.assert_close(found, wanted, rtol=0, atol=0, equal_nan=True)
        assert w.allgather(torch.tensor([w.rank == 1])).tolist() == [[False], [True]]
        print("equal")
    """
    assert start(local, 2, body, python=PYTHON).expect(0).out.count("equal") == 2


@pytest.mark.skipif(THREADS_SANITIZED, reason="the sanitizer's own memory counts too")
def test_a_buffer_over_2_gib_needs_no_more_memory_than_itself(local):
    body = """
        import numpy as np, resource
        big = np.full(2**31 + 4099, w.rank + 1, "uint8")
        w.allreduce(big)
        assert big.min() == big.max() == 3
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    """
    run = start(local, 2, body, "--prefix=", python=PYTHON).expect(0)
    assert all(int(peak) < 2048 + 150 for peak in run.lines)


def test_misuse_is_refused_and_costs_nothing(local):
    body = """
        import copy, pickle, numpy as np
        frozen = np.ones(4)
        frozen.flags.writeable = False
        for call, words in [
            (lambda: w.allreduce(np.ones((4, 4))[:, 1]), "strided"),
            (lambda: w.allreduce(frozen), "read-only"),
            (lambda: w.allreduce([1.0]), "not a buffer"),
            (lambda: w.broadcast(np.zeros(2, "f4,O")), "holds Python objects"),
            (lambda: w.allreduce(np.ones(4, "int16")), "cannot reduce int16"),
            (lambda: w.allreduce(data, "mean"), "not one of sum"),
            (lambda: w.broadcast(data, root=2**32), "ranks are 0 to 1"),
            (lambda: w.alltoall(np.ones(3)), "do not divide"),
            (lambda: w.send(data, w.rank), "itself"),
            (lambda: w.barrier(timeout=-1), "timeout"),
            (lambda: copy.copy(w), "cannot be copied"),
            (lambda: pickle.dumps(w), "cannot be copied"),
        ]:
            try:
                call()
                sys.exit("accepted: " + words)
            except (trun.UsageError, TypeError) as error:
                assert words in str(error), error
        assert w.allgather(frozen).sum() == 8
        w.close()
        w.close()
        w.barrier()
    """
    assert "UsageError: this Worker is closed" in start(local, 2, body, python=PYTHON).expect(1).err


def test_outside_a_job_a_worker_is_alone(local):
    code = "import trun; w = trun.Worker(); print(w, w.allgather_object(7), w.device)"
    run = local.spawn("python3", "-B", "-c", code, env=PACKAGE).expect(0)
    assert run.out == "<trun.Worker rank=0 world_size=1 backend='cpu'> [7] None\n"


@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.parametrize("call", ["w.allreduce(data)", "w.barrier('loaded')"])
def test_an_absent_rank_is_named_everywhere(local, absent, call):
    body = f"""
        if w.rank == {absent}:
            print("still loading")
            signal.pause()
        try:
            {call}
        except trun.TimeoutError as error:
            print("missing", error.missing_ranks)
            raise
    """
    run = start(local, 4, body, "--barrier-warn=500ms", "--barrier-timeout=4s")
    local.wait_for_status(lambda job: job["waiting"] and job["waiting"]["missing"] == [absent])
    run.expect(124)
    assert f"rank {absent} on localhost last printed: still loading" in run.err
    assert f"missing [{absent}]" in run.out
    assert local.status()["failure"]["rank"] == absent


@pytest.mark.parametrize("leave", ["sys.exit()", "os._exit(0)", "w.close(); signal.pause()"])
def test_a_rank_that_leaves_early_fails_the_next_collective(local, leave):
    body = f"""
        for step in range(9 if w.rank == 3 else 10):
            w.allreduce(data)
        {leave}
    """
    run = start(local, 4, body).expect(1)
    assert "trun.PeerError: allreduce (sum) of 100000 float32 cannot finish: rank 3 on" in run.err
    assert local.status()["failure"]["rank"] == 3


def test_a_killed_peer_raises_and_is_blamed(local):
    body = """
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        w.barrier()
        if w.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        w.allreduce(data)
    """
    assert "trun.PeerError" in start(local, 3, body).expect(137).err
    assert local.status()["failure"]["rank"] == 1


@pytest.mark.parametrize(
    ("first", "second", "sides"),
    [
        ("w.barrier()", "w.allreduce(data)", ["called barrier", "called allreduce"]),
        ("w.recv(data, 1)", "w.recv(data, 0)", ["from rank 0", "from rank 1"]),
        ("w.send(data[:5], 1); w.barrier()", "w.recv(data, 0)", ["send of 5", "recv of 100000"]),
    ],
)
def test_ranks_in_different_calls_do_not_hang(local, first, second, sides):
    run = start(local, 2, f"if w.rank == 0: {first}\nelse: {second}").expect(1)
    assert "trun.MismatchError" in run.err
    assert all(side in local.status()["failure"]["reason"] for side in sides)


def test_a_fork_does_not_disturb_its_parent(local):
    body = """
        for leave in (sys.exit, w.close, w.barrier):
            if os.fork() == 0:
                leave()
                sys.exit()
            os.wait()
            w.barrier()
            w.allreduce(data)
        print(data[0])
    """
    run = start(local, 2, body, "--prefix=").expect(0)
    assert run.lines == ["8.0", "8.0"] and "not to a fork" in run.err


@pytest.mark.parametrize("call", ["w.allreduce(data)", "w.barrier()"])
def test_a_wait_lets_threads_run_and_answers_ctrl_c(local, call):
    body = f"""
        import threading
        def tick():
            while not os.path.exists("go"):
                time.sleep(0.01)
            print("pid", os.getpid())
        if w.rank == 1:
            signal.pause()
        threading.Thread(target=tick).start()
        {call}
    """
    run = start(local, 2, body)
    local.wait_for_status(lambda job: job["waiting"])
    local.write("go", "")
    local.spawn("kill", f"-{signal.SIGINT}", str(run.pids(1)[0]))
    assert "KeyboardInterrupt" in run.expect(130).err


def test_rank_0_may_outlive_the_others(local):
    body = """
        w.allreduce(data)
        while w.is_main and not os.path.exists("go"):
            time.sleep(0.01)
    """
    run = start(local, 3, body, "--barrier-timeout=20s")
    local.wait_for_status(lambda job: [r["state"] for r in job["ranks"]].count("succeeded") == 2)
    local.write("go", "")
    run.expect(0)
    wait_until(lambda: not list(local.tmp.iterdir()), "the unpacked files to go")


def test_dlpack_alone_is_enough(local):
    code = """import numpy as np, trun
class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
w, values = trun.Worker(), np.arange(6.0).reshape(2, 3)
w.allreduce(Foreign(values[1]))
try: w.allreduce(Foreign(values[:, 1]))
except trun.UsageError as error: print(values.tolist(), "strided" in str(error))"""
    run = local.run("-n2", "--prefix=", PYTHON, "-c", code)
    assert run.lines == ["[[0.0, 1.0, 2.0], [6.0, 8.0, 10.0]] True"] * 2
