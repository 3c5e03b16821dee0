"""Builds in a child process, which takes the builder's and NVRTC's memory with it when it ends.

The parent sends a Request. The child calls the parent's Listener by sending a method's name and
arguments, and ends with "return" or "raise". All is pickled, over the child's standard streams.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

import numpy as np

from ._builder import Built, Listener, Request, build_here
from ._errors import InternalError
from ._ports import Port

# Not multiprocessing, which would run the caller's main module again or fork its CUDA context.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from thimble._build_process import serve; serve()"
)


def can_start_python() -> bool:
    """A program that embeds Python may name itself as the interpreter."""
    return Path(sys.executable or "").name.lower().startswith("python")


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def build_in_child(request: Request, listener: Listener) -> Built:
    search_path = [*map(os.fspath, sys.path), str(Path(__file__).parent.parent)]
    child = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *search_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert child.stdin
    assert child.stdout
    try:
        built = _converse(child.stdin, child.stdout, request, listener)
    finally:
        # If it is still building, its next call fails, and it cleans up after itself.
        child.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            child.stdin.close()
        status = child.wait()
    if built is None:
        cause = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
        raise InternalError(
            f"the builder's process {cause}. It may have run out of memory; "
            "with isolate=False, the build runs in this process"
        )
    return built


def _converse(
    to_child: IO[bytes], from_child: IO[bytes], request: Request, listener: Listener
) -> Built | None:
    answer: object = request
    while True:
        try:
            _send(to_child, answer)
            name, arguments = pickle.load(from_child)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            return None
        if name == "return":
            return arguments[0]
        if name == "raise":
            raise arguments[0]
        answer = getattr(listener, name)(*arguments)


class _Parent:
    def __init__(self) -> None:
        self.incoming = sys.stdin.buffer
        # What a plugin prints must not get into the messages.
        self.outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def _call(self, name: str, *arguments: object) -> Any:
        _send(self.outgoing, (name, arguments))
        return pickle.load(self.incoming)

    def log(self, level: int, message: str) -> None:
        self._call("log", level, message)

    def report(self, stage: str, done: int, total: int) -> bool:
        return self._call("report", stage, done, total)

    def read_sample(self, sample: int, port: Port) -> np.ndarray:
        return self._call("read_sample", sample, port)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and decides
    parent = _Parent()
    outcome: tuple[str, tuple[object]]
    try:
        outcome = ("return", (build_here(pickle.load(parent.incoming), parent),))
    except Exception as error:
        outcome = ("raise", (error,))
    with contextlib.suppress(BrokenPipeError), parent.outgoing:
        _send(parent.outgoing, outcome)
