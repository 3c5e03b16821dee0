"""Runs a context on arrays: binds the inputs, provides the outputs, and keeps streams in order."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import logging
import math
import os
import threading
import weakref
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import numpy as np

from . import _abi
from ._array_call import ArrayCall, suits_numpy
from ._cuda import DEFAULT_STREAM, Gpu
from ._device_array import DeviceArray, Recycler
from ._errors import (
    ArgumentError,
    Error,
    Float16OverflowError,
    IndexRangeError,
    OutOfMemoryError,
    ShapeError,
)
from ._interrupts import Stop
from ._late_outputs import LateOutputs
from ._library import Handle, log_to_logging
from ._ports import Port, Shape, byte_count, numpy_dtype
from ._runtime import RawContext
from ._views import Place, View, view_array, view_input, view_output

# Enough to keep the GPU busy while the host prepares the next run.
_MOST_QUEUED_RUNS = 2
_FAILURES_OF_DATA = (IndexRangeError, Float16OverflowError)


class QueuedRuns:
    """Keeps the arrays of unfinished runs alive, so that their libraries do not reuse them."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._runs: collections.deque[tuple[Handle, object]] = collections.deque()

    def add(self, stream: int, arrays: object) -> None:
        if len(self._runs) < _MOST_QUEUED_RUNS:
            event = self._gpu.create_event()
        else:
            self._gpu.wait_for_event(self._runs[0][0])
            event, _arrays = self._runs.popleft()
        self._runs.append((event, arrays))
        self._gpu.record(event, stream)

    def clear(self) -> None:
        """For when they are known to have finished."""
        self._runs.clear()


class Outcome:
    """How a queued run ended, for its outputs to tell whoever waits for them."""

    def __init__(self, runner: Runner) -> None:
        self._runner = weakref.ref(runner)
        self.is_known = False
        self.failure: Error | None = None

    def check(self) -> None:
        """For when the run has finished. Later runs are waited for only if something has failed."""
        runner = self._runner()
        if not self.is_known and runner and runner.has_untold_failure():
            with runner.turn, contextlib.suppress(*_FAILURES_OF_DATA):
                runner.wait()
        self.is_known = True
        if self.failure:
            raise type(self.failure)(*self.failure.args)


class Wish(NamedTuple):
    """Where a caller wants one output."""

    location: int
    buffer: Any = None
    """Used if its shape is right, and otherwise left alone."""


