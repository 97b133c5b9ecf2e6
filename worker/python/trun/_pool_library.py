"""The pool's part of the C ABI."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from ._library import c, last_error

ALONE, DRIVER, WORKER = range(3)
TASK_FAILED = 8


class Part(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class MapOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("shared", c_char_p),
        ("shared_size", c_size_t),
        ("total", c_uint64),
        ("eager", c_int),
        ("shared_parts", ctypes.POINTER(Part)),
        ("shared_part_count", c_size_t),
    )


class TaskOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("key", c_char_p),
        ("key_size", c_size_t),
        ("host", c_char_p),
        ("parts", ctypes.POINTER(Part)),
        ("part_count", c_size_t),
    )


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
c.trun_server_finish_parts.argtypes = (c_void_p, c_void_p, c_size_t)


def check(status: int) -> None:
    if status:
        raise last_error(status)
