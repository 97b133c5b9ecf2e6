"""Reads an array's description through DLPack."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

from ._errors import UsageError

_HOST_DEVICES = (1, 3)  # These are ordinary and pinned memory.
_GPU_DEVICES = (2, 13)  # These are CUDA's device and managed memory.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # These count elements, and are empty for C order.
    type_name: str
    item_bytes: int
    is_on_gpu: bool
    capsule: object  # The memory stays in place for as long as this lives.


def borrow(array: Any, stream: int) -> Tensor:
    """The array's own library makes a GPU's memory ready on `stream`."""
    device = array.__dlpack_device__()[0]
    is_on_gpu = device in _GPU_DEVICES
    if not is_on_gpu and device not in _HOST_DEVICES:
        raise UsageError(
            f"the array is on DLPack's device {device}; only cpu and cuda are supported"
        )
    try:
        capsule = array.__dlpack__(stream=stream if is_on_gpu else None)
    except BufferError as error:
        raise UsageError(f"the array cannot share its memory: {error}") from None
    raw = _pointer_in(capsule, b"dltensor").contents
    if raw.lanes != 1 or raw.bits % 8:
        raise UsageError("the array's elements are packed; pass a view of it as bytes")
    return Tensor(
        address=(raw.data or 0) + raw.byte_offset,
        shape=tuple(raw.shape[: raw.ndim]),
        strides=tuple(raw.strides[: raw.ndim]) if raw.strides else (),
        type_name=f"{_KINDS.get(raw.code, f'kind {raw.code}, bits ')}{raw.bits}",
        item_bytes=raw.bits // 8,
        is_on_gpu=is_on_gpu,
        capsule=capsule,
    )
