"""Python functions and memory, as the C library takes them."""

from __future__ import annotations

import ctypes
from typing import Any, Callable

from ._core import Reserve, TrtSink


class Guard:
    """An exception cannot pass through C. So the first is kept, and raised on leaving a `with`."""

    def __init__(self) -> None:
        self._failure: BaseException | None = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """After a failure it only returns 0, which to C is a refusal or the end."""
        try:
            return 0 if self._failure else function(*arguments)
        except BaseException as error:
            self._failure = error
            return 0

    def wrap(self, kind: Any, function: Callable[..., Any]) -> Any:
        """As a C function of this kind. `function` does not get the first argument, `user`."""
        return kind(lambda _user, *arguments: self.call(function, *arguments))

    def __enter__(self) -> Guard:
        return self

    def __exit__(self, *_exception: object) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure from None


def make_sink(received: list[bytearray]) -> TrtSink:
    """What it is given is appended to the list."""

    def allocate(_user: object, size: int) -> int:
        try:
            received.append(bytearray(size))
        except MemoryError:
            return 0
        return ctypes.addressof(ctypes.c_char.from_buffer(received[-1]))

    return TrtSink(Reserve(allocate))


def address_of(content: bytes) -> int | None:
    return ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value


def lend(content: bytes, address: Any, held: list[bytes]) -> int:
    """Gives C the address of bytes that last as long as they are `held`, and returns their size."""
    held.append(content)
    address[0] = address_of(content)
    return len(content)
