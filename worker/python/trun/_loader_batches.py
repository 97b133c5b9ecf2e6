"""Turns the library's batches into Python's values."""

from __future__ import annotations

import ast
import collections
import ctypes
import functools
import io
import itertools
import pickle
from collections.abc import Callable
from typing import Any

from ._errors import UsageError
from ._library import c, last_error
from ._loader_abi import Batch, Members

# From this mean size on, a second copy of a record costs more than a step of Python's for it.
_LARGE_RECORD = 2048


def as_bytes(batch: Batch) -> list[bytes]:
    # A slice of the pointer would make its numbers several times slower.
    data, sizes = batch.data, memoryview(ctypes.string_at(batch.sizes, 4 * batch.count)).cast("I")
    if batch.bytes < _LARGE_RECORD * batch.count:
        return list(map(io.BytesIO(data[: batch.bytes]).read, sizes))
    return [data[end - size : end] for size, end in zip(sizes, itertools.accumulate(sizes))]


def as_rows(batch: Batch) -> list[dict[str, Any]]:
    return list(map(pickle.loads, as_bytes(batch)))


class Sample(dict):  # type: ignore[type-arg]
    """A sample whose fields are in lower case, as in WebDataset, and answer to any case."""

    def __missing__(self, field: object) -> Any:
        if isinstance(field, str) and dict.__contains__(self, field.lower()):
            return self[field.lower()]
        raise KeyError(field)

    def __contains__(self, field: object) -> bool:
        return dict.__contains__(self, self._own_name(field))

    def get(self, field: object, default: Any = None) -> Any:
        return dict.get(self, self._own_name(field), default)

    def pop(self, field: object, *default: Any) -> Any:
        return dict.pop(self, self._own_name(field), *default)

    def _own_name(self, field: object) -> object:
        is_absent = isinstance(field, str) and not dict.__contains__(self, field)
        return str(field).lower() if is_absent else field


def _in_lower_case(sample: dict[str, Any]) -> dict[str, Any]:
    """Leaves a sample as it is if two of its fields differ only in case."""
    lowered = Sample((field.lower(), value) for field, value in sample.items())
    return lowered if len(lowered) == len(sample) and lowered.keys() != sample.keys() else sample


def as_samples(loader: ctypes.c_void_p, batch: Batch) -> list[dict[str, Any]]:
    members = Members()
    if status := c.trun_loader_members(loader, ctypes.byref(members)):
        raise last_error(status)
    listed = as_bytes(members.names)
    names, spans = iter(listed), iter(members.spans[: members.names.count])
    data = batch.data
    samples: list[dict[str, Any]] = []
    for key, field, begin, end in zip(names, names, spans, spans):
        if key:
            samples.append({"__key__": key.decode(errors="surrogateescape")})
        samples[-1][field.decode(errors="surrogateescape")] = data[begin:end]
    fields = b"".join(listed[1::2])
    return samples if fields == fields.lower() else list(map(_in_lower_case, samples))


def array_maker(row_type: bytes) -> Callable[[Batch], Any]:
    try:
        import numpy.lib.format
    except ImportError:
        raise UsageError("batches of .npy files and tokens are arrays; pip install numpy") from None
    description, shape = ast.literal_eval(row_type.decode())
    dtype = numpy.lib.format.descr_to_dtype(description)

    def as_array(batch: Batch) -> Any:
        rows = numpy.empty((batch.count, *shape), dtype)
        if rows.nbytes != batch.bytes:
            raise UsageError(f"NumPy and the .npy header disagree on the size of {dtype}")
        ctypes.memmove(rows.ctypes.data, batch.data, batch.bytes)
        return rows

    return as_array


def _keeping_heap(convert: Callable[[Batch], list[Any]]) -> Callable[[Batch], list[Any]]:
    """Holds a batch's last record until the batch after the next is made.

    A freed batch at the top of malloc's heap goes back to the system, and its successor then pays
    more for fresh pages than for its bytes. One live record above it prevents that.
    """
    held: collections.deque[list[Any]] = collections.deque(maxlen=2)

    def convert_and_hold(batch: Batch) -> list[Any]:
        records = convert(batch)
        held.append(records[-1:])
        return records

    return convert_and_hold


def converter(
    loader: ctypes.c_void_p, format: str | None, header: bytes, as_dicts: bool
) -> Callable[[Batch], Any]:
    if not as_dicts:
        return array_maker(header) if format in ("npy", "tokens") else _keeping_heap(as_bytes)
    if format not in ("tar", "parquet"):
        raise UsageError(f"as_dicts is for tar and Parquet files, and these are {format}")
    return _keeping_heap(functools.partial(as_samples, loader)) if format == "tar" else as_rows
