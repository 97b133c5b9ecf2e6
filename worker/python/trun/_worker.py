from __future__ import annotations

import contextlib
import ctypes
import math
import operator
import os
import pickle
import reprlib
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeVar

from ._arrays import LEGACY_STREAM, Memory, current_stream, memory_of, new_like
from ._errors import UsageError
from ._library import (
    CallOptions,
    Interrupted,
    WorkerOptions,
    c,
    last_error,
    take_bytes,
    watch_signals,
)

T = TypeVar("T")
Op = Literal["sum", "prod", "max", "min", "avg"]

_OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3, "avg": 4}
_BACKENDS = {None: 0, "auto": 0, "cpu": 1, "nccl": 2}
_HOST, _GPU = 1, 2
_OPTIONS_SIZE = ctypes.sizeof(CallOptions)


def _seconds(timeout: float | None) -> float:
    return 0.0 if timeout is None else float(timeout) or math.inf


def _options(timeout: float | None) -> CallOptions:
    return CallOptions(_OPTIONS_SIZE, _seconds(timeout), None, _HOST)


def _options_for(
    timeout: float | None, wait: bool, data: Memory, out: Memory | None = None
) -> CallOptions:
    if data.stream is None:
        return _options(timeout)
    other = (out.stream or LEGACY_STREAM) if out and out.stream != data.stream else None
    return CallOptions(_OPTIONS_SIZE, _seconds(timeout), data.stream, _GPU, other, not wait)


def _op(name: str) -> int:
    if name not in _OPS:
        raise UsageError(f"op is {name!r}, not one of {', '.join(_OPS)}")
    return _OPS[name]


def _rank(number: int) -> int:
    """ctypes would cut a huge number down to one that looks valid."""
    return max(-(2**31), min(operator.index(number), 2**31 - 1))


def _equal(a: Any, b: Any) -> bool:
    with contextlib.suppress(ValueError, RuntimeError):  # Arrays compare element by element.
        same = a == b
        return bool(a.shape == b.shape and same.all()) if hasattr(same, "all") else bool(same)
    return False


