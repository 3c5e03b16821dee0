"""Reading an ONNX model into a network."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

from .._errors import BY_STATUS, Error
from .._library import FilePath, Handle, call, from_path
from . import _core
from ._enums import ErrorCode, OnnxParserFlag, to_mask
from ._logging import ILogger
from ._network import INetworkDefinition
from ._refitter import Refitter
from ._values import Flagged, Strict


class ParserError:
    def __init__(self, error: Error, node: str) -> None:
        self._error = error
        self._node = node

    def code(self) -> ErrorCode:
        status = {kind: status for status, kind in BY_STATUS.items()}[type(self._error)]
        code = _core.builder().thimble_trt_parser_error_code(status, bool(self._node))
        return ErrorCode(code)

    def desc(self) -> str:
        return str(self._error)

    def node_name(self) -> str:
        return self._node

    # Thimble knows a node by its name, and its messages name no place in its own source.

    def node(self) -> int:
        return -1

    def node_operator(self) -> str:
        return ""

    def file(self) -> str:
        return ""

    def line(self) -> int:
        return 0

    def func(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"{self.code().name}: {self.desc()}"


class _Reader(Strict):
    _logger: ILogger
    _errors: list[ParserError]

    def _read(
        self,
        function: Callable[..., int],
        handle: Handle,
        content: bytes | None,
        path: FilePath | None,
    ) -> bool:
        try:
            place = from_path(os.path.abspath(path)) if path else None
            call(function, handle, content, len(content or b""), place)
        except Error as error:
            self._errors.append(ParserError(error, self._failed_node()))
            self._logger.log(ILogger.ERROR, f"parse: {error}")
            return False
        return True

    def _failed_node(self) -> str:
        return ""

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()


class OnnxParser(_Reader, Flagged):
    flags = to_mask(OnnxParserFlag)  # they choose between kernels that Thimble does not have

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network = network
        self._logger = logger
        self._errors = []

    def parse(self, model: bytes, path: FilePath | None = None) -> bool:
        """`path` is where the model came from, and is needed if it has external weights."""
        content = bytes(model)
        if path and os.path.isfile(path) and Path(path).read_bytes() == content:
            return self.parse_from_file(path)
        return self._parse(content, path)

    parse_with_weight_descriptors = parse

    def parse_from_file(self, model: FilePath) -> bool:
        return self._parse(None, model)

    def _parse(self, content: bytes | None, path: FilePath | None) -> bool:
        parse = _core.builder().thimble_trt_network_parse
        return self._read(parse, self._network._parts.handle, content, path)

    def _failed_node(self) -> str:
        return self._network._failed_node

    def get_used_vc_plugin_libraries(self) -> list[str]:
        return []


class OnnxParserRefitter(_Reader):
    """Gives a refitter all the weights of a model that has the layers of the engine's own."""

    def __init__(self, refitter: Refitter, logger: ILogger) -> None:
        self._refitter = refitter
        self._logger = logger
        self._errors = []

    def refit_from_bytes(self, model: bytes, path: FilePath | None = None) -> bool:
        return self._parse(bytes(model), path)

    def refit_from_file(self, model: FilePath) -> bool:
        return self._parse(None, model)

    def _parse(self, content: bytes | None, path: FilePath | None) -> bool:
        parse = _core.builder().thimble_trt_refitter_parse
        return self._read(parse, self._refitter._handle, content, path)
