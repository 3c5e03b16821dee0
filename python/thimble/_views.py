"""Sees the arrays of any library as the dense tensors that the C API takes."""

from __future__ import annotations

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from . import _abi, _dlpack
from ._cuda import Gpu
from ._device_array import DeviceArray
from ._dlpack import Layout
from ._errors import ArgumentError
from ._ports import Port, Shape, from_shape, item_size, numpy_dtype, type_code

DEVICE_ALIGNMENT = 16
_DTYPE_NAMES = {np.dtype(name): name for name in _abi.TYPES if name != "bfloat16"}


class View(NamedTuple):
    """Dense, row-major and aligned data."""

    address: int
    dtype: str
    shape: Shape
    location: int
    owner: object
    """Keeps the data alive."""
    planes: Any = None
    """If set, the data is in these and not at the address."""

    def tensor(self) -> _abi.Tensor:
        return _abi.Tensor(
            _abi.TYPES[self.dtype], from_shape(self.shape), self.location, self.address
        )


class Place(NamedTuple):
    """Where a run happens."""

    gpu: Gpu | None
    stream: int


class Planes:
    """Frames as a decoder leaves them: a uint8 array for each plane, on the host or the GPU.

    An array's first axis is its rows, which may be padded, as those of `surface[:1080, :1920]` are.
    """

    def __init__(self, *planes: Any) -> None:
        self._planes = planes


def _view_plane(value: Any, subject: str, place: Place) -> tuple[Layout, object]:
    if _is_on_device(value):
        layout, owner = _device_layout(value, subject, place)
    else:
        owner = array = np.asarray(value)
        layout = Layout(array.ctypes.data, array.dtype.name, array.shape, array.strides)
    row = layout._replace(shape=layout.shape[1:], strides=layout.strides and layout.strides[1:])
    if layout.dtype != "uint8" or not row.shape or not _is_dense(row):
        raise ArgumentError(f"{subject} must be uint8, and each of its rows dense")
    return layout, owner


def _view_planes(given: Planes, port: Port, place: Place) -> View:
    subject = f'a plane of input "{port.name}"'
    locations = {_abi.DEVICE if _is_on_device(each) else _abi.HOST for each in given._planes}
    if len(locations) != 1:
        raise ArgumentError(f'input "{port.name}" needs planes, all on the host or all on the GPU')
    layouts, owners = zip(*(_view_plane(each, subject, place) for each in given._planes))
    planes = (_abi.Plane * len(layouts))()
    for plane, (address, _dtype, (rows, *row), strides) in zip(planes, layouts):
        plane.data, plane.rows, plane.row_bytes = address, rows, math.prod(row)
        plane.pitch = max(strides[0], 0) if strides and rows > 1 else plane.row_bytes
    height, width, *channels = layouts[0].shape
    is_yuv = port.shape is not None and len(port.shape) == 3
    frame = (height // 2 * 3, width) if is_yuv else (height, width, *(channels or [1]))
    count = sum(each.rows * each.row_bytes for each in planes) // max(math.prod(frame), 1)
    return View(0, "uint8", (count, *frame), locations.pop(), owners, planes)


def view_input(value: Any, port: Port, place: Place) -> View:
    if isinstance(value, Planes):
        return _view_planes(value, port, place)
    return view_any(value, port.dtype, f'input "{port.name}"', place)


def view_any(value: Any, dtype: str, subject: str, place: Place) -> View:
    """Copies only what is not dense or not aligned."""
    if not _is_on_device(value):
        return view_array(to_array(value, dtype, subject))
    layout, owner = _device_layout(value, subject, place)
    if not _is_usable(layout):
        layout, owner = _device_layout(_compact(value, layout), subject, place)
    if not _is_usable(layout):
        raise ArgumentError(f"{subject} is on the GPU, so it must be dense and aligned to 16 bytes")
    return View(layout.address, layout.dtype, layout.shape, _abi.DEVICE, owner)


def view_output(value: Any, port: Port, place: Place) -> View:
    """Never copies."""
    subject = f'the buffer for output "{port.name}"'
    if _is_on_device(value):
        layout, owner = _device_layout(value, subject, place, is_written=True)
        is_usable = _is_usable(layout)
        location = _abi.DEVICE
    elif isinstance(value, np.ndarray):
        layout = Layout(value.ctypes.data, value.dtype.name, value.shape, None)
        is_usable = value.flags.carray and value.dtype.isnative
        owner, location = value, _abi.HOST
    elif hasattr(value, "__dlpack__"):
        layout, owner = _host_layout(value, subject)
        is_usable = _is_dense(layout)
        location = _abi.HOST
    else:
        raise ArgumentError(f"{subject} must be an array, but is a {type(value).__name__}")
    if not is_usable:
        raise ArgumentError(f"{subject} must be dense, row-major, aligned and writable")
    if layout.dtype != port.dtype:
        raise ArgumentError(f"{subject} must be {port.dtype}, but is {layout.dtype}")
    return View(layout.address, layout.dtype, layout.shape, location, owner)


def view_array(array: np.ndarray) -> View:
    # A dtype's `name` takes microseconds to work out.
    dtype = _DTYPE_NAMES.get(array.dtype) or array.dtype.name
    return View(array.ctypes.data, dtype, array.shape, _abi.HOST, array)


def to_array(value: Any, dtype: str, subject: str) -> np.ndarray:
    """A dense array on the host. Plain numbers and lists become `dtype`; arrays keep their own."""
    if isinstance(value, np.ndarray) and value.flags.carray and value.dtype in _DTYPE_NAMES:
        return value
    if _is_on_device(value):
        raise ArgumentError(f"{subject} must be on the host")
    if isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value)
    elif isinstance(value, (bool, int, float, list, tuple)):
        array = _convert_numbers(value, dtype, subject)
    elif hasattr(value, "__dlpack__"):
        layout, capsule = _host_layout(value, subject)
        if 0 in layout.shape:
            return np.empty(layout.shape, numpy_dtype(layout.dtype))
        array = _dlpack.as_unsigned(layout, capsule).view(numpy_dtype(layout.dtype))
    else:
        array = np.asarray(value)
    type_code(array.dtype.name, subject)
    return np.require(array, numpy_dtype(array.dtype.name), ["C", "A"])


