"""Finds the memory of NumPy arrays, torch tensors, CUDA arrays and any other buffer."""

from __future__ import annotations

import ctypes
import math
import sys
from typing import Any, NamedTuple

from . import _dlpack
from ._errors import UsageError

UINT8 = 1
LEGACY_STREAM = 1  # This is CUDA's other handle for the default stream, 0.
_NAMES = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]
_NAMES += ["float16", "float32", "float64", "bfloat16"]
_TYPES = {name: number for number, name in enumerate(_NAMES)}
_KINDS = {"i": "int", "u": "uint", "f": "float"}
_FORMATS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQN", "uint"),
    **dict.fromkeys("efd", "float"),
}


class Memory(NamedTuple):
    """Elements of a type that NCCL lacks are described as bytes, and cannot be reduced."""

    address: int
    length: int
    type: int
    type_name: str
    shape: tuple[int, ...]
    read_only: bool
    stream: int | None  # None for the host's memory.
    owner: object  # Keeps the memory in place.

    def reducible_type(self) -> int:
        if self.type_name not in _TYPES:
            raise UsageError(f"cannot reduce {self.type_name}; the types are {', '.join(_NAMES)}")
        return self.type


class _View(ctypes.Structure):
    """Py_buffer, of which only the first field is read."""

    _fields_ = (("address", ctypes.c_void_p), ("rest", ctypes.c_void_p * 15))


_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


def _describe(
    address: int,
    shape: tuple[int, ...],
    type_name: str,
    item_bytes: int,
    read_only: bool,
    stream: int | None,
    owner: object,
) -> Memory:
    length = math.prod(shape) * (1 if type_name in _TYPES else item_bytes)
    number = _TYPES.get(type_name, UINT8)
    return Memory(address, length, number, type_name, shape, read_only, stream, owner)


def _strided(remedy: str) -> UsageError:
    return UsageError(f"the array is strided, not contiguous in C order; copy it with {remedy}")


def _of_buffer(array: Any) -> Memory:
    try:
        view = memoryview(array)
    except TypeError:
        if hasattr(array, "__dlpack__"):
            return _of_dlpack(array)
        raise UsageError(
            f"a {type(array).__name__} is not a buffer; pass a NumPy array or a tensor, or use "
            "broadcast_object, gather_object or allgather_object"
        ) from None
    except ValueError as error:
        if getattr(getattr(array, "dtype", None), "name", "") != "bfloat16":
            raise UsageError(f"the array is not plain memory: {error}") from None
        bits = _of_buffer(array.view("uint16"))
        return bits._replace(length=array.size, type=_TYPES["bfloat16"], type_name="bfloat16")
    if not view.c_contiguous:
        raise _strided("numpy.ascontiguousarray")
    code = view.format.lstrip("@=<")
    if code == "O" or getattr(getattr(array, "dtype", None), "hasobject", False):
        raise UsageError("the array holds Python objects; use broadcast_object or allgather_object")
    if code in _FORMATS:
        name = f"{_FORMATS[code]}{view.itemsize * 8}"
    else:
        name = str(getattr(array, "dtype", f"the format {view.format!r}"))
    if not view.nbytes:
        address = 0
    elif view.readonly:
        raw = _View()
        _get_buffer(view, ctypes.byref(raw), 0)
        address = raw.address
        _release_buffer(ctypes.byref(raw))
    else:
        address = ctypes.addressof(ctypes.c_char.from_buffer(view))
    return _describe(address, view.shape or (), name, view.itemsize, view.readonly, None, view)


def _of_tensor(torch: Any, tensor: Any, device: int | None) -> Memory:
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        raise _strided(".contiguous()")
    stream = None
    if tensor.is_cuda:
        if device is not None and tensor.device.index != device:
            raise UsageError(f"the tensor is on {tensor.device}, but this rank has cuda:{device}")
        stream = torch.cuda.current_stream(tensor.device).cuda_stream
    elif tensor.device.type != "cpu":
        raise UsageError(f"the tensor is on {tensor.device}; only cpu and cuda are supported")
    name = str(tensor.dtype).rpartition(".")[2]
    shape = tuple(tensor.shape)
    return _describe(tensor.data_ptr(), shape, name, tensor.element_size(), False, stream, tensor)


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...], unit: int) -> bool:
    return all(
        shape[axis] <= 1 or stride == unit * math.prod(shape[axis + 1 :])
        for axis, stride in enumerate(strides)
    )


def _of_dlpack(array: Any) -> Memory:
    tensor = _dlpack.borrow(array, LEGACY_STREAM)
    if not _is_contiguous(tensor.shape, tensor.strides, 1):
        raise _strided("its own library")
    stream = 0 if tensor.is_on_gpu else None
    layout = (tensor.address, tensor.shape, tensor.type_name, tensor.item_bytes)
    return _describe(*layout, False, stream, tensor.capsule)


def _of_cuda_array(array: Any, facts: dict[str, Any]) -> Memory:
    shape = tuple(facts["shape"])
    order, kind, item_bytes = facts["typestr"][0], facts["typestr"][1], int(facts["typestr"][2:])
    if not _is_contiguous(shape, facts.get("strides") or (), item_bytes):
        raise _strided("cupy.ascontiguousarray")
    if facts.get("mask") is not None:
        raise UsageError("the array has a mask, which would be lost; pass its data and mask apart")
    name = (
        f"{_KINDS[kind]}{item_bytes * 8}" if kind in _KINDS and order != ">" else facts["typestr"]
    )
    if str(getattr(array, "dtype", "")) == "bfloat16":
        name = "bfloat16"
    address, read_only = facts["data"]
    return _describe(address, shape, name, item_bytes, read_only, facts.get("stream") or 0, array)


def _torch_of(array: Any) -> Any:
    torch: Any = sys.modules.get("torch")
    return torch if isinstance(array, getattr(torch, "Tensor", ())) else None


def current_stream(device: int | None) -> int:
    torch: Any = sys.modules.get("torch")
    if device is None or torch is None or not torch.cuda.is_initialized():
        return 0
    return int(torch.cuda.current_stream(device).cuda_stream)


def memory_of(array: Any, device: int | None, *, written: bool) -> Memory:
    if torch := _torch_of(array):
        memory = _of_tensor(torch, array, device)
    elif facts := getattr(array, "__cuda_array_interface__", None):
        memory = _of_cuda_array(array, facts)
    else:
        memory = _of_buffer(array)
    if written and memory.read_only:
        raise UsageError("the array is read-only, and this call writes to it; pass a copy")
    return memory


def new_like(array: Any, shape: tuple[int, ...]) -> Any:
    """An uninitialised array of the same family, type and device."""
    if _torch_of(array):
        return array.new_empty(shape)
    for name in ("numpy", "cupy"):
        family: Any = sys.modules.get(name)
        if isinstance(array, getattr(family, "ndarray", ())):
            return family.empty_like(array, shape=shape, order="C")
    raise UsageError(f"trun cannot make a new {type(array).__name__}; pass one as `out`")
