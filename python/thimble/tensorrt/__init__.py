"""TensorRT's Python API, in its 8.x and 10.x styles, over Thimble.

    import thimble.tensorrt as trt

As in TensorRT, a call that fails logs an error and returns None or False. A request that Thimble
cannot honour raises NotImplementedError. docs/migrating.md lists what is supported.
"""

from . import _control_flow, _core, _layer_enums, _layers
from ._builder import Builder
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext
from ._control_flow import *  # noqa: F403
from ._engine import ICudaEngine, ISerializationConfig, Runtime
from ._enums import (
    AllocatorFlag,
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
    QuantizationFlag,
    RuntimePlatform,
    SerializationFlag,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._inspector import EngineInspector
from ._install import install
from ._interfaces import (
    IAlgorithmSelector,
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
from ._layer_enums import *  # noqa: F403
from ._layers import *  # noqa: F403
from ._logging import ILogger, Logger
from ._network import INetworkDefinition
from ._parser import OnnxParser, OnnxParserRefitter, ParserError
from ._parts import Weights
from ._plugins import (
    IPluginCreator,
    IPluginCreatorV3One,
    IPluginRegistry,
    IPluginV2,
    IPluginV2DynamicExt,
    IPluginV2Ext,
    IPluginV3,
    PluginField,
    PluginFieldCollection,
    PluginFieldType,
    TensorRTPhase,
    get_builder_plugin_registry,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from ._refitter import Refitter
from ._tensor import ILayer, ITensor
from ._values import Dims, Dims2, Dims3, Dims4, DimsHW, IHostMemory, Permutation, nptype, volume

# The release whose interface this follows. Programs choose their style by it, and work around
# faults of JetPack's 10.3.
__version__ = "10.4.0"

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
int4 = DataType.INT4
int8 = DataType.INT8
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
bool = DataType.BOOL  # not in __all__, where it would hide the built-in

# A library of plugins that the program loads next then links to this one, and to its registry.
_core.runtime()


__all__ = [
    "AllocatorFlag",
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "DimsHW",
    "EngineCapability",
    "EngineInspector",
    "ErrorCode",
    "ErrorCodeTRT",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IAlgorithmSelector",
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
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IPluginCreator",
    "IPluginCreatorV3One",
    "IPluginRegistry",
    "IPluginV2",
    "IPluginV2DynamicExt",
    "IPluginV2Ext",
    "IPluginV3",
    "IProfiler",
    "IProgressMonitor",
    "ISerializationConfig",
    "IStreamReader",
    "ITensor",
    "ITimingCache",
    "LayerInformationFormat",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "OnnxParserRefitter",
    "ParserError",
    "Permutation",
    "PluginField",
    "PluginFieldCollection",
    "PluginFieldType",
    "PreviewFeature",
    "Profiler",
    "ProfilingVerbosity",
    "QuantizationFlag",
    "Refitter",
    "Runtime",
    "RuntimePlatform",
    "SerializationFlag",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "TensorRTPhase",
    "Weights",
    "bfloat16",
    "float16",
    "float32",
    "fp8",
    "get_builder_plugin_registry",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
    "install",
    "int4",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]
__all__ += _control_flow.__all__
__all__ += _layer_enums.__all__
__all__ += _layers.__all__
