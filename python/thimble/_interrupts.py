"""Lets signal handlers run during a run, and so lets Ctrl-C stop it.

Python handles a signal only when its main thread next executes Python code, so a run on that
thread polls. The handler's exception is raised at the very first instruction, where an ordinary
callback could not catch it yet. A generator resumes inside its `try`.
"""

from __future__ import annotations

import threading
from typing import Any, Callable, Generator

from . import _abi
from ._library import call


class _Watch:
    def __init__(self) -> None:
        self.is_in_use = False
        self.raised: list[BaseException] = []
        answers = _answer(self.raised)
        next(answers)
        self.poll = _abi.Poll(_abi.GoesOn(answers.send))


def _answer(raised: list[BaseException]) -> Generator[bool, object, None]:
    try:
        yield True
        while True:
            yield True
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    while True:
        yield False


_watch = _Watch()


def call_interruptibly(function: Callable[..., int], *arguments: Any) -> None:
    """As `call`, for a function whose last parameters are a thimble_poll and a thimble_error."""
    global _watch
    watch = _watch
    # It is in use if this run is a signal handler's.
    if watch.is_in_use or threading.get_ident() != threading.main_thread().ident:
        return call(function, *arguments, None)
    try:
        watch.is_in_use = True
        call(function, *arguments, watch.poll)
    finally:
        watch.is_in_use = False
        if watch.raised:
            _watch = _Watch()
            raise watch.raised.pop() from None
