"""A pool's worker."""

from __future__ import annotations

import ctypes
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from ._errors import Error
from ._library import c
from ._pool_library import ServerEvent, check
from ._pool_values import Packed, unpack

# A key is its number in the driver, in this many bytes, and then its pickle.
KEY_NUMBER_BYTES = 8
_TASK, _LEAVE = 1, 2


class Task:
    """What a worker's function is given.

    `state` is the key's dict, which lasts as long as this worker; without a key it is a new one.
    `shared` is one object for all of a call's tasks on this worker, so copy it before changing it.
    `attempt` counts from 0.
    """

    __slots__ = ("attempt", "key", "payload", "shared", "state")

    def __init__(
        self,
        payload: Any,
        shared: Any = None,
        key: Any = None,
        state: dict[Any, Any] | None = None,
        attempt: int = 0,
    ) -> None:
        self.payload = payload
        self.shared = shared
        self.key = key
        self.state: dict[Any, Any] = {} if state is None else state
        self.attempt = attempt

    def __repr__(self) -> str:
        return f"<trun.Task key={self.key!r} attempt={self.attempt}>"


class Server:
    def __init__(
        self, function: Callable[[Task], object], own_pool: ctypes.c_void_p | None
    ) -> None:
        self._function = function
        self._event = ServerEvent(ctypes.sizeof(ServerEvent))
        self._keys: dict[bytes, tuple[Any, dict[Any, Any]]] = {}
        self._shared_map = 0
        self._shared: Any = None
        self._handle = ctypes.c_void_p()
        check(c.trun_server_open(own_pool, ctypes.byref(self._handle)))

    def serve(self) -> None:
        """Returns when this worker is to be replaced."""
        event, place = self._event, ctypes.byref(self._event)
        try:
            while event.step != _LEAVE:
                check(c.trun_server_next(self._handle, place))
                if event.step == _TASK:
                    self._run()
        finally:
            c.trun_server_close(self._handle)

    def _run(self) -> None:
        try:
            result = _dump_result(self._function(self._read_task()))
            if result.count:
                check(c.trun_server_finish_parts(self._handle, result.parts, result.count))
            else:
                check(c.trun_server_finish(self._handle, 0, result.whole, len(result.whole)))
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            frames = error.__traceback__ and error.__traceback__.tb_next  # From the user's on.
            text = "".join(traceback.format_exception(type(error), error, frames))
            account = text.encode(errors="backslashreplace").replace(b"\0", b"\\x00")
            check(c.trun_server_finish(self._handle, 1, account, len(account)))

    def _read_task(self) -> Task:
        event = self._event
        if event.map != self._shared_map:
            self._shared_map, self._shared = 0, None  # So that two models are never held at once.
            self._shared = unpack(
                event.shared, event.shared_size, c.trun_server_hold_shared, self._handle
            )
            self._shared_map = event.map
        key = state = None
        if event.key:
            data = ctypes.string_at(event.key, event.key_size)
            number = data[:KEY_NUMBER_BYTES]
            if number not in self._keys:
                self._keys[number] = (pickle.loads(data[KEY_NUMBER_BYTES:]), {})
            key, state = self._keys[number]
        payload = unpack(
            event.payload, event.payload_size, c.trun_server_hold_payload, self._handle
        )
        return Task(payload, self._shared, key, state, event.attempt)


def _dump_result(result: object) -> Packed:
    try:
        return Packed(result)
    except Exception as error:
        raise Error(f"the task's result cannot be pickled: {error}") from None
