"""Engines and contexts as the C API has them, with addresses in place of arrays."""

from __future__ import annotations

import ctypes
import os
from typing import Any, Mapping, NamedTuple, Sequence, Union

import numpy as np

from . import _abi
from ._cuda import Gpu
from ._errors import ArgumentError
from ._interrupts import Stop, Watch
from ._library import (
    FilePath,
    Handle,
    Log,
    call,
    create,
    from_path,
    load_plugins,
    make_logger,
    runtime,
    to_int,
    to_text,
)
from ._memory import Memory, MemoryUse, to_memory, to_memory_use
from ._ports import (
    InputOrder,
    Shape,
    ShapeRange,
    from_shape,
    numpy_dtype,
    to_port,
    to_shape,
    to_state,
)
from ._sharing import Arena, DeviceAllocator, Pool, address_of, aligned_bytes, make_allocator
from ._views import View

Bytes = Union[bytes, bytearray, memoryview]
_ENGINE_ALIGNMENT = 64


class OpenFile(NamedTuple):
    descriptor: int


def _load(source: FilePath | Bytes | OpenFile, options: _abi.EngineOptions, needs: Any) -> Handle:
    arguments: tuple[Any, ...]
    if isinstance(source, (str, os.PathLike)):
        arguments = (runtime().thimble_engine_load, from_path(source))
    elif isinstance(source, (bytes, bytearray, memoryview)):
        given = np.frombuffer(source, np.uint8)
        copy = aligned_bytes(given.size, _ENGINE_ALIGNMENT)
        copy[:] = given
        needs = (needs, copy)
        arguments = (runtime().thimble_engine_load_bytes, copy.ctypes.data, copy.size)
    elif isinstance(source, OpenFile):
        arguments = (runtime().thimble_engine_load_descriptor, source.descriptor)
    else:
        raise ArgumentError(f"an engine is a path or bytes, not a {type(source).__name__}")
    return create(*arguments, options, destroy=runtime().thimble_engine_destroy, needs=needs)


def _name_of(names: dict[str, int], value: int) -> str:
    return {code: name for name, code in names.items()}[value]


def make_usage(
    shapes: Sequence[Sequence[int]] | None = None,
    *,
    optional_shapes: Sequence[Sequence[int] | None] = (),
    buffers: int | None = None,
    profile: int | None = None,
    threads: int = 0,
    reserved: bool = False,
) -> _abi.Usage:
    """`buffers` is the location of the caller's inputs and outputs; None is the default usage."""
    usage = _abi.Usage(
        threads=to_int(threads, "threads"),
        has_profile=profile is not None,
        profile=to_int(profile or 0, "profile"),
        reserved=reserved,
    )
    if shapes is not None:
        usage.input_shapes = (_abi.Shape * len(shapes))(*map(from_shape, shapes))
    if optional_shapes:
        left_out = _abi.Shape(_abi.UNKNOWN)
        given = [left_out if shape is None else from_shape(shape) for shape in optional_shapes]
        usage.optional_input_shapes = (_abi.Shape * len(given))(*given)
    if buffers is not None:
        usage.input_owner = _abi.INPUT_OWNER_CALLER
        usage.caller_owns_outputs = True
        usage.input_location = usage.output_location = buffers
    return usage


class RawEngine:
    def __init__(
        self,
        source: FilePath | Bytes | OpenFile,
        *,
        log: Log,
        gpu: int = 0,
        plan_only: bool = False,
        pool: Pool | None = None,
        allocator: DeviceAllocator | None = None,
        plugins: Sequence[FilePath] = (),
        exclusive_gpu: bool = False,
    ) -> None:
        loaded_plugins = load_plugins(plugins)
        options = _abi.EngineOptions(
            gpu=gpu,
            plan_only=plan_only,
            logger=make_logger(log),
            pool=address_of(pool, Pool),
            plugin_count=len(loaded_plugins),
            plugins=ctypes.addressof(loaded_plugins),
            exclusive_gpu=exclusive_gpu,
        )
        if allocator is not None:
            options.allocator = make_allocator(allocator, log)
        self.handle = _load(source, options, needs=(options, loaded_plugins, pool))

        info = runtime().thimble_engine_get_info(self.handle).contents
        self.gpu = gpu if info.device == _abi.DEVICES["cuda"] else None
        # Opened here, so that it is the engine's CUDA context on any thread.
        self.cuda = None if self.gpu is None or plan_only else Gpu(gpu)
        self.precision = _name_of(_abi.PRECISIONS, info.precision)
        self.budget: int | None = info.budget or None
        self.inputs = tuple(map(to_port, info.inputs[: info.input_count]))
        end = info.input_count + info.optional_input_count
        self.optional_inputs = tuple(map(to_port, info.inputs[info.input_count : end]))
        self.outputs = tuple(map(to_port, info.outputs[: info.output_count]))
        self.input_order = InputOrder(self.inputs, self.optional_inputs)
        self.output_names = [port.name for port in self.outputs]
        self.states = tuple(map(to_state, info.states[: info.state_count]))
        self.profiles = tuple(self._read_profile(info, i) for i in range(info.profile_count))
        self.unbounded_sizes = tuple(
            map(to_text, info.unbounded_sizes[: info.unbounded_size_count])
        )

    def _read_profile(self, info: _abi.EngineInfo, profile: int) -> dict[str, ShapeRange]:
        ranges = info.ranges[profile * info.input_count : (profile + 1) * info.input_count]
        return {
            port.name: ShapeRange(to_shape(each.min), to_shape(each.opt), to_shape(each.max))
            for port, each in zip(self.inputs, ranges)
        }

    def usage_at(self, shapes: Mapping[str, Sequence[int]] | None, **options: Any) -> _abi.Usage:
        """Optional inputs that `shapes` lacks are left out."""
        if shapes is None:
            return make_usage(**options)
        ordered = self.input_order.arrange(shapes)
        count = len(self.inputs)
        return make_usage(ordered[:count], optional_shapes=ordered[count:], **options)

    def predict(self, usage: _abi.Usage) -> tuple[Memory, list[Shape]]:
        """Also gives the shapes of the outputs."""
        memory = _abi.Memory()
        shapes = (_abi.Shape * len(self.outputs))()
        details = _abi.PredictionDetails(output_shapes=shapes)
        call(runtime().thimble_engine_predict, self.handle, usage, memory, details)
        return to_memory(memory), [to_shape(shape) for shape in shapes]

    def memory_use(self) -> MemoryUse:
        return to_memory_use(runtime().thimble_engine_memory_use(self.handle))

    def release_device(self) -> None:
        call(runtime().thimble_engine_release_device, self.handle)


