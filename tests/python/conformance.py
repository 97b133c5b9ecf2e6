"""What both back ends must do alike. A rank's program: `conformance.py cpu|nccl [queued]`."""

import functools
import hashlib
import sys
from pathlib import Path

import numpy as np
import trun

TYPES = ["int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
# Around each size at which the CPU back end changes its algorithm or starts another chunk.
COUNTS = [0, 1, 2, 7, 257, 4096, 4099, 8193, 65537, 300007, 1200001]
OPS = {
    "sum": lambda parts: np.add.reduce(parts, dtype=parts.dtype),
    "prod": lambda parts: np.multiply.reduce(parts, dtype=parts.dtype),
    "max": np.maximum.reduce,
    "min": np.minimum.reduce,
}

w = trun.Worker(backend=sys.argv[1])
ME, N = w.rank, w.world_size
assert w.backend == sys.argv[1] and repr(w.backend) in repr(w)


QUEUED = "queued" in sys.argv

if w.backend == "nccl":
    sys.path.append(str(Path(__file__).parents[1] / "gpu"))
    from driver import cuda, made_by, new_stream, use_device

    use_device(w.device)
    stream = new_stream()
if QUEUED:
    for name in ("allreduce", "broadcast", "reduce", "allgather", "reduce_scatter", "alltoall"):
        setattr(w, name, functools.partial(getattr(w, name), wait=False))
    for name in ("send", "recv", "sendrecv"):
        setattr(w, name, functools.partial(getattr(w, name), wait=False))


class OnGpu:
    """Its values arrive through `stream`, so a call on another stream would miss them."""

    def __init__(self, array, dtype=None):
        self.host = array.copy()
        self.dtype = dtype or array.dtype
        self.address, self.staged = (made_by("cuMemAlloc_v2", max(array.nbytes, 1)) for _ in "ab")
        if array.nbytes:
            cuda("cuMemcpyHtoD_v2", self.staged, self.host.ctypes.data, array.nbytes)
            cuda("cuStreamSynchronize", 0)
            cuda("cuMemcpyDtoDAsync_v2", self.address, self.staged, array.nbytes, stream)
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.address, False),
            "stream": stream,
            "version": 3,
        }

    def __array__(self, *_, **__):
        if QUEUED:
            w.synchronize()
        if self.host.nbytes:
            cuda("cuMemcpyDtoH_v2", self.host.ctypes.data, self.address, self.host.nbytes)
        return self.host

    def __del__(self):
        cuda("cuStreamSynchronize", stream)
        for each in (self.address, self.staged):
            cuda("cuMemFree_v2", each)


def put(array):
    return OnGpu(array) if w.backend == "nccl" else array.copy()


def everyones(count, dtype="float32"):
    """A row for each rank, of numbers so small that any order of reduction is exact."""
    low = 0 if dtype.startswith("u") else -2
    return np.random.default_rng(count).integers(low, 4, (N, count)).astype(dtype)


def same(found, expected):
    np.testing.assert_array_equal(np.asarray(found).ravel(), expected.ravel())


def check_every_type_and_operation():
    for dtype in TYPES:
        for count in (5, 20011):
            parts = everyones(count, dtype)
            for op, expected in OPS.items():
                same(w.allreduce(put(parts[ME]), op), expected(parts))
            average = np.asarray(w.allreduce(put(np.abs(parts[ME]) * N), "avg"))
            np.testing.assert_allclose(average, np.abs(parts).sum(0), rtol=4e-3)


def check_bfloat16():
    parts = everyones(20011)
    bits = (parts[ME].view("uint32") >> 16).astype("uint16")
    if w.backend == "nccl":
        summed = np.asarray(w.allreduce(OnGpu(bits, "bfloat16")))
        same((summed.astype("uint32") << 16).view("float32"), parts.sum(0))


def check_every_collective_and_size():
    for count in COUNTS:
        parts, root = everyones(count), count % N
        same(w.allreduce(put(parts[ME])), parts.sum(0))
        same(w.broadcast(put(parts[ME]), root), parts[root])
        same(w.reduce(put(parts[ME]), "max", root), parts.max(0) if root == ME else parts[ME])
        same(w.allgather(put(parts[ME]), put(np.zeros_like(parts))), parts)
        received = w.sendrecv(put(parts[ME]), (ME + 1) % N, (ME - 1) % N, put(parts[ME]))
        same(received, parts[ME - 1])
        split = everyones(count // 2 * N).reshape(N, N, count // 2)
        same(w.reduce_scatter(put(split[ME]), put(split[0, 0])), split[:, ME].sum(0))
        same(w.alltoall(put(split[ME]), put(split[0])), split[:, ME])


def check_messages_keep_their_order():
    messages = [everyones(count, "int64")[0] for count in (3, 0, 100003, 1)]
    for message in messages if N > 1 else ():
        if ME == 0:
            w.send(put(message), N - 1)
        if ME == N - 1:
            same(w.recv(put(message * 0), 0), message)


def check_results_are_bit_identical():
    for count in (100, 5000, 700001):
        noise = np.random.default_rng(ME).standard_normal(count).astype("float32")
        result = np.asarray(w.allreduce(put(noise)))
        w.consensus(hashlib.sha256(result).hexdigest())


def check_objects():
    assert w.broadcast_object({"from": ME}, root=N - 1) == {"from": N - 1}
    assert w.gather_object(ME, root=N - 1) == (list(range(N)) if ME == N - 1 else None)
    assert w.allgather_object(b"x" * ME) == [b"x" * rank for rank in range(N)]
    assert w.consensus(ME + 5, reduce=min) == 5
    assert w.consensus({"a", "b", "c"}) == {"a", "b", "c"}
    w.barrier("objects")


def check_disagreements_are_named_and_survived():
    odd, ones = ME == N - 1, np.ones(8, "float32")
    calls = [
        (lambda: w.allreduce(put(np.ones(100000 if odd else 8, "float32"))), "of 8 ", "of 100000 "),
        (lambda: w.allreduce(put(ones.astype("int32") if odd else ones)), "float32", "int32"),
        (lambda: w.allreduce(put(ones), "max" if odd else "sum"), "(sum)", "(max)"),
        (lambda: (w.broadcast if odd else w.allreduce)(put(ones)), "allreduce", "broadcast"),
        (lambda: w.consensus("b" if odd else "a"), "'a'", "'b'"),
        (lambda: w.barrier("b" if odd else "a"), "'a'", "'b'"),
    ]
    for call, *sides in calls if N > 1 and not QUEUED else ():
        try:
            call()
            raise AssertionError(f"no error for {sides}")
        except trun.MismatchError as error:
            assert all(side in str(error) for side in sides), error
        same(w.allreduce(put(ones)), ones * N)


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
w.close()
print("conforms")
