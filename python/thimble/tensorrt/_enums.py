"""TensorRT's enumerations. The C library takes their numbers as they are."""

from __future__ import annotations

import enum
import functools
from typing import Iterable

from .. import _abi
from .._library import call, from_text
from .._ports import TYPE_NAMES, Port, item_size
from ._core import runtime


class Enumeration(enum.Enum):
    """Converts to an integer but is not one: libraries tell ONNX's types from these by that."""

    def __int__(self) -> int:
        return self.value

    def __index__(self) -> int:
        return self.value


def to_mask(members: Iterable[Enumeration]) -> int:
    return sum(1 << member.value for member in set(members))


class DataType(Enumeration):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    FP8 = 6
    BF16 = 7
    INT64 = 8
    INT4 = 9

    @property
    def itemsize(self) -> int:
        return item_size(dtype_of(self))


@functools.lru_cache(maxsize=None)
def dtype_of(data_type: DataType) -> str:
    code = runtime().thimble_trt_element_type(data_type.value)
    if not code:  # what TensorRT raises, and libraries catch as they try every type
        raise TypeError(f"Thimble has no tensors of {data_type}")
    return TYPE_NAMES[code]


def data_type_of(port: Port) -> DataType:
    code = _abi.TYPES.get(port.dtype, 0)
    call(runtime().thimble_trt_check_type, from_text(port.name), code)
    return DataType(runtime().thimble_trt_data_type(code))


class BuilderFlag(Enumeration):
    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    REFIT = 4
    DISABLE_TIMING_CACHE = 5
    TF32 = 6
    SPARSE_WEIGHTS = 7
    SAFETY_SCOPE = 8
    OBEY_PRECISION_CONSTRAINTS = 9
    PREFER_PRECISION_CONSTRAINTS = 10
    DIRECT_IO = 11
    REJECT_EMPTY_ALGORITHMS = 12
    VERSION_COMPATIBLE = 13
    EXCLUDE_LEAN_RUNTIME = 14
    FP8 = 15
    ERROR_ON_TIMING_CACHE_MISS = 16
    BF16 = 17
    DISABLE_COMPILATION_CACHE = 18
    STRIP_PLAN = 19
    REFIT_IDENTICAL = 20
    WEIGHT_STREAMING = 21
    INT4 = 22
    REFIT_INDIVIDUAL = 23
    WEIGHTLESS = STRIP_PLAN
    # Only in 8.x.
    STRICT_TYPES = 30
    ENABLE_TACTIC_HEURISTIC = 31


class NetworkDefinitionCreationFlag(Enumeration):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1
    EXPLICIT_PRECISION = 2  # 1 in 8.x, where it has no effect


class OnnxParserFlag(Enumeration):
    NATIVE_INSTANCENORM = 0


class MemoryPoolType(Enumeration):
    WORKSPACE = 0
    DLA_MANAGED_SRAM = 1
    DLA_LOCAL_DRAM = 2
    DLA_GLOBAL_DRAM = 3
    TACTIC_DRAM = 4
    TACTIC_SHARED_MEMORY = 5


class DeviceType(Enumeration):
    GPU = 0
    DLA = 1


class EngineCapability(Enumeration):
    STANDARD = 0
    SAFETY = 1
    DLA_STANDALONE = 2
    DEFAULT = STANDARD


class HardwareCompatibilityLevel(Enumeration):
    NONE = 0
    AMPERE_PLUS = 1
    SAME_COMPUTE_CAPABILITY = 2


class RuntimePlatform(Enumeration):
    SAME_AS_BUILD = 0
    WINDOWS_AMD64 = 1


class QuantizationFlag(Enumeration):
    CALIBRATE_BEFORE_FUSION = 0


class SerializationFlag(Enumeration):
    EXCLUDE_WEIGHTS = 0
    EXCLUDE_LEAN_RUNTIME = 1


class AllocatorFlag(Enumeration):
    RESIZABLE = 0


class PreviewFeature(Enumeration):
    PROFILE_SHARING_0806 = 0
    FASTER_DYNAMIC_SHAPES_0805 = 1
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = 2
    ALIASED_PLUGIN_IO_10_03 = 3


class ProfilingVerbosity(Enumeration):
    LAYER_NAMES_ONLY = 0
    NONE = 1
    DETAILED = 2
    DEFAULT = LAYER_NAMES_ONLY
    VERBOSE = DETAILED


class LayerInformationFormat(Enumeration):
    ONELINE = 0
    JSON = 1


class ErrorCodeTRT(Enumeration):
    SUCCESS = 0
    UNSPECIFIED_ERROR = 1
    INTERNAL_ERROR = 2
    INVALID_ARGUMENT = 3
    INVALID_CONFIG = 4
    FAILED_ALLOCATION = 5
    FAILED_INITIALIZATION = 6
    FAILED_EXECUTION = 7
    FAILED_COMPUTATION = 8
    INVALID_STATE = 9
    UNSUPPORTED_STATE = 10


class TacticSource(Enumeration):
    CUBLAS = 0
    CUBLAS_LT = 1
    CUDNN = 2
    EDGE_MASK_CONVOLUTIONS = 3
    JIT_CONVOLUTIONS = 4


class CalibrationAlgoType(Enumeration):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class TensorIOMode(Enumeration):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class TensorLocation(Enumeration):
    DEVICE = 0
    HOST = 1


class TensorFormat(Enumeration):
    LINEAR = 0
    CHW2 = 1
    HWC8 = 2
    CHW4 = 3
    CHW16 = 4
    CHW32 = 5
    DHWC8 = 6
    CDHW32 = 7
    HWC = 8
    DLA_LINEAR = 9
    DLA_HWC4 = 10
    HWC16 = 11
    DHWC = 12


class ExecutionContextAllocationStrategy(Enumeration):
    STATIC = 0
    ON_PROFILE_CHANGE = 1
    USER_MANAGED = 2


class ErrorCode(Enumeration):
    SUCCESS = 0
    INTERNAL_ERROR = 1
    MEM_ALLOC_FAILED = 2
    MODEL_DESERIALIZE_FAILED = 3
    INVALID_VALUE = 4
    INVALID_GRAPH = 5
    INVALID_NODE = 6
    UNSUPPORTED_GRAPH = 7
    UNSUPPORTED_NODE = 8
