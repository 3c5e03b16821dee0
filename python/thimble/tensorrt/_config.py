"""The builder's configuration, which only records what it is told."""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

from .._library import call, make_logger
from .._memory import Size
from . import _core
from ._callbacks import make_sink
from ._enums import (
    DeviceType,
    EngineCapability,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    RuntimePlatform,
    to_mask,
)
from ._interfaces import IInt8Calibrator, IProgressMonitor
from ._logging import ILogger, log_to
from ._probes import only_in_8
from ._values import Dims, Flagged, IHostMemory, Strict

_IDLE_SETTINGS = (
    "DLA_core",
    "avg_timing_iterations",
    "min_timing_iterations",
    "max_aux_streams",
    "max_num_tactics",
    "profile_stream",
    "profiling_verbosity",
    "quantization_flags",
    "runtime_platform",
)


def _check_order(
    input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int], least: float
) -> None:
    is_ordered = all(least <= low <= mid <= high for low, mid, high in zip(min, opt, max))
    if not is_ordered or not len(min) == len(opt) == len(max):
        raise RuntimeError(
            f'the profile of "{input}" needs min <= opt <= max on every axis, '
            f"but is {tuple(min)}, {tuple(opt)}, {tuple(max)}"
        )


class IOptimizationProfile(Strict):
    extra_memory_target = 1.0  # it has no effect

    def __init__(self) -> None:
        self._ranges: dict[str, list[Dims]] = {}
        self._values: dict[str, list[list[int]]] = {}

    def set_shape(
        self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]
    ) -> None:
        _check_order(input, min, opt, max, least=0)
        self._ranges[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return list(self._ranges.get(input, []))

    def set_shape_input(
        self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]
    ) -> None:
        _check_order(input, min, opt, max, least=-math.inf)
        self._values[input] = [list(map(int, values)) for values in (min, opt, max)]

    def get_shape_input(self, input: str) -> list[list[int]]:
        return list(map(list, self._values.get(input, [])))


class ITimingCache(Strict):
    def __init__(self, timings: bytes, logger: ILogger) -> None:
        self._logger = logger
        self._text = b""
        self._merge(timings)

    def _merge(self, other: bytes) -> bool:
        merged: list[bytearray] = []
        texts = (self._text, len(self._text), other, len(other))
        logger = make_logger(log_to(self._logger))
        call(_core.builder().thimble_trt_merge_timings, *texts, logger, make_sink(merged))
        self._text = bytes(merged[0])
        return True

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._text)

    def combine(self, input_cache: ITimingCache, ignore_mismatch: bool) -> bool:
        return self._merge(input_cache._text)

    def reset(self) -> bool:
        self._text = b""
        return self._merge(b"")


@only_in_8("max_workspace_size")
class IBuilderConfig(Flagged):
    builder_optimization_level = 3
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    progress_monitor: IProgressMonitor | None = None
    int8_calibrator: IInt8Calibrator | None = None
    # Refused unless they have these values.
    default_device_type = DeviceType.GPU
    engine_capability = EngineCapability.STANDARD
    algorithm_selector: Any = None
    plugins_to_serialize: Sequence[str] = ()
    # These have no effect.
    DLA_core = -1
    avg_timing_iterations = 1
    min_timing_iterations = 1
    max_aux_streams = -1
    max_num_tactics = -1
    profile_stream = 0
    quantization_flags = 0
    runtime_platform = RuntimePlatform.SAME_AS_BUILD
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    # Thimble's own, as in thimble.build.
    budget: Size | None = None
    keep_fp32: Sequence[str] = ()
    bounds: Mapping[str, int] | None = None

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._pool_limits: dict[MemoryPoolType, int] = {}
        self._preview_features: set[PreviewFeature] = set()
        self._tactic_sources = 0
        self._timing_cache: ITimingCache | None = None
        self._layer_devices: dict[object, DeviceType] = {}

    def reset(self) -> None:
        self.__dict__ = vars(IBuilderConfig(self._logger))

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._pool_limits[pool] = int(pool_size)

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        """0 if none was set."""
        return self._pool_limits.get(pool, 0)

    @property
    def max_workspace_size(self) -> int:
        return self.get_memory_pool_limit(MemoryPoolType.WORKSPACE)

    @max_workspace_size.setter
    def max_workspace_size(self, size: int) -> None:
        self.set_memory_pool_limit(MemoryPoolType.WORKSPACE, size)

    def can_run_on_DLA(self, layer: object) -> bool:
        return False

    def set_device_type(self, layer: object, device_type: DeviceType) -> None:
        self._layer_devices[layer] = device_type

    def get_device_type(self, layer: object) -> DeviceType:
        return self._layer_devices.get(layer, self.default_device_type)

    def is_device_type_set(self, layer: object) -> bool:
        return layer in self._layer_devices

    def reset_device_type(self, layer: object) -> None:
        self._layer_devices.pop(layer, None)

    def set_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags |= to_mask([flag])

    def clear_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags &= ~to_mask([flag])

    def get_quantization_flag(self, flag: QuantizationFlag) -> bool:
        return bool(self.quantization_flags & to_mask([flag]))

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        (self._preview_features.add if enable else self._preview_features.discard)(feature)

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return feature in self._preview_features

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache(bytes(serialized_timing_cache), self._logger)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache

    def _idle_settings(self) -> list[str]:
        idle = [name for name in _IDLE_SETTINGS if name in vars(self)]
        idle += [str(pool) for pool in self._pool_limits if pool != MemoryPoolType.WORKSPACE]
        idle += sorted(map(str, self._preview_features))
        return [*idle, "set_tactic_sources"] if self._tactic_sources else idle
