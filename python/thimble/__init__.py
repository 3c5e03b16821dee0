"""An ONNX inference engine that runs in a small, known and cappable amount of memory.

engine = thimble.load("model.onnx", precision="fp16", budget="64MiB")
outputs = engine.run(x)
"""

from . import _library
from ._build_options import BuildOptions, InputFormat
from ._device_array import DeviceArray
from ._engine import Context, Engine
from ._errors import (
    ArgumentError,
    BusyError,
    CancelledError,
    CompilerError,
    DeviceError,
    DeviceLostError,
    EngineError,
    Error,
    FileError,
    Float16OverflowError,
    IndexRangeError,
    InternalError,
    ModelError,
    NeedsPinError,
    NeedsShapeError,
    OutOfMemoryError,
    OverCapError,
    ShapeError,
    StateFullError,
    UnsupportedError,
)
from ._generator import Generator
from ._gpu import GpuInfo, gpu_info
from ._loading import build, load
from ._memory import Memory, MemoryUse, parse_size
from ._ports import Port, ShapeRange, State
from ._programs import library_path
from ._sharing import Arena, DeviceAllocator, Pool
from ._views import Planes

__version__: str = _library.runtime().thimble_version().decode()

__all__ = [
    "Arena",
    "ArgumentError",
    "BuildOptions",
    "BusyError",
    "CancelledError",
    "CompilerError",
    "Context",
    "DeviceAllocator",
    "DeviceArray",
    "DeviceError",
    "DeviceLostError",
    "Engine",
    "EngineError",
    "Error",
    "FileError",
    "Float16OverflowError",
    "Generator",
    "GpuInfo",
    "IndexRangeError",
    "InputFormat",
    "InternalError",
    "Memory",
    "MemoryUse",
    "ModelError",
    "NeedsPinError",
    "NeedsShapeError",
    "OutOfMemoryError",
    "OverCapError",
    "Planes",
    "Pool",
    "Port",
    "ShapeError",
    "ShapeRange",
    "State",
    "StateFullError",
    "UnsupportedError",
    "build",
    "gpu_info",
    "library_path",
    "load",
    "parse_size",
]
