from __future__ import annotations

import contextlib
import ctypes
import operator
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NoReturn, Union

from . import _loader_abi as abi
from . import _loader_batches as batches
from ._errors import UsageError
from ._library import Interrupted, c, last_error, watch_signals
from ._parquet import Reader
from ._worker import Worker

Pattern = Union[str, bytes, "os.PathLike[str]"]

_STATE_SIZE = ctypes.sizeof(abi.State)


def _number(name: str, value: Any, least: int = 0) -> int:
    """ctypes would cut any other number down to one that looks valid."""
    with contextlib.suppress(TypeError):
        if least <= (number := operator.index(value)) < 2**64:
            return number
    raise UsageError(f"{name} is {value!r}; it must be an integer from {least}, below 2**64")


def _choice(name: str, value: str | None, choices: tuple[str | None, ...]) -> int:
    if value not in choices:
        raise UsageError(f"{name} is {value!r}, not one of {', '.join(filter(None, choices))}")
    return choices.index(value)


def _quoting(value: bool | None) -> int:
    # The csv module's constants would be misread: its QUOTE_MINIMAL equals False.
    if value is not None and not isinstance(value, bool):
        raise UsageError(f"quoting is {value!r}; it must be True or False")
    return abi.QUOTINGS.index(value)


def _type_name(dtype: Any) -> bytes | None:
    if dtype is None:
        return None
    try:
        import numpy

        return str(numpy.dtype(dtype)).encode()
    except (ImportError, TypeError):
        return str(dtype).encode()  # The library words the refusal.


def _patterns(files: Pattern | Iterable[Pattern]) -> list[bytes]:
    given = [files] if isinstance(files, (str, bytes, os.PathLike)) else files
    try:
        patterns = [os.path.expanduser(os.fsencode(each)) for each in given]
    except TypeError:
        raise UsageError("files must be a path or a pattern, or a list of those") from None
    if any(b"\0" in pattern for pattern in patterns):
        raise UsageError("a pattern cannot hold a NUL character")
    return patterns


def _close(handle: ctypes.c_void_p, reader: Reader) -> None:
    if reader.thread == threading.get_ident():  # The collector ran on the thread that must end.
        threading.Thread(target=_close, args=(handle, reader)).start()
    else:
        c.trun_loader_close(handle)


