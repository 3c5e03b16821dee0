"""The options of a session and of a run."""

from __future__ import annotations

import dataclasses
import enum
import logging
from typing import Any, Iterable, NoReturn

from .._errors import UnsupportedError
from .._library import with_notices

logger = logging.getLogger("thimble")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


def set_default_logger_severity(severity: int) -> None:
    """From 0 for verbose to 4 for fatal."""
    logger.setLevel(logging.DEBUG + 10 * severity)


def note_idle(names: Iterable[str]) -> None:
    for name in names:
        with_notices(logger.log)(logging.WARNING, f"this has no effect in Thimble: {name}")


@dataclasses.dataclass
class SessionOptions:
    intra_op_num_threads: int = 0
    # These ask for a file that Thimble cannot write.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    # The rest have no effect.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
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
        return self._entries[key]

    def add_free_dimension_override_by_name(self, dim_name: str, dim_value: int) -> None:
        self._axis_sizes[dim_name] = dim_value

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise UnsupportedError("Thimble cannot load ONNX Runtime's operators; it has plugins")

    def _check(self) -> None:
        if self.enable_profiling or self.optimized_model_filepath:
            raise UnsupportedError(
                "Thimble writes no profile and no optimized model; see `thimble bench` and "
                "`thimble build`"
            )
        defaults: dict[str, Any] = vars(SessionOptions())
        changed = [
            name
            for name, value in vars(self).items()
            if value != defaults.get(name) and not name.startswith(("_", "intra_op"))
        ]
        note_idle([*changed, *self._entries])


@dataclasses.dataclass
class RunOptions:
    terminate: bool = False
    """Refuses runs that have not begun."""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
