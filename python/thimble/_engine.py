"""The public engine and context."""

from __future__ import annotations

import html
import os
import threading
from typing import Any, Literal, Mapping, Sequence

import numpy as np

from . import _abi
from ._cuda import stream_handle
from ._errors import ArgumentError, look_up
from ._gpu import parse_device
from ._library import FilePath, log_to_logging, to_int
from ._memory import Memory, MemoryUse, size_text
from ._ports import Port, ShapeRange, State, check_names
from ._runner import Runner
from ._runtime import Bytes, RawContext, RawEngine
from ._sharing import Arena, DeviceAllocator, Pool, address_of

Location = Literal["host", "device"]
Shapes = Mapping[str, Sequence[int]]

_LOCATIONS = {"host": _abi.HOST, "device": _abi.DEVICE}


def _parse_location(location: str) -> int:
    return look_up("location", location, _LOCATIONS)


def _arrange(inputs: Sequence[Any], engine: RawEngine) -> Sequence[Any]:
    """One value for each input, and then a value or None for each optional one."""
    ports, optional = engine.inputs, engine.optional_inputs
    if len(inputs) == 1 and type(inputs[0]) is not np.ndarray and isinstance(inputs[0], Mapping):
        return engine.input_order.arrange(inputs[0])
    left_out = len(ports) + len(optional) - len(inputs)
    if not 0 <= left_out <= len(optional):
        raise ArgumentError(
            f"{len(inputs)} inputs were given, but the engine takes {len(ports)}: "
            + "; ".join([*map(repr, ports), *(f"optionally {port!r}" for port in optional)])
        )
    return [*inputs, *[None] * left_out] if left_out else inputs


def _run(
    runner: Runner,
    given: Sequence[Any],
    out: Mapping[str, Any] | None,
    stream: Any,
    location: Location | None,
) -> dict[str, Any]:
    engine = runner.context.engine
    if out is not None:
        if not isinstance(out, Mapping):
            raise ArgumentError("`out` is a dict of arrays by output name")
        check_names("output", out, engine.outputs)
    inputs = _arrange(given, engine)
    is_usual = not out and stream is None and location in (None, "host")
    with runner.turn:
        outputs = (is_usual and runner.run_arrays(inputs)) or runner.run(
            inputs,
            out or {},
            None if stream is None else stream_handle(stream),
            None if location is None else _parse_location(location),
        )
    return dict(zip(engine.output_names, outputs))


class Context:
    """The memory of one inference, from Engine.create_context. Threads that share it take turns."""

    def __init__(self, raw: RawContext) -> None:
        self._runner: Runner | None = Runner(raw)

    def run(
        self,
        *inputs: Any,
        out: Mapping[str, Any] | None = None,
        stream: Any = None,
        location: Location | None = None,
    ) -> dict[str, Any]:
        """Runs the model, and returns its outputs by name.

        Args:
            inputs: Arrays in the order of Engine.inputs, or one dict of them by name. Those of
                Engine.optional_inputs may follow, or be None.
            out: Arrays to write outputs to, by name.
            stream: A CUDA stream or its handle. If every array is on the GPU, the run is only
                queued there. Without one, the outputs are complete on return.
            location: Whether new outputs are NumPy arrays or DeviceArrays. By default they are on
                the device if any input is.
        """
        return _run(self._open(), inputs, out, stream, location)

    def wait(self) -> None:
        """Waits for the queued runs, and raises IndexRangeError or the like if one has failed."""
        runner = self._open()
        with runner.turn:
            runner.wait()

    def set_seed(self, seed: int) -> None:
        """Restarts the model's random operators, so that the runs that follow are repeatable."""
        runner = self._open()
        with runner.turn:
            runner.wait()
            runner.context.set_seed(to_int(seed, "the seed", bits=64))

    @property
    def state_length(self) -> int:
        """The rows that the longest state holds: of a key-value cache, the tokens so far."""
        runner = self._open()
        with runner.turn:
            return runner.context.state_length()

    def reset_states(self) -> None:
        """Makes the states as they started: empty, or zeros."""
        runner = self._open()
        with runner.turn:
            runner.context.reset_states()

    def rewind_states(self, length: int) -> None:
        """Keeps only the first rows of states that are appended to."""
        runner = self._open()
        with runner.turn:
            runner.context.rewind_states(to_int(length, "length"))

    def read_state(self, name: str) -> np.ndarray:
        """A copy of what a state holds, in the type in which it is stored."""
        runner = self._open()
        places = {state.name: index for index, state in enumerate(runner.context.engine.states)}
        with runner.turn:
            return runner.context.read_state(look_up("state", name, places))

    def reserve(self, shapes: Shapes | None = None, *, location: Location = "host") -> None:
        """Holds room for these shapes and all smaller ones; by default, for all that are allowed.

        `location` is where the arrays will be.
        """
        runner = self._open()
        raw = runner.context
        with runner.turn:
            raw.reserve(raw.engine.usage_at(shapes, buffers=_parse_location(location)))

    def trim(self) -> None:
        """Ends a reservation, and frees the activations until the next run."""
        runner = self._open()
        with runner.turn:
            runner.trim()

    def cancel(self) -> None:
        """Makes a run that has begun in another thread raise CancelledError at its next step."""
        self._open().context.cancel()

    def close(self) -> None:
        """Frees the context, as soon as no run is using it."""
        self._runner = None

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _is_usable(self) -> bool:
        runner = self._runner
        return runner is not None and runner.process == os.getpid()

    def _open(self) -> Runner:
        runner = self._runner
        if runner is None:
            raise ArgumentError("the context is closed")
        if runner.process != os.getpid():
            raise ArgumentError("a context does not survive a fork; create one in this process")
        return runner


