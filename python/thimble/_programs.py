"""The C programs in the package. Each command that pip installs becomes the one of its name."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Literal, NoReturn

from ._errors import ArgumentError, FileError

_WRONG_USAGE = 2


def _program(name: str) -> str:
    path = Path(__file__).with_name("bin") / (name + (".exe" if os.name == "nt" else ""))
    if not path.exists():
        raise FileError(f"this package was built without {path}")
    return str(path)


def library_path(name: Literal["libonnxruntime", "provider"]) -> str:
    """The absolute path of Thimble's libonnxruntime, or of its provider for the real one."""
    asked = subprocess.run([_program("thimble"), "path", str(name), "--json"], capture_output=True)
    if asked.returncode:
        kind = ArgumentError if asked.returncode == _WRONG_USAGE else FileError
        raise kind(os.fsdecode(asked.stderr).partition("error: ")[2].partition("\n")[0])
    return str(json.loads(os.fsdecode(asked.stdout))["path"])


def _become(name: str) -> NoReturn:
    try:
        program = _program(name)
    except FileError as error:
        sys.exit(f"{name}: error: {error}")
    command = [program, *sys.argv[1:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, command)


def thimble() -> NoReturn:
    _become("thimble")


def trtexec() -> NoReturn:
    _become("thimble-trtexec")
