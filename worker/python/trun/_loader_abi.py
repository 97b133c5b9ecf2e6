"""The structs and functions of trun/loader.h."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from ._library import Interrupted, c

TAILS = ("pad", "drop", "exact")
FORMATS = (None, "lines", "csv", "npy", "tar", "parquet", "tokens")
QUOTINGS = (None, True, False)
STATE_NUMBERS = ["version", "seed", "round_bytes", "data_digest"]
STATE_NUMBERS += ["epoch", "round", "offset", "round_digest"]


class Batch(ctypes.Structure):
    _fields_ = (
        ("count", c_size_t),
        ("sizes", POINTER(c_uint32)),
        ("data", POINTER(c_char)),
        ("bytes", c_size_t),
    )


class Members(ctypes.Structure):
    _fields_ = (("names", Batch), ("spans", POINTER(c_uint64)))


class RowGroup(ctypes.Structure):
    _fields_ = (("offset", c_uint64), ("bytes", c_uint64), ("rows", c_uint64))


SurveyParquet = ctypes.CFUNCTYPE(
    c_void_p, c_void_p, c_char_p, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_void_p)
)
ReadParquet = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_size_t, POINTER(Batch))


class ParquetReader(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("encoding", c_char_p),
        ("context", c_void_p),
        ("survey", SurveyParquet),
        ("read", ReadParquet),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("patterns", POINTER(c_char_p)),
        ("pattern_count", c_size_t),
        ("batch_size", c_uint64),
        ("seed", c_uint64),
        ("round_bytes", c_uint64),
        ("tail", c_int),
        ("format", c_int),
        ("parquet", POINTER(ParquetReader)),
        ("interrupted", Interrupted),
        ("context", c_void_p),
        ("quoting", c_int),
        ("has_skip_rows", c_int),
        ("skip_rows", c_uint64),
        ("dtype", c_char_p),
        ("window", c_uint64),
        ("stride", c_uint64),
        ("header_bytes", c_uint64),
    )


class State(ctypes.Structure):
    _fields_ = (("size", c_size_t), *((name, c_uint64) for name in STATE_NUMBERS))


c.trun_loader_epoch.argtypes = (c_void_p, c_uint64)
c.trun_loader_load_state_with_shards.argtypes = (c_void_p, c_void_p, c_char_p, c_size_t)
c.trun_loader_header.restype = c_char_p
