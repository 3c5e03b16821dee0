"""The engine behind a session, and the contexts in which its threads run."""

from __future__ import annotations

import math
import os
import threading
from typing import Any, Mapping, Sequence

import numpy as np

from .. import _abi
from .._device_array import DeviceArray
from .._errors import NeedsPinError, NeedsShapeError, ShapeError
from .._gpu import parse_device
from .._loading import load_model
from .._ports import InputOrder, Port, Shape
from .._runner import Runner, Wish
from .._runtime import RawContext, RawEngine
from .._views import to_array
from ._providers import Choices
from ._settings import RunOptions, seeds
from ._values import OrtValue, aligned

_SHRINKAGE = "memory.enable_memory_arena_shrinkage"


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Runners:
    """Threads run side by side while there are cores for that, and otherwise take turns."""

    def __init__(self, engine: RawEngine, threads: int) -> None:
        self.engine = engine
        self._threads = threads
        has_room = threads and engine.gpu is None and not engine.budget
        self._most = max(_core_count() // threads, 1) if has_room else 1
        self._lock = threading.Lock()
        self._turns = 0
        self.all = [self._create()]

    def take(self) -> Runner:
        with self._lock:
            if self.all[0].process != os.getpid():  # a context does not survive a fork
                self.all = [self._create()]
            for runner in self.all:
                if not runner.turn.locked():
                    return runner
            if len(self.all) < self._most:
                self.all.append(self._create())
                return self.all[-1]
            self._turns += 1
            return self.all[self._turns % len(self.all)]

    def _create(self) -> Runner:
        context = RawContext(self.engine, threads=self._threads)
        if seeds:
            context.set_seed(seeds[0])
        return Runner(context)


class Engines:
    """Builds an engine for the model, or finds it in the cache.

    A model whose ranks or axes come from its inputs compiles only once those are known. It is
    built at its first run, and again whenever they change.
    """

    def __init__(
        self,
        model: str | bytes,
        choices: Choices,
        inputs: Sequence[Port],
        optional_inputs: Sequence[Port],
        fixed_shapes: Mapping[str, Shape],
    ) -> None:
        self._model, self._choices, self._fixed_shapes = model, choices, fixed_shapes
        self._ports = (*inputs, *optional_inputs)
        self._order = InputOrder(inputs, optional_inputs)
        self._scalars = [port.name for port in self._ports if port.shape == ()]
        self._untied: frozenset[str] = frozenset()  # names whose axes have been seen to differ
        self._pins: dict[str, np.ndarray] = {}
        self._shapes: dict[str, Shape] = {}
        self._lock = threading.Lock()
        self._specialized: _Runners | None = None
        try:
            self._general: _Runners | None = self._load(choices, self._untied, shapes=fixed_shapes)
        except (NeedsPinError, NeedsShapeError):
            self._general = None  # the first run brings them
        kind, number = parse_device(choices.loading["device"])
        self.gpu = self._general.engine.gpu if self._general else number if kind == "cuda" else None

    def outputs(self) -> Sequence[Port]:
        return self._general.engine.outputs if self._general else ()

    def run(
        self,
        feed: Mapping[str, Any],
        run_options: RunOptions | None,
        wishes: Sequence[Wish] | None = None,
    ) -> list[Any]:
        """All the model's outputs, in its order, and on the host unless wished otherwise."""
        if self._scalars and isinstance(feed, Mapping):
            scalars = {name: _as_scalar(feed[name]) for name in self._scalars if name in feed}
            feed = {**feed, **scalars}
        untied, runners, given = self._untied, self._general, feed
        try:
            if runners is None:
                runners, given = self._specialize(feed)
            inputs = runners.engine.input_order.arrange(given)
            runner = runners.all[0]
            if runner.turn.locked() or runner.process != os.getpid():
                runner = runners.take()
            with runner.turn:
                outputs = None if wishes else runner.run_arrays(inputs, None, run_options)
                outputs = outputs or _run_as_wished(runner, inputs, wishes, run_options)
                if run_options and run_options._entries.get(_SHRINKAGE):
                    runner.trim()
                return outputs
        except ShapeError:
            if not self._untie_axes(feed, untied):
                raise
        return self.run(feed, run_options, wishes)

    def _untie_axes(self, feed: Mapping[str, Any], untied: frozenset[str]) -> bool:
        """ONNX Runtime lets axes of one name differ. Whether the run is worth trying again."""
        sizes: dict[str, set[int]] = {}
        for port in self._ports:
            value: Any = feed.get(port.name)
            for name, size in zip(port.dim_names, np.shape(getattr(value, "_data", value))):
                sizes.setdefault(name, set()).add(size)
        differing = {name for name in sizes if name and len(sizes[name]) > 1}
        with self._lock:
            if not differing <= self._untied:  # another thread may have seen to it
                wanted = self._untied | differing
                if self._general:
                    self._general = self._load(self._choices, wanted, shapes=self._fixed_shapes)
                self._untied, self._specialized = wanted, None
        return not differing <= untied

    def _load(self, choices: Choices, untied: frozenset[str], **options: Any) -> _Runners:
        options["settings"] = [*choices.settings, *choices.profiles]
        options["untied_axes"] = [
            (port.name, axis)
            for port in self._ports
            for axis, name in enumerate(port.dim_names)
            if name in untied
        ]
        engine = load_model(self._model, options, finds_here=True, **choices.loading)
        return _Runners(engine._open(), choices.loading["threads"])

    def _specialize(self, feed: Mapping[str, Any]) -> tuple[_Runners, Mapping[str, Any]]:
        """The engine for these shapes, and for these values of the inputs that decide axes."""
        arrays = {
            port.name: to_array(_readable(value, None), port.dtype, f'input "{port.name}"')
            for port, value in zip(self._ports, self._order.arrange(feed))
            if value is not None
        }
        with self._lock:
            if self._specialized is None or not self._is_built_for(arrays):
                self._specialized = None
                self._specialized = self._build_for(arrays)
            unpinned = {name: arrays[name] for name in arrays if name not in self._pins}
            return self._specialized, unpinned

    def _is_built_for(self, arrays: Mapping[str, np.ndarray]) -> bool:
        return (
            arrays.keys() >= {*self._pins, *self._shapes}
            and all(np.array_equal(arrays[name], pin) for name, pin in self._pins.items())
            and all(arrays[name].shape == shape for name, shape in self._shapes.items())
        )

    def _build_for(self, arrays: Mapping[str, np.ndarray]) -> _Runners:
        pinned = [name for name in self._pins if name in arrays]
        needs_shapes = bool(self._shapes)
        while True:
            self._pins = {name: arrays[name].copy() for name in pinned}
            self._shapes = {name: arrays[name].shape for name in arrays if needs_shapes}
            shapes = {**self._fixed_shapes, **self._shapes}
            choices = self._choices._replace(profiles=[]) if needs_shapes else self._choices
            try:
                return self._load(choices, self._untied, pins=self._pins, shapes=shapes)
            except NeedsPinError as error:
                if error.input in pinned or error.input not in arrays:
                    raise
                pinned.append(error.input)
            except NeedsShapeError:
                if needs_shapes:
                    raise
                needs_shapes = True


def _run_as_wished(
    runner: Runner,
    inputs: Sequence[Any],
    wishes: Sequence[Wish] | None,
    run_options: RunOptions | None,
) -> list[Any]:
    inputs = [_readable(value, runner.context.engine.gpu) for value in inputs]
    outputs = None
    if all(wish.location == _abi.HOST for wish in wishes or ()):
        outputs = runner.run_arrays(inputs, [wish.buffer for wish in wishes or ()], run_options)
    return outputs or runner.run(inputs, {}, None, _abi.HOST, wishes, run_options)


def _readable(value: Any, gpu: int | None) -> Any:
    data = value._data if isinstance(value, OrtValue) else value
    if isinstance(data, DeviceArray):
        return aligned(data) if data.gpu == gpu else data.numpy()
    return data


def _as_scalar(value: Any) -> Any:
    """ONNX Runtime checks no rank for a scalar, and programs feed such as [16000]."""
    data = value._data if isinstance(value, OrtValue) else value
    if isinstance(data, DeviceArray):
        return data._start(()) if math.prod(data.shape) == 1 else data
    if isinstance(data, np.ndarray):
        return data.reshape(()) if data.ndim and data.size == 1 else data
    return data[0] if isinstance(data, list) and len(data) == 1 else data
