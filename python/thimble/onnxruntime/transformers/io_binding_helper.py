"""Element types as ONNX Runtime, NumPy and PyTorch spell them."""

from __future__ import annotations

from typing import Any

import numpy as np

# Not relative, since this module is imported as part of `onnxruntime`.
from thimble import _abi
from thimble._errors import look_up
from thimble._ports import numpy_dtype
from thimble.onnxruntime._values import type_text

_CODES = {type_text(name): code for name, code in _abi.TYPES.items()}
_NAMES = {code: name for name, code in _abi.TYPES.items()}


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: Any, name: str) -> str:
        return {port.name: port.type for port in ort_session.get_inputs()}[name]

    @staticmethod
    def get_output_type(ort_session: Any, name: str) -> str:
        return {port.name: port.type for port in ort_session.get_outputs()}[name]

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return look_up("type", ort_type, _CODES)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return numpy_dtype(_NAMES[look_up("type", ort_type, _CODES)]).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, _NAMES[look_up("type", ort_type, _CODES)])

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return TypeHelper.ort_type_to_torch_type(type_text(np.dtype(numpy_type).name))

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type:
        return numpy_dtype(str(torch_type).rpartition(".")[2]).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: Any) -> dict[str, type]:
        ports = (*ort_session.get_inputs(), *ort_session.get_outputs())
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}
