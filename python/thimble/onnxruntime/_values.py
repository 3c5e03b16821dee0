"""Tensors that stay where they are, on the host or on a GPU."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any, NamedTuple, Sequence, Union

import numpy as np

from .. import _abi, _dlpack
from .._cuda import DEFAULT_STREAM, Gpu, to_address
from .._device_array import Block, DeviceArray
from .._errors import ArgumentError, UnsupportedError, wrong_kind
from .._library import to_int
from .._ports import TYPE_NAMES, Shape, byte_count, numpy_dtype, type_code
from .._views import DEVICE_ALIGNMENT, Place, to_array, view_any
from ._errors import translating

Data = Union[np.ndarray, DeviceArray]

_ONNX_NAMES = {"float32": "float", "float64": "double"}


def type_text(dtype: str) -> str:
    return f"tensor({_ONNX_NAMES.get(dtype, dtype)})"


def to_gpu(device_type: str, device_id: int | None) -> int | None:
    """The GPU's number, or None for the host."""
    if device_type in ("cuda", "gpu"):
        return to_int(device_id or 0, "device_id")
    if device_type != "cpu":
        raise UnsupportedError(f'a value is on "cpu" or on "cuda", not on {device_type!r}')
    return None


@functools.lru_cache(maxsize=None)
def _to_dtype(element_type: Any) -> str:
    """From a type of NumPy's, or ONNX's number for one."""
    try:
        is_number = isinstance(element_type, int) or element_type is None
        name = TYPE_NAMES[element_type] if is_number else np.dtype(element_type).name
    except (KeyError, TypeError):
        raise ArgumentError(f"{element_type!r} is no element type of Thimble's") from None
    type_code(name, "the value")
    return name


def _to_shape(shape: Sequence[int]) -> Shape:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentError(f"a shape is a sequence of integers, not {shape!r}") from None
    if min(sizes, default=0) < 0:
        raise ArgumentError(f"the shape {sizes} has a negative size")
    return sizes


@functools.lru_cache(maxsize=None)
def _open_gpu(ordinal: int, _process: int) -> Gpu:
    return Gpu(ordinal)


def borrow(
    gpu: int | None, element_type: Any, shape: Sequence[int], pointer: Any, owner: object = None
) -> Data:
    """An array over the caller's memory."""
    dtype, shape, address = _to_dtype(element_type), _to_shape(shape), to_address(pointer)
    size = byte_count(dtype, shape)
    if size and not address:
        raise ArgumentError(f"the address of a value of shape {shape} is null")
    if gpu is not None:
        block = Block(_open_gpu(gpu, os.getpid()), size, borrowed=address)
        return DeviceArray(block, dtype, shape, owner)
    if not size:
        return np.empty(shape, numpy_dtype(dtype))
    layout = _dlpack.Layout(address, dtype, shape, None)
    return _dlpack.as_unsigned(layout, owner).view(numpy_dtype(dtype))


def gpu_of(data: Data) -> int | None:
    return data.gpu if isinstance(data, DeviceArray) else None


def dtype_of(data: Data) -> str:
    return data.dtype if isinstance(data, DeviceArray) else data.dtype.name


def address_of(data: Data) -> int:
    return data._block.address if isinstance(data, DeviceArray) else data.ctypes.data


def on_host(data: Data) -> np.ndarray:
    return data.numpy() if isinstance(data, DeviceArray) else data


def copy_into(target: Data, source: Data) -> None:
    if (dtype_of(source), source.nbytes) != (dtype_of(target), target.nbytes):
        raise ArgumentError(
            f"{dtype_of(source)}{list(source.shape)} does not fit a value of "
            f"{dtype_of(target)}{list(target.shape)}"
        )
    if not isinstance(target, DeviceArray):
        target[...] = on_host(source).reshape(target.shape)
    elif gpu_of(source) != target.gpu:
        target._block.gpu.upload(address_of(target), to_array(on_host(source), "", "the array"))
    elif target.nbytes and address_of(source) != address_of(target):
        target._block.gpu.copy(address_of(target), address_of(source), target.nbytes)


def aligned(array: DeviceArray) -> DeviceArray:
    """A slice of a tensor, such as the last of its tokens, often is not."""
    if address_of(array) % DEVICE_ALIGNMENT == 0:
        return array
    copy = DeviceArray(Block(array._block.gpu, array.nbytes), array.dtype, array.shape)
    copy_into(copy, array)
    return copy


class OrtDevice(NamedTuple):
    name: str
    number: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(ort_device_name, device_id)

    def device_id(self) -> int:
        return self.number

    def device_type(self) -> int:
        return int(self.name != "cpu")


class OrtValue:
    """A tensor. On the host it shares the memory of the array that it was made from."""

    def __init__(self, data: Data) -> None:
        self._data = data

    @classmethod
    @translating
    def ortvalue_from_numpy(
        cls,
        numpy_obj: np.ndarray,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        if not isinstance(numpy_obj, np.ndarray):
            raise wrong_kind("numpy_obj", "a NumPy array", numpy_obj)
        gpu, array = to_gpu(device_type, device_id), to_array(numpy_obj, "", "the array")
        return cls(array if gpu is None else DeviceArray.from_numpy(array, gpu=gpu))

    @classmethod
    @translating
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, onnx_element_type: int
    ) -> OrtValue:
        """The same bytes as another type of the same size."""
        dtype = numpy_dtype(_to_dtype(onnx_element_type))
        if dtype.itemsize != data.itemsize:
            raise ArgumentError(f"{data.dtype} is not of the size of {dtype}")
        return cls(np.require(data, requirements="C").view(dtype))

    @classmethod
    @translating
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        zeros = np.zeros(_to_shape(shape), numpy_dtype(_to_dtype(element_type)))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    @translating
    def from_dlpack(cls, data: Any) -> OrtValue:
        """Shares the memory of a dense array of any library."""
        if not hasattr(data, "__dlpack_device__"):
            raise wrong_kind("data", "an array that has __dlpack__", data)
        kind, number = data.__dlpack_device__()
        if kind not in (_dlpack.CUDA, _dlpack.CUDA_MANAGED):
            return cls(to_array(data, "", "the array"))
        place = Place(_open_gpu(number, os.getpid()), DEFAULT_STREAM)
        view = view_any(data, "", "the array", place)
        return cls(borrow(number, _abi.TYPES[view.dtype], view.shape, view.address, view.owner))

    def numpy(self) -> np.ndarray:
        """A copy, if the value is on a GPU."""
        return on_host(self._data)

    @translating
    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        source = data._data if isinstance(data, OrtValue) else data
        if not isinstance(source, (np.ndarray, DeviceArray)):
            raise wrong_kind("data", "a NumPy array or an OrtValue", data)
        copy_into(self._data, source)

    def data_ptr(self) -> int:
        if isinstance(self._data, DeviceArray):
            return self._data.__cuda_array_interface__["data"][0]  # it may go to any stream now
        return address_of(self._data)

    def device_name(self) -> str:
        return "cpu" if gpu_of(self._data) is None else "cuda"

    def shape(self) -> list[int]:
        return list(self._data.shape)

    def data_type(self) -> str:
        return type_text(dtype_of(self._data))

    def element_type(self) -> int:
        return _abi.TYPES[dtype_of(self._data)]

    def tensor_size_in_bytes(self) -> int:
        return self._data.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return (np.array if copy else np.asarray)(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._data.__dlpack_device__()
