"""Turns the library's batches into Python's values."""

from __future__ import annotations

import ast
import ctypes
import io
import pickle
from collections.abc import Callable
from typing import Any

from ._errors import UsageError
from ._loader_abi import Batch


def as_bytes(batch: Batch) -> list[bytes]:
    # No Python code runs for each record.
    return list(map(io.BytesIO(batch.data[: batch.bytes]).read, batch.sizes[: batch.count]))


def as_rows(batch: Batch) -> list[dict[str, Any]]:
    return list(map(pickle.loads, as_bytes(batch)))


def as_samples(members: Batch) -> list[dict[str, Any]]:
    samples: list[dict[str, Any]] = []
    items = iter(as_bytes(members))
    for key, field, content in zip(items, items, items):
        if key:
            samples.append({"__key__": key.decode(errors="surrogateescape")})
        samples[-1][field.decode(errors="surrogateescape")] = content
    return samples


def array_maker(row_type: bytes) -> Callable[[Batch], Any]:
    try:
        import numpy.lib.format
    except ImportError:
        raise UsageError("batches of .npy files are NumPy arrays; pip install numpy") from None
    description, shape = ast.literal_eval(row_type.decode())
    dtype = numpy.lib.format.descr_to_dtype(description)

    def as_array(batch: Batch) -> Any:
        rows = numpy.empty((batch.count, *shape), dtype)
        if rows.nbytes != batch.bytes:
            raise UsageError(f"NumPy and the .npy header disagree on the size of {dtype}")
        ctypes.memmove(rows.ctypes.data, batch.data, batch.bytes)
        return rows

    return as_array
