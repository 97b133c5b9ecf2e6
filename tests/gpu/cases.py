"""A rank's program for two ranks on GPUs: `cases.py NAME...`. Each case asserts its own result."""

import ctypes
import os
import signal
import sys
import time

import trun
from driver import (
    PER_THREAD_STREAM,
    Graph,
    Number,
    cuda,
    is_busy,
    keep_busy,
    new_stream,
    use_device,
)

w = trun.Worker(timeout=60)
assert (w.backend, w.world_size) == ("nccl", 2)
use_device(w.device)
OTHER, STREAM = 1 - w.rank, new_stream()


def number(value):
    return Number(value, STREAM)


def error_of(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def connect():
    assert w.allreduce(number(1)).value() == 2


def busy_sendrecv():
    given, got = number(w.rank), number(-1)
    keep_busy(STREAM, 2)
    assert w.sendrecv(given, OTHER, OTHER, out=got).value() == OTHER


def busy_receiver():
    """The sender is in the next call, or has gone, long before the receiver's GPU comes."""
    for seconds in (0, 3):  # The first message connects, which takes both ranks.
        message = number(7 * (1 - w.rank))
        keep_busy(STREAM, seconds * w.rank)
        w.recv(message, 0) if w.rank else w.send(message, 1)
        assert message.value() == 7


def barrier():
    w.barrier()


def stream_order():
    """The input comes late on the per-thread stream, and the output is still in use on another."""
    for wait in (True, False):
        given, got, read = Number(0, PER_THREAD_STREAM), number(-1), number(-1)
        own, junk = number(w.rank + 5), number(99)
        keep_busy(PER_THREAD_STREAM, 0.1)
        given.queue_copy_from(own)
        keep_busy(STREAM, 0.3)
        got.queue_copy_from(junk)
        w.sendrecv(given, OTHER, OTHER, out=got, wait=wait)
        read.queue_copy_from(got)
        cuda("cuStreamSynchronize", STREAM)
        assert read.value() == OTHER + 5


def queued():
    connect()
    total = number(1)
    keep_busy(STREAM, 2)
    for _ in range(10):
        w.allreduce(total, wait=False)
    assert is_busy(STREAM)
    w.synchronize()
    assert not is_busy(STREAM) and total.value() == 2**10


def graph():
    connect()
    total = number(1)
    w.allreduce(total, wait=False)
    with Graph(STREAM) as captured:
        assert "pass wait=False" in str(error_of(trun.UsageError, lambda: w.allreduce(total)))
        w.allreduce(total, wait=False)
    for _ in range(3):
        captured.launch()
    w.synchronize(stream=STREAM)
    assert total.value() == 2**4
    captured.destroy()


def own_nccl_call():
    comm, total, state = ctypes.c_void_p(w.nccl_comm()), number(3), ctypes.c_int()
    nccl = ctypes.CDLL("libnccl.so.2")
    int32, add, in_progress = 2, 0, 7
    at, count, stream = ctypes.c_void_p(total.address), ctypes.c_size_t(1), ctypes.c_void_p(STREAM)
    state.value = nccl.ncclAllReduce(at, at, count, int32, add, comm, stream)
    while state.value == in_progress:
        nccl.ncclCommGetAsyncError(comm, ctypes.byref(state))
    w.synchronize(stream=STREAM)
    assert (state.value, total.value()) == (0, 6)


def stuck_gpu(wait=True):
    connect()
    total = number(1)
    keep_busy(STREAM, 6 * w.rank)

    def call():
        w.allreduce(total, wait=wait, timeout=2)
        w.synchronize()

    error = error_of(trun.TimeoutError, call)
    assert list(error.missing_ranks) == [1] and "whose GPU is still busy" in str(error), error


def stuck_gpu_queued():
    stuck_gpu(wait=False)


def absent_rank_queued():
    connect()
    if w.rank == 1:
        error_of(trun.Error, w.barrier)
        return
    w.allreduce(number(1), wait=False)
    error = error_of(trun.TimeoutError, lambda: w.synchronize(timeout=1))
    assert list(error.missing_ranks) == [1], error


def killed_peer():
    """Rank 0 waits in CUDA's own call, which only trun's abort can end."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    connect()
    w.barrier()
    if w.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    began = time.monotonic()

    def call():
        w.allreduce(number(1), wait=False)
        cuda("cuStreamSynchronize", STREAM)
        w.synchronize()

    error = error_of(trun.Error, call)
    print(f"after {time.monotonic() - began:.1f} s: {type(error).__name__}: {error}")


for name in sys.argv[1:]:
    globals()[name]()
w.close()
print("passed:", *sys.argv[1:])