class RawContext:
    """Belongs to one thread at a time, except for `cancel` and `has_failed`."""

    def __init__(
        self,
        engine: RawEngine,
        *,
        threads: int = 0,
        profile: int | None = None,
        arena: Arena | None = None,
    ) -> None:
        self.engine = engine
        self.watch = Watch()
        options = _abi.ContextOptions(
            threads=to_int(threads, "threads"),
            has_profile=profile is not None,
            profile=to_int(profile or 0, "profile"),
            arena=address_of(arena, Arena),
        )
        self.handle = create(
            runtime().thimble_context_create,
            engine.handle,
            options,
            destroy=runtime().thimble_context_destroy,
            needs=(engine.handle, arena),
        )

    def set_input(self, index: int, view: View | None) -> None:
        """None leaves an optional input out."""
        if view is None:
            call(runtime().thimble_context_set_input, self.handle, index, None)
        elif view.planes is None:
            call(runtime().thimble_context_set_input, self.handle, index, view.tensor())
        else:
            given = (view.tensor(), view.planes, len(view.planes))
            call(runtime().thimble_context_set_input_planes, self.handle, index, *given)

    def set_output(self, index: int, address: int, capacity: int, location: int) -> None:
        function = runtime().thimble_context_set_output
        call(function, self.handle, index, address, capacity, location)

    def set_output_allocator(self, index: int, allocator: _abi.OutputAllocator) -> None:
        call(runtime().thimble_context_set_output_allocator, self.handle, index, allocator)

    def output_bound(self, index: int) -> Shape:
        """-1 on an axis that has no bound."""
        shape = _abi.Shape()
        call(runtime().thimble_context_output_shape, self.handle, index, shape)
        return to_shape(shape)

    def run(self, stream: int | None, stop: Stop | None = None) -> None:
        self.watch.call(runtime().thimble_context_run_polling, self.handle, stream, stop=stop)

    def wait(self) -> None:
        call(runtime().thimble_context_wait, self.handle)

    def set_seed(self, seed: int) -> None:
        call(runtime().thimble_context_set_seed, self.handle, seed)

    def has_failed(self) -> bool:
        return runtime().thimble_context_has_failed(self.handle)

    def result_shape(self, index: int) -> Shape:
        tensor = _abi.Tensor()
        call(runtime().thimble_context_get_output, self.handle, index, tensor)
        return to_shape(tensor.shape)

    def reset_states(self) -> None:
        call(runtime().thimble_context_reset_states, self.handle)

    def state_length(self) -> int:
        return runtime().thimble_context_state_length(self.handle)

    def rewind_states(self, length: int) -> None:
        call(runtime().thimble_context_rewind_states, self.handle, length)

    def read_state(self, index: int) -> np.ndarray:
        read, shape = runtime().thimble_context_read_state, _abi.Shape()
        call(read, self.handle, index, None, 0, shape)
        array = np.empty(to_shape(shape), numpy_dtype(self.engine.states[index].dtype))
        call(read, self.handle, index, array.ctypes.data, array.nbytes, shape)
        return array

    def reserve(self, usage: _abi.Usage) -> None:
        call(runtime().thimble_context_reserve, self.handle, usage)

    def trim(self) -> None:
        runtime().thimble_context_trim(self.handle)

    def cancel(self) -> None:
        runtime().thimble_context_cancel(self.handle)
