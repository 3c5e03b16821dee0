"""The names under which ONNX Runtime keeps its classes and exceptions."""

import sys

from . import _pybind_state

onnxruntime_pybind11_state = onnxruntime_inference_collection = _pybind_state
for _name in ("onnxruntime_pybind11_state", "onnxruntime_inference_collection"):
    sys.modules[f"{__name__}.{_name}"] = _pybind_state
