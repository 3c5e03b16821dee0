"""Helps the CPU back end's tests put many small cases through every kernel variant."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import Thimble, assert_close, make_model, node, randn, reference


@functools.cache
def variants() -> list[str]:
    """The values of THIMBLE_CPU that this processor runs, best first."""
    if "THIMBLE_TEST_VARIANTS" in os.environ:  # under an emulator
        return os.environ["THIMBLE_TEST_VARIANTS"].split()
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx2 = {"avx2", "fma", "f16c"}
    avx512 = {"avx512f", "avx512dq", "avx512bw", "avx512vl"}
    needs = {
        "amx": avx512 | {"avx512_bf16", "amx_tile", "amx_int8", "amx_bf16"},
        "avx512zen": avx512 | {"avx512_vnni", "avx512_bf16"},
        "avx512vnni": avx512 | {"avx512_vnni"},
        "avx512": avx512,
        "avx2zen": avx2,
        "avx2": avx2,
        "neonbf16": {"asimddp", "asimdhp", "bf16"},
        "neonfp16": {"asimddp", "asimdhp"},
        "neondot": {"asimddp"},
        "neon": {"asimd"},
        "scalar": set(),
    }
    return [name for name, needed in needs.items() if needed <= flags]


class Cases:
    """One model made of many independent cases, so that one process runs them all."""

    def __init__(self, opset: int = 17) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.constants: dict[str, Any] = {}
        self.outputs: list[str] = []

    def input(self, *shape: int) -> str:
        return self.given(randn(*shape))

    def given(self, value: np.ndarray) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = value
        return name

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(node(operator, list(inputs), [name], **attributes))
        return name

    def output(self, name: str) -> str:
        self.outputs.append(name)
        return name

    def image(self, batch: int, channels: int, *size: int) -> str:
        """An input that lies channels-last, as a tensor between two layers does."""
        rank = len(size) + 2
        order = [0, rank - 1, *range(1, rank - 1)]
        return self.op("Transpose", self.input(batch, *size, channels), perm=order)

    def output_image(self, name: str, rank: int = 4) -> str:
        """An output that lies channels-last."""
        return self.output(self.op("Transpose", name, perm=[0, *range(2, rank), 1]))

    def conv(self, x: str, inputs: int, outputs: int, *taps: int, **attributes: Any) -> str:
        depth = inputs // attributes.get("group", 1)
        weights = randn(outputs, depth, *taps, scale=(depth * np.prod(taps)) ** -0.5)
        bias = self.constant(randn(outputs))
        return self.op("Conv", x, self.constant(weights), bias, **attributes)

    def model(self) -> onnx.ModelProto:
        return make_model(self.nodes, self.inputs, self.outputs, self.constants, self.opset)

    def run(self, cpu: Thimble, *options: str) -> dict[str, dict[str, np.ndarray]]:
        """Each variant's outputs, which must not depend on the number of threads."""
        engine = cpu.build(self.model(), *options)
        results = {}
        for variant in variants():
            cpu.environment["THIMBLE_CPU"] = variant
            results[variant] = cpu.run(engine, self.inputs, "--threads", 3)
        cpu.environment["THIMBLE_CPU"] = variants()[0]
        for name, value in cpu.run(engine, self.inputs, "--threads", 1).items():
            assert value.tobytes() == results[variants()[0]][name].tobytes(), name
        return results

    def check(self, cpu: Thimble, *options: str) -> None:
        """Compares every variant with ONNX Runtime."""
        expected = reference(self.model(), self.inputs)
        for variant, actual in self.run(cpu, *options).items():
            for name, value in expected.items():
                assert_close(actual[name], value, name=f"{name} {value.shape} with {variant}")
