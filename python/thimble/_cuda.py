"""Device memory, copies, streams and events, over device.h."""

from __future__ import annotations

import functools
from ctypes import c_bool, c_void_p
from typing import Any

import numpy as np

from ._errors import ArgumentError
from ._library import Handle, call, create, runtime

DEFAULT_STREAM = 1  # THIMBLE_DEFAULT_STREAM, which DLPack uses too


def stream_handle(stream: Any) -> int:
    """From a handle, or from a stream of PyTorch, CuPy, PyCUDA or cuda-python."""
    handle = stream
    if hasattr(stream, "__cuda_stream__"):
        described = stream.__cuda_stream__
        _version, handle = described() if callable(described) else described
    else:
        for attribute in ("cuda_stream", "ptr", "handle"):
            handle = getattr(stream, attribute, handle)
    return to_address(handle) or DEFAULT_STREAM


def to_address(pointer: Any) -> int:
    if pointer is None:
        return 0
    if isinstance(pointer, c_void_p):
        return pointer.value or 0
    if not hasattr(pointer, "__int__") or not 0 <= int(pointer) < 2**64:
        raise ArgumentError(f"{pointer!r} is not an address or a handle")
    return int(pointer)


class Gpu:
    """Holds this thread's CUDA context if that is on the GPU, and else its primary one."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._handle = create(
            runtime().thimble_gpu_open, ordinal, destroy=runtime().thimble_gpu_close
        )

    def _create(self, function: Any, argument: int, destroy: Any) -> Handle:
        release = functools.partial(destroy, self._handle.address)
        return create(function, self._handle, argument, destroy=release, needs=self._handle)

    def allocate(self, size: int) -> Handle:
        """Freeing it waits for the GPU."""
        return self._create(runtime().thimble_gpu_allocate, size, runtime().thimble_gpu_free)

    def create_event(self) -> Handle:
        return self._create(runtime().thimble_event_create, 0, runtime().thimble_event_destroy)

    def record(self, event: Handle, stream: int) -> None:
        call(runtime().thimble_event_record, self._handle, event, stream)

    def make_wait(self, stream: int, event: Handle) -> None:
        call(runtime().thimble_stream_wait_event, self._handle, stream, event)

    def wait_for_event(self, event: Handle) -> None:
        call(runtime().thimble_event_synchronize, self._handle, event)

    def wait_for_stream(self, stream: int) -> None:
        call(runtime().thimble_stream_synchronize, self._handle, stream)

    def is_capturing(self, stream: int) -> bool:
        answer = c_bool()
        call(runtime().thimble_stream_is_capturing, self._handle, stream, answer)
        return answer.value

    def upload(self, address: int, array: np.ndarray) -> None:
        self._copy(runtime().thimble_gpu_upload, address, array.ctypes.data, array.nbytes)

    def download(self, array: np.ndarray, address: int) -> None:
        self._copy(runtime().thimble_gpu_download, array.ctypes.data, address, array.nbytes)

    def copy(self, to: int, source: int, size: int) -> None:
        self._copy(runtime().thimble_gpu_copy, to, source, size)

    def _copy(self, function: Any, to: int, source: int, size: int) -> None:
        call(function, self._handle, to, source, size, DEFAULT_STREAM)
        self.wait_for_stream(DEFAULT_STREAM)
