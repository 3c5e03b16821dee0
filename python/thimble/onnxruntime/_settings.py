"""The options of a session and of a run. Those that steer ONNX Runtime's insides change nothing."""

from __future__ import annotations

import dataclasses
import enum
import logging
from typing import Any, Iterable, NoReturn

from .._errors import UnsupportedError
from .._library import to_int, with_notices
from ._errors import translate

logger = logging.getLogger("thimble")
seeds: list[int] = []  # the last one that was set


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def set_default_logger_severity(severity: int) -> None:
    """From 0 for verbose to 4 for fatal."""
    logger.setLevel(logging.DEBUG + 10 * severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Thimble has one verbose level."""


def set_seed(seed: int) -> None:
    """For the random operators of sessions that are made from now on."""
    seeds[:] = [to_int(seed % 2**64, "the seed", bits=64)]


def enable_telemetry_events() -> None:
    """Thimble sends none."""


def disable_telemetry_events() -> None:
    """Likewise."""


def preload_dlls(*_libraries: Any, **_places: Any) -> None:
    """Thimble needs only the GPU's driver, and finds NVRTC by itself."""


def note_idle(names: Iterable[str]) -> None:
    for name in names:
        with_notices(logger.log)(logging.WARNING, f"this has no effect in Thimble: {name}")


def _look_up_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"no entry has the key {key}")
    return entries[key]


@dataclasses.dataclass(eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    # These two ask for a file that Thimble does not write.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def __post_init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._axis_sizes: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _look_up_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, dim_name: str, dim_value: int) -> None:
        self._axis_sizes[dim_name] = dim_value

    def add_free_dimension_override_by_denotation(self, denotation: str, dim_value: int) -> None:
        """Such an axis stays dynamic, and so takes this size too."""

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str) -> NoReturn:
        message = "Thimble cannot load ONNX Runtime's operators; it has plugins"
        raise translate(UnsupportedError(message))

    def add_initializer(self, *_names_and_values: Any) -> NoReturn:
        raise translate(UnsupportedError("Thimble takes weights only from the model and its files"))

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def _check(self) -> None:
        files = ("enable_profiling", "optimized_model_filepath")
        note_idle(f"{name}; no file is written" for name in files if getattr(self, name))


@dataclasses.dataclass(eq=False)
class RunOptions:
    terminate: bool = False
    """Ends the runs that were given these options, and refuses later ones."""
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def __post_init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _look_up_entry(self._entries, key)
