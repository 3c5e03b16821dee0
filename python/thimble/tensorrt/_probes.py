"""Hides the calls of 8.x from a program that asks whether they exist, and from no other.

A program that asks has a path for 10.x too, and that one suits Thimble: it may capture its
runs in a CUDA graph.
"""

from __future__ import annotations

import dis
import sys
from types import FrameType
from typing import Any, Callable, TypeVar

Class = TypeVar("Class", bound=type)

_PROBES_BY_ARGUMENT_COUNT = {2: "hasattr", 3: "getattr"}


def _is_probing(caller: FrameType) -> bool:
    operation, argument = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
    probe = _PROBES_BY_ARGUMENT_COUNT.get(argument)
    return "CALL" in dis.opname[operation] and probe in caller.f_code.co_names


class _Hidden:
    def __init__(self, name: str, member: Any) -> None:
        self._name = name
        self._member = member

    def __get__(self, instance: object, owner: type) -> Any:
        if _is_probing(sys._getframe(1)):
            raise AttributeError(f"TensorRT 10 has no {owner.__name__}.{self._name}")
        return self._member.__get__(instance, owner)

    def __set__(self, instance: object, value: object) -> None:
        self._member.__set__(instance, value)


def only_in_8(*names: str) -> Callable[[Class], Class]:
    """For a class's methods and properties."""

    def hide(kind: Class) -> Class:
        for name in names:
            setattr(kind, name, _Hidden(name, vars(kind)[name]))
        return kind

    return hide
