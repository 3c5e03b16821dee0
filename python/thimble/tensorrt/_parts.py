"""What tensors, layers and the network have in common: properties, which the C library keeps."""

from __future__ import annotations

import ctypes
import operator
import weakref
from typing import Any, Callable, ClassVar, Iterable, Sequence

import numpy as np

from .. import _abi
from .._errors import Error
from .._library import Handle, call, from_text, to_text
from .._ports import TYPE_NAMES, numpy_dtype
from . import _core
from ._enums import DataType, dtype_of
from ._logging import ILogger
from ._values import Dims, Strict, nptype

_DATA_TYPES = ("FLOAT", "HALF", "INT8", "INT32", "BOOL", "UINT8", "INT64")


class Weights:
    """An array that a network reads when it is built. Nothing is copied that is contiguous."""

    def __init__(self, a: Any = DataType.FLOAT, ptr: int = 0, count: int = 0) -> None:
        if isinstance(a, Weights):
            self.dtype: DataType = a.dtype
            self._bytes: np.ndarray = a._bytes
        elif isinstance(a, DataType):
            memory = (ctypes.c_uint8 * (count * a.itemsize)).from_address(ptr) if count else b""
            self.dtype, self._bytes = a, np.frombuffer(memoryview(memory), np.uint8)
        else:
            array = np.asarray(a)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            types = {dtype_of(DataType[name]): DataType[name] for name in _DATA_TYPES}
            if array.dtype.name not in types:
                raise TypeError(f"weights cannot be {array.dtype}")
            self.dtype = types[array.dtype.name]
            self._bytes = np.ascontiguousarray(array).reshape(-1).view(np.uint8)

    @property
    def nbytes(self) -> int:
        return self._bytes.size

    @property
    def size(self) -> int:
        return self.nbytes // self.dtype.itemsize

    def numpy(self) -> np.ndarray:
        return self._bytes.view(nptype(self.dtype))

    def __len__(self) -> int:
        return self.size

    def _for_library(self) -> _core.TrtArray:
        return _core.TrtArray(_abi.TYPES[dtype_of(self.dtype)], self.size, self._bytes.ctypes.data)


def to_array(array: _core.TrtArray) -> np.ndarray:
    """A copy."""
    dtype = numpy_dtype(TYPE_NAMES[array.type])
    content = ctypes.string_at(array.data, max(array.count, 0) * dtype.itemsize)
    return np.frombuffer(content, dtype).copy()


class Parts:
    """A network in the C library, and an object for each of its parts that the program holds."""

    classes: ClassVar[dict[int, type[Part]]] = {}
    """By type of layer."""

    def __init__(self, handle: Handle, logger: ILogger) -> None:
        self.handle = handle
        self.logger = logger
        self.held: list[object] = []
        """What the library has only the address of, so that no other process can build it."""
        self._objects: weakref.WeakValueDictionary[int, Part] = weakref.WeakValueDictionary()

    def call(self, function: Callable[..., int], *arguments: Any) -> bool:
        try:
            call(function, self.handle, *arguments)
        except Error as error:
            self.logger.log(ILogger.ERROR, str(error))
            return False
        return True

    def get(self, part: int, key: str, index: int = 0) -> _core.TrtArray:
        """After a failure, which has been logged, it has no type."""
        array = _core.TrtArray()
        self.call(_core.builder().thimble_trt_network_get, part, key.encode(), index, array)
        return array

    def find(self, number: int) -> Any:
        """None for 0."""
        part = self._objects.get(number)
        if part is None and number > 0:
            kind = self.classes[int(to_array(self.get(number, "type"))[0])]
            part = self._objects[number] = kind(self, number)
        return part


