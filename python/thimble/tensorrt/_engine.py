"""The runtime and its engines."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, Iterator

import numpy as np

from .. import _abi
from .._cuda import DEFAULT_STREAM, Gpu, to_address
from .._errors import EngineError, UnsupportedError, no_such
from .._library import Handle, call, create, from_text, make_logger, to_int, to_text
from .._ports import Port, to_port, to_shape
from . import _core
from ._callbacks import Guard, lend, make_sink
from ._context import IExecutionContext
from ._core import runtime
from ._enums import (
    DataType,
    EngineCapability,
    ExecutionContextAllocationStrategy,
    ProfilingVerbosity,
    SerializationFlag,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    data_type_of,
)
from ._inspector import EngineInspector
from ._interfaces import IGpuAllocator, IStreamReader
from ._logging import ILogger, Reporting, log_to, logs_errors
from ._plugins import IPluginRegistry, get_plugin_registry
from ._probes import only_in_8
from ._values import Dims, Flagged, IHostMemory

_READ_SIZE = 1 << 20
_Strategy = ExecutionContextAllocationStrategy


class EngineSource(Reporting):
    """What a builder and a runtime share."""

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def get_plugin_registry(self) -> IPluginRegistry:
        return get_plugin_registry()


class Runtime(EngineSource):
    gpu_allocator: IGpuAllocator | None = None
    num_DLA_cores = 0
    DLA_core = -1  # any other is refused
    # These have no effect.
    max_threads = 1
    temporary_directory: str | None = None
    tempfile_control_flags = 0
    engine_host_code_allowed = False  # a Thimble engine has none

    @logs_errors(None)
    def deserialize_cuda_engine(
        self, serialized_engine: bytes | IStreamReader
    ) -> ICudaEngine | None:
        if self.DLA_core >= 0:
            raise UnsupportedError("Thimble does not use the DLA. Leave out DLA_core")
        options = _core.TrtEngineOptions(logger=make_logger(log_to(self._logger)))
        if self.gpu_allocator is not None:
            options.allocator = _make_allocator(self.gpu_allocator, self._logger)
        with Guard() as guard:
            if isinstance(serialized_engine, IStreamReader):
                read = functools.partial(_read_piece, serialized_engine, [])
                options.read = guard.wrap(_core.ReadPiece, read)
            else:
                content = np.frombuffer(serialized_engine, np.uint8)
                options.bytes, options.size = content.ctypes.data, content.size
            load, destroy = runtime().thimble_trt_engine_load, runtime().thimble_trt_engine_destroy
            handle = create(load, options, destroy=destroy, needs=options)
        options.read = _core.ReadPiece()  # the engine keeps the options, but not the reader
        return ICudaEngine(handle, self)


def _read_piece(reader: IStreamReader, held: list[bytes], address: Any) -> int:
    held.clear()
    return lend(bytes(reader.read(_READ_SIZE) or b""), address, held)


def _make_allocator(allocator: IGpuAllocator, logger: ILogger) -> _core.TrtAllocator:
    gpu = Gpu(runtime().thimble_gpu_current())

    def allocate(_user: object, size: int, alignment: int) -> int:
        try:
            address = to_address(allocator.allocate(size, alignment, 0))
            # The allocator may be ordered on the default stream, and the memory is for any stream.
            gpu.wait_for_stream(DEFAULT_STREAM)
            return address
        except BaseException as error:  # C would be left with an undefined address
            logger.log(ILogger.WARNING, f"the allocator raised {error!r}")
            return 0

    def release(_user: object, address: int) -> None:
        allocator.deallocate(address)

    return _core.TrtAllocator(_core.Allocate(allocate), _core.Release(release))


class ISerializationConfig(Flagged):
    pass


@only_in_8(
    "num_bindings",
    "get_binding_name",
    "get_binding_index",
    "binding_is_input",
    "get_binding_shape",
    "get_binding_dtype",
    "get_profile_shape",
)
class ICudaEngine(Reporting):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = False
    max_batch_size = 1
    refittable = False
    num_aux_streams = 0
    engine_capability = EngineCapability.STANDARD
    profiling_verbosity = ProfilingVerbosity.DETAILED
    # What a budget streams was settled when the engine was built.
    streamable_weights_size = 0
    weight_streaming_scratch_memory_size = 0

    def __init__(self, handle: Handle, maker: Runtime) -> None:
        self._handle = handle
        self._report_like(maker)
        info = runtime().thimble_trt_engine_get_info(handle).contents
        if info.location == _abi.HOST:
            raise EngineError("the engine is for the CPU. Build it for CUDA, or use thimble.load")
        self.has_implicit_batch_dimension = info.max_batch_size > 0
        self.max_batch_size = max(info.max_batch_size, 1)
        self.refittable = info.is_refittable
        self._input_count = info.input_count
        self._profile_count = info.profile_count
        self._ports = tuple(map(to_port, info.tensors[: info.tensor_count]))
        self._types = tuple(map(data_type_of, self._ports))
        self._bindings = tuple(map(to_text, info.binding_names[: info.binding_count]))
        self._indices: dict[str, int] = {}
        for index, port in enumerate(self._ports):
            self._indices.setdefault(port.name, index)

    def serialize(self) -> IHostMemory:
        content: list[bytearray] = []
        call(runtime().thimble_trt_engine_serialize, self._handle, make_sink(content))
        return IHostMemory(content[0])

    def create_serialization_config(self) -> ISerializationConfig:
        return ISerializationConfig()

    def serialize_with_config(self, config: ISerializationConfig) -> IHostMemory:
        if config.get_flag(SerializationFlag.EXCLUDE_WEIGHTS):
            notice = b"EXCLUDE_WEIGHTS has no effect: an engine holds its weights"
            runtime().thimble_notice(make_logger(log_to(self._logger)), notice)
        return self.serialize()

    @logs_errors(None)
    def create_execution_context(
        self, strategy: ExecutionContextAllocationStrategy = _Strategy.STATIC
    ) -> IExecutionContext | None:
        return IExecutionContext(self, strategy)

    def create_execution_context_without_device_memory(self) -> IExecutionContext | None:
        return self.create_execution_context(_Strategy.USER_MANAGED)

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self)

    @property
    def num_layers(self) -> int:
        return runtime().thimble_trt_engine_layer_count(self._handle)

    # ---- Memory ----

    def _memory(self, profile: int) -> int:
        size = ctypes.c_int64()
        call(runtime().thimble_trt_engine_memory, self._handle, profile, size)
        return size.value

    def get_device_memory_size_for_profile(self, profile_index: int) -> int:
        return self._memory(to_int(profile_index, "a profile"))

    @property
    def device_memory_size(self) -> int:
        return self._memory(_abi.UNKNOWN)

    get_device_memory_size_for_profile_v2 = get_device_memory_size_for_profile
    device_memory_size_v2 = device_memory_size

    # ---- By name, as in 10.x ----

    def _index(self, name: str) -> int:
        if name not in self._indices:
            call(runtime().thimble_trt_engine_find, self._handle, from_text(name), ctypes.c_int())
        return self._indices[name]

    def _port(self, name: str) -> Port:
        return self._ports[self._index(name)]

    @property
    def num_io_tensors(self) -> int:
        return len(self._ports)

    @property
    def num_optimization_profiles(self) -> int:
        return self._profile_count

    def get_tensor_name(self, index: int) -> str | None:
        return self._ports[index].name if 0 <= index < len(self._ports) else None

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._indices:
            return TensorIOMode.NONE
        is_input = self._indices[name] < self._input_count
        return TensorIOMode.INPUT if is_input else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: str) -> Dims:
        return Dims(self._port(name).shape or ())

    def get_tensor_dtype(self, name: str) -> DataType:
        return self._types[self._index(name)]

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        where = (to_int(profile_index, "a profile"), self._index(name))
        shapes = _abi.ShapeRange()
        call(runtime().thimble_trt_engine_range, self._handle, *where, shapes)
        return [Dims(to_shape(shape)) for shape in (shapes.min, shapes.opt, shapes.max)]

    def get_tensor_profile_values(self, profile_index: int, name: str) -> list[list[int]]:
        where = (to_int(profile_index, "a profile"), self._index(name))
        found = runtime().thimble_trt_engine_values(self._handle, *where)
        ends = (found.contents.min, found.contents.opt, found.contents.max) if found else ()
        return [list(to_shape(values)) for values in ends]

    def get_tensor_location(self, name: str) -> TensorLocation:
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_format(self, name: str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_vectorized_dim(self, name: str, profile_index: int = 0) -> int:
        return -1

    def get_tensor_components_per_element(self, name: str, profile_index: int = 0) -> int:
        return 1

    def get_tensor_bytes_per_component(self, name: str, profile_index: int = 0) -> int:
        return self.get_tensor_dtype(name).itemsize

    def get_tensor_format_desc(self, name: str, profile_index: int = 0) -> str:
        return to_text(runtime().thimble_trt_describe_format(_abi.TYPES[self._port(name).dtype]))

    def is_debug_tensor(self, name: str) -> bool:
        return False

    def is_shape_inference_io(self, name: str) -> bool:
        return bool(self.get_tensor_profile_values(0, name))

    # ---- By binding, as in 8.x, where each profile has its own run of them ----

    def _name_of(self, binding: int | str) -> str:
        index = self.get_binding_index(binding) if isinstance(binding, str) else binding
        if not 0 <= index < self.num_bindings:
            raise no_such("binding", binding, self._bindings)
        return self._ports[index % len(self._ports)].name

    @property
    def num_bindings(self) -> int:
        return len(self._bindings)

    def get_binding_name(self, index: int) -> str | None:
        return self._bindings[index] if 0 <= index < self.num_bindings else None

    def get_binding_index(self, name: str) -> int:
        return self._bindings.index(name) if name in self._bindings else -1

    def binding_is_input(self, binding: int | str) -> bool:
        return self.get_tensor_mode(self._name_of(binding)) == TensorIOMode.INPUT

    def get_binding_shape(self, binding: int | str) -> Dims:
        return self.get_tensor_shape(self._name_of(binding))

    def get_binding_dtype(self, binding: int | str) -> DataType:
        return self.get_tensor_dtype(self._name_of(binding))

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(self._name_of(binding), profile_index)

    def get_profile_shape_input(self, profile_index: int, binding: int | str) -> list[list[int]]:
        return self.get_tensor_profile_values(profile_index, self._name_of(binding))

    def get_location(self, binding: int | str) -> TensorLocation:
        return self.get_tensor_location(self._name_of(binding))

    def get_binding_format(self, binding: int) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_binding_format_desc(self, binding: int) -> str:
        return self.get_tensor_format_desc(self._name_of(binding))

    def get_binding_bytes_per_component(self, binding: int) -> int:
        return self.get_binding_dtype(binding).itemsize

    def get_binding_components_per_element(self, binding: int) -> int:
        return 1

    def get_binding_vectorized_dim(self, binding: int) -> int:
        return -1

    def is_shape_binding(self, binding: int) -> bool:
        return self.is_shape_inference_io(self._name_of(binding))

    def is_execution_binding(self, binding: int) -> bool:
        return not self.is_shape_binding(binding)

    def __len__(self) -> int:
        return len(self._ports)

    def __iter__(self) -> Iterator[str]:
        return (port.name for port in self._ports)

    def __getitem__(self, key: int | str) -> int | str:
        return self.get_binding_index(key) if isinstance(key, str) else self._bindings[key]
