"""The session."""

from __future__ import annotations

import os
import threading
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import numpy as np

from .._builder import Builder
from .._errors import ArgumentError, CancelledError, Error, ModelError, no_such, wrong_kind
from .._library import log_to_logging
from .._loading import Model, to_source
from .._metadata import ModelMetadata
from .._ports import Port, Shape
from ._binding import IOBinding
from ._engines import Engines
from ._errors import InvalidProtobuf, translate, translating
from ._providers import choose_providers, read_options
from ._settings import RunOptions, SessionOptions
from ._values import OrtValue, type_text


class NodeArg(NamedTuple):
    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]
    """A dynamic axis is its name, or None."""


class InferenceSession:
    """A model, and the engine that runs it. Threads may share it."""

    @translating
    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **_optimizer_and_fallback: object,
    ) -> None:
        # Clients read these, and `_providers` and `_provider_options`, private though they are.
        source = to_source(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = sess_options or SessionOptions()

        self._source = os.path.abspath(source) if isinstance(source, str) else source
        self._axis_sizes = dict(self._sess_options._axis_sizes)
        self._sess_options._check()
        self._describe()
        InferenceSession.set_providers(self, providers, provider_options)

    @translating
    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        chosen = choose_providers(providers, provider_options)
        choices = read_options(*next(iter(chosen.items())), self._sess_options)
        inputs = (self._required_inputs, self._optional_inputs, self._overridden_shapes())
        self._engines = Engines(self._source, choices, *inputs)
        self._providers, self._provider_options = list(chosen), chosen
        built = self._engines.outputs() or self._outputs
        self._outputs_meta = [*map(self._to_node_arg, map(_merged, self._outputs, built))]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[np.ndarray]:
        try:
            if run_options:
                _check_not_terminated(run_options)
            if not output_names or output_names == self._output_names:
                return self._engines.run(input_feed, run_options)
            places = self._find_outputs(output_names)
            return [*map(self._engines.run(input_feed, run_options).__getitem__, places)]
        except Error as error:
            raise translate(error) from None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[np.ndarray], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the outputs, `user_data`, and "" or the error."""

        def run_and_tell(feed: Mapping[str, Any]) -> None:
            outputs, message = [], ""
            try:
                outputs = self.run(output_names, feed, run_options)
            except Error as error:
                message = str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=run_and_tell, args=(dict(input_feed),)).start()

    @translating
    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: getattr(each, "_data", each) for name, each in input_dict_ort_values.items()}
        return [OrtValue(array) for array in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    @translating
    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise wrong_kind("iobinding", "an IOBinding of this session", iobinding)
        if run_options:
            _check_not_terminated(run_options)
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def enable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def disable_fallback(self) -> None:
        """Likewise."""

    def end_profiling(self) -> str:
        """No profile is written, so there is no file to name."""
        return ""

    def _describe(self) -> None:
        try:
            builder = Builder(self._source, {}, log_to_logging)
        except ModelError as error:
            raise translate(error, InvalidProtobuf) from None
        self._required_inputs, self._optional_inputs = builder.inputs(), builder.optional_inputs()
        self._input_ports = {
            port.name: port for port in (*self._required_inputs, *self._optional_inputs)
        }
        names = dict.fromkeys(port.name for port in builder.declared_inputs())
        self._inputs = [self._input_ports[name] for name in names if name in self._input_ports]
        optional = {port.name: self._to_node_arg(port) for port in self._optional_inputs}
        self._overridable_initializers = [arg for arg in optional.values() if arg.name not in names]
        self._inputs_meta = [
            arg._replace(type=f"optional({arg.type})") if arg.name in optional else arg
            for arg in map(self._to_node_arg, self._inputs)
        ]
        self._outputs = builder.declared_outputs()
        self._output_names = [port.name for port in self._outputs]
        self._output_places = {port.name: place for place, port in enumerate(self._outputs)}
        self._model_meta = builder.metadata()

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise ArgumentError("`output_names` is a list of names, or None for all")
        try:
            return [*map(self._output_places.__getitem__, names)]
        except KeyError as missing:
            raise no_such("output", missing.args[0], self._output_places) from None

    def _overridden(self, port: Port) -> Shape:
        axes = zip(port.shape or (), port.dim_names)
        return tuple(self._axis_sizes.get(name, size) for size, name in axes)

    def _overridden_shapes(self) -> dict[str, Shape]:
        """An input that keeps a dynamic axis is built as it is declared."""
        shapes = {port.name: self._overridden(port) for port in self._inputs if port.shape}
        ports = self._input_ports
        return {
            name: shape
            for name, shape in shapes.items()
            if shape != ports[name].shape and -1 not in shape
        }

    def _to_node_arg(self, port: Port) -> NodeArg:
        axes = zip(self._overridden(port), port.dim_names)
        shape = [size if size >= 0 else name or None for size, name in axes]
        return NodeArg(port.name, type_text(port.dtype), shape)


def _merged(declared: Port, built: Port) -> Port:
    """As the model declares an output, with what Thimble works out where that leaves it open."""
    if declared.shape is None or built.shape is None or len(declared.shape) != len(built.shape):
        return built
    shape = tuple(own if own >= 0 else found for own, found in zip(declared.shape, built.shape))
    names = tuple(own or found for own, found in zip(declared.dim_names, built.dim_names))
    return Port(declared.name, declared.dtype, shape, names)


def _check_not_terminated(options: RunOptions) -> None:
    if options.terminate:
        raise CancelledError("the run's options have `terminate` set")
