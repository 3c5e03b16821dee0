"""Builds in a child process, which takes the builder's and NVRTC's memory with it when it ends.

The parent sends a Request. The child calls the parent's Listener by sending a method's name and
arguments, and ends with "return" or "raise". All is pickled, over the child's standard streams.
An engine from the cache comes back as an open file, which no other process can evict.
"""

from __future__ import annotations

import _socket as socket  # the whole module would add milliseconds to every start
import contextlib
import os
import pickle
import signal
import struct
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

import numpy as np

from ._builder import Listener, Request, build_here
from ._errors import FileError, InternalError
from ._ports import Port

# Not multiprocessing, which would run the caller's main module again or fork its CUDA context.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from thimble._build_process import serve; serve()"
)
_DESCRIPTOR = struct.Struct("i")


def can_start_python() -> bool:
    """A program that embeds Python may name itself as the interpreter."""
    return Path(sys.executable or "").name.lower().startswith("python")


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def build_in_child(request: Request, listener: Listener) -> IO[bytes] | None:
    search_path = [*map(os.fspath, sys.path), str(Path(__file__).parent.parent)]
    command = [sys.executable, "-c", _PROGRAM, *search_path]
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setblocking(True)  # whatever default timeout the program has set
    with contextlib.closing(theirs):
        child = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.PIPE)
    assert child.stdout
    try:
        # If it is still building when these close, its next call fails, and it cleans up.
        with contextlib.closing(ours), child.stdout:
            if _converse(ours, child.stdout, request, listener):
                return _receive_file(ours) if request.output is None else None
    finally:
        status = child.wait()
    cause = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
    raise InternalError(
        f"the builder's process {cause}. It may have run out of memory; "
        "with isolate=False, the build runs in this process"
    )


def _converse(
    to_child: socket.socket, from_child: IO[bytes], request: Request, listener: Listener
) -> bool:
    """Whether the child came to its end."""
    answer: object = request
    while True:
        try:
            to_child.sendall(pickle.dumps(answer))
            name, arguments = pickle.load(from_child)
        except (ConnectionError, EOFError, pickle.UnpicklingError):
            return False
        if name == "return":
            return True
        if name == "raise":
            raise arguments[0]
        answer = getattr(listener, name)(*arguments)


def _send_file(file: IO[bytes]) -> None:
    with file, contextlib.closing(socket.socket(fileno=os.dup(0))) as parent:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(file.fileno()))
        parent.sendmsg([b"."], [rights])


def _receive_file(child: socket.socket) -> IO[bytes]:
    rights = child.recvmsg(1, socket.CMSG_LEN(_DESCRIPTOR.size))[1]
    if not rights or not rights[0][2]:
        raise FileError("cannot open the engine: this process has too many open files")
    return os.fdopen(_DESCRIPTOR.unpack(rights[0][2])[0], "rb")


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
    outcome: tuple[str, tuple[object, ...]] = ("return", ())
    try:
        file = build_here(pickle.load(parent.incoming), parent)
        if file:
            _send_file(file)
    except Exception as error:
        outcome = ("raise", (error,))
    with contextlib.suppress(BrokenPipeError), parent.outgoing:
        _send(parent.outgoing, outcome)
