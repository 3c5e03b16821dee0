"""Starts the CPU peers, and converts models for the one that does not read ONNX."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from metrics import relative_error
from workbench import MeasurementError, Record, Workbench

PNNX_TYPES = {"float32": "f32", "int64": "i64", "int32": "i32"}
# A converter may get a model wrong without saying so, and a wrong result has no time.
LARGEST_ERROR = 0.5


def convert_for_ncnn(bench: Workbench, model: Path, inputs: Mapping[str, Path]) -> Path:
    """pnnx writes beside its input, so it gets a link in the scratch folder."""
    link = bench.scratch / "ncnn" / model.name
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(model.resolve())
        arrays = [np.load(file, mmap_mode="r") for file in inputs.values()]
        shapes = [f"{list(array.shape)}{PNNX_TYPES[array.dtype.name]}" for array in arrays]
        converter = Path(sys.executable).with_name("pnnx")
        bench.call(converter, link, f"inputshape={','.join(shapes).replace(' ', '')}", "fp16=0")
        for leftover in link.parent.glob(f"{link.stem}.pnnx*"):
            leftover.unlink()
    return link.with_suffix(".ncnn.param")


def measure(
    bench: Workbench,
    peer: str,
    model: Path,
    inputs: Mapping[str, Path],
    expected: Path,
    threads: int,
    largest_error: float = LARGEST_ERROR,
) -> Record:
    if peer == "ncnn":
        model = convert_for_ncnn(bench, model, inputs)
    output = bench.scratch / "peer.npy"
    given = [f"{name}={file}" for name, file in inputs.items()]
    record = bench.peer("cpu_peer.py", peer, model, threads, output, *given)
    error = relative_error(np.load(output), np.load(expected))
    if not error <= largest_error:
        raise MeasurementError(f"its result is wrong, with an error of {error:.2g}")
    return {**record, "error": error}
