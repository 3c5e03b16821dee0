"""The libraries that come with the package, for other programs to load."""

import os
from pathlib import Path
from typing import Literal

from ._errors import ArgumentError, FileError

# Each one's file, and why a package may lack it.
_LIBRARIES = {
    "libonnxruntime": ("thimble-onnxruntime/libonnxruntime.so.1", "it is built only for Linux"),
    "provider": (
        "libthimble-onnxruntime" + (".dll" if os.name == "nt" else ".so"),
        "building it needs ONNX Runtime's headers, from conda-forge or $ONNXRUNTIME_ROOT",
    ),
}


def library_path(name: Literal["libonnxruntime", "provider"]) -> str:
    """The absolute path of Thimble's libonnxruntime, or of its provider for the real one."""
    if name not in _LIBRARIES:
        raise ArgumentError(f"{name!r} is not a library; give {' or '.join(map(repr, _LIBRARIES))}")
    file, why_missing = _LIBRARIES[name]
    path = Path(__file__).resolve().with_name("lib") / file
    if not path.exists():
        raise FileError(f"this package has no {path.name}; {why_missing}")
    return str(path)
