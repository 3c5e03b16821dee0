"""Reads and makes DLPack capsules."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from ._ports import Shape, item_size

CPU = 1
CUDA = 2
CUDA_HOST = 3
CUDA_MANAGED = 13

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_CODES = {kind: code for code, kind in _KINDS.items()}


class _Tensor(ctypes.Structure):
    """DLTensor, with which a DLManagedTensor starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


# Our own prototype, since the attributes of ctypes.pythonapi are shared with other packages.
_capsule_pointer = ctypes.PYFUNCTYPE(POINTER(_Tensor), ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Layout(NamedTuple):
    address: int
    dtype: str
    shape: Shape
    strides: Shape | None
    """In bytes. None means dense and row-major."""


def read(capsule: object) -> Layout:
    """Borrows the tensor: it lasts as long as the capsule, which then calls its deleter."""
    tensor = _capsule_pointer(capsule, b"dltensor").contents
    kind = _KINDS.get(tensor.code, f"DLPack type {tensor.code} of width ")
    dtype = kind if kind == "bool" else f"{kind}{tensor.bits}"
    if tensor.lanes != 1:
        dtype += f"x{tensor.lanes}"
    strides = None
    if tensor.strides:
        strides = tuple(stride * tensor.bits // 8 for stride in tensor.strides[: tensor.ndim])
    address = (tensor.data or 0) + tensor.byte_offset
    return Layout(address, dtype, tuple(tensor.shape[: tensor.ndim]), strides)


class _Lender:
    def __init__(self, layout: Layout, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (layout.address, False),
            "typestr": np.dtype(f"u{item_size(layout.dtype)}").str,
            "shape": layout.shape,
            "strides": layout.strides,
        }


def as_unsigned(layout: Layout, owner: object) -> np.ndarray:
    """An array of unsigned integers over that memory, which keeps `owner` alive."""
    return np.asarray(_Lender(layout, owner))


def export(layout: Layout, gpu: int, owner: object) -> Any:
    """A capsule for device memory.

    NumPy makes it, over an array that is never read, and it is then relabelled. That way the
    deleter is NumPy's C function. One made with ctypes would crash if a consumer called it while
    Python exits.
    """
    capsule = as_unsigned(layout, owner).__dlpack__()
    tensor = _capsule_pointer(capsule, b"dltensor").contents
    tensor.device_type = CUDA
    tensor.device_id = gpu
    tensor.code = _CODES[layout.dtype.rstrip("0123456789")]
    return capsule
