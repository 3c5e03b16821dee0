"""Shapes, blobs, and what all the other classes have in common."""

from __future__ import annotations

import math
import operator
from typing import Any, Iterable, List, TypeVar

from .._errors import UnsupportedError
from .._ports import numpy_dtype
from ._enums import DataType, Enumeration, dtype_of, to_mask

Self = TypeVar("Self")


class Dims(List[int]):
    """Equal to a tuple or a list of the same sizes, and printed as a tuple."""

    MAX_DIMS = 8

    def __init__(self, sizes: Iterable[int] = ()) -> None:
        super().__init__(map(operator.index, sizes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (tuple, list)) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        return repr(tuple(self))


class _DimsOfRank(Dims):
    def __init__(self, *sizes: Any) -> None:
        super().__init__(sizes[0] if len(sizes) == 1 else sizes)


class DimsHW(_DimsOfRank):
    h = property(lambda self: self[0], lambda self, size: self.__setitem__(0, size))
    w = property(lambda self: self[1], lambda self, size: self.__setitem__(1, size))


Dims2 = Dims3 = Dims4 = _DimsOfRank
Permutation = Dims


def volume(dims: Iterable[int]) -> int:
    return math.prod(dims)


def nptype(trt_type: DataType) -> type:
    return numpy_dtype(dtype_of(trt_type)).type


class Scoped:
    """Programs for 8.x use `with` on every object. As in TensorRT, leaving it frees nothing."""

    __slots__ = ()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        return None


class Strict(Scoped):
    """Refuses a setting that it does not know, which would otherwise be dropped in silence."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not any(name in vars(each) for each in type(self).__mro__):
            raise UnknownSetting(f"Thimble does not support {type(self).__name__}.{name}")
        super().__setattr__(name, value)


class Flagged(Strict):
    flags = 0

    def set_flag(self, flag: Enumeration) -> None:
        self.flags |= to_mask([flag])

    def clear_flag(self, flag: Enumeration) -> None:
        self.flags &= ~to_mask([flag])

    def get_flag(self, flag: Enumeration) -> bool:
        return bool(self.flags & to_mask([flag]))


class UnknownSetting(UnsupportedError, AttributeError):
    """Also an AttributeError, by which programs find out what a release lacks."""


class IHostMemory(bytes, Scoped):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)