class ShuffleLoader:
    """Gives each rank its part of a new global order every epoch. All ranks make it together.

    `files` is a file, a folder or a pattern, or a list of those; each host may have any of them.
    `batch_size` is one rank's. `tail` says what becomes of a last global batch that is not full.
    A round of `round_bytes` is shuffled over all ranks; a rank holds its share of two or three.
    `format` overrides what the files' names say.

    Lines, CSV and tar may be compressed with gzip or zstd. `skip_rows` passes over the first lines
    of each file, and `quoting=False` takes CSV's quotes for text. `format="tokens"` cuts files of
    integers into records of `window` tokens, `stride` apart. A raw file also needs a `dtype`.

    A batch is a list of bytes, or an array for .npy and tokens. With `as_dicts`, a tar or Parquet
    record is a dict. `header` is that of CSV files, and None otherwise.
    """

    def __init__(
        self,
        worker: Worker,
        files: Pattern | Iterable[Pattern],
        batch_size: int,
        seed: int = 0,
        tail: Literal["pad", "drop", "exact"] = "pad",
        *,
        round_bytes: int = 512 << 20,
        format: Literal["lines", "csv", "npy", "tar", "parquet", "tokens"] | None = None,
        as_dicts: bool = False,
        quoting: bool | None = None,
        skip_rows: int | None = None,
        dtype: Any = None,
        window: int | None = None,
        stride: int | None = None,
        header_bytes: int = 0,
    ) -> None:
        if not isinstance(worker, Worker):
            raise UsageError("the first argument of a ShuffleLoader is a trun.Worker")
        patterns = _patterns(files)
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._walk: object = None  # Stands for the iterator that may go on.
        self._raised: list[BaseException] = []
        watch = watch_signals(self._raised)
        next(watch)
        self._reader = reader = Reader(bool(as_dicts), self._raised)
        self._options = abi.Options(
            size=ctypes.sizeof(abi.Options),
            patterns=(ctypes.c_char_p * len(patterns))(*patterns),
            pattern_count=len(patterns),
            batch_size=_number("batch_size", batch_size, 1),
            seed=_number("seed", seed, -(2**63)),
            round_bytes=_number("round_bytes", round_bytes, 1),
            tail=_choice("tail", tail, abi.TAILS),
            format=_choice("format", format, abi.FORMATS),
            parquet=ctypes.pointer(reader.struct),
            interrupted=Interrupted(watch.send),
            quoting=_quoting(quoting),
            has_skip_rows=skip_rows is not None,
            skip_rows=0 if skip_rows is None else _number("skip_rows", skip_rows),
            dtype=_type_name(dtype),
            window=0 if window is None else _number("window", window, 1),
            stride=0 if stride is None else _number("stride", stride, 1),
            header_bytes=_number("header_bytes", header_bytes),
        )
        self._handle = handle = ctypes.c_void_p()
        worker._claim()
        try:
            options = ctypes.byref(self._options)
            self._check(c.trun_loader_create(worker._handle, options, ctypes.byref(handle)))
        finally:
            worker._lock.release()
        # At exit too, because the library's thread must not call into a Python that is ending.
        self._finalizer = weakref.finalize(self, _close, handle, reader)
        self._worker = worker
        worker._loaders.add(self)

        self._state = abi.State(_STATE_SIZE)
        self._call(c.trun_loader_save_state, ctypes.byref(self._state))
        self._own_digest = self._state.data_digest
        self._shards = b""  # Where the open compressed files stood at the start of the round.
        self._format = found = abi.FORMATS[c.trun_loader_format(handle)]
        header: bytes = c.trun_loader_header(handle, None)
        self.header: bytes | None = header if found == "csv" and header else None
        try:
            if found == "parquet":
                names = abi.Batch()
                self._call(c.trun_loader_files, ctypes.byref(names))
                reader.find_labels(batches.as_bytes(names))
            self._convert = batches.converter(handle, found, header, as_dicts)
        except BaseException:
            self.close()
            raise

    def epoch(self, number: int) -> Iterator[Any]:
        """This rank's batches: from the start, or from a state just loaded for that epoch.

        Every rank must ask for the same epochs in the same order. Each may stop at any batch.
        """
        self._call(c.trun_loader_epoch, _number("the epoch", number))
        self._call(c.trun_loader_save_state, ctypes.byref(self._state))
        self._fetch_shards()
        self._walk = object()
        iterator = self._batches(self._walk)
        next(iterator)  # From here on, dropping it leaves the epoch.
        return iterator

    def batches_per_epoch(self) -> int:
        """How many batches this rank gets in a whole epoch.

        For lines and compressed files, all ranks must make the first call, which reads the data.
        """
        count = ctypes.c_uint64()
        self._call(c.trun_loader_batches_per_epoch, ctypes.byref(count))
        return count.value

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch: the same on every rank, so any one may save it."""
        state = abi.State.from_buffer_copy(self._state)
        numbers = {name: getattr(state, name) for name in abi.STATE_NUMBERS}
        # Some readers of JSON round large numbers.
        saved = {
            name: f"{number:#x}" if name.endswith("digest") or number >= 2**53 else number
            for name, number in numbers.items()
        }
        return {**saved, "shards": self._shards.hex()} if self._shards else saved

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next call of `epoch(state["epoch"])` go on from there, at any world size."""
        loaded = abi.State(_STATE_SIZE)
        for name in abi.STATE_NUMBERS:
            try:
                value = state[name]
                number = _number(name, int(value, 16) if isinstance(value, str) else value)
            except (LookupError, TypeError, ValueError):
                raise UsageError(
                    f"the state has no valid {name!r}; pass what state_dict() returned"
                ) from None
            setattr(loaded, name, number)
            if loaded.version != self._state.version:
                break  # Its other keys may be anything; the library words the refusal.
        try:
            shards = bytes.fromhex(state.get("shards", ""))
        except (TypeError, ValueError):
            raise UsageError("the state's 'shards' are damaged; leave them out") from None
        self._call(c.trun_loader_load_state_with_shards, ctypes.byref(loaded), shards, len(shards))
        self._walk = None
        self._state, self._shards = loaded, shards
        # A state of trun 0.1 may have chosen that version's reading of the files.
        self._reader.adds_labels = loaded.data_digest == self._own_digest
        if self._format == "csv":
            self.header = c.trun_loader_header(self._handle, None) or None

    def close(self) -> None:
        """Frees the memory and the links. Closing the Worker does this too."""
        if os.getpid() != self._pid:
            return
        self._claim()
        try:
            self._handle = ctypes.c_void_p()
            self._finalizer()
        finally:
            self._lock.release()

    def __enter__(self) -> ShuffleLoader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise TypeError("a trun.ShuffleLoader cannot be copied or pickled; save its state_dict()")

    def _batches(self, walk: object) -> Iterator[Any]:
        batch = abi.Batch()
        into, state = ctypes.byref(batch), ctypes.byref(self._state)
        shards_round = None
        try:
            yield None
            while True:
                self._claim()  # Until the batch is copied, so that close() cannot free it.
                try:
                    if self._walk is not walk:
                        raise UsageError("a later epoch() or load_state_dict() ended this epoch")
                    self._check(c.trun_loader_next(self._open_handle(), into, state))
                    if shards_round != self._state.round:
                        shards_round = self._state.round
                        self._fetch_shards()
                    if not batch.count:
                        return
                    records = self._convert(batch)
                finally:
                    self._lock.release()
                yield records
        finally:
            if self._walk is walk:
                with contextlib.suppress(UsageError):
                    self._call(c.trun_loader_leave)

    def _fetch_shards(self) -> None:
        data, size = ctypes.c_void_p(), ctypes.c_size_t()
        handle = self._open_handle()
        self._check(c.trun_loader_save_shards(handle, ctypes.byref(data), ctypes.byref(size)))
        self._shards = ctypes.string_at(data, size.value)

    def _open_handle(self) -> ctypes.c_void_p | None:
        return self._handle if self._finalizer.alive else None

    def _call(self, function: Any, *arguments: Any) -> None:
        self._claim()
        try:
            self._check(function(self._open_handle(), *arguments))
        finally:
            self._lock.release()

    def _claim(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise UsageError(
                "another call on this ShuffleLoader is running; it takes one at a time"
            )

    def _check(self, status: int) -> None:
        if status:
            raise self._raised.pop() if self._raised else last_error(status)
