"""ONNX Runtime's exceptions. What a session raises is both one of these and one of Thimble's."""

from __future__ import annotations

import functools
from typing import Any, Callable, TypeVar

from .. import _errors as own
from .._library import builder

Function = TypeVar("Function", bound=Callable[..., Any])


class Fail(Exception):
    """Whatever has no other class."""


class InvalidArgument(Exception):
    """A name, a type, a shape or an index is wrong."""


class NoSuchFile(Exception):
    """The model cannot be read."""


class InvalidProtobuf(Exception):
    """The file is no ONNX model."""


class InvalidGraph(Exception):
    """A node of the model is not valid."""


class NotImplemented(Exception):
    """Thimble lacks an operator or a feature."""


class EPFail(Exception):
    """The GPU or its compiler failed."""


class RuntimeException(Exception):
    """An allocation failed, or a value was too large."""


class EngineError(Exception):
    """The engine is damaged."""


_BY_CODE: dict[int, type[Exception]] = {
    1: Fail,
    2: InvalidArgument,
    3: NoSuchFile,
    5: EngineError,
    6: RuntimeException,
    7: InvalidProtobuf,
    9: NotImplemented,
    10: InvalidGraph,
    11: EPFail,
}


def _kind_of(error: own.Error) -> type[Exception]:
    for status, own_kind in own.BY_STATUS.items():
        if isinstance(error, own_kind):
            return _BY_CODE[builder().thimble_provider_error_code(status)]
    return Fail


def translate(error: own.Error, kind: type[Exception] | None = None) -> BaseException:
    if isinstance(error, tuple(_BY_CODE.values())):
        return error
    kind = kind or _kind_of(error)
    both = _make(kind, type(error), error.args)
    vars(both).update(vars(error))
    return both.with_traceback(error.__traceback__)


def translating(function: Function) -> Function:
    @functools.wraps(function)
    def translated(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except own.Error as error:
            raise translate(error) from None

    return translated  # type: ignore[return-value]


def _make(kind: Any, own_kind: Any, arguments: Any) -> Exception:
    return _class_of_both(kind, own_kind)(*arguments)


@functools.lru_cache(maxsize=None)
def _class_of_both(kind: type[Exception], own_kind: type[own.Error]) -> type[Exception]:
    def reduce(error: Exception) -> tuple[Any, ...]:  # pickle cannot find such a class by name
        return _make, (kind, own_kind, error.args), vars(error)

    return type(kind.__name__, (own_kind, kind), {"__reduce__": reduce, "__module__": __name__})
