"""Element types, shapes, and the inputs and outputs that have them."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import Any, Mapping, NamedTuple, Sequence, Tuple, TypeVar

import numpy as np

from . import _abi
from ._errors import ArgumentError, ShapeError, UnsupportedError, no_such
from ._library import to_text

Shape = Tuple[int, ...]
Value = TypeVar("Value")

TYPE_NAMES = {code: name for name, code in _abi.TYPES.items()}


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str
    """Such as "float32"."""
    shape: Shape | None
    """-1 on dynamic axes. None if a model leaves the rank open, which an engine never does."""
    dim_names: tuple[str, ...]
    """"" where an axis has no name."""

    def __repr__(self) -> str:
        if self.shape is None:
            return f"{self.name}: {self.dtype}[...]"
        axes = zip(self.shape, self.dim_names)
        sizes = ", ".join(str(size) if size >= 0 else name or "?" for size, name in axes)
        return f"{self.name}: {self.dtype}[{sizes}]"


@dataclasses.dataclass(frozen=True)
class State:
    """A tensor that a context keeps from run to run, in place of the model's input of this name."""

    name: str
    dtype: str
    """As it is stored."""
    shape: Shape
    """With its capacity on `axis`."""
    axis: int | None
    """The one whose size changes."""
    is_appended: bool
    """Runs only add rows to it."""


class ShapeRange(NamedTuple):
    """The shapes that an input may take in one profile. `max` is -1 where it has no bound."""

    min: Shape
    opt: Shape
    max: Shape


def is_fixed(port: Port) -> bool:
    return port.shape is not None and -1 not in port.shape


def numpy_dtype(name: str) -> np.dtype:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError("NumPy has no bfloat16 without `pip install ml_dtypes`") from None
    return np.dtype(ml_dtypes.bfloat16)


def type_code(name: str, subject: str) -> int:
    if name not in _abi.TYPES:
        raise ArgumentError(f"{subject} holds {name}, which is no element type of Thimble's")
    return _abi.TYPES[name]


def item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def byte_count(dtype: str, shape: Sequence[int]) -> int:
    return item_size(dtype) * math.prod(shape)


def to_shape(shape: _abi.Shape) -> Shape:
    return tuple(shape.dims[: shape.rank])


def from_shape(shape: Sequence[int]) -> _abi.Shape:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentError(f"a shape is a sequence of integers, not {shape!r}") from None
    if len(sizes) > _abi.MAX_RANK or any(abs(size) >= 2**63 for size in sizes):
        raise ShapeError(f"{sizes} has more than {_abi.MAX_RANK} axes, or one that is too long")
    return _abi.Shape(len(sizes), sizes)


def to_port(port: _abi.Port) -> Port:
    name = to_text(port.name)
    dtype = TYPE_NAMES.get(port.type, "unknown")
    if port.shape.rank == _abi.UNKNOWN:
        return Port(name, dtype, None, ())
    dim_names = tuple(map(to_text, port.dim_names[: port.shape.rank]))
    return Port(name, dtype, to_shape(port.shape), dim_names)


def to_state(state: _abi.State) -> State:
    axis = None if state.axis == _abi.UNKNOWN else state.axis
    shape = to_shape(state.shape)
    return State(to_text(state.name), TYPE_NAMES[state.type], shape, axis, state.is_appended)


def check_names(kind: str, given: Mapping[str, object], ports: Sequence[Port]) -> None:
    names = [port.name for port in ports]
    for name in given:
        if name not in names:
            raise no_such(kind, name, names)


def in_input_order(given: Mapping[str, Value], inputs: Sequence[Port]) -> list[Value]:
    """One value for each input, with none missing and none left over."""
    if not isinstance(given, Mapping):
        raise ArgumentError(f"a dict by input name is needed, not {type(given).__name__}")
    check_names("input", given, inputs)
    missing = [repr(port) for port in inputs if port.name not in given]
    if missing:
        raise ArgumentError(f"these inputs are missing: {'; '.join(missing)}")
    return [given[port.name] for port in inputs]


class InputOrder:
    """Takes values by name: one for each input, and then one or None for each optional input."""

    def __init__(self, inputs: Sequence[Port], optional: Sequence[Port]) -> None:
        self._ports = (*inputs, *optional)
        self._count = len(self._ports)
        self._first = self._ports[0].name if self._ports else ""
        self._take_all = operator.itemgetter(*[port.name for port in self._ports] or [""])
        self._defaults = dict.fromkeys(port.name for port in optional)

    def arrange(self, given: Mapping[str, Any]) -> Sequence[Any]:
        if self._defaults and isinstance(given, Mapping):
            given = {**self._defaults, **given}
        if type(given) is dict and len(given) == self._count:
            try:
                return (given[self._first],) if self._count == 1 else self._take_all(given)
            except KeyError:
                pass
        return in_input_order(given, self._ports)