class Engine:
    """A compiled model. Threads may share it.

    Args:
        source: An engine file, or its bytes.
        device: "cuda:1" chooses the GPU. "cpu" or "cuda" refuses an engine for the other.
        threads: For `run` on the CPU; 0 means one for each core.
        pool: Caps this engine together with others.
        arena: Where `run` keeps its activations, if not in memory of its own.
        allocator: Serves the device memory.
        plugins: The libraries of operators that a CPU engine was built with.
        plan_only: Reads no weights and needs no GPU. The engine can be described, not run.
        exclusive_gpu: Nothing else in the process runs kernels on this GPU. Thimble then frees the
            stacks that the driver reserves, without which a recursive kernel faults.
    """

    device: str
    """"cpu", or such as "cuda:0"."""
    precision: str
    budget: int | None
    inputs: tuple[Port, ...]
    optional_inputs: tuple[Port, ...]
    """Those that a run may leave out: they are optional, or have a default in the model."""
    outputs: tuple[Port, ...]
    states: tuple[State, ...]
    profiles: tuple[dict[str, ShapeRange], ...]
    """In each, the range of every input by its name."""
    unbounded_sizes: tuple[str, ...]
    """The sizes that come from data and need `bounds` before memory can be predicted."""

    def __init__(
        self,
        source: FilePath | Bytes,
        *,
        device: str = "auto",
        threads: int = 0,
        pool: Pool | None = None,
        arena: Arena | None = None,
        allocator: DeviceAllocator | None = None,
        plugins: Sequence[FilePath] = (),
        plan_only: bool = False,
        exclusive_gpu: bool = False,
    ) -> None:
        kind, gpu = parse_device(device)
        # The context is made only at first use, but a wrong argument for it is refused now.
        self._threads = to_int(threads, "threads")
        address_of(arena, Arena)
        raw = RawEngine(
            source,
            log=log_to_logging,
            gpu=gpu,
            plan_only=plan_only,
            pool=pool,
            allocator=allocator,
            plugins=plugins,
            exclusive_gpu=exclusive_gpu,
        )
        self.device = "cpu" if raw.gpu is None else f"cuda:{raw.gpu}"
        if kind != "auto" and not self.device.startswith(kind):
            raise ArgumentError(f"the engine was built for {self.device}, not {device}")
        self.precision = raw.precision
        self.budget = raw.budget
        self.inputs = raw.inputs
        self.optional_inputs = raw.optional_inputs
        self.outputs = raw.outputs
        self.states = raw.states
        self.profiles = raw.profiles
        self.unbounded_sizes = raw.unbounded_sizes
        self._raw: RawEngine | None = raw
        self._arena = arena
        self._context: Context | None = None
        self._lock = threading.Lock()

    def run(
        self,
        *inputs: Any,
        out: Mapping[str, Any] | None = None,
        stream: Any = None,
        location: Location | None = None,
    ) -> dict[str, Any]:
        """Runs the engine's own context, and returns the outputs by name. See Context.run."""
        context = self._context
        runner = context._runner if context else None
        if runner is None or runner.process != os.getpid():
            runner = self.context._open()
        return _run(runner, inputs, out, stream, location)

    @property
    def context(self) -> Context:
        """The context that `run` uses. It is made at first use, and after a close or a fork."""
        with self._lock:
            if self._context is None or not self._context._is_usable():
                self._context = self.create_context(threads=self._threads, arena=self._arena)
            return self._context

    def create_context(
        self, *, threads: int = 0, profile: int | None = None, arena: Arena | None = None
    ) -> Context:
        """Another context, to run at the same time. It shares the weights."""
        return Context(RawContext(self._open(), threads=threads, profile=profile, arena=arena))

    @property
    def memory(self) -> Memory:
        """What the engine and one context take at the largest allowed shapes."""
        return self.predict()

    def predict(self, shapes: Shapes | None = None, *, profile: int | None = None) -> Memory:
        """What the engine and one context take at these input shapes. Allocates nothing."""
        usage = self._open().usage_at(shapes, profile=profile, threads=self._threads)
        memory, _output_shapes = self._open().predict(usage)
        return memory

    @property
    def memory_use(self) -> MemoryUse:
        """What has been measured for the engine and its contexts, without the arrays."""
        return self._open().memory_use()

    def release_device(self) -> None:
        """Frees the device memory of an idle engine. The next run takes it back."""
        self._open().release_device()

    def close(self) -> None:
        """Frees the engine, as soon as no run and no other context is using it."""
        with self._lock:
            if self._context is not None:
                self._context.close()
            self._raw = self._context = self._arena = None

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs = ", ".join(map(repr, self.inputs))
        outputs = ", ".join(map(repr, self.outputs))
        return f"<Engine on {self.device} in {self.precision}: ({inputs}) -> ({outputs})>"

    def _repr_html_(self) -> str | None:
        if self._raw is None:
            return None
        budget = f", within {size_text(self.budget)}" if self.budget else ""
        ports = "".join(
            f"<br>{kind} <code>{html.escape(repr(port))}</code>"
            for kind, group in (("in", self.inputs), ("out", self.outputs))
            for port in group
        )
        heading = f"<b>Thimble engine</b> on {self.device} in {self.precision}{budget}"
        return f"<p>{heading}{ports}</p>{self.memory._repr_html_()}"

    def _open(self) -> RawEngine:
        raw = self._raw
        if raw is None:
            raise ArgumentError("the engine is closed")
        return raw
