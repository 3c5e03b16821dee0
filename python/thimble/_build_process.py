"""Builds in a child process, which takes the builder's and NVRTC's memory with it when it ends.

The parent sends a function and its request. The child calls the parent's listener by sending a
method's name and arguments, and ends with "return" or "raise". All is pickled, over its streams.
An engine from the cache comes back as an open file, which no other process can evict.
"""

from __future__ import annotations

import _socket as socket  # the whole module would add milliseconds to every start
import contextlib
import functools
import os
import pickle
import signal
import struct
import subprocess
import sys
from pathlib import Path
from typing import IO, Any, Callable

from ._builder import EngineFile, build_here
from ._errors import FileError, InternalError

# Not multiprocessing, which would run the caller's main module again or fork its CUDA context.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from thimble._build_process import serve; serve()"
)
_DESCRIPTOR = struct.Struct("i")


def can_start_python() -> bool:
    """A program that embeds Python may name itself as the interpreter."""
    return Path(sys.executable or "").name.lower().startswith("python")


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)  # which makes no copy of an engine
    pipe.flush()


def build_in_child(
    request: Any, listener: Any, build: Callable[[Any, Any], Any] = build_here
) -> EngineFile | None:
    """Returns `build(request, listener)`, which is a file or None."""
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
            has_file = _converse(ours, child.stdout, (build, request), listener)
            if has_file is not None:
                return _receive_file(ours) if has_file else None
    finally:
        status = child.wait()
    cause = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
    raise InternalError(
        f"the builder's process {cause}. It may have run out of memory; "
        "with isolate=False, the build runs in this process"
    )


def _converse(
    to_child: socket.socket, from_child: IO[bytes], request: object, listener: object
) -> bool | None:
    """Whether the child has sent a file. None if it did not come to its end."""
    answer: object = request
    while True:
        try:
            to_child.sendall(pickle.dumps(answer))
            name, arguments = pickle.load(from_child)
        except (ConnectionError, EOFError, pickle.UnpicklingError):
            return None
        if name == "return":
            return arguments[0]
        if name == "raise":
            raise arguments[0]
        answer = getattr(listener, name)(*arguments)


def _send_file(file: EngineFile) -> None:
    with contextlib.closing(file), contextlib.closing(socket.socket(fileno=os.dup(0))) as parent:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(file.fileno()))
        parent.sendmsg([b"."], [rights])


def _receive_file(child: socket.socket) -> EngineFile:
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

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._call, name)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and decides
    parent = _Parent()
    outcome: tuple[str, tuple[object]]
    try:
        build, request = pickle.load(parent.incoming)
        file = build(request, parent)
        outcome = ("return", (file is not None,))
        if file:
            _send_file(file)
    except Exception as error:
        outcome = ("raise", (error,))
    with contextlib.suppress(BrokenPipeError), parent.outgoing:
        _send(parent.outgoing, outcome)