class Worker:
    """A rank. Making one waits for all ranks; outside a job, it is rank 0 of 1.

    `backend` is "nccl" or "cpu"; by default NCCL if every rank has a GPU of its own.
    Timeouts are in seconds: None is the Worker's, or else the job's, and 0 is none.
    Arrays are NumPy's, torch's, CuPy's or any other contiguous buffer. With `wait=False`, a call on
    GPU memory is only queued on the array's stream; see `synchronize`.
    """

    def __init__(
        self, backend: Literal["cpu", "nccl", "auto"] | None = None, timeout: float | None = None
    ) -> None:
        if backend not in _BACKENDS:
            raise UsageError(f"backend is {backend!r}, not 'cpu' or 'nccl'")
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._loaders: weakref.WeakSet[Any] = weakref.WeakSet()
        self._raised: list[BaseException] = []
        watch = watch_signals(self._raised)
        next(watch)
        self._options = WorkerOptions(
            size=ctypes.sizeof(WorkerOptions),
            backend=_BACKENDS[backend],
            timeout=_seconds(timeout),
            interrupted=Interrupted(watch.send),
            python_path=b":".join(os.fsencode(folder) for folder in sys.path),
        )
        self._handle = handle = ctypes.c_void_p()
        self._check(c.trun_worker_create(ctypes.byref(self._options), ctypes.byref(handle)))
        self._finalizer = weakref.finalize(self, c.trun_worker_close, handle)
        self._finalizer.atexit = False  # The user's own atexit handlers may still need it.
        self.rank: int = c.trun_rank(handle)
        self.world_size: int = c.trun_world_size(handle)
        self.local_rank: int = c.trun_local_rank(handle)
        self.local_world_size: int = c.trun_local_world_size(handle)
        self.node_rank: int = c.trun_node_rank(handle)
        self.attempt: int = c.trun_attempt(handle)
        self.is_main: bool = self.rank == 0
        self.backend: str = c.trun_backend_name(handle).decode()
        self.device: int | None = index if (index := c.trun_device(handle)) >= 0 else None

    def close(self) -> None:
        """Closes its loaders too. Does nothing the second time, or in a fork."""
        self._close(c.trun_worker_close)

    def _close(self, function: Any) -> None:
        if os.getpid() != self._pid:
            return
        for loader in list(self._loaders):
            with contextlib.suppress(UsageError):  # Another thread is waiting in it.
                loader.close()
        self._claim()
        try:
            handle, self._handle = self._handle, ctypes.c_void_p()
            if self._finalizer.detach():
                function(handle)
        finally:
            self._lock.release()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        error = _[1] if len(_) > 1 else None
        # A rank that is failing waits for no other, so that its traceback is shown at once.
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
        else:
            self._close(c.trun_worker_abort)

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise TypeError("a trun.Worker cannot be copied or pickled; pass on its rank instead")

    def __repr__(self) -> str:
        device = "" if self.device is None else f" device={self.device}"
        state = "" if self._handle else " closed"
        return (
            f"<trun.Worker rank={self.rank} world_size={self.world_size} "
            f"backend={self.backend!r}{device}{state}>"
        )

    def barrier(self, name: str = "", timeout: float | None = None) -> None:
        if "\0" in name:
            raise UsageError("a barrier's name cannot hold a NUL character")
        self._call(c.trun_barrier, _options(timeout), name.encode())

    def checkpoint(self, timeout: float | None = None) -> None:
        """Says that this rank's part of a save is complete. Every rank must call it.

        It returns once the files in the job's --checkpoints folder may be changed again.
        """
        self._call(c.trun_checkpoint, _options(timeout))

    def broadcast_object(self, value: T, root: int = 0, timeout: float | None = None) -> T:
        """Returns the root's value on every rank."""
        given = value if root == self.rank else None
        (data,) = self._exchange(c.trun_broadcast_object, timeout, given, _rank(root))
        return value if root == self.rank else pickle.loads(data)

    def gather_object(
        self, value: T, root: int = 0, timeout: float | None = None
    ) -> list[T] | None:
        """Returns every rank's value on the root, and None on the others."""
        items = self._exchange(c.trun_gather_object, timeout, value, _rank(root))
        return [pickle.loads(data) for data in items] if root == self.rank else None

    def allgather_object(self, value: T, timeout: float | None = None) -> list[T]:
        items = self._exchange(c.trun_allgather_object, timeout, value)
        return [pickle.loads(data) for data in items]

    def consensus(
        self, value: T, reduce: Callable[[list[T]], T] | None = None, timeout: float | None = None
    ) -> T:
        """Returns `reduce` of the list of all ranks' values. Without it, they must be equal."""
        items = self._exchange(c.trun_consensus, timeout, value)
        if reduce is not None:
            return reduce([pickle.loads(data) for data in items])
        # Equal values, such as sets, can have different pickles.
        values = {data: pickle.loads(data) for data in dict.fromkeys(items)}
        labels: dict[bytes, str] = {}
        for data, each in values.items():
            twin = next((other for other in labels if _equal(values[other], each)), None)
            label = " ".join(reprlib.repr(each).split())
            if label in labels.values():
                label += f" (another, #{len(labels)})"
            labels[data] = label if twin is None else labels[twin]
        if len(set(labels.values())) > 1:  # The library words the error, and tells the launcher.
            own = labels[items[self.rank]].encode(errors="replace")
            self._call(c.trun_consensus, _options(timeout), own, len(own), None)
        return value

    def allreduce(
        self, array: T, op: Op = "sum", timeout: float | None = None, *, wait: bool = True
    ) -> T:
        """In place; returns `array`."""
        data = memory_of(array, self.device, written=True)
        at, kind = data.address, data.reducible_type()
        self._call(
            c.trun_allreduce, _options_for(timeout, wait, data), at, at, data.length, kind, _op(op)
        )
        return array

    def broadcast(
        self, array: T, root: int = 0, timeout: float | None = None, *, wait: bool = True
    ) -> T:
        """In place; returns `array`."""
        data = memory_of(array, self.device, written=root != self.rank)
        at, count = data.address, data.length
        self._call(
            c.trun_broadcast,
            _options_for(timeout, wait, data),
            at,
            at,
            count,
            data.type,
            _rank(root),
        )
        return array

    def reduce(
        self,
        array: T,
        op: Op = "sum",
        root: int = 0,
        timeout: float | None = None,
        *,
        wait: bool = True,
    ) -> T:
        """In place on the root; the others' arrays stay as they are. Returns `array`."""
        data = memory_of(array, self.device, written=root == self.rank)
        at, rest = data.address, (data.reducible_type(), _op(op), _rank(root))
        self._call(c.trun_reduce, _options_for(timeout, wait, data), at, at, data.length, *rest)
        return array

    def allgather(
        self, array: T, out: T | None = None, timeout: float | None = None, *, wait: bool = True
    ) -> T:
        """Returns every rank's array: in `out`, or else stacked along a new first axis."""
        data = memory_of(array, self.device, written=False)
        out = new_like(array, (self.world_size, *data.shape)) if out is None else out
        to = self._output(out, data, data.length * self.world_size)
        arguments = (data.address, to.address, data.length, data.type)
        self._call(c.trun_allgather, _options_for(timeout, wait, data, to), *arguments)
        return out

    def reduce_scatter(
        self,
        array: T,
        out: T | None = None,
        op: Op = "sum",
        timeout: float | None = None,
        *,
        wait: bool = True,
    ) -> T:
        """Reduces `array`, which has an equal part for each rank, and returns this rank's part."""
        data = memory_of(array, self.device, written=False)
        kind, count = data.reducible_type(), self._part_of(data)
        if out is None:
            rows, *rest = data.shape or (1,)
            by_rows = rows % self.world_size == 0
            out = new_like(array, (rows // self.world_size, *rest) if by_rows else (count,))
        to = self._output(out, data, count)
        arguments = (data.address, to.address, count, kind, _op(op))
        self._call(c.trun_reduce_scatter, _options_for(timeout, wait, data, to), *arguments)
        return out

    def alltoall(
        self, array: T, out: T | None = None, timeout: float | None = None, *, wait: bool = True
    ) -> T:
        """Sends the r-th equal part of `array` to rank r; returns the parts received, in order."""
        data = memory_of(array, self.device, written=False)
        count = self._part_of(data)
        out = new_like(array, data.shape) if out is None else out
        to = self._output(out, data, data.length)
        self._call(
            c.trun_alltoall,
            _options_for(timeout, wait, data, to),
            data.address,
            to.address,
            count,
            data.type,
        )
        return out

    def send(
        self, array: Any, dst: int, timeout: float | None = None, *, wait: bool = True
    ) -> None:
        """May wait for the receiver; in a ring of ranks, use `sendrecv`."""
        data = memory_of(array, self.device, written=False)
        arguments = (data.address, data.length, data.type, _rank(dst))
        self._call(c.trun_send, _options_for(timeout, wait, data), *arguments)

    def recv(self, array: T, src: int, timeout: float | None = None, *, wait: bool = True) -> T:
        """In place; returns `array`."""
        data = memory_of(array, self.device, written=True)
        arguments = (data.address, data.length, data.type, _rank(src))
        self._call(c.trun_recv, _options_for(timeout, wait, data), *arguments)
        return array

    def sendrecv(
        self,
        array: T,
        dst: int,
        src: int,
        out: T | None = None,
        timeout: float | None = None,
        *,
        wait: bool = True,
    ) -> T:
        """Sends to `dst` while it receives as much from `src`, and returns that."""
        data = memory_of(array, self.device, written=False)
        out = new_like(array, data.shape) if out is None else out
        to = self._output(out, data, data.length)
        arguments = (data.address, to.address, data.length, data.type, _rank(dst), _rank(src))
        self._call(c.trun_sendrecv, _options_for(timeout, wait, data, to), *arguments)
        return out

    def synchronize(self, timeout: float | None = None, stream: int | None = None) -> None:
        """Waits for the calls that had `wait=False`, and raises their error.

        It also waits for CUDA graphs and NCCL calls of your own on `stream`, a cudaStream_t. By
        default that is PyTorch's current stream, or else CUDA's default stream.
        """
        stream = current_stream(self.device) if stream is None else stream
        self._call(c.trun_synchronize, CallOptions(_OPTIONS_SIZE, _seconds(timeout), stream))

    def nccl_comm(self) -> int:
        """Returns the address that is the ncclComm_t of all ranks. The Worker still owns it."""
        comm = ctypes.c_void_p()
        self._call(lambda handle, _: c.trun_nccl_comm(handle, ctypes.byref(comm)), _options(None))
        return comm.value or 0

    def _part_of(self, data: Memory) -> int:
        if (elements := math.prod(data.shape)) % self.world_size:
            raise UsageError(
                f"{elements} elements do not divide among {self.world_size} ranks; pad the array"
            )
        return data.length // self.world_size

    def _output(self, out: Any, data: Memory, length: int) -> Memory:
        to = memory_of(out, self.device, written=True)
        if (to.type_name, to.length) != (data.type_name, length):
            raise UsageError(
                f"`out` holds {to.length} {to.type_name}, "
                f"but the result is {length} {data.type_name}"
            )
        if (to.stream is None) != (data.stream is None):
            raise UsageError("one array is on the GPU and the other is not")
        return to

    def _exchange(
        self, function: Any, timeout: float | None, value: Any, *root: int
    ) -> list[bytes]:
        data = pickle.dumps(value, protocol=5)  # One protocol, whatever Python each host has.
        items = ctypes.c_void_p()
        self._call(function, _options(timeout), data, len(data), *root, ctypes.byref(items))
        return take_bytes(items)

    def _call(self, function: Any, options: CallOptions, *rest: Any) -> None:
        self._claim()
        try:
            self._check(function(self._handle, *rest, options))
        finally:
            self._lock.release()

    def _claim(self) -> None:
        """Keeps close() from freeing the handle that another thread is about to use."""
        if not self._lock.acquire(blocking=False):
            raise UsageError("another call on this Worker is running; it takes one at a time")

    def _check(self, status: int) -> None:
        if status:
            raise self._raised.pop() if self._raised else last_error(status)
