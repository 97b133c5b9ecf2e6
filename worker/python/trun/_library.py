"""The C ABI, through ctypes, which releases the GIL for each call."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Generator
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_void_p

from ._errors import Error, MismatchError, PeerError, TimeoutError, UsageError

Interrupted = ctypes.CFUNCTYPE(c_int, c_void_p)


class WorkerOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("backend", c_int),
        ("timeout", c_double),
        ("interrupted", Interrupted),
        ("context", c_void_p),
        ("python_path", c_char_p),
    )


class CallOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("timeout", c_double),
        ("stream", c_void_p),
        ("memory", c_int),
        ("output_stream", c_void_p),
        ("no_wait", c_int),
    )


def _load() -> ctypes.CDLL:
    name = "libtrun.so.1"
    package = os.path.dirname(os.path.abspath(__file__))
    beside = [os.path.join(folder, name) for folder in (package, os.path.dirname(package))]
    try:
        return ctypes.CDLL(next(filter(os.path.exists, beside), name))
    except OSError as error:
        raise ImportError(f"trun cannot load its library: {error}") from None


def _declare(library: ctypes.CDLL) -> None:
    pointer, size, number = c_void_p, c_size_t, c_int
    data = (pointer, pointer, size)
    buffers = (pointer, pointer, pointer, size, number)
    for name, parameters in {
        "barrier": (pointer, c_char_p),
        "checkpoint": (pointer,),
        "broadcast_object": (*data, number, pointer),
        "gather_object": (*data, number, pointer),
        "allgather_object": (*data, pointer),
        "consensus": (*data, pointer),
        "allreduce": (*buffers, number),
        "broadcast": (*buffers, number),
        "reduce": (*buffers, number, number),
        "allgather": buffers,
        "reduce_scatter": (*buffers, number),
        "alltoall": buffers,
        "send": (*data, number, number),
        "recv": (*data, number, number),
        "sendrecv": (*buffers, number, number),
        "synchronize": (pointer,),
    }.items():
        getattr(library, "trun_" + name).argtypes = (*parameters, POINTER(CallOptions))
    for name in ("version", "error_message", "backend_name"):
        getattr(library, "trun_" + name).restype = c_char_p
    library.trun_error_ranks.restype = POINTER(c_int)
    library.trun_bytes_list_count.restype = size
    library.trun_bytes_list_item.argtypes = (pointer, size, pointer)
    library.trun_bytes_list_item.restype = pointer


c = _load()
_declare(c)
version: str = c.trun_version().decode()

_ERRORS = {1: UsageError, 2: TimeoutError, 3: MismatchError, 4: PeerError}


def last_error(status: int) -> Error:
    count = c_size_t()
    ranks = c.trun_error_ranks(ctypes.byref(count))
    message = c.trun_error_message().decode(errors="replace")
    return _ERRORS.get(status, Error)(message, ranks[: count.value] if ranks else ())


def take_bytes(items: c_void_p) -> list[bytes]:
    """Copies a trun_bytes_list, and frees it."""
    try:
        size = c_size_t()
        return [
            ctypes.string_at(c.trun_bytes_list_item(items, index, ctypes.byref(size)), size.value)
            for index in range(c.trun_bytes_list_count(items))
        ]
    finally:
        c.trun_bytes_list_free(items)


def watch_signals(raised: list[BaseException]) -> Generator[int, object, None]:
    """Runs Python's signal handlers each time it is resumed, and yields 1 if one of them raised.

    A plain function will not do as the callback: a handler can run at its very first instruction,
    before any `try`, and ctypes would then drop the exception. A generator resumes inside `try`.
    """
    answer = 0
    while True:
        try:
            while True:
                yield answer
                answer = 0
                ctypes.pythonapi.PyErr_CheckSignals()
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)
            answer = 1
