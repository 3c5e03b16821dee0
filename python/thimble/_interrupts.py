"""Lets signal handlers run during a run, and so lets Ctrl-C stop it.

Python handles a signal only when its main thread next executes Python code, so a run on that
thread polls. The handler's exception is raised at the very first instruction, where an ordinary
callback could not catch it yet. A generator resumes inside its `try`.
"""

from __future__ import annotations

import ctypes
import os
from threading import get_ident, main_thread
from typing import Any, Callable, Generator, Protocol

from . import _abi
from ._library import call


class Stop(Protocol):
    terminate: bool
    """Any thread may set it, to end the run."""


class Watch:
    """Serves one run at a time, in the process that made it."""

    def __init__(self) -> None:
        self.raised: list[BaseException] = []
        self._stop: list[Stop | None] = [None]
        self._main = main_thread().ident
        self._start()

    def poll_for(self, stop: Stop | None) -> Any:
        """A pointer to a thimble_poll, or None where nothing could end the run."""
        self._stop[0] = stop
        return self._poll if stop or get_ident() == self._main else None

    def pass_on(self) -> None:
        """Raises what a signal handler has raised during the run."""
        if self.raised:
            self._start()
            raise self.raised.pop() from None

    def call(self, function: Callable[..., int], *arguments: Any, stop: Stop | None = None) -> None:
        """As `call`, for a function whose last parameters are a thimble_poll and an error."""
        try:
            call(function, *arguments, self.poll_for(stop))
        finally:
            self.pass_on()

    def _start(self) -> None:
        answers = _answer(self._stop, self.raised)
        next(answers)
        self._poll = ctypes.byref(_abi.Poll(_abi.GoesOn(answers.send)))


def _answer(stop: list[Stop | None], raised: list[BaseException]) -> Generator[bool, object, None]:
    try:
        yield True
        while True:
            yield not (stop[0] and stop[0].terminate)
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    while True:
        yield False


_spare_watches: list[Watch] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare_watches.clear)


def call_interruptibly(function: Callable[..., int], *arguments: Any) -> None:
    """As Watch.call, for a caller that has no watch of its own."""
    try:
        watch = _spare_watches.pop()
    except IndexError:
        watch = Watch()
    watch.call(function, *arguments)
    _spare_watches.append(watch)
