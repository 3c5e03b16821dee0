"""Drives the C builder in this process."""

from __future__ import annotations

import ctypes
from typing import Any, Mapping, NamedTuple, Protocol, Sequence, Sized

import numpy as np

from . import _abi
from ._build_options import check_channels, from_element_type, from_input_format, to_settings
from ._errors import ArgumentError, Error, NeedsPinError, no_such
from ._library import (
    Log,
    builder,
    call,
    create,
    from_path,
    from_text,
    load_plugins,
    make_logger,
    to_text,
)
from ._metadata import ModelMetadata, to_metadata
from ._ports import Port, ShapeRange, check_names, from_shape, to_port
from ._settings import Settings
from ._views import to_array, view_array

_ARGUMENT_ERROR = 1


class Request(NamedTuple):
    """All of a build that can be sent to another process."""

    model: str | bytes
    """A path, or the model itself."""
    options: Mapping[str, Any]
    sample_count: int
    output: str | None
    """None builds into the cache."""


class Listener(Protocol):
    """The rest of it, which stays with the caller."""

    def log(self, level: int, message: str) -> None: ...

    def report(self, stage: str, done: int, total: int) -> bool: ...

    def read_sample(self, sample: int, port: Port) -> np.ndarray: ...


class EngineFile(Protocol):
    """Only for the C library to read: on Windows, its descriptors are not Python's."""

    def fileno(self) -> int: ...

    def close(self) -> None: ...


class _CachedFile(NamedTuple):
    engine: _abi.CachedEngine

    def fileno(self) -> int:
        return self.engine.descriptor

    def close(self) -> None:
        builder().thimble_cached_engine_release(self.engine, False)


def _is_range(shapes: object) -> bool:
    return isinstance(shapes, Sized) and len(shapes) == len(ShapeRange._fields)


