"""ONNX Runtime's InferenceSession over Thimble. It needs no ONNX Runtime.

    import thimble.onnxruntime as ort

docs/python.md lists what is supported.
"""

from .._metadata import ModelMetadata
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession, NodeArg
from ._settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)

# The release whose interface this follows.
__version__ = "1.17.0"

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
