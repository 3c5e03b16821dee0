"""An exception for each thimble_status."""

from __future__ import annotations

import difflib
from typing import Iterable, Mapping


class Error(Exception):
    """The base of all Thimble's exceptions. The message names the cause and any remedy."""

    node: str | None = None
    """The model's node at which a build failed, if it was one node's fault."""


class ArgumentError(Error, ValueError):
    """A call or an option is wrong."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class ModelError(Error):
    """The model is not valid ONNX."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but Thimble cannot do it."""


class EngineError(Error):
    """The file is damaged, or is not a Thimble engine."""


class ShapeError(Error, ValueError):
    """The model or the engine does not accept these input shapes."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class DeviceError(Error):
    """There is no usable GPU, or its driver failed."""


class CompilerError(Error):
    """NVRTC is missing or failed."""


class NeedsPinError(Error):
    """An input's value decides an axis, so it must be given in `pins`."""

    input: str = ""
    """The name of that input."""


class NeedsShapeError(Error):
    """The model cannot be built while its inputs' shapes are open, so `shapes` must fix them."""


class InternalError(Error):
    """A fault in Thimble."""


class OverCapError(Error, MemoryError):
    """The request would exceed a budget, a pool's cap or the caller's arena."""


class BusyError(Error):
    """Another thread is using the engine."""


class DeviceLostError(DeviceError):
    """A fault has ruined the CUDA context. Restart the process."""


class CancelledError(Error):
    """The build or the run was stopped on request."""


class IndexRangeError(Error, IndexError):
    """An index, such as a token's id, is out of range."""


class Float16OverflowError(Error, OverflowError):
    """A value was too large for a tensor that Thimble stores in FP16."""


class StateFullError(Error):
    """The run would take a state, such as a key-value cache, past its capacity."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: FileError,
    3: ModelError,
    4: UnsupportedError,
    5: EngineError,
    6: ShapeError,
    7: OutOfMemoryError,
    8: DeviceError,
    9: CompilerError,
    10: NeedsPinError,
    11: InternalError,
    12: OverCapError,
    13: BusyError,
    14: DeviceLostError,
    15: CancelledError,
    16: NeedsShapeError,
    17: IndexRangeError,
    18: Float16OverflowError,
    19: StateFullError,
}


def no_such(kind: str, name: object, known: Iterable[str]) -> ArgumentError:
    """The error for a name that is not among the known ones."""
    choices = list(known)
    message = f'there is no {kind} "{name}"'
    for close in difflib.get_close_matches(str(name), choices, n=1):
        message += f' (did you mean "{close}"?)'
    listed = ", ".join(f'"{choice}"' for choice in choices)
    return ArgumentError(f"{message}; the choices are: {listed or 'none'}")


def wrong_kind(name: str, expected: str, given: object) -> ArgumentError:
    return ArgumentError(f"`{name}` must be {expected}, not {type(given).__name__}")


def look_up(kind: str, name: str, codes: Mapping[str, int]) -> int:
    if not isinstance(name, str) or name not in codes:
        raise no_such(kind, name, codes)
    return codes[name]
