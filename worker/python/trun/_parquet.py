"""Reads Parquet's row groups for the loader, with pyarrow."""

from __future__ import annotations

import array
import ctypes
import os
import pickle
import threading
from collections.abc import Callable
from typing import Any

from . import _loader_abi as abi
from ._parquet_values import labels_of, rows_of, to_json

# Rows are Python objects for a moment, which are far larger than their bytes.
_ROWS_AT_ONCE = 1024
# What a value takes as a record, beyond its bytes in the file. The global order rests on this.
_VALUE_OVERHEAD = 16


def _open(path: bytes) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ImportError("this Python lacks pyarrow; pip install pyarrow") from None
    return pyarrow.parquet.ParquetFile(pyarrow.OSFile(os.fsdecode(path)))


def _describe(group: Any) -> abi.RowGroup:
    first = group.column(0) if group.num_columns else None
    offset = (first.dictionary_page_offset or first.data_page_offset) if first else 0
    size = group.total_byte_size + _VALUE_OVERHEAD * group.num_rows * group.num_columns
    return abi.RowGroup(offset, size, group.num_rows)


class Reader:
    """A trun_parquet_reader. Rows become JSON, or pickles if they are to be dicts again."""

    def __init__(self, as_dicts: bool, raised: list[BaseException]) -> None:
        self.thread: int | None = None  # The one that last read a row group.
        self.adds_labels = True
        self._labels: dict[bytes, dict[str, Any]] = {}
        self._as_dicts = as_dicts
        self._raised = raised
        self._lent: Any = None  # What the library is looking at.
        self._latest: tuple[bytes, Any] = (b"", None)
        self.struct = abi.ParquetReader(
            size=ctypes.sizeof(abi.ParquetReader),
            encoding=f"as_dicts={as_dicts}".encode(),
            survey=abi.SurveyParquet(self._guarded(self._survey)),
            read=abi.ReadParquet(self._guarded(self._read)),
        )

    def find_labels(self, files: list[bytes]) -> None:
        """Takes each file's name and its path, as trun_loader_files gives them."""
        self._labels = dict(zip(files[1::2], labels_of(list(map(os.fsdecode, files[::2])))))

    def _guarded(self, action: Callable[..., None]) -> Callable[..., int | None]:
        def call(_context: object, *arguments: Any) -> int | None:
            try:
                action(*arguments)
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._raised.append(error)
                problem = f"it cannot be read as Parquet: {str(error) or repr(error)}"
                self._lent = ctypes.create_string_buffer(problem.encode(errors="replace"))
                return ctypes.addressof(self._lent)
            return None

        return call

    def _survey(self, path: bytes, groups: Any, count: Any, columns: Any) -> None:
        file = _open(path)
        found = [_describe(file.metadata.row_group(at)) for at in range(file.num_row_groups)]
        names = file.schema_arrow.names
        if len(set(names)) < len(names):
            raise ValueError("two columns have one name; rename one")
        table = (abi.RowGroup * len(found))(*found)
        header = ctypes.create_string_buffer(",".join(sorted(names)).encode())
        self._lent = (table, header)
        groups[0], columns[0] = map(ctypes.addressof, self._lent)
        count[0] = len(found)

    def _read(self, path: bytes, group: int, result: Any) -> None:
        self.thread = threading.get_ident()
        self._lent = None
        if self._latest[0] != path:
            self._latest = (path, _open(path))
        data, sizes = bytearray(), array.array("I")
        labels = self._labels.get(path, {}) if self.adds_labels else {}
        for part in self._latest[1].iter_batches(_ROWS_AT_ONCE, [group], use_threads=False):
            for row in rows_of(part):
                for name, label in labels.items():
                    row.setdefault(name, label)
                record = pickle.dumps(row, 5) if self._as_dicts else to_json(row).encode()
                data += record
                sizes.append(len(record))
        self._lent = (data, sizes)
        rows = result.contents
        rows.count, rows.bytes = len(sizes), len(data)
        if data:
            rows.sizes = ctypes.pointer(ctypes.c_uint32.from_buffer(sizes))
            rows.data = ctypes.pointer(ctypes.c_char.from_buffer(data))
