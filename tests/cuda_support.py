"""Helps the CUDA back end's tests put many small cases through one engine."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import onnx
from cpu_support import Cases
from harness import REAL_GPU, Thimble, randn

HALF_TOLERANCE = 5e-3
# Cost models choose by the size of the GPU, so on a real one a test can count only on the values.
CHOICES_VARY = REAL_GPU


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
    return cuda.kernels_in(engine)


def count(kernels: list[str], word: str) -> int:
    return sum(word in kernel for kernel in kernels)


def pose_as(cuda: Thimble, architecture: int) -> None:
    """Makes the stand-in this GPU. A real one stays what it is."""
    cuda.environment["THIMBLE_STANDIN_ARCH"] = str(architecture)


def every_family() -> GpuCases:
    """Large enough for the tiles that need the most registers."""
    cases = GpuCases()
    hidden = cases.linear(cases.input(2000, 512), 512, 1024)
    cases.output(cases.op("Softmax", hidden))
    cases.output(cases.op("Tan", cases.input(1000)))
    cases.output(cases.op("Sin", cases.given(randn(1000, dtype=np.float64))))
    cases.output(cases.conv(cases.image(1, 16, 200, 200), 16, 16, 3, 3, pads=[1] * 4))
    cases.output_image(cases.conv(cases.image(1, 96, 56, 56), 96, 96, 7, 7, group=96, pads=[3] * 4))
    stem = cases.op("Relu", cases.conv(cases.input(1, 1, 7, 7), 1, 16, 3, 3))
    cases.output(cases.conv(stem, 16, 16, 3, 1))
    cases.output(cases.linear(cases.input(40, 64), 64, 32))
    cases.output_image(cases.conv(cases.image(8, 128, 40, 40), 128, 128, 3, 3, pads=[1] * 4))
    queries, keys = cases.input(8, 300, 128), cases.input(8, 128, 304)
    weights = cases.op("Softmax", cases.op("MatMul", queries, keys))
    cases.output(cases.op("MatMul", weights, cases.input(8, 304, 128)))
    turned = cases.op("Transpose", cases.input(2, 1, 900, 128), perm=[0, 1, 3, 2])
    weights = cases.op("Softmax", cases.op("MatMul", cases.input(2, 8, 1, 128), turned))
    cases.output(cases.op("MatMul", weights, cases.input(2, 1, 900, 128)))
    cases.output(cases.conv(cases.input(1, 3, 300, 300), 3, 64, 7, 7, strides=[2, 2]))
    return cases


def families_compiled(thimble: Thimble, cases: GpuCases, *options: str) -> tuple[set[str], str]:
    """Alone or in a joint launch. Returns the log too. No kernel may have a stack."""
    sources = thimble.new_path(".kernels")
    sources.mkdir()
    thimble.environment["THIMBLE_KEEP_KERNELS"] = str(sources)
    result = thimble.command(
        *("build", thimble.save(cases.model()), "-o", thimble.new_path(".engine"), "--verbose"),
        *("--precision", cases.precision, *options),
    )
    assert "of stack" not in result.stderr
    text = "".join(path.read_text() for path in sources.glob("*.cu"))
    return set(re.findall(r'#include "(\w+)\.cu"', text)) - {"joint"}, result.stderr
