"""What both devices' trials do: building an engine, binding it, and checking its values."""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import thimble
from onnx.reference import ReferenceEvaluator
from thimble._library import call, log_to_logging, runtime
from thimble._runtime import RawContext, RawEngine
from thimble._views import View

from .cases import Case
from .catalog import ENTRIES

Record = dict[str, Any]
TOLERANCE = 1e-3


class Trial(NamedTuple):
    name: str
    size: str
    shapes: tuple[str, ...]
    """"fixed", "dynamic" or both."""

    def model(self, case: Case, shapes: str) -> onnx.ModelProto:
        return case.model(ENTRIES[self.name].dynamic_shapes() if shapes == "dynamic" else None)


def build(model: onnx.ModelProto, path: Path, device: str) -> None:
    """Equal kernels of two trials are compiled once, through a cache beside the engines."""
    cache = path.parent / "cache" if device == "cuda" else False
    thimble.build(model, path, device=device, precision="fp32", isolate=False, cache=cache)


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession | None:
    """None if ONNX Runtime lacks the operator."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except (errors.Fail, errors.InvalidGraph, errors.NotImplemented):
        return None


def expected_outputs(case: Case, session: onnxruntime.InferenceSession | None) -> Any:
    if session is None or case.nodes[-1].op_type == "DFT":  # its long transforms lose digits
        return ReferenceEvaluator(case.for_peers().model()).run(None, case.inputs)
    return session.run(None, case.inputs)


def difference(
    case: Case, outputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]
) -> str | None:
    for y, reference in zip(outputs, expected, strict=True):
        if y.shape != reference.shape or y.dtype != reference.dtype:
            return f"{y.dtype}{list(y.shape)}, not {reference.dtype}{list(reference.shape)}"
        if np.array_equal(y, reference):
            continue
        if case.is_random:
            error = abs(y.mean() - reference.mean()) + abs(y.std() - reference.std())
            allowed = 10 * reference.std() / math.sqrt(y.size)
        elif y.dtype.kind == "f":
            error, allowed = np.abs(y - reference).max(), TOLERANCE * np.abs(reference).max()
        else:  # a quantised value may round the other way
            error = np.abs(y.astype(np.int64) - reference).max()
            allowed = int(y.dtype == np.uint8 and np.mean(y != reference) < 0.05)
        if not error <= allowed:
            return f"values differ by {error:.3g}"
    return None


class BoundEngine:
    """Binds its arrays once, as the peers do, so that a run is one call of the C library."""

    def __init__(self, path: Path, case: Case, addresses: Sequence[int], location: int) -> None:
        engine = RawEngine(path, log=log_to_logging, gpu=0)
        self._context = RawContext(engine, threads=1)
        self._location = location
        for index, (x, address) in enumerate(zip(case.inputs.values(), addresses, strict=True)):
            self._context.set_input(index, View(address, x.dtype.name, x.shape, location, None))
        self._types = [np.dtype(port.dtype) for port in engine.outputs]
        self.capacities = [
            dtype.itemsize * math.prod(self._context.output_bound(index))
            for index, dtype in enumerate(self._types)
        ]

    def bind_outputs(self, addresses: Sequence[int]) -> None:
        for index, (address, capacity) in enumerate(zip(addresses, self.capacities, strict=True)):
            self._context.set_output(index, address, capacity, self._location)

    def run(self, stream: int | None = None) -> None:
        call(runtime().thimble_context_run_polling, self._context.handle, stream, None)

    def results(self, buffers: Sequence[np.ndarray]) -> list[np.ndarray]:
        """From the bytes of the outputs."""
        return [
            np.ndarray(self._context.result_shape(index), dtype, buffer)
            for index, (dtype, buffer) in enumerate(zip(self._types, buffers, strict=True))
        ]


def prepare_for_gpu(trial: Trial, stem: Path) -> None:
    """Leaves all that needs no GPU in files, for the one process that has it."""
    case = ENTRIES[trial.name].make(trial.size)
    refusals = {}
    for shapes in trial.shapes:
        try:
            build(trial.model(case, shapes), stem.with_suffix(f".{shapes}"), "cuda")
        except thimble.Error as error:
            refusals[shapes] = str(error)
    expected = expected_outputs(case, open_session(case.for_peers().model()))
    with stem.open("wb") as file:
        pickle.dump((case, expected, refusals), file, protocol=5)
