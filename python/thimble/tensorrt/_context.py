"""Execution contexts."""

from __future__ import annotations

import ctypes
import math
from typing import TYPE_CHECKING, Any, Sequence

from .. import _abi, _cuda
from .._cuda import to_address
from .._errors import ArgumentError
from .._interrupts import call_interruptibly
from .._library import call, create, to_int, to_text
from .._ports import from_shape, to_shape
from . import _core
from ._callbacks import Guard
from ._core import runtime
from ._enums import ExecutionContextAllocationStrategy, ProfilingVerbosity
from ._interfaces import IGpuAllocator, IOutputAllocator, IProfiler
from ._logging import ILogger, Reporting, logs_errors
from ._probes import only_in_8
from ._values import Dims

if TYPE_CHECKING:
    from ._engine import ICudaEngine


def _from_output_allocator(allocator: IOutputAllocator, guard: Guard) -> _core.TrtOutputAllocator:
    def reallocate(name: bytes, memory: int, size: int, alignment: int, stream: int) -> int:
        arguments = (to_text(name), memory or 0, size, alignment, stream or 0)
        return to_address(allocator.reallocate_output_async(*arguments))

    def notify_shape(name: bytes, shape: Any) -> None:
        allocator.notify_shape(to_text(name), Dims(to_shape(shape.contents)))

    return _core.TrtOutputAllocator(
        guard.wrap(_core.Reallocate, reallocate), guard.wrap(_core.NotifyShape, notify_shape)
    )


