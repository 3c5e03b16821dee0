"""Opens the two shared libraries and calls them. ctypes releases the GIL for each call."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import logging
import os
import threading
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable, Sequence, Union

from . import _abi
from ._errors import BY_STATUS, ArgumentError, Error

FilePath = Union[str, "os.PathLike[str]"]
Log = Callable[[int, str], None]
"""Takes a level of the logging module and a message."""

HANDLE = c_void_p
NEW_HANDLE = POINTER(c_void_p)
ERROR = POINTER(_abi.Error)
SHAPE = POINTER(_abi.Shape)
TENSOR = POINTER(_abi.Tensor)
POLL = POINTER(_abi.Poll)
USAGE = POINTER(_abi.Usage)
ENGINE_OPTIONS = POINTER(_abi.EngineOptions)
BUILDER_OPTIONS = POINTER(_abi.BuilderOptions)
BUILD_OPTIONS = POINTER(_abi.BuildOptions)
INPUT_FORMAT = POINTER(_abi.InputFormat)
CACHED_ENGINE = POINTER(_abi.CachedEngine)
LOGGER = POINTER(_abi.Logger)
TEXTS = POINTER(c_char_p)
STATUS = c_int

# The result, and then the parameters.
RUNTIME_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "thimble_version": (c_char_p,),
    "thimble_size_from_text": (STATUS, c_char_p, POINTER(c_int64), ERROR),
    "thimble_size_to_text": (c_char_p, c_int64, c_char_p),
    "thimble_device_from_text": (STATUS, c_char_p, POINTER(c_int), POINTER(c_int), ERROR),
    "thimble_notice": (None, LOGGER, c_char_p),
    "thimble_gpu_query": (STATUS, c_int, POINTER(_abi.GpuInfo), ERROR),
    "thimble_pool_create": (STATUS, POINTER(_abi.PoolOptions), NEW_HANDLE, ERROR),
    "thimble_pool_destroy": (None, HANDLE),
    "thimble_pool_memory_use": (_abi.MemoryUse, HANDLE),
    "thimble_engine_load": (STATUS, c_char_p, ENGINE_OPTIONS, NEW_HANDLE, ERROR),
    "thimble_engine_load_descriptor": (STATUS, c_int, ENGINE_OPTIONS, NEW_HANDLE, ERROR),
    "thimble_engine_load_bytes": (STATUS, c_void_p, c_size_t, ENGINE_OPTIONS, NEW_HANDLE, ERROR),
    "thimble_engine_destroy": (None, HANDLE),
    "thimble_engine_release_device": (STATUS, HANDLE, ERROR),
    "thimble_engine_get_info": (POINTER(_abi.EngineInfo), HANDLE),
    "thimble_engine_predict": (
        STATUS,
        HANDLE,
        USAGE,
        POINTER(_abi.Memory),
        POINTER(_abi.PredictionDetails),
        ERROR,
    ),
    "thimble_engine_memory_use": (_abi.MemoryUse, HANDLE),
    "thimble_arena_create": (STATUS, POINTER(_abi.ArenaOptions), NEW_HANDLE, ERROR),
    "thimble_arena_destroy": (None, HANDLE),
    "thimble_arena_memory_use": (_abi.MemoryUse, HANDLE),
    "thimble_context_create": (STATUS, HANDLE, POINTER(_abi.ContextOptions), NEW_HANDLE, ERROR),
    "thimble_context_destroy": (None, HANDLE),
    "thimble_context_set_input": (STATUS, HANDLE, c_int, TENSOR, ERROR),
    "thimble_context_set_input_planes": (
        STATUS,
        HANDLE,
        c_int,
        TENSOR,
        POINTER(_abi.Plane),
        c_int,
        ERROR,
    ),
    "thimble_context_set_output": (STATUS, HANDLE, c_int, c_void_p, c_size_t, c_int, ERROR),
    "thimble_context_set_output_allocator": (
        STATUS,
        HANDLE,
        c_int,
        POINTER(_abi.OutputAllocator),
        ERROR,
    ),
    "thimble_context_output_shape": (STATUS, HANDLE, c_int, SHAPE, ERROR),
    "thimble_context_reserve": (STATUS, HANDLE, USAGE, ERROR),
    "thimble_context_trim": (None, HANDLE),
    "thimble_context_run_polling": (STATUS, HANDLE, c_void_p, POLL, ERROR),
    "thimble_context_prepare_call": (STATUS, HANDLE, POINTER(_abi.Call), ERROR),
    "thimble_context_call": (STATUS, HANDLE, POINTER(_abi.Call), POLL, ERROR),
    "thimble_context_set_seed": (STATUS, HANDLE, c_uint64, ERROR),
    "thimble_context_wait": (STATUS, HANDLE, ERROR),
    "thimble_context_has_failed": (c_bool, HANDLE),
    "thimble_context_cancel": (None, HANDLE),
    "thimble_context_get_output": (STATUS, HANDLE, c_int, TENSOR, ERROR),
    "thimble_context_reset_states": (STATUS, HANDLE, ERROR),
    "thimble_context_state_length": (c_int64, HANDLE),
    "thimble_context_rewind_states": (STATUS, HANDLE, c_int64, ERROR),
    "thimble_context_read_state": (STATUS, HANDLE, c_int, c_void_p, c_size_t, SHAPE, ERROR),
    "thimble_trt_load_library": (STATUS, c_char_p, NEW_HANDLE, ERROR),
    "thimble_gpu_open": (STATUS, c_int, NEW_HANDLE, ERROR),
    "thimble_gpu_close": (None, HANDLE),
    "thimble_gpu_current": (c_int,),
    "thimble_gpu_allocate": (STATUS, HANDLE, c_size_t, NEW_HANDLE, ERROR),
    "thimble_gpu_free": (None, HANDLE, c_void_p),
    "thimble_gpu_upload": (STATUS, HANDLE, c_void_p, c_void_p, c_size_t, c_void_p, ERROR),
    "thimble_gpu_download": (STATUS, HANDLE, c_void_p, c_void_p, c_size_t, c_void_p, ERROR),
    "thimble_gpu_copy": (STATUS, HANDLE, c_void_p, c_void_p, c_size_t, c_void_p, ERROR),
    "thimble_stream_synchronize": (STATUS, HANDLE, c_void_p, ERROR),
    "thimble_stream_wait_event": (STATUS, HANDLE, c_void_p, c_void_p, ERROR),
    "thimble_stream_is_capturing": (STATUS, HANDLE, c_void_p, POINTER(c_bool), ERROR),
    "thimble_event_create": (STATUS, HANDLE, c_int, NEW_HANDLE, ERROR),
    "thimble_event_destroy": (None, HANDLE, c_void_p),
    "thimble_event_record": (STATUS, HANDLE, c_void_p, c_void_p, ERROR),
    "thimble_event_synchronize": (STATUS, HANDLE, c_void_p, ERROR),
}

BUILDER_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "thimble_builder_create": (STATUS, c_char_p, BUILDER_OPTIONS, NEW_HANDLE, ERROR),
    "thimble_builder_create_from_bytes": (
        STATUS,
        c_void_p,
        c_size_t,
        BUILDER_OPTIONS,
        NEW_HANDLE,
        ERROR,
    ),
    "thimble_builder_destroy": (None, HANDLE),
    "thimble_builder_inputs": (POINTER(_abi.Port), HANDLE, POINTER(c_int)),
    "thimble_builder_optional_inputs": (POINTER(_abi.Port), HANDLE, POINTER(c_int)),
    "thimble_graph_inputs": (POINTER(_abi.Port), HANDLE, POINTER(c_int)),
    "thimble_builder_graph": (HANDLE, HANDLE),
    "thimble_graph_outputs": (POINTER(_abi.Port), HANDLE, POINTER(c_int)),
    "thimble_graph_metadata": (STATUS, HANDLE, POINTER(POINTER(_abi.Metadata)), ERROR),
    "thimble_builder_untie_axis": (STATUS, HANDLE, c_char_p, c_int, ERROR),
    "thimble_builder_set_shape": (STATUS, HANDLE, c_char_p, SHAPE, ERROR),
    "thimble_builder_add_profile": (STATUS, HANDLE, POINTER(_abi.ProfileEntry), c_int, ERROR),
    "thimble_builder_pin": (STATUS, HANDLE, c_char_p, TENSOR, ERROR),
    "thimble_builder_set_input_format": (STATUS, HANDLE, c_char_p, INPUT_FORMAT, ERROR),
    "thimble_builder_set_input_type": (STATUS, HANDLE, c_char_p, c_int, ERROR),
    "thimble_builder_set_output_type": (STATUS, HANDLE, c_char_p, c_int, ERROR),
    "thimble_builder_check": (STATUS, HANDLE, POINTER(POINTER(_abi.Port)), POINTER(c_int), ERROR),
    "thimble_builder_failed_node": (c_char_p, HANDLE),
    "thimble_builder_build": (STATUS, HANDLE, BUILD_OPTIONS, c_char_p, ERROR),
    "thimble_builder_input_to_pin": (c_char_p, HANDLE),
    "thimble_builder_open_cached": (STATUS, HANDLE, BUILD_OPTIONS, CACHED_ENGINE, ERROR),
    "thimble_cached_engine_release": (None, CACHED_ENGINE, c_bool),
    "thimble_settings_create": (STATUS, NEW_HANDLE, ERROR),
    "thimble_settings_destroy": (None, HANDLE),
    "thimble_settings_set": (STATUS, HANDLE, c_char_p, c_char_p, ERROR),
    "thimble_settings_get": (c_bool, HANDLE, c_int, TEXTS, TEXTS),
    "thimble_settings_apply": (STATUS, HANDLE, HANDLE, ERROR),
    "thimble_settings_build_options": (_abi.BuildOptions, HANDLE),
    "thimble_provider_error_code": (c_int, STATUS),
    "thimble_provider_read_options": (
        STATUS,
        c_char_p,
        TEXTS,
        TEXTS,
        c_int,
        LOGGER,
        HANDLE,
        POINTER(_abi.ProviderChoices),
        ERROR,
    ),
}


def _open(name: str, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    suffix = ".dll" if os.name == "nt" else ".so.0"
    path = Path(__file__).with_name("lib") / f"lib{name}{suffix}"
    if not path.exists():
        raise ImportError(f"{path} is missing. Install Thimble with pip, which builds it")
    if os.name == "posix":
        # A plugin's library may have brought in its own copy, whose registry then has the plugin.
        with contextlib.suppress(OSError, AttributeError):
            return declare(ctypes.CDLL(path.name, os.RTLD_NOLOAD), functions)
    return declare(ctypes.CDLL(str(path)), functions)


def declare(library: ctypes.CDLL, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    for function_name, (result, *parameters) in functions.items():
        function = getattr(library, function_name)
        function.restype = result
        function.argtypes = parameters
    return library


@functools.lru_cache(maxsize=None)
def runtime() -> ctypes.CDLL:
    return _open("thimble", RUNTIME_FUNCTIONS)


@functools.lru_cache(maxsize=None)
def builder() -> ctypes.CDLL:
    runtime()  # so that the loader takes this package's, and no other
    return _open("thimble-builder", BUILDER_FUNCTIONS)


def call(function: Callable[..., int], *arguments: Any) -> None:
    """Calls a function whose last parameter is a thimble_error, and raises that error."""
    error = _abi.Error()
    status = function(*arguments, error)
    if status:
        raise to_exception(status, error)


def to_exception(status: int, error: _abi.Error) -> Error:
    return BY_STATUS.get(status, Error)(error.message.decode(errors="replace"))


class Handle:
    """Owns a C object, and is passed to C in its place.

    The object is destroyed with the last reference, and before the things that it `needs`. So no
    order of closing, in any thread, takes it away from a call that is using it.
    """

    def __init__(self, pointer: c_void_p, destroy: Callable[[c_void_p], Any], needs: Any) -> None:
        self._as_parameter_ = pointer
        self.address = pointer.value
        weakref.finalize(self, _finalize, weakref.ref(self), os.getpid(), destroy, pointer, needs)


def _finalize(
    handle: Callable[[], Handle | None],
    process: int,
    destroy: Callable[[c_void_p], Any],
    pointer: c_void_p,
    _needs: Any,
) -> None:
    if process != os.getpid():
        return  # after a fork, the object's threads and GPU belong to the parent
    alive_at_exit = handle()
    if alive_at_exit:
        if threading.active_count() > 1:
            return  # a daemon thread may be using it
        del alive_at_exit._as_parameter_  # so that a later exit handler gets an exception
    destroy(pointer)


def create(
    function: Callable[..., int], *arguments: Any, destroy: Callable[..., Any], needs: Any = None
) -> Handle:
    pointer = c_void_p()
    call(function, *arguments, pointer)
    return Handle(pointer, destroy, needs)


def to_text(text: bytes | None) -> str:
    """Names in a model need not be UTF-8. These two keep their bytes."""
    return (text or b"").decode(errors="surrogateescape")


def from_text(text: str) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise ArgumentError(f"{text!r} is not a name")
    return text.encode(errors="surrogateescape")


def from_path(path: FilePath) -> bytes:
    encoded = os.fsencode(path)
    if not encoded or b"\0" in encoded:
        raise ArgumentError(f"{path!r} is not a path")
    return encoded


def to_int(value: int, subject: str, bits: int = 31) -> int:
    """A count or an index, which ctypes would otherwise wrap around without a word."""
    if not hasattr(value, "__index__") or not 0 <= value < 2**bits:
        raise ArgumentError(f"{subject} must be a whole number from 0 up, but is {value!r}")
    return int(value)


log_to_logging: Log = logging.getLogger("thimble").log


def make_logger(log: Log) -> _abi.Logger:
    levels = (logging.WARNING, logging.INFO, logging.DEBUG)

    def write(_user: int | None, level: int, message: bytes) -> None:
        log(levels[level], message.decode(errors="replace"))

    return _abi.Logger(_abi.WriteLog(write))


def with_notices(log: Log) -> Log:
    """Lets each warning through once in this process."""

    def filtered(level: int, message: str) -> None:
        passed = [level] if level != logging.WARNING else []
        if not passed:
            runtime().thimble_notice(make_logger(lambda *_: passed.append(level)), message.encode())
        if passed:
            log(level, message)

    return filtered


def load_plugins(paths: Sequence[FilePath]) -> ctypes.Array[_abi.Plugin]:
    """The plugins of these libraries, which stay loaded."""
    if isinstance(paths, (str, os.PathLike)):
        paths = [paths]
    plugins: list[_abi.Plugin] = []
    for path in paths:
        file = os.path.abspath(path)
        call(runtime().thimble_trt_load_library, from_path(file), c_void_p())
        list_plugins = getattr(ctypes.CDLL(file), "thimble_plugin_list", None)
        if list_plugins is None:
            continue  # it is of TensorRT's kind, and has registered its creators
        list_plugins.restype = POINTER(_abi.Plugin)
        count = c_int()
        first = list_plugins(ctypes.byref(count))
        plugins += first[: count.value]
    return (_abi.Plugin * len(plugins))(*plugins)
