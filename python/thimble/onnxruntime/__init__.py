"""ONNX Runtime's Python API over Thimble. It needs no ONNX Runtime.

    import thimble.onnxruntime as ort

docs/onnxruntime.md lists what is supported.
"""

from .._metadata import ModelMetadata
from . import capi
from ._binding import IOBinding
from ._install import install
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession, NodeArg
from ._settings import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._values import OrtDevice, OrtValue

# The release whose interface this follows. The folders in _site/ say so too.
__version__ = "1.32.0"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return "Thimble, standing in for ONNX Runtime"


__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
