"""How a pool's values travel.

A value is a pickle. The memory of its large arrays and tensors stays out of the pickle and follows
it, so that the receiver uses it where it arrives. A table then ends the value: the offset and size
of each buffer, their number, and a zero byte, with which no pickle ends.
"""

from __future__ import annotations

import copyreg
import ctypes
import io
import pickle
import struct
import sys
import weakref
from collections.abc import Callable
from typing import Any

from ._library import c
from ._pool_library import Part, check

_PROTOCOL = 5  # One protocol, whatever Python each host has.
_BUFFER_BYTES_MIN = 1 << 14
_COPIED_BYTES_MAX = 1 << 14
_ALIGNMENT = 64
_PADDING = ctypes.create_string_buffer(_ALIGNMENT)
_TABLE_ENTRY = struct.Struct("<QQ")
_TABLE_END = struct.Struct("<Qx")


class Packed:
    """A value to send: the bytes of `whole`, or `count` of `parts`, which point into the value."""

    __slots__ = ("_buffers", "_pickle", "_table", "count", "parts", "whole")

    def __init__(self, value: object) -> None:
        self._buffers: list[memoryview] = []
        self.parts: Any = None
        self.count = 0
        if tensor := getattr(sys.modules.get("torch"), "Tensor", None):
            file = io.BytesIO()
            pickler = pickle.Pickler(file, _PROTOCOL, buffer_callback=self._stays_in_pickle)
            pickler.dispatch_table = {tensor: _reduce_tensor, **copyreg.dispatch_table}
            pickler.dump(value)
            self._pickle = file.getvalue()
        else:
            self._pickle = pickle.dumps(value, _PROTOCOL, buffer_callback=self._stays_in_pickle)
        self.whole = b"" if self._buffers else self._pickle
        if self._buffers:
            self._list_parts()

    def _stays_in_pickle(self, buffer: pickle.PickleBuffer) -> bool:
        memory = buffer.raw()
        if memory.readonly or len(memory) < _BUFFER_BYTES_MIN:
            return True
        self._buffers.append(memory)
        return False

    def _list_parts(self) -> None:
        parts, entries, offset = [_part_of(self._pickle)], [], len(self._pickle)
        for memory in self._buffers:
            gap = -offset % _ALIGNMENT
            parts.append(Part(ctypes.addressof(_PADDING), gap))
            parts.append(Part(ctypes.addressof(ctypes.c_char.from_buffer(memory)), len(memory)))
            entries.append(_TABLE_ENTRY.pack(offset + gap, len(memory)))
            offset += gap + len(memory)
        self._table = b"".join(entries) + _TABLE_END.pack(len(entries))
        parts.append(_part_of(self._table))
        self.count = len(parts)
        self.parts = _array_of(Part, self.count)(*parts)


def unpack(address: int, size: int, hold: Callable[..., int], handle: ctypes.c_void_p) -> Any:
    """Reads a value in the library's memory. `hold(handle, ...)` keeps that for its arrays."""
    if size <= _COPIED_BYTES_MAX:
        return pickle.loads(ctypes.string_at(address, size))
    room = _array_of(ctypes.c_char, size).from_address(address)
    memory = memoryview(room).cast("B")[:size]
    if memory[-1] != 0:
        return pickle.loads(memory)
    held = ctypes.c_void_p()
    check(hold(handle, ctypes.byref(held)))
    weakref.finalize(room, c.trun_hold_release, held).atexit = False
    (count,) = _TABLE_END.unpack(memory[-_TABLE_END.size :])
    table = memory[-_TABLE_END.size - count * _TABLE_ENTRY.size : -_TABLE_END.size]
    buffers = [memory[start : start + length] for start, length in _TABLE_ENTRY.iter_unpack(table)]
    return pickle.loads(memory, buffers=buffers)


def _part_of(data: bytes) -> Part:
    return Part(ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), len(data))


def _array_of(item: Any, count: int) -> Any:
    """ctypes keeps every array type that it makes, so lengths are rounded up to a few."""
    return item * (1 << count.bit_length())


def _reduce_tensor(tensor: Any) -> Any:
    """PyTorch's own pickle copies a tensor's memory several times at each end."""
    torch = sys.modules["torch"]
    is_plain = (
        tensor.device.type == "cpu"
        and tensor.layout == torch.strided
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)
        and not (tensor.is_conj() or tensor.is_neg() or vars(tensor))
        and tensor.is_contiguous()
    )
    size = tensor.numel() * tensor.element_size() if is_plain else 0
    if size < _BUFFER_BYTES_MIN:
        return tensor.__reduce_ex__(_PROTOCOL)
    room = _array_of(ctypes.c_char, size).from_address(tensor.data_ptr())
    room.owner = tensor
    memory = pickle.PickleBuffer(memoryview(room).cast("B")[:size])
    return _rebuild_tensor, (memory, tensor.dtype, tuple(tensor.shape))


def _rebuild_tensor(memory: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    return sys.modules["torch"].frombuffer(memory, dtype=dtype).view(shape).detach()