class Builder:
    """A model, with the choices that the options make about its inputs and outputs."""

    def __init__(self, model: str | bytes, options: Mapping[str, Any], log: Log) -> None:
        plugins = load_plugins(options.get("plugins", ()))
        self._settings = Settings(to_settings(options))
        creation = _abi.BuilderOptions(make_logger(log), len(plugins), ctypes.addressof(plugins))
        source: tuple[Any, ...]
        if isinstance(model, bytes):
            source = (builder().thimble_builder_create_from_bytes, model, len(model))
        else:
            source = (builder().thimble_builder_create, from_path(model))
        self._handle = create(
            *source,
            creation,
            destroy=builder().thimble_builder_destroy,
            needs=(model, creation, plugins),
        )
        for name, given in options.get("input_formats", {}).items():
            self._choose(builder().thimble_builder_set_input_format, name, from_input_format(given))
            check_channels(given, self._input(name))
        call(builder().thimble_settings_apply, self._settings.handle, self._handle)
        if options.get("io_types"):
            self._set_types(options["io_types"], self.declared_outputs())
        for name, axis in options.get("untied_axes", ()):
            self._choose(builder().thimble_builder_untie_axis, name, axis)
        for name, shape in options.get("shapes", {}).items():
            self._choose(builder().thimble_builder_set_shape, name, from_shape(shape))
        for name, value in options.get("pins", {}).items():
            view = view_array(to_array(value, self._input(name).dtype, f'the pin of "{name}"'))
            self._choose(builder().thimble_builder_pin, name, view.tensor())
        for profile in options.get("profiles", ()):
            self._add_profile(profile)

    def inputs(self) -> tuple[Port, ...]:
        count = ctypes.c_int()
        ports = builder().thimble_builder_inputs(self._handle, count)
        return tuple(map(to_port, ports[: count.value]))

    def optional_inputs(self) -> tuple[Port, ...]:
        count = ctypes.c_int()
        ports = builder().thimble_builder_optional_inputs(self._handle, count)
        return tuple(map(to_port, ports[: count.value]))

    def declared_inputs(self) -> tuple[Port, ...]:
        """In the model's order, with the optional ones but not those that have a default."""
        count = ctypes.c_int()
        ports = builder().thimble_graph_inputs(self._graph(), count)
        return tuple(map(to_port, ports[: count.value]))

    def declared_outputs(self) -> tuple[Port, ...]:
        count = ctypes.c_int()
        ports = builder().thimble_graph_outputs(self._graph(), count)
        return tuple(map(to_port, ports[: count.value]))

    def metadata(self) -> ModelMetadata:
        metadata = ctypes.POINTER(_abi.Metadata)()
        call(builder().thimble_graph_metadata, self._graph(), metadata)
        return to_metadata(metadata.contents)

    def check(self) -> tuple[Port, ...]:
        """Imports the model without compiling it, and returns its outputs."""
        ports = ctypes.POINTER(_abi.Port)()
        count = ctypes.c_int()
        self._use_model(builder().thimble_builder_check, ports, count)
        return tuple(map(to_port, ports[: count.value]))

    def build(self, request: Request, callbacks: _Callbacks) -> EngineFile | None:
        options = self._settings.build_options()
        options.progress = _abi.Progress(_abi.ReportProgress(callbacks.report))
        options.trusts_cache = "trusts_cache" in request.options
        options.only_finds = "only_finds" in request.options
        if request.sample_count:
            samples = _abi.Samples(request.sample_count, _abi.ReadSample(callbacks.read_sample))
            options.samples = ctypes.pointer(samples)
        if request.output is not None:
            self._use_model(builder().thimble_builder_build, options, from_path(request.output))
            return None
        engine = _abi.CachedEngine()
        self._use_model(builder().thimble_builder_open_cached, options, engine)
        return _CachedFile(engine) if engine.is_open else None

    def _graph(self) -> int:
        return builder().thimble_builder_graph(self._handle)

    def _input(self, name: str) -> Port:
        ports = {port.name: port for port in (*self.inputs(), *self.optional_inputs())}
        if name not in ports:
            raise no_such("input", name, ports)
        return ports[name]

    def _choose(self, function: Any, name: str, choice: object) -> None:
        call(function, self._handle, from_text(self._input(name).name), choice)

    def _set_types(self, types: Mapping[str, Any], outputs: Sequence[Port]) -> None:
        inputs = (*self.inputs(), *self.optional_inputs())
        check_names("input or output", types, [*inputs, *outputs])
        for function, ports in [
            (builder().thimble_builder_set_input_type, inputs),
            (builder().thimble_builder_set_output_type, outputs),
        ]:
            for name in (port.name for port in ports if port.name in types):
                call(function, self._handle, from_text(name), from_element_type(types[name]))

    def _add_profile(self, profile: Mapping[str, Sequence[Sequence[int]]]) -> None:
        if not isinstance(profile, Mapping) or not all(map(_is_range, profile.values())):
            raise ArgumentError("`profiles` must be a list of dicts, each {input: (min, opt, max)}")
        entries = (_abi.ProfileEntry * len(profile))()
        for index, (name, shapes) in enumerate(profile.items()):
            entries[index].input = from_text(self._input(name).name)
            entries[index].range = _abi.ShapeRange(*map(from_shape, shapes))
        call(builder().thimble_builder_add_profile, self._handle, entries, len(entries))

    def _use_model(self, function: Any, *arguments: Any) -> None:
        try:
            call(function, self._handle, *arguments)
        except Error as error:
            error.node = to_text(builder().thimble_builder_failed_node(self._handle)) or None
            if isinstance(error, NeedsPinError):
                error.input = to_text(builder().thimble_builder_input_to_pin(self._handle))
            raise


class _Callbacks:
    """An exception cannot pass through C. So it ends the build, and is kept to be raised after."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._held: dict[int, np.ndarray] = {}
        self.inputs: Sequence[Port] = ()
        self.failure: BaseException | None = None

    def log(self, level: int, message: str) -> None:
        try:
            self._listener.log(level, message)
        except BaseException as error:
            self.failure = self.failure or error

    def report(self, _user: int | None, stage: bytes, done: int, total: int) -> bool:
        try:
            return self.failure is None and self._listener.report(to_text(stage), done, total)
        except BaseException as error:
            self.failure = error
            return False

    def read_sample(self, _user: Any, sample: int, index: int, tensor: Any, error: Any) -> int:
        try:
            self._held[index] = self._listener.read_sample(sample, self.inputs[index])
            tensor[0] = view_array(self._held[index]).tensor()
            return 0
        except BaseException as failure:
            self.failure = failure
            if error:
                error[0] = _abi.Error(_ARGUMENT_ERROR, b"the sample cannot be read")
            return _ARGUMENT_ERROR


def build_here(request: Request, listener: Listener) -> EngineFile | None:
    """Returns the engine's file, if the request is for the cache."""
    callbacks = _Callbacks(listener)
    model = Builder(request.model, request.options, callbacks.log)
    callbacks.inputs = model.inputs()
    try:
        file = model.build(request, callbacks)
    except Error:
        if callbacks.failure:
            raise callbacks.failure from None
        raise
    if callbacks.failure:
        if file:
            file.close()
        raise callbacks.failure
    return file
