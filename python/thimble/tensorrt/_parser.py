"""Reading an ONNX model into a network."""

from __future__ import annotations

import os
from pathlib import Path

from .._errors import BY_STATUS, Error
from .._library import FilePath, call, from_path
from . import _core
from ._enums import ErrorCode, OnnxParserFlag, to_mask
from ._logging import ILogger
from ._network import INetworkDefinition
from ._values import Strict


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

    def file(self) -> str:
        return ""

    def line(self) -> int:
        return 0

    def func(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"{self.code().name}: {self.desc()}"


class OnnxParser(Strict):
    flags = to_mask(OnnxParserFlag)  # they choose between kernels that Thimble does not have

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network = network
        self._logger = logger
        self._errors: list[ParserError] = []

    def parse(self, model: bytes, path: FilePath | None = None) -> bool:
        """`path` is where the model came from, and is needed if it has external weights."""
        content = bytes(model)
        if path and os.path.isfile(path) and Path(path).read_bytes() == content:
            return self.parse_from_file(path)
        return self._parse(content, path)

    def parse_from_file(self, model: FilePath) -> bool:
        return self._parse(None, model)

    def _parse(self, content: bytes | None, path: FilePath | None) -> bool:
        parse, network = _core.builder().thimble_trt_network_parse, self._network
        try:
            place = from_path(os.path.abspath(path)) if path else None
            call(parse, network._parts.handle, content, len(content or b""), place)
        except Error as error:
            self._errors.append(ParserError(error, network._failed_node))
            self._logger.log(ILogger.ERROR, f"parse: {error}")
            return False
        return True

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def get_used_vc_plugin_libraries(self) -> list[str]:
        return []

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= to_mask([flag])

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~to_mask([flag])

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags & to_mask([flag]))
