"""Calls the C library's build, in the builder's process. The program's objects stay in its own."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from .. import _abi
from .._cuda import Gpu, to_address
from .._errors import ArgumentError
from .._library import Handle, Log, call, from_text, make_logger, to_text
from .._ports import from_shape
from . import _core
from ._callbacks import Guard, address_of, lend, make_sink
from ._interfaces import IInt8Calibrator, IProgressMonitor

Ranges = Mapping[str, Sequence[Sequence[int]]]


class Request(NamedTuple):
    """All of a build that can be sent to another process."""

    network: Handle | bytearray
    """For another process, as it was saved."""
    settings: Mapping[str, Any]
    """The plain fields of a thimble_trt_config."""
    keep_fp32: Sequence[str]
    profiles: Sequence[tuple[Ranges, Ranges]]
    """Of shapes, and of shape tensors' values."""
    calibration_profile: Ranges | None
    algorithm: int | None
    """The calibrator's, if there is one."""
    batch_size: int


class Program:
    """The rest of it, which stays with the program, and the results."""

    def __init__(
        self, log: Log, monitor: IProgressMonitor, calibrator: IInt8Calibrator, gpu: int
    ) -> None:
        self.log = log
        self._monitor = monitor
        self._calibrator = calibrator
        self._ordinal = gpu
        self._gpu: Gpu | None = None
        self.engine = bytearray()
        self.timings: list[bytearray] = []

    def start_phase(self, phase: str, step_count: int) -> None:
        self._monitor.phase_start(phase, None, step_count)

    def complete_step(self, phase: str, step: int) -> bool:
        return self._monitor.step_complete(phase, step) is not False

    def finish_phase(self, phase: str) -> None:
        self._monitor.phase_finish(phase)

    def get_batch(self, names: list[str], sizes: list[int]) -> list[bytes]:
        """Its addresses would mean nothing to the other process."""
        addresses = self._calibrator.get_batch(names)
        if not addresses:
            return []
        if len(addresses) != len(names):
            raise ArgumentError(f"get_batch must give an address for each of {names}")
        self._gpu = self._gpu or Gpu(self._ordinal)
        arrays = [np.empty(size, np.uint8) for size in sizes]
        for array, address in zip(arrays, addresses):
            self._gpu.download(array, to_address(address))
        return [array.tobytes() for array in arrays]

    def read_cache(self) -> bytes:
        return bytes(self._calibrator.read_calibration_cache() or b"")

    def write_cache(self, cache: bytes) -> None:
        self._calibrator.write_calibration_cache(memoryview(cache))

    def take(self, engine: bytearray, timings: list[bytearray]) -> None:
        self.engine, self.timings = engine, timings


def _array(kind: Any, items: Sequence[Any]) -> tuple[int, Any]:
    return len(items), (kind * len(items))(*items)


def _from_ranges(ranges: Ranges) -> tuple[int, Any]:
    entries = [
        _abi.ProfileEntry(from_text(name), _abi.ShapeRange(*map(from_shape, shapes)))
        for name, shapes in ranges.items()
    ]
    return _array(_abi.ProfileEntry, entries)


def _from_profile(shapes: Ranges, values: Ranges) -> _core.TrtProfile:
    return _core.TrtProfile(*_from_ranges(shapes), *_from_ranges(values))


def _open_network(network: Handle | bytearray, logger: _abi.Logger) -> Handle:
    if isinstance(network, Handle):
        return network
    restored = _core.create_network(_core.TrtNetworkOptions(logger))
    saved = (ctypes.c_char * len(network)).from_buffer(network)
    call(_core.builder().thimble_trt_network_restore, restored, saved, len(network))
    return restored


def _make_calibrator(algorithm: int, program: Program, guard: Guard) -> _core.TrtCalibrator:
    held: list[bytes] = []

    def get_batch(count: int, names: Any, sizes: Any, addresses: Any) -> bool:
        held[:] = program.get_batch(list(map(to_text, names[:count])), sizes[:count])
        for index, batch in enumerate(held):
            addresses[index] = address_of(batch)
        return bool(held)

    return _core.TrtCalibrator(
        algorithm,
        guard.wrap(_core.GetBatch, get_batch),
        guard.wrap(_core.ReadPiece, lambda address: lend(program.read_cache(), address, held)),
        guard.wrap(_core.WriteCache, lambda *cache: program.write_cache(ctypes.string_at(*cache))),
    )


def _make_monitor(program: Program, guard: Guard) -> _core.TrtMonitor:
    return _core.TrtMonitor(
        guard.wrap(_core.StartPhase, lambda name, count: program.start_phase(to_text(name), count)),
        guard.wrap(_core.CompleteStep, lambda name, at: program.complete_step(to_text(name), at)),
        guard.wrap(_core.FinishPhase, lambda name: program.finish_phase(to_text(name))),
    )


def build(request: Request, program: Program) -> None:
    guard = Guard()
    log = functools.partial(guard.call, program.log)
    engine: list[bytearray] = []
    timings: list[bytearray] = []
    config = _core.TrtConfig(make_logger(log), new_timings=make_sink(timings), **request.settings)
    config.keep_fp32_count, config.keep_fp32 = _array(
        ctypes.c_char_p, list(map(from_text, request.keep_fp32))
    )
    config.profile_count, config.profiles = _array(
        _core.TrtProfile, [_from_profile(*each) for each in request.profiles]
    )
    if request.calibration_profile is not None:
        config.calibration_profile = ctypes.pointer(_from_profile(request.calibration_profile, {}))
    if request.algorithm is not None:
        config.calibrator = ctypes.pointer(_make_calibrator(request.algorithm, program, guard))
        config.calibrator.contents.batch_size = request.batch_size
    config.monitor = ctypes.pointer(_make_monitor(program, guard))
    with guard:
        network = _open_network(request.network, config.logger)
        call(_core.builder().thimble_trt_build, network, config, make_sink(engine))
    program.take(engine[0], timings)