class Field:
    """A property of one integer, which `kind` makes a Python value of."""

    def __init__(self, key: str, kind: Callable[[Any], Any] = int, index: int = 0) -> None:
        self._key, self._kind, self._index = key, kind, index

    def encode(self, part: Part, value: Any) -> np.ndarray | Weights:
        return np.array([-1 if value is None else operator.index(value)], np.int64)

    def decode(self, part: Part, values: np.ndarray) -> Any:
        return None if self._kind is DataType and values[0] < 0 else self._kind(int(values[0]))

    def __get__(self, part: Part | None, _owner: object = None) -> Any:
        if part is None:
            return self
        array = part._parts.get(part._number, self._key, self._index)
        return self.decode(part, to_array(array)) if array.type else None

    def __set__(self, part: Part, value: Any) -> None:
        self.store(part, value)

    def store(self, part: Part, value: Any) -> bool:
        values = self.encode(part, value)
        if isinstance(values, Weights):
            part._parts.held.append(values)
            array = values._for_library()
        else:
            array = _core.TrtArray(_abi.TYPES[values.dtype.name], values.size, values.ctypes.data)
        where = (part._number, self._key.encode(), self._index)
        return part._parts.call(_core.builder().thimble_trt_network_set, *where, array)


class Flag(Field):
    def encode(self, part: Part, value: Any) -> np.ndarray:
        return np.array([bool(value)], np.int64)

    def decode(self, part: Part, values: np.ndarray) -> bool:
        return bool(values[0])


class Real(Field):
    def encode(self, part: Part, value: Any) -> np.ndarray:
        return np.array([float(value)])

    def decode(self, part: Part, values: np.ndarray) -> float:
        return float(values[0])


class Reals(Field):
    def encode(self, part: Part, value: Iterable[float] | None) -> np.ndarray:
        return np.array([float(each) for each in (() if value is None else value)], np.float64)

    def decode(self, part: Part, values: np.ndarray) -> Any:
        return self._kind(values.tolist()) if values.size else None


class Sizes(Field):
    def encode(self, part: Part, value: Iterable[int]) -> np.ndarray:
        return np.array(Dims(value), np.int64)

    def __get__(self, part: Part | None, _owner: object = None) -> Any:
        sizes = super().__get__(part)
        return Dims() if sizes is None else sizes

    def decode(self, part: Part, values: np.ndarray) -> Dims:
        return Dims(values.tolist())


class Text(Field):
    def encode(self, part: Part, value: str) -> np.ndarray:
        return np.frombuffer(from_text(value), np.uint8)

    def decode(self, part: Part, values: np.ndarray) -> str:
        return to_text(values.tobytes())


class Array(Field):
    def encode(self, part: Part, value: Any) -> Weights:
        return Weights() if value is None else Weights(value)

    def decode(self, part: Part, values: np.ndarray) -> np.ndarray:
        return values


class Link(Field):
    """Another part."""

    def encode(self, part: Part, value: Part) -> np.ndarray:
        return np.array([part._number_of(value)], np.int64)

    def decode(self, part: Part, values: np.ndarray) -> Any:
        return part._parts.find(int(values[0]))


class Part(Strict):
    _type: ClassVar[int]
    name = Text("name")

    def __init__(self, parts: Parts, number: int) -> None:
        self._parts = parts
        self._number = number

    def __init_subclass__(cls, type: Any = None) -> None:
        if type is not None:
            cls._type = int(type)
            Parts.classes[cls._type] = cls

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self._number_of(other) == self._number

    def __hash__(self) -> int:
        return self._number

    def _count(self, key: str) -> int:
        return self._parts.get(self._number, key).count

    def _listed(self, key: str, index: int) -> Any:
        """None if there is none."""
        array = self._parts.get(self._number, key)
        if not 0 <= index < array.count:
            return None
        return self._parts.find(ctypes.cast(array.data, _core.COUNT)[index])

    def _number_of(self, other: Part) -> int:
        """The library refuses -1."""
        if not isinstance(other, Part):
            raise TypeError(f"an ITensor is needed, and not {type(other).__name__}")
        return other._number if other._parts is self._parts else -1

    def _add(self, kind: type[Part], inputs: Sequence[Part] = (), /, **settings: Any) -> Any:
        """Adds a layer, which this part owns if it is a loop or a conditional."""
        numbers = (ctypes.c_int * len(inputs))(*map(self._number_of, inputs))
        number = ctypes.c_int()
        add = _core.builder().thimble_trt_network_add
        self._parts.call(add, kind._type, self._number, numbers, len(numbers), number)
        layer = self._parts.find(number.value)
        return layer if layer is not None and layer._store(**settings) else None

    def _store(self, **settings: Any) -> bool:
        fields = ((getattr(type(self), name), value) for name, value in settings.items())
        return all(field.store(self, value) for field, value in fields)