class Runner:
    def __init__(self, context: RawContext) -> None:
        # First, so that it is dropped first: destroying it waits for the queued runs.
        self.context = context
        self._inputs = context.engine.inputs
        self._optional_inputs = context.engine.optional_inputs
        self._outputs = context.engine.outputs
        self._gpu = context.engine.cuda
        self._queued = QueuedRuns(self._gpu) if self._gpu else None
        ports = (*self._inputs, *self._optional_inputs, *self._outputs)
        self._array_call = ArrayCall(context) if suits_numpy(ports) else None
        self._recyclers: dict[int, Recycler] = {}
        self.turn = threading.Lock()
        self._telling = threading.RLock()  # held from when C forgets a failure until it is noted
        self.process = os.getpid()
        # A run reports what has failed before it, so only the last few can have a failure untold.
        self._outcomes: collections.deque[Outcome] = collections.deque(maxlen=_MOST_QUEUED_RUNS + 1)

    def __del__(self) -> None:
        # At exit, the C context may be gone already.
        with contextlib.suppress(AttributeError, ctypes.ArgumentError):
            if self._outcomes and self.process == os.getpid():
                try:
                    self.wait()
                except Error as error:
                    log_to_logging(logging.ERROR, f"a queued run failed: {error}")

    def run_arrays(
        self, inputs: Sequence[Any], offered: Sequence[Any] | None = None, stop: Stop | None = None
    ) -> list[Any] | None:
        """The quick way, where it applies. See ArrayCall.run."""
        if self._outcomes or not self._array_call:
            return None
        return self._array_call.run(inputs, offered, stop)

    def run(
        self,
        inputs: Sequence[Any],
        out: Mapping[str, Any],
        stream: int | None,
        location: int | None,
        wishes: Sequence[Wish] | None = None,
        stop: Stop | None = None,
    ) -> list[Any]:
        """`inputs` has the optional ones too, as None if they are left out."""
        if self._gpu is None and (stream or location == _abi.DEVICE):
            raise ArgumentError("the engine is for the CPU, so it has no stream or device memory")
        place = Place(self._gpu, stream or DEFAULT_STREAM)
        is_capturing = bool(stream and self._gpu and self._gpu.is_capturing(stream))
        if is_capturing and len(out) < len(self._outputs):
            raise ArgumentError("on a stream that is capturing, `out` must have every output")

        views = [view_input(value, port, place) for value, port in zip(inputs, self._inputs)]
        for index, view in enumerate(views):
            self.context.set_input(index, view)
        for index, port in enumerate(self._optional_inputs, len(self._inputs)):
            is_fed = inputs[index] is not None
            if is_fed:
                views.append(view_input(inputs[index], port, place))
            self.context.set_input(index, views[-1] if is_fed else None)
        if location is None:
            is_on_device = any(view.location == _abi.DEVICE for view in views)
            location = _abi.DEVICE if is_on_device else _abi.HOST

        wishes = wishes or [Wish(location)] * len(self._outputs)

        bounds = [self.context.output_bound(index) for index in range(len(self._outputs))]
        late = None
        buffers: list[Any] = []
        for index, (port, shape, wish) in enumerate(zip(self._outputs, bounds, wishes)):
            if port.name in out or (wish.buffer is not None and wish.buffer.shape == shape):
                buffer = out.get(port.name, wish.buffer)
                view = _view_of_given(buffer, port, shape, place)
                bounds[index] = view.shape
                views.append(view)
            elif -1 in shape:
                new_buffer = functools.partial(self._new_buffer, wishes=wishes, place=place)
                late = late or LateOutputs(new_buffer)
                self.context.set_output_allocator(index, late.allocator(wish.location))
                buffers.append(None)
                continue
            else:
                buffer, view = self._new_buffer(index, shape, wishes, place)
            capacity = byte_count(port.dtype, bounds[index])
            self.context.set_output(index, view.address, capacity, view.location)
            buffers.append(buffer)

        with late.serving() if late else contextlib.nullcontext():
            self._blaming_queued_runs(self.context.run, stream, stop)
        for index, (buffer, view) in late.made.items() if late else ():
            buffers[index], bounds[index] = buffer, view.shape
        if is_capturing:  # nothing has run, so sizes that depend on the data are not known
            return buffers
        self._note_run(stream, views, buffers)
        results = []
        for index, (port, buffer) in enumerate(zip(self._outputs, buffers)):
            shape = self.context.result_shape(index)
            is_full = shape == bounds[index]
            results.append(buffer if is_full else _cut(buffer, port, shape, port.name in out))
        return results

    def wait(self) -> None:
        self._blaming_queued_runs(self.context.wait)
        self._note_run(None, [], [])

    def _blaming_queued_runs(self, function: Callable[..., None], *arguments: Any) -> None:
        """The context does not know which of them failed, so none of their outputs is trusted."""
        with self._telling:
            try:
                function(*arguments)
            except _FAILURES_OF_DATA as error:
                while self._outcomes:
                    outcome = self._outcomes.pop()
                    if not outcome.is_known:
                        outcome.failure, outcome.is_known = type(error)(*error.args), True
                raise

    def has_untold_failure(self) -> bool:
        with self._telling:
            return self.context.has_failed()

    def trim(self) -> None:
        self.context.trim()
        self._recyclers.clear()
        if self._queued:
            self._queued.clear()

    def _new_buffer(
        self, index: int, shape: Shape, wishes: Sequence[Wish], place: Place
    ) -> tuple[Any, View]:
        port, location = self._outputs[index], wishes[index].location
        if place.gpu and location == _abi.DEVICE:
            if index not in self._recyclers:
                self._recyclers[index] = Recycler(place.gpu)
            on_device = self._recyclers[index].new_array(port.dtype, shape, place.stream)
            return on_device, View(on_device._block.address, port.dtype, shape, location, None)
        try:
            array = np.empty(shape, numpy_dtype(port.dtype))
        except MemoryError as error:
            raise OutOfMemoryError(f'there is no room for output "{port.name}": {error}') from None
        return array, view_array(array)

    def _note_run(self, stream: int | None, views: list[View], buffers: list[Any]) -> None:
        if self._queued is None:
            return
        if stream is None:
            self._queued.clear()
            self._outcomes.clear()
            return
        outcome = Outcome(self)
        self._outcomes.append(outcome)
        for buffer in buffers:
            if isinstance(buffer, DeviceArray):
                buffer._block.mark_written(stream, outcome.check)
        self._queued.add(stream, views)


def _view_of_given(buffer: Any, port: Port, shape: Shape, place: Place) -> View:
    """An output that has no bound takes any shape, and the run sees whether that is enough."""
    view = view_output(buffer, port, place)
    if view.shape != shape and -1 not in shape:
        raise ShapeError(
            f'the buffer for output "{port.name}" must have shape {shape}, but has {view.shape}'
        )
    return view


def _cut(buffer: Any, port: Port, shape: Shape, is_callers: bool) -> Any:
    """An output whose size depends on the data fills only the start of its buffer."""
    if isinstance(buffer, DeviceArray):
        return buffer._start(shape)
    if not hasattr(buffer, "reshape"):
        raise ArgumentError(
            f'output "{port.name}" is {shape} this time, so its buffer needs a `reshape` method'
        )
    start = buffer.reshape(-1)[: math.prod(shape)].reshape(shape)
    return start if is_callers else start.copy()
