"""Stands in for the `tensorrt` module, for programs and libraries that cannot be edited."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _PrimaryAutoinit:
    """Makes pycuda.autoinit take the GPU's primary context, which Thimble uses, not a new one."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name == "pycuda.autoinit" and importlib.util.find_spec("pycuda.autoprimaryctx"):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        primary = importlib.import_module("pycuda.autoprimaryctx")
        vars(module).update(device=primary.device, context=primary.context)


def install() -> None:
    """From now on, `import tensorrt` gives this module."""
    this = sys.modules["thimble.tensorrt"]
    if sys.modules.get("tensorrt") is this:
        return
    if "tensorrt" in sys.modules:
        raise ImportError("TensorRT is imported already. Call install() before anything does that")
    sys.modules["tensorrt"] = this
    sys.meta_path.insert(0, _PrimaryAutoinit())
