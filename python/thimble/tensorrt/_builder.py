"""The builder."""

from __future__ import annotations

import ctypes
from typing import Any

from .. import _abi
from .._build_options import given_options, to_settings
from .._build_process import build_in_child
from .._errors import ArgumentError, UnsupportedError
from .._library import call, from_text, make_logger, runtime, with_notices
from .._loading import is_isolated
from .._settings import Settings
from . import _build, _core
from ._callbacks import make_sink
from ._config import IBuilderConfig, IOptimizationProfile
from ._engine import EngineSource, ICudaEngine, Runtime
from ._enums import NetworkDefinitionCreationFlag
from ._interfaces import IGpuAllocator, IInt8Calibrator, IProgressMonitor
from ._logging import log_to, logs_errors
from ._network import INetworkDefinition
from ._plugins import has_program_creators
from ._probes import only_in_8
from ._values import IHostMemory

_LARGEST_WORKSPACE = 2**64 - 1


def _settings_of(network: INetworkDefinition, config: IBuilderConfig) -> dict[str, Any]:
    budget = Settings(to_settings(given_options({"budget": config.budget})))
    bounds = to_settings(given_options({"bounds": config.bounds}))
    timings = config._timing_cache._text if config._timing_cache else None
    if config.max_workspace_size < 0:
        raise ArgumentError("the workspace cannot be negative")
    if config.plugins_to_serialize:
        raise UnsupportedError("an engine never holds a library. Load that before the engine")
    devices = [config.default_device_type, *config._layer_devices.values()]
    return {
        "device": _abi.DEVICES["cuda"],
        "gpu": runtime().thimble_gpu_current(),
        "flags": int(config.flags),
        "workspace": min(config.max_workspace_size, _LARGEST_WORKSPACE),
        "optimization_level": config.builder_optimization_level,
        "hardware_compatibility_level": int(config.hardware_compatibility_level),
        "default_device_type": max(map(int, devices)),
        "engine_capability": int(config.engine_capability),
        "has_algorithm_selector": config.algorithm_selector is not None,
        "is_strongly_typed": network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED),
        "has_dynamic_ranges": network._has_dynamic_ranges,
        "max_batch_size": network.builder.max_batch_size,
        "timings": timings,
        "timings_size": len(timings or b""),
        "bounds": from_text(",".join(text for _, text in bounds)),
        "budget": budget.build_options().budget,
    }


def _request_of(network: INetworkDefinition, config: IBuilderConfig) -> _build.Request:
    calibrator, profile = config.int8_calibrator, config._calibration_profile
    is_implicit = network.has_implicit_batch_dimension or network.builder.max_batch_size > 1
    return _build.Request(
        network._parts.handle,
        _settings_of(network, config),
        [config.keep_fp32] if isinstance(config.keep_fp32, str) else list(config.keep_fp32 or ()),
        [(each._ranges, each._values) for each in config._profiles],
        profile._ranges if profile else None,
        None if calibrator is None else int(calibrator.get_algorithm()),
        calibrator.get_batch_size() if calibrator is not None and is_implicit else 1,
    )


@only_in_8("build_engine")
class Builder(EngineSource):
    num_DLA_cores = 0
    # These two save memory on any GPU, even one that computes no faster in them.
    platform_has_fast_fp16 = True
    platform_has_fast_int8 = True
    platform_has_tf32 = False
    max_batch_size = 1
    max_DLA_batch_size = 0
    max_threads = 1  # kernels are compiled on every core all the same
    gpu_allocator: IGpuAllocator | None = None  # for the engines of build_engine

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self, int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_engine(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> ICudaEngine | None:
        serialized = self.build_serialized_network(network, config)
        if serialized is None:
            return None
        loader = Runtime(self._logger)
        loader.gpu_allocator, loader.error_recorder = self.gpu_allocator, self.error_recorder
        return loader.deserialize_cuda_engine(serialized)

    @logs_errors(False)
    def is_network_supported(self, network: INetworkDefinition, config: IBuilderConfig) -> bool:
        """As in TensorRT, it asks only whether the configuration can be honoured."""
        logger = make_logger(log_to(self._logger))
        settings = _core.TrtConfig(logger, **_settings_of(network, config))
        cache = ctypes.create_string_buffer(_abi.PATH_CAPACITY)
        call(_core.builder().thimble_trt_build_options, settings, cache, _abi.BuildOptions())
        return True

    @logs_errors(None)
    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        request = _request_of(network, config)
        self._give_notices(request, config)
        calibrator = config.int8_calibrator
        program = _build.Program(
            log_to(self._logger),
            config.progress_monitor or IProgressMonitor(),
            IInt8Calibrator() if calibrator is None else calibrator,
            request.settings["gpu"],
        )
        # Sending the program's weights to another process would take more memory than it saves.
        if is_isolated({}) and not network._parts.held and not has_program_creators():
            saved: list[bytearray] = []
            call(_core.builder().thimble_trt_network_save, request.network, False, make_sink(saved))
            program.log = with_notices(program.log)
            build_in_child(request._replace(network=saved[0]), program, _build.build)
        else:
            _build.build(request, program)
        if config._timing_cache and program.timings:
            config._timing_cache._text = bytes(program.timings[0])
        return IHostMemory(program.engine)

    def _give_notices(self, request: _build.Request, config: IBuilderConfig) -> None:
        settings = _core.TrtConfig(make_logger(log_to(self._logger)), **request.settings)
        if request.algorithm is not None:
            settings.calibrator = ctypes.pointer(_core.TrtCalibrator())
        _core.builder().thimble_trt_give_notices(settings)
        for name in config._idle_settings():
            runtime().thimble_notice(settings.logger, f"{name} has no effect in Thimble".encode())
