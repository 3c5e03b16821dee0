"""All of `capi`, whichever of its modules a client names."""

# ruff: noqa: F401
from ..._metadata import ModelMetadata
from .._binding import IOBinding
from .._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from .._providers import get_all_providers, get_available_providers, get_device
from .._session import InferenceSession, NodeArg
from .._settings import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
    set_seed,
)
from .._values import OrtDevice, OrtValue

Session = InferenceSession


class NoModel(Exception):
    """Never raised, as a session has its model from the start."""


class ModelLoaded(Exception):
    """Likewise."""


def get_available_openvino_device_ids() -> list:
    return []
