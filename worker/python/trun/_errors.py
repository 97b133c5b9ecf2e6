from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """The base of trun's errors. `ranks` are those at fault: absent, differing or gone."""

    def __init__(self, message: str, ranks: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.ranks = list(ranks)


class UsageError(Error, ValueError):
    """A call was refused before it moved anything."""


class TimeoutError(Error, builtins.TimeoutError):
    """Some ranks did not come in time."""

    @property
    def missing_ranks(self) -> list[int]:
        return self.ranks


class MismatchError(Error):
    """Ranks disagree on a call or a value."""


class PeerError(Error):
    """Another rank, or the job, is gone."""


class TaskError(Error):
    """A pool's task raised, or used up its retries.

    `index` is its place in the input, and `traceback` the worker's, or else how the worker ended.
    From `map`, `results` has every task's result, with a TaskError for each that failed.
    """

    index: int = 0
    host: str = ""
    attempts: int = 0
    traceback: str = ""
    results: Sequence[Any] = ()
