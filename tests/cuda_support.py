"""Helps the CUDA back end's tests put many small cases through one engine."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from cpu_support import Cases
from harness import Thimble, randn

HALF_TOLERANCE = 5e-3


class GpuCases(Cases):
    """Cases whose inputs are float16 in an FP16 build, so that kernels read them with no copy."""

    def __init__(self, precision: str = "fp16", opset: int = 17) -> None:
        super().__init__(opset)
        self.precision = precision

    def input(self, *shape: int) -> str:
        if self.precision == "fp32":
            return super().input(*shape)
        halves = self.given(randn(*shape, dtype=np.float16))
        return self.op("Cast", halves, to=onnx.TensorProto.FLOAT)

    def linear(self, x: str, depth: int, columns: int) -> str:
        weights = self.constant(randn(depth, columns, scale=depth**-0.5))
        return self.op("Add", self.op("MatMul", x, weights), self.constant(randn(columns)))

    def build(self, cuda: Thimble, *options: str | Path) -> Path:
        return cuda.build(self.model(), "--precision", self.precision, *options)

    def check(self, cuda: Thimble, *options: str | Path) -> list[str]:
        """Compares with ONNX Runtime, and returns the kernel of each step."""
        engine = self.build(cuda, *options)
        tolerance = HALF_TOLERANCE if self.precision == "fp16" else None
        cuda.check(self.model(), self.inputs, engine=engine, tolerance=tolerance)
        return kernels_of(cuda, engine)


def kernels_of(cuda: Thimble, engine: Path) -> list[str]:
    return [step["kernel"] for step in cuda.inspect(engine)["steps"]]


def count(kernels: list[str], word: str) -> int:
    return sum(word in kernel for kernel in kernels)


def pose_as(cuda: Thimble, architecture: int) -> None:
    """Makes the stand-in this GPU. A real one stays what it is."""
    cuda.environment["THIMBLE_STANDIN_ARCH"] = str(architecture)
