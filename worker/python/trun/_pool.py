"""A pool's driver, and the entry point of both roles."""

from __future__ import annotations

import ctypes
import itertools
import os
import pickle
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sized
from typing import Any, NoReturn, TypeVar

from ._errors import TaskError, UsageError
from ._library import c
from ._pool_library import (
    ALONE,
    TASK_FAILED,
    WORKER,
    MapEvent,
    MapOptions,
    TaskOptions,
    check,
)
from ._pool_values import Packed, unpack
from ._pool_worker import KEY_NUMBER_BYTES, Server, Task

T = TypeVar("T")

_SUBMIT, _OUTCOME, _FINISHED = 1, 2, 3
_END = object()
_OWNER_VARIABLE = "TRUN_POOL_PID"


class Pool:
    """The driver's handle on the workers. Several threads may use it at once.

    `workers` is how many were started, and `hosts` names the hosts that have any.
    """

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._handle = handle
        self._lock = threading.RLock()
        self._keys: dict[Hashable, bytes] = {}
        self.workers: int = c.trun_pool_workers(handle)
        names = (c.trun_pool_host(handle, worker).decode() for worker in range(self.workers))
        self.hosts: list[str] = list(dict.fromkeys(names))

    def map(
        self,
        payloads: Iterable[Any],
        keys: Iterable[Hashable] | None = None,
        shared: Any = None,
        hosts: Iterable[str | None] | str | None = None,
        *,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Runs a task for each payload, and returns the results in order.

        Tasks with equal keys go to one worker, from call to call. `hosts` pins each task, or all,
        to a host. None among keys or hosts stands for none. If tasks fail, the others finish, and
        the first one's TaskError is raised; `return_exceptions` puts errors in the list instead.
        """
        payloads = list(payloads)
        keys = None if keys is None else list(keys)
        if hosts is not None:
            hosts = [hosts] * len(payloads) if isinstance(hosts, str) else list(hosts)
            for host in hosts:
                self._encode_host(host)
        results: list[Any] = [None] * len(payloads)
        first: TaskError | None = None
        call = Call(self, payloads, keys, shared, hosts, eager=True)
        try:
            while outcome := call.advance():
                index, results[index], failed = outcome
                if failed and (first is None or index < first.index):
                    first = results[index]
        finally:
            call.close()
        if first is not None and not return_exceptions:
            first.results = results
            raise first
        return results

    def imap(
        self,
        payloads: Iterable[Any],
        keys: Iterable[Hashable] | None = None,
        shared: Any = None,
        hosts: Iterable[str | None] | str | None = None,
        *,
        return_exceptions: bool = False,
    ) -> Results:
        """Like `map`, but reads its inputs as there is room, and yields results as they finish.

        A failed task raises its TaskError, and the iterator can be used on after it.
        """
        return Results(Call(self, payloads, keys, shared, hosts, eager=False), return_exceptions)

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise TypeError("a trun.Pool cannot be copied or pickled; only the driver can use it")

    def __repr__(self) -> str:
        return f"<trun.Pool workers={self.workers} hosts={self.hosts}>"

    def _close(self) -> None:
        with self._lock:
            handle, self._handle = self._handle, ctypes.c_void_p()
            c.trun_pool_close(handle)

    def _encode_key(self, key: Hashable) -> bytes | None:
        """Equal keys, such as 1 and numpy.int64(1), can differ as pickles: the first serves."""
        if key is None:
            return None
        try:
            with self._lock:
                if key not in self._keys:
                    number = len(self._keys).to_bytes(KEY_NUMBER_BYTES, "little")
                    self._keys[key] = number + pickle.dumps(key, 5)
                return self._keys[key]
        except Exception as error:
            raise UsageError(
                f"a key must be hashable and picklable, like a number or a string: {error}"
            ) from None

    def _encode_host(self, host: str | None) -> bytes | None:
        if host is not None and host not in self.hosts:
            known = ", ".join(self.hosts)
            raise UsageError(f"a task is pinned to {host!r}, but the pool's workers are on {known}")
        return None if host is None else host.encode()


def _dump_input(value: object, what: str, index: object = "") -> Packed:
    try:
        return Packed(value)
    except Exception as error:
        raise UsageError(f"{what}{index} cannot be pickled: {error}") from error


class Call:
    """One `map` or `imap`: it feeds the library as that asks, and takes the outcomes."""

    def __init__(
        self,
        pool: Pool,
        payloads: Iterable[Any],
        keys: Iterable[Hashable] | None,
        shared: Any,
        hosts: Iterable[str | None] | str | None,
        eager: bool,
    ) -> None:
        if isinstance(hosts, str):
            hosts = itertools.repeat(hosts)
        total = len(payloads) if isinstance(payloads, Sized) else None
        for name, given in (("keys", keys), ("hosts", hosts)):
            if total is not None and isinstance(given, Sized) and len(given) != total:
                raise UsageError(f"there are {total} payloads but {len(given)} {name}")
        self._pool = pool
        self._payloads = iter(payloads)
        self._keys = itertools.repeat(None) if keys is None else iter(keys)
        self._hosts = itertools.repeat(None) if hosts is None else iter(hosts)
        self._is_plain = keys is None and hosts is None
        self._submitted = 0
        self._input_error: Exception | None = None
        self._eager = eager
        self._busy = threading.RLock()
        self._event = MapEvent(ctypes.sizeof(MapEvent))
        self._event_place = ctypes.byref(self._event)

        data = _dump_input(shared, "`shared`")
        options = MapOptions(
            ctypes.sizeof(MapOptions),
            data.whole,
            len(data.whole),
            total or 0,
            eager,
            data.parts,
            data.count,
        )
        self._handle = ctypes.c_void_p()
        with pool._lock:
            check(c.trun_map_open(pool._handle, ctypes.byref(options), ctypes.byref(self._handle)))
        self._finalizer = weakref.finalize(self, c.trun_map_close, self._handle)
        self._finalizer.atexit = False  # Another thread may still be waiting on it.

    def close(self) -> None:
        with self._busy:
            self._finalizer()
            self._handle = ctypes.c_void_p()

    def advance(self) -> tuple[int, Any, bool] | None:
        """The next task's index, its result or error, and whether it failed. None at the end."""
        event = self._event
        with self._busy:
            while self._handle:
                status = c.trun_map_next(self._handle, self._event_place)
                if status == TASK_FAILED:
                    account = ctypes.string_at(event.data, event.data_size)
                    return self._failure(c.trun_error_message(), account)
                check(status)
                step = event.step
                if step == _SUBMIT:
                    self._feed()
                elif step == _OUTCOME:
                    return self._result()
                elif step == _FINISHED:
                    self.close()
        if self._input_error is not None:
            error, self._input_error = self._input_error, None
            raise error
        return None

    def _result(self) -> tuple[int, Any, bool]:
        event = self._event
        try:
            return (
                event.index,
                unpack(event.data, event.data_size, c.trun_map_hold_result, self._handle),
                False,
            )
        except Exception as error:
            reason = f"the driver cannot unpickle its result: {error!r}".encode(errors="replace")
            return self._failure(
                b"task %d failed on %s: %s" % (event.index, event.host, reason), reason
            )

    def _failure(self, message: bytes, account: bytes) -> tuple[int, TaskError, bool]:
        event = self._event
        error = TaskError(message.decode(errors="replace"))
        error.index, error.attempts, error.host = event.index, event.attempts, event.host.decode()
        error.traceback = account.decode(errors="replace")
        return event.index, error, True

    def _feed(self) -> None:
        try:
            payload = next(self._payloads, _END)
            if payload is not _END:
                data = _dump_input(payload, "payload ", self._submitted)
                options = (
                    None
                    if self._is_plain and not data.count
                    else ctypes.byref(self._task_options(data))
                )
                check(c.trun_map_submit(self._handle, data.whole, len(data.whole), options))
                self._submitted += 1
                return
        except Exception as error:
            if self._eager:
                raise
            self._input_error = error  # The results of the input before it come first.
        check(c.trun_map_end_input(self._handle))

    def _task_options(self, payload: Packed) -> TaskOptions:
        try:
            key, host = next(self._keys), next(self._hosts)
        except StopIteration:
            raise UsageError(f"the keys or hosts ended before payload {self._submitted}") from None
        data = self._pool._encode_key(key)
        size = ctypes.sizeof(TaskOptions)
        return TaskOptions(
            size,
            data,
            len(data or b""),
            self._pool._encode_host(host),
            payload.parts,
            payload.count,
        )


class Results(Iterator[Any]):
    """What `imap` returns. Closing or dropping it drops the tasks that have not begun."""

    def __init__(self, call: Call, return_exceptions: bool) -> None:
        self._call = call
        self._return_exceptions = return_exceptions

    def __next__(self) -> Any:
        outcome = self._call.advance()
        if outcome is None:
            raise StopIteration
        if outcome[2] and not self._return_exceptions:
            try:
                raise outcome[1]
            finally:
                del outcome  # A cycle through the traceback would keep a dropped call running.
        return outcome[1]

    def close(self) -> None:
        self._call.close()


def _refuse_unguarded_import() -> None:
    """A process that multiprocessing spawns imports the main module, and must not join the pool."""
    multiprocessing = sys.modules.get("multiprocessing")
    if not (multiprocessing and getattr(multiprocessing.current_process(), "_inheriting", False)):
        os.environ[_OWNER_VARIABLE] = str(os.getpid())
        return
    print(
        "trun: a process that multiprocessing started has imported this program and reached "
        'run_pool again; put the call under: if __name__ == "__main__":',
        file=sys.stderr,
        flush=True,
    )
    # The pool's process might miss this one's end, or start another for ever.
    if owner := os.environ.get(_OWNER_VARIABLE):
        os.kill(int(owner), signal.SIGTERM)
    os._exit(2)


def run_pool(driver: Callable[[Pool], T], worker: Callable[[Task], object]) -> T:
    """Takes this process's role in `trun pool`.

    The driver calls `driver(pool)` and returns its value. A worker calls `worker(task)` for task
    after task, and never returns. Outside `trun pool`, one worker runs in a thread of this process.
    """
    for name, function in (("driver", driver), ("worker", worker)):
        if not callable(function):
            raise UsageError(
                f"{name} is {function!r}; pass the function itself, without calling it"
            )
    _refuse_unguarded_import()
    role = c.trun_pool_own_role()
    if role == WORKER:
        Server(worker, None).serve()
        sys.exit(0)
    handle = ctypes.c_void_p()
    check(c.trun_pool_open(ctypes.byref(handle)))
    pool = Pool(handle)
    try:
        if role == ALONE:
            threading.Thread(target=Server(worker, handle).serve, daemon=True).start()
        return driver(pool)
    finally:
        pool._close()
