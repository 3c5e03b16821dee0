"""The commands that pip installs. Each becomes the C program of that name."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    suffix = ".exe" if os.name == "nt" else ""
    program = Path(__file__).with_name("bin") / (name + suffix)
    if not program.exists():
        sys.exit(f"{name}: error: this package was built without {program}")
    command = [str(program), *sys.argv[1:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, command)


def thimble() -> NoReturn:
    _become("thimble")


def trtexec() -> NoReturn:
    _become("thimble-trtexec")
