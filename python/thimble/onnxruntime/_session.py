"""The session."""

from __future__ import annotations

import dataclasses
import os
import threading
from typing import Any, Mapping, NamedTuple, NoReturn, Sequence

import numpy as np

from .._builder import Builder
from .._engine import Engine
from .._errors import (
    ArgumentError,
    CancelledError,
    NeedsPinError,
    NeedsShapeError,
    UnsupportedError,
    wrong_kind,
)
from .._library import log_to_logging
from .._loading import Model, load_model, to_source
from .._metadata import ModelMetadata
from .._ports import Port, check_names, in_input_order
from .._views import to_array
from ._providers import CPU, Choices, choose_provider, read_options
from ._settings import RunOptions, SessionOptions, note_idle

_TYPE_NAMES = {"float32": "float", "float64": "double"}


class NodeArg(NamedTuple):
    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]
    """A dynamic axis is its name, or None."""


def _to_node_arg(port: Port) -> NodeArg:
    axes = zip(port.shape or (), port.dim_names)
    shape = [size if size >= 0 else name or None for size, name in axes]
    return NodeArg(port.name, f"tensor({_TYPE_NAMES.get(port.dtype, port.dtype)})", shape)


def _describe(model: str | bytes) -> tuple[Sequence[Port], Sequence[Port], ModelMetadata]:
    builder = Builder(model, {}, log_to_logging)
    return builder.inputs(), builder.declared_outputs(), builder.metadata()


class InferenceSession:
    """Builds an engine for the model, or finds it in the cache.

    A model whose ranks or axes come from its inputs compiles only once those are known. Such a
    session builds at its first run, and again whenever they change.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **other: object,
    ) -> None:
        note_idle(other)
        source = to_source(path_or_bytes)
        self._model = os.path.abspath(source) if isinstance(source, str) else source
        self._settings = sess_options or SessionOptions()
        self._settings._check()
        self._inputs, self._outputs, self._metadata = _describe(self._model)
        self._lock = threading.Lock()
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        provider, given = choose_provider(providers, provider_options)
        choices = read_options(provider, given, self._settings.intra_op_num_threads)
        fixed = self._overridden_shapes()
        try:
            engine = self._load(choices, shapes=fixed)
        except (NeedsPinError, NeedsShapeError):
            engine = None  # the first run brings them
        with self._lock:
            self._provider, self._provider_options = provider, given
            self._choices, self._fixed_shapes = choices, fixed
            self._engine: Engine | None = engine
            self._is_specialized = engine is None
            self._pins: dict[str, np.ndarray] = {}
            self._shapes: dict[str, tuple[int, ...]] = {}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[np.ndarray]:
        if run_options and run_options.terminate:
            raise CancelledError("the run's options have `terminate` set")
        if isinstance(output_names, str):
            raise ArgumentError("`output_names` is a list of names, or None for all")
        if not isinstance(input_feed, Mapping):
            raise wrong_kind("input_feed", "a dict by input name", input_feed)
        with self._lock:
            engine = self._engine
            if engine is None or self._is_specialized:
                engine = self._specialize(input_feed)
                input_feed = {port.name: input_feed[port.name] for port in engine.inputs}
            check_names("output", dict.fromkeys(output_names or ()), engine.outputs)
            outputs = engine.run(input_feed, location="host")
        return [outputs[name] for name in output_names or [port.name for port in engine.outputs]]

    def get_inputs(self) -> list[NodeArg]:
        shapes = self._fixed_shapes
        return [
            _to_node_arg(dataclasses.replace(port, shape=shapes.get(port.name, port.shape)))
            for port in self._inputs
        ]

    def get_outputs(self) -> list[NodeArg]:
        """As the model declares them, or as Thimble works them out where it does not."""
        built = {port.name: port for port in self._engine.outputs} if self._engine else {}
        return [
            _to_node_arg(built.get(port.name, port) if port.shape is None else port)
            for port in self._outputs
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        return list(dict.fromkeys([self._provider, CPU]))

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        options = {key: str(value) for key, value in self._provider_options.items()}
        return {CPU: {}, self._provider: options}

    def get_session_options(self) -> SessionOptions:
        return self._settings

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def io_binding(self) -> NoReturn:
        raise UnsupportedError(
            "Thimble has no IOBinding. thimble.load(...).run takes and gives GPU arrays directly"
        )

    def _load(self, choices: Choices, **options: Any) -> Engine:
        options["settings"] = [*choices.settings, *choices.profiles]
        return load_model(self._model, options, **choices.loading)

    def _overridden_shapes(self) -> dict[str, tuple[int, ...]]:
        sizes = self._settings._axis_sizes
        shapes = {}
        for port in self._inputs:
            axes = zip(port.shape or (), port.dim_names)
            shape = tuple(sizes.get(name, size) for size, name in axes)
            if sizes.keys() & set(port.dim_names):
                if -1 in shape:
                    raise UnsupportedError(f"override every dynamic axis of {port!r}, or none")
                shapes[port.name] = shape
        return shapes

    def _specialize(self, feed: Mapping[str, Any]) -> Engine:
        """The engine for these shapes, and for these values of the inputs that decide axes."""
        arrays = {
            port.name: to_array(value, port.dtype, f'input "{port.name}"')
            for port, value in zip(self._inputs, in_input_order(feed, self._inputs))
        }
        is_current = all(np.array_equal(arrays[name], pin) for name, pin in self._pins.items())
        is_current &= all(arrays[name].shape == shape for name, shape in self._shapes.items())
        if self._engine is not None and is_current:
            return self._engine
        self._engine = None
        pinned = list(self._pins)
        needs_shapes = bool(self._shapes)
        while True:
            self._pins = {name: arrays[name].copy() for name in pinned}
            self._shapes = {name: arrays[name].shape for name in arrays if needs_shapes}
            shapes = {**self._fixed_shapes, **self._shapes}
            choices = self._choices._replace(profiles=[]) if needs_shapes else self._choices
            try:
                self._engine = self._load(choices, pins=self._pins, shapes=shapes)
                return self._engine
            except NeedsPinError as error:
                if error.input in pinned:
                    raise
                pinned.append(error.input)
            except NeedsShapeError:
                if needs_shapes:
                    raise
                needs_shapes = True
