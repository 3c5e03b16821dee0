"""TensorRT's Python API, in its 8.x and 10.x styles, over Thimble.

    import thimble.tensorrt as trt

As in TensorRT, a call that fails logs an error and returns None or False. A request that Thimble
cannot honour raises NotImplementedError. docs/migrating.md lists what is supported.
"""

from . import _core
from ._builder import Builder
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext
from ._engine import ICudaEngine, Runtime
from ._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    EngineCapability,
    ErrorCode,
    ErrorCodeTRT,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PreviewFeature,
    ProfilingVerbosity,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._inspector import EngineInspector
from ._install import install
from ._interfaces import (
    IErrorRecorder,
    IGpuAllocator,
    IGpuAsyncAllocator,
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
    IOutputAllocator,
    IProfiler,
    IProgressMonitor,
    IStreamReader,
    Profiler,
)
from ._logging import ILogger, Logger
from ._network import INetworkDefinition, ITensor, OnnxParser, ParserError
from ._plugins import (
    IPluginCreator,
    IPluginCreatorV3One,
    IPluginRegistry,
    IPluginV2,
    IPluginV3,
    PluginField,
    PluginFieldCollection,
    PluginFieldType,
    TensorRTPhase,
    get_builder_plugin_registry,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from ._values import Dims, Dims2, Dims3, Dims4, IHostMemory, nptype, volume

# The release whose interface this follows. Programs choose their style by it, and work around
# faults of JetPack's 10.3.
__version__ = "10.4.0"

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
int8 = DataType.INT8
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
bool = DataType.BOOL  # not in __all__, where it would hide the built-in

# A library of plugins that the program loads next then links to this one, and to its registry.
_core.runtime()


__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "EngineCapability",
    "EngineInspector",
    "ErrorCode",
    "ErrorCodeTRT",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IBuilderConfig",
    "ICudaEngine",
    "IErrorRecorder",
    "IExecutionContext",
    "IGpuAllocator",
    "IGpuAsyncAllocator",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IPluginCreator",
    "IPluginCreatorV3One",
    "IPluginRegistry",
    "IPluginV2",
    "IPluginV3",
    "IProfiler",
    "IProgressMonitor",
    "IStreamReader",
    "ITensor",
    "ITimingCache",
    "LayerInformationFormat",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "ParserError",
    "PluginField",
    "PluginFieldCollection",
    "PluginFieldType",
    "PreviewFeature",
    "Profiler",
    "ProfilingVerbosity",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "TensorRTPhase",
    "bfloat16",
    "float16",
    "float32",
    "get_builder_plugin_registry",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
    "install",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]
