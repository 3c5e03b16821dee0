"""Stands in for the `tensorrt` module, for programs and libraries that cannot be edited."""

from __future__ import annotations

import sys


def install() -> None:
    """From now on, `import tensorrt` gives this module."""
    this = sys.modules["thimble.tensorrt"]
    if sys.modules.get("tensorrt") is this:
        return
    if "tensorrt" in sys.modules:
        raise ImportError("TensorRT is imported already. Call install() before anything does that")
    sys.modules["tensorrt"] = this
