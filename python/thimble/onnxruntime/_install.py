"""Stands in for the `onnxruntime` package, for programs and libraries that cannot be edited."""

from __future__ import annotations

import os
import sys

from .._stand_in import stand_in_for


def install() -> None:
    """From now on, `import onnxruntime` gives this module."""
    stand_in_for("onnxruntime", "ONNX Runtime")
    # Its tools for rewriting models, such as `quantization`, are plain Python and work as they are.
    folders = [os.path.join(os.fspath(entry), "onnxruntime") for entry in sys.path]
    real = next((each for each in folders if os.path.isdir(os.path.join(each, "tools"))), None)
    search_path = sys.modules["onnxruntime"].__path__
    if real and real not in search_path:
        search_path.insert(0, real)
