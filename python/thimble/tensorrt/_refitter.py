"""Other weights for an engine that was built with REFIT."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from .. import _abi
from .._errors import UnsupportedError, no_such
from .._library import call, create, from_text, make_logger, to_text
from .._ports import TYPE_NAMES, numpy_dtype
from . import _core
from ._engine import ICudaEngine
from ._layer_enums import WeightsRole
from ._logging import ILogger, Reporting, log_to, logs_errors
from ._parts import Weights, to_array


class Refitter(Reporting):
    # These have no effect.
    max_threads = 1
    weights_validation = True

    def __init__(self, engine: ICudaEngine, logger: ILogger) -> None:
        self._logger = logger
        own = make_logger(log_to(logger))
        self._handle = create(
            _core.builder().thimble_trt_refitter_create,
            engine._handle,
            own,
            destroy=_core.builder().thimble_trt_refitter_destroy,
            needs=(engine._handle, own),
        )

    @property
    def logger(self) -> ILogger:
        return self._logger

    @logs_errors(False)
    def set_weights(self, layer_name: str, role: Any, weights: Any) -> bool:
        held = Weights(weights)
        function = _core.builder().thimble_trt_refitter_set
        call(function, self._handle, from_text(layer_name), int(role), held._for_library())
        return True

    def set_named_weights(self, name: str, weights: Any, location: Any = None) -> bool:
        return self.set_weights(name, _abi.UNKNOWN, weights)

    @logs_errors(False)
    def refit_cuda_engine(self) -> bool:
        call(_core.builder().thimble_trt_refitter_refit, self._handle)
        return True

    def refit_cuda_engine_async(self, stream_handle: int) -> bool:
        return self.refit_cuda_engine()

    def _entries(self) -> list[_core.TrtWeights]:
        count = ctypes.c_int()
        return _core.builder().thimble_trt_refitter_weights(self._handle, count)[: count.value]

    def get_all(self) -> tuple[list[str], list[Any]]:
        entries = self._entries()
        return [to_text(each.layer) for each in entries], [WeightsRole(e.role) for e in entries]

    def get_all_weights(self) -> list[str]:
        return list(dict.fromkeys(to_text(each.name) for each in self._entries() if each.name))

    def _named(self, name: str) -> _core.TrtArray:
        for each in self._entries():
            if to_text(each.name) == name:
                return each.values
        raise no_such("weights", name, self.get_all_weights())

    @logs_errors(None)
    def get_weights_prototype(self, weights_name: str) -> Weights | None:
        values = self._named(weights_name)
        return Weights(np.zeros(values.count, numpy_dtype(TYPE_NAMES[values.type])))

    @logs_errors(None)
    def get_named_weights(self, weights_name: str) -> Weights | None:
        values = self._named(weights_name)
        if not values.data:
            raise UnsupportedError(f'"{weights_name}" can be read only in the ONNX model')
        return Weights(to_array(values))

    def get_missing(self) -> tuple[list[str], list[Any]]:
        """The engine keeps all its weights, so none is ever missing."""
        return [], []

    def get_missing_weights(self) -> list[str]:
        return []
