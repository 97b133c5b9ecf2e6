"""The pool's part of the C ABI."""

from __future__ import annotations

import ctypes
import pickle
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from ._library import c, last_error

ALONE, DRIVER, WORKER = range(3)
TASK_FAILED = 8
_COPIED_BYTES_MAX = 1 << 16


class MapOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("shared", c_char_p),
        ("shared_size", c_size_t),
        ("total", c_uint64),
        ("eager", c_int),
    )


class TaskOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("key", c_char_p), ("key_size", c_size_t), ("host", c_char_p))


class MapEvent(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("step", c_int),
        ("attempts", c_uint32),
        ("index", c_uint64),
        ("data", c_void_p),
        ("data_size", c_size_t),
        ("host", c_char_p),
    )


class ServerEvent(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("step", c_int),
        ("attempt", c_uint32),
        ("map", c_uint64),
        ("payload", c_void_p),
        ("payload_size", c_size_t),
        ("key", c_void_p),
        ("key_size", c_size_t),
        ("shared", c_void_p),
        ("shared_size", c_size_t),
    )


c.trun_pool_workers.restype = c_size_t
c.trun_pool_host.argtypes = (c_void_p, c_size_t)
c.trun_pool_host.restype = c_char_p
c.trun_map_submit.argtypes = (c_void_p, c_char_p, c_size_t, c_void_p)
c.trun_server_finish.argtypes = (c_void_p, c_int, c_char_p, c_size_t)


def check(status: int) -> None:
    if status:
        raise last_error(status)


def dump(value: object) -> bytes:
    return pickle.dumps(value, 5)  # One protocol, whatever Python each host has.


def load(address: int, size: int) -> Any:
    """Unpickles from the library's memory."""
    if size <= _COPIED_BYTES_MAX:
        return pickle.loads(ctypes.string_at(address, size))
    # ctypes keeps every array type that it makes, so sizes are rounded to a few.
    room = (ctypes.c_char * (1 << size.bit_length())).from_address(address)
    return pickle.loads(memoryview(room)[:size])
