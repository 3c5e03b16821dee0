"""An engine's layers, which are its steps, as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _abi
from .._library import call, to_int, to_text
from ._callbacks import make_sink
from ._core import runtime
from ._enums import LayerInformationFormat
from ._logging import Reporting, logs_errors

if TYPE_CHECKING:
    from ._context import IExecutionContext
    from ._engine import ICudaEngine


class EngineInspector(Reporting):
    execution_context: IExecutionContext | None = None
    """Its profile is then the one that is described."""

    def __init__(self, engine: ICudaEngine) -> None:
        self._engine = engine
        self._report_like(engine)

    @logs_errors(None)
    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str | None:
        return self._describe(to_int(layer_index, "a layer"), format)

    @logs_errors(None)
    def get_engine_information(self, format: LayerInformationFormat) -> str | None:
        return self._describe(_abi.UNKNOWN, format)

    def _describe(self, layer: int, format: LayerInformationFormat) -> str:
        context = self.execution_context
        where = (self._engine._handle, context.active_optimization_profile if context else 0, layer)
        text: list[bytearray] = []
        is_json = format == LayerInformationFormat.JSON
        call(runtime().thimble_trt_engine_inspect, *where, is_json, make_sink(text))
        return to_text(bytes(text[0][:-1]))