@only_in_8("execute_async", "execute_async_v2", "set_binding_shape", "get_binding_shape")
class IExecutionContext(Reporting):
    name = ""
    profiler: IProfiler | None = None
    enqueue_emits_profile = True
    debug_sync = False
    # These have no effect.
    nvtx_verbosity = ProfilingVerbosity.NONE
    persistent_cache_limit = 0
    temporary_allocator: IGpuAllocator | None = None

    def __init__(self, engine: ICudaEngine, strategy: ExecutionContextAllocationStrategy) -> None:
        self._engine = engine
        self._report_like(engine)
        self._allocators: dict[str, tuple[IOutputAllocator, _core.TrtOutputAllocator]] = {}
        self._guard = Guard()
        self._input_consumed = 0
        self._wide_tensors = [port.name for port in engine._ports if port.dtype == "int64"]
        self._handle = create(
            runtime().thimble_trt_context_create,
            engine._handle,
            # Programs here size their buffers by get_tensor_shape, and do not ask again.
            _core.TrtContextOptions(int(strategy), needs_output_allocators=True),
            destroy=runtime().thimble_trt_context_destroy,
            needs=engine._handle,
        )

    @property
    def engine(self) -> ICudaEngine:
        return self._engine

    # ---- Profiles and memory ----

    @property
    def active_optimization_profile(self) -> int:
        return runtime().thimble_trt_context_profile(self._handle)

    @active_optimization_profile.setter
    def active_optimization_profile(self, profile: int) -> None:
        call(runtime().thimble_trt_context_set_profile, self._handle, to_int(profile, "a profile"))

    @logs_errors(False)
    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        self.active_optimization_profile = profile_index
        return True

    @logs_errors(None)
    def set_device_memory(self, memory: int, size: int) -> None:
        given = (to_address(memory), to_address(size))
        call(runtime().thimble_trt_context_set_memory, self._handle, *given)

    def _set_device_memory_of_full_size(self, memory: int) -> None:
        self.set_device_memory(memory, self._engine.device_memory_size)

    device_memory = property(fset=_set_device_memory_of_full_size)

    def update_device_memory_size_for_shapes(self) -> int:
        size = ctypes.c_int64()
        call(runtime().thimble_trt_context_memory, self._handle, size)
        return size.value

    # ---- Shapes ----

    @logs_errors(False)
    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        index = self._engine._index(name)
        call(runtime().thimble_trt_context_set_shape, self._handle, index, from_shape(shape))
        return True

    def _missing(self, find: Any) -> list[str]:
        names = (ctypes.c_char_p * self._engine._input_count)()
        return [to_text(names[index]) for index in range(find(self._handle, len(names), names))]

    def infer_shapes(self) -> list[str]:
        """The inputs that still need a shape, and the shape tensors that need their values."""
        shapes = self._missing(runtime().thimble_trt_context_missing_shapes)
        return shapes + self._missing(runtime().thimble_trt_context_missing_values)

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self._missing(runtime().thimble_trt_context_missing_shapes)

    @property
    def all_shape_inputs_specified(self) -> bool:
        return not self._missing(runtime().thimble_trt_context_missing_values)

    def get_tensor_shape(self, name: str) -> Dims:
        shape = _abi.Shape()
        call(runtime().thimble_trt_context_shape, self._handle, self._engine._index(name), shape)
        return Dims(to_shape(shape))

    def get_tensor_strides(self, name: str) -> Dims:
        shape = self.get_tensor_shape(name)
        return Dims(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

    def get_max_output_size(self, name: str) -> int:
        index, size = self._engine._index(name), ctypes.c_int64()
        call(runtime().thimble_trt_context_max_output_bytes, self._handle, index, size)
        return size.value

    def set_binding_shape(self, binding: int, shape: Sequence[int]) -> bool:
        return self.set_input_shape(self._engine._name_of(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(self._engine._name_of(binding))

    def get_strides(self, binding: int) -> Dims:
        return self.get_tensor_strides(self._engine._name_of(binding))

    @logs_errors(False)
    def set_shape_input(self, binding: int, shape: Sequence[int]) -> bool:
        index = self._engine._index(self._engine._name_of(binding))
        call(runtime().thimble_trt_context_set_values, self._handle, index, from_shape(shape))
        return True

    def get_shape(self, binding: int) -> list[int]:
        index, values = self._engine._index(self._engine._name_of(binding)), _abi.Shape()
        call(runtime().thimble_trt_context_values, self._handle, index, values)
        return list(to_shape(values))

    # ---- Buffers ----

    @logs_errors(False)
    def set_tensor_address(self, name: str, memory: int) -> bool:
        index = self._engine._index(name)
        call(runtime().thimble_trt_context_set_address, self._handle, index, to_address(memory))
        return True

    def get_tensor_address(self, name: str) -> int:
        index = self._engine._indices.get(name, _abi.UNKNOWN)
        return runtime().thimble_trt_context_address(self._handle, index) or 0

    @logs_errors(False)
    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        function, index = (
            runtime().thimble_trt_context_set_output_allocator,
            self._engine._index(name),
        )
        if output_allocator is None:
            call(function, self._handle, index, None)
            self._allocators.pop(name, None)
        else:
            calls = _from_output_allocator(output_allocator, self._guard)
            call(function, self._handle, index, calls)
            self._allocators[name] = (output_allocator, calls)
        return True

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators[name][0] if name in self._allocators else None

    def set_input_consumed_event(self, event: int) -> bool:
        self._input_consumed = to_address(event)
        return True

    def get_input_consumed_event(self) -> int:
        return self._input_consumed

    def set_aux_streams(self, aux_streams: Sequence[int]) -> None:
        """A run uses one stream."""

    def _bind(self, bindings: Sequence[int]) -> None:
        addresses = (ctypes.c_void_p * len(bindings))(*map(to_address, bindings))
        call(runtime().thimble_trt_context_set_bindings, self._handle, addresses, len(addresses))
        if self._wide_tensors:
            self._logger.log(
                ILogger.WARNING,
                "these are INT64, as in TensorRT 10, where 8 made them INT32: "
                + ", ".join(self._wide_tensors),
            )
            self._wide_tensors = []

    # ---- Running ----

    @logs_errors(False)
    def execute_v2(self, bindings: Sequence[int]) -> bool:
        self._bind(bindings)
        return self._execute(None)

    @logs_errors(False)
    def execute_async_v2(
        self, bindings: Sequence[int], stream_handle: int, input_consumed: Any = None
    ) -> bool:
        self._bind(bindings)
        self.set_input_consumed_event(getattr(input_consumed, "handle", input_consumed))
        return self._execute(_cuda.stream_handle(stream_handle))

    @logs_errors(False)
    def execute_async_v3(self, stream_handle: int) -> bool:
        return self._execute(_cuda.stream_handle(stream_handle))

    def execute(self, batch_size: int = 1, bindings: Sequence[int] = ()) -> bool:
        return self._set_batch(batch_size) and self.execute_v2(bindings)

    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Sequence[int] = (),
        stream_handle: int = 0,
        input_consumed: Any = None,
    ) -> bool:
        is_set = self._set_batch(batch_size)
        return is_set and self.execute_async_v2(bindings, stream_handle, input_consumed)

    @logs_errors(False)
    def _set_batch(self, size: int) -> bool:
        """With an explicit batch, TensorRT ignores it too."""
        if self._engine.has_implicit_batch_dimension:
            call(runtime().thimble_trt_context_set_batch, self._handle, to_int(size, "a batch"))
        return True

    @logs_errors(False)
    def wait_for_thimble(self) -> bool:
        """Not in TensorRT: waits for the queued runs, and fails if one of them did."""
        call(runtime().thimble_trt_context_wait, self._handle)
        return True

    @logs_errors(False)
    def report_to_profiler(self) -> bool:
        """Runs the last run again, step by step."""
        if self.profiler is None:
            raise ArgumentError("no profiler is set")
        tell = self.profiler.report_layer_time
        with Guard() as guard:
            report = guard.wrap(_core.ReportTime, lambda layer, time: tell(to_text(layer), time))
            call(runtime().thimble_trt_context_time_layers, self._handle, report, None)
        return True

    def _execute(self, stream: int | None) -> bool:
        run = runtime().thimble_trt_context_run
        with self._guard:
            call_interruptibly(run, self._handle, stream, self._input_consumed)
        if self.debug_sync and stream is None:
            runtime().thimble_trt_context_log_layers(self._handle)
        is_profiled = self.profiler is not None and (stream is None or self.enqueue_emits_profile)
        return not is_profiled or self.report_to_profiler()