def _convert_numbers(value: Any, dtype: str, subject: str) -> np.ndarray:
    try:
        given = np.asarray(value)
    except ValueError as error:
        raise ArgumentError(f"{subject} is not an array: {error}") from None
    if given.dtype.kind not in "biuf":
        raise ArgumentError(f"{subject} must hold numbers, but holds {given.dtype}")
    if "float" in dtype:
        return given.astype(numpy_dtype(dtype))
    if given.dtype.kind == "f":
        given = np.asarray(value, object)  # NumPy may have rounded large integers to floats
    with contextlib.suppress(OverflowError, ValueError):
        converted = given.astype(dtype)
        if np.array_equal(converted, given):
            return converted
    raise ArgumentError(f"{subject} must be {dtype}, which cannot hold these values")


def _is_on_device(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in (_dlpack.CUDA, _dlpack.CUDA_MANAGED)
    return hasattr(value, "__cuda_array_interface__")


def _host_layout(value: Any, subject: str) -> tuple[Layout, object]:
    device_type, _number = value.__dlpack_device__()
    if device_type not in (_dlpack.CPU, _dlpack.CUDA_HOST):
        raise ArgumentError(f"{subject} is neither on the host nor on a CUDA GPU")
    capsule = value.__dlpack__()
    layout = _dlpack.read(capsule)
    type_code(layout.dtype, subject)
    return layout, capsule


def _device_layout(
    value: Any, subject: str, place: Place, is_written: bool = False
) -> tuple[Layout, object]:
    """Also orders the run after the work that the array's library has queued."""
    if place.gpu is None:
        raise ArgumentError(f"{subject} is on a GPU, but the engine is for the CPU")
    if hasattr(value, "__dlpack__"):
        _device_type, number = value.__dlpack_device__()
        if number != place.gpu.ordinal:
            raise ArgumentError(
                f"{subject} is on GPU {number}, but the engine is on GPU {place.gpu.ordinal}"
            )
        if isinstance(value, DeviceArray):
            return value._lend(place.stream), value
        owner = value.__dlpack__(stream=place.stream)
        layout = _dlpack.read(owner)
    else:
        owner = value
        interface = value.__cuda_array_interface__
        address, is_read_only = interface["data"]
        dtype = np.dtype(interface["typestr"])
        if interface.get("mask") or not dtype.isnative or (is_written and is_read_only):
            raise ArgumentError(f"{subject} is masked, byte-swapped or read-only")
        if interface.get("stream") not in (None, place.stream):
            place.gpu.wait_for_stream(interface["stream"])
        layout = Layout(
            address or 0, dtype.name, tuple(interface["shape"]), interface.get("strides")
        )
    type_code(layout.dtype, subject)
    return layout, owner


def _is_dense(layout: Layout) -> bool:
    if layout.strides is None or 0 in layout.shape:
        return True
    expected = item_size(layout.dtype)
    for size, stride in zip(reversed(layout.shape), reversed(layout.strides)):
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True


def _is_usable(layout: Layout) -> bool:
    return _is_dense(layout) and layout.address % DEVICE_ALIGNMENT == 0


def _compact(value: Any, layout: Layout) -> Any:
    """Has the array's own library make a dense copy, which takes a kernel."""
    if hasattr(value, "contiguous"):  # PyTorch
        return value.clone() if _is_dense(layout) else value.contiguous()
    return value.copy() if hasattr(value, "copy") else value
