"""Naming and describing devices."""

from __future__ import annotations

import ctypes
import dataclasses

from . import _abi
from ._errors import ArgumentError
from ._library import call, from_text, runtime, to_int, to_text


@dataclasses.dataclass(frozen=True)
class GpuInfo:
    name: str
    architecture: int
    """87 for sm_87."""
    driver_version: int
    """12040 for CUDA 12.4."""
    multiprocessors: int
    integrated: bool
    """It shares its memory with the host, as a Jetson's does."""
    memory_bytes: int


def gpu_info(gpu: int = 0) -> GpuInfo:
    """Describes a GPU, or raises a DeviceError that says why it cannot be used."""
    info = _abi.GpuInfo()
    call(runtime().thimble_gpu_query, to_int(gpu, "gpu"), info)
    return GpuInfo(
        to_text(info.name),
        info.architecture,
        info.driver_version,
        info.multiprocessors,
        info.integrated,
        info.memory_bytes,
    )


def parse_device(device: str) -> tuple[str, int]:
    """Splits "cuda:1" into the kind and the GPU's number."""
    kind, gpu = ctypes.c_int(), ctypes.c_int()
    try:
        call(runtime().thimble_device_from_text, from_text(device), kind, gpu)
    except ArgumentError as error:
        raise ArgumentError(f"`device={device}`: {error}") from None
    return device.partition(":")[0], gpu.value
