"""A network, which here is an ONNX model, and the parser that gives it one."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any, Callable, Iterator, NoReturn, Sequence

from .._builder import Builder
from .._errors import BY_STATUS, Error, NeedsPinError, NeedsShapeError, UnsupportedError
from .._library import FilePath
from .._ports import Port
from . import _core
from ._enums import (
    DataType,
    ErrorCode,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    TensorFormat,
    TensorLocation,
    data_type_of,
    dtype_of,
    to_mask,
)
from ._logging import ILogger, log_to
from ._values import Dims, Strict

_LAYER_METHODS = ("add_", "mark_", "unmark_", "remove_", "get_layer", "set_weights_name")
_ROW_MAJOR = to_mask([TensorFormat.LINEAR])


def _refuse_layers(*_arguments: object, **_keywords: object) -> NoReturn:
    raise UnsupportedError(
        "Thimble does not build or edit a network layer by layer. "
        "Put the change into the ONNX model, and read that with OnnxParser"
    )


class ITensor:
    """An input or an output. Its dtype may be changed, and so may an input's dynamic axes."""

    is_shape_tensor = False
    is_execution_tensor = True
    location = TensorLocation.DEVICE
    allowed_formats = _ROW_MAJOR

    def __init__(self, port: Port, is_input: bool) -> None:
        data_type_of(port)  # refuses a type that TensorRT cannot name
        self._in_model = port
        self._port = port  # with the program's changes
        self._is_input = is_input

    @property
    def name(self) -> str:
        return self._port.name

    @property
    def dtype(self) -> DataType:
        return data_type_of(self._port)

    @property
    def shape(self) -> Dims:
        return Dims(self._port.shape or ())

    @property
    def is_network_input(self) -> bool:
        return self._is_input

    @property
    def is_network_output(self) -> bool:
        return not self._is_input

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        elif name == "shape" and self._is_input:
            self._port = dataclasses.replace(self._port, shape=tuple(Dims(value)))
        elif name == "dtype" and isinstance(value, DataType):
            self._port = dataclasses.replace(self._port, dtype=dtype_of(value))
        elif name == "allowed_formats" and int(value) & _ROW_MAJOR:
            pass  # the builder may pick any of them
        elif value != getattr(self, name, None):
            raise UnsupportedError(
                f'Thimble cannot change the {name} of "{self.name}"; change the ONNX model'
            )


class INetworkDefinition(Strict):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = False
    num_layers = 0

    def __init__(self, logger: ILogger, flags: int) -> None:
        self._logger = logger
        self._flags = flags
        self._model: str | bytes | None = None
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self._flags & to_mask([flag]))

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < len(self._inputs) else None

    def get_output(self, index: int) -> ITensor | None:
        return self._outputs[index] if 0 <= index < len(self._outputs) else None

    def __iter__(self) -> Iterator[Any]:
        self._logger.log(
            ILogger.WARNING,
            "Thimble shows no layers of a network, so a loop over them does nothing. "
            "To keep nodes out of FP16, name them in config.keep_fp32",
        )
        return iter(())

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith(_LAYER_METHODS):
            return _refuse_layers
        raise AttributeError(f"Thimble does not support INetworkDefinition.{name}")

    def _read(self, model: str | bytes) -> None:
        if self._model is not None:
            raise UnsupportedError("the network has a model already; create another network")
        builder = Builder(model, {}, log_to(self._logger))
        outputs: Sequence[Port]
        try:
            outputs = builder.check()
        except NeedsPinError as error:
            raise UnsupportedError(
                f'"{error.input}" is a shape tensor, which Thimble needs to know while building. '
                "Make it a constant of the model, or give it to thimble.build in `pins`"
            ) from None
        except NeedsShapeError:
            # The program or a profile may still fix the shapes.
            outputs = builder.declared_outputs()
        inputs = [ITensor(port, is_input=True) for port in builder.inputs()]
        self._outputs = [ITensor(port, is_input=False) for port in outputs]
        self._inputs = inputs
        self._model = model


class ParserError:
    def __init__(self, error: Error) -> None:
        self._error = error

    def code(self) -> ErrorCode:
        status = {kind: status for status, kind in BY_STATUS.items()}[type(self._error)]
        code = _core.builder().thimble_trt_parser_error_code(status, self._error.node is not None)
        return ErrorCode(code)

    def desc(self) -> str:
        return str(self._error)

    def node_name(self) -> str:
        return self._error.node or ""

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
        return self._parse(content)

    def parse_from_file(self, model: FilePath) -> bool:
        return self._parse(os.path.abspath(model))

    def _parse(self, model: str | bytes) -> bool:
        try:
            self._network._read(model)
        except Error as error:
            self._errors.append(ParserError(error))
            self._logger.log(ILogger.ERROR, f"parse: {error}")
            return False
        return True

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= to_mask([flag])

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~to_mask([flag])

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags & to_mask([flag]))
