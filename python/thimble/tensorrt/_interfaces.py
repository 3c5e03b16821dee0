"""The classes that a program derives from."""

from __future__ import annotations

from typing import Sequence

from ._enums import CalibrationAlgoType, ErrorCodeTRT


class IGpuAllocator:
    """Define `allocate` and `deallocate`. Their `_async` forms, or 8.x's `free`, do as well."""

    def allocate(self, size: int, alignment: int, flags: int) -> int | None:
        return self.allocate_async(size, alignment, flags, 0)

    def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> int | None:
        raise NotImplementedError("an IGpuAllocator must define allocate or allocate_async")

    def deallocate(self, memory: int) -> bool | None:
        return self.deallocate_async(memory, 0)

    def deallocate_async(self, memory: int, stream: int) -> bool | None:
        return self.free(memory)

    def free(self, memory: int) -> bool | None:
        raise NotImplementedError("an IGpuAllocator must define deallocate or deallocate_async")


class IGpuAsyncAllocator(IGpuAllocator):
    pass


class IOutputAllocator:
    """Define `notify_shape`, and either form of `reallocate_output`."""

    def reallocate_output(
        self, tensor_name: str, memory: int, size: int, alignment: int
    ) -> int | None:
        raise NotImplementedError("an IOutputAllocator must define reallocate_output")

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> int | None:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Sequence[int]) -> None:
        raise NotImplementedError("an IOutputAllocator must define notify_shape")


class IProgressMonitor:
    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        pass

    def step_complete(self, phase_name: str, step: int) -> bool:
        """Returning False cancels the build."""
        return True

    def phase_finish(self, phase_name: str) -> None:
        pass


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError("an IProfiler must define report_layer_time")


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IErrorRecorder:
    """Gets an object's errors in place of its logger, and those of what the object then makes."""

    MAX_DESC_LENGTH = 127

    def report_error(self, val: ErrorCodeTRT, desc: str) -> bool:
        raise NotImplementedError("an IErrorRecorder must define report_error")


class IAlgorithmSelector:
    """A build with one fails, since TensorRT's tactics mean nothing here."""


class IStreamReader:
    def read(self, size: int) -> bytes:
        raise NotImplementedError("an IStreamReader must define read")


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        """Asked only of a network with an implicit batch."""
        return 1

    def get_batch(self, names: list[str]) -> Sequence[int] | None:
        """The device address of each input, or None after the last batch."""
        raise NotImplementedError("a calibrator must define get_batch")

    def read_calibration_cache(self) -> bytes | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    """Thimble clips at a percentile of its own, and asks for no quantile."""

    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION
