"""Makes weights that are quantised in blocks, and the layers of a decoder around them."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from cuda_support import GpuCases
from harness import randint, randn, reference


def packed(codes: np.ndarray, bits: int) -> np.ndarray:
    """Along the last axis, which is filled up to whole bytes."""
    in_byte = 8 // bits
    filled = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % in_byte)])
    fields = filled.reshape(*codes.shape[:-1], -1, in_byte) << bits * np.arange(in_byte)
    return fields.sum(-1).astype(np.uint8)


def int4(*shape: int, signed: bool = True) -> np.ndarray:
    codes = randint(0, 16, *shape)
    return (codes - 8).astype(ml_dtypes.int4) if signed else codes.astype(ml_dtypes.uint4)


class BlockCases(GpuCases):
    """Each MatMulNBits has a twin in `floats`, since ONNX Runtime lacks some of its forms."""

    def __init__(self, precision: str = "fp32") -> None:
        super().__init__(precision, opset=21)
        self.floats: dict[str, tuple[str, np.ndarray, np.ndarray]] = {}

    def n_bits(self, x, depth, columns, bits=4, block=32, zeros=None, groups=None, **attributes):
        """`zeros` is None, "packed" or "float"; `groups` is g_idx."""
        blocks = -(-depth // block)
        codes = randint(0, 2**bits, columns, blocks * block)
        scales = randn(columns, blocks, scale=4 * depth**-0.5 / 2**bits)
        if attributes.pop("half_scales", False):
            scales = scales.astype(np.float16).astype(np.float32)
        points = np.full((columns, blocks), 2 ** (bits - 1))
        given = ""
        if zeros == "packed":
            points = points + randint(-1, 2, columns, blocks)
            given = self.constant(packed(points, bits))
        elif zeros == "float":
            points = (points + randn(columns, blocks)).astype(np.float32)
            given = self.constant(points)
        bias = randn(columns) if attributes.pop("bias", False) else None
        y = self.op(
            "com.microsoft.MatMulNBits",
            *(x, self.constant(packed(codes, bits).reshape(columns, blocks, -1))),
            *(self.constant(scales), given),
            "" if groups is None else self.constant(groups.astype(np.int32)),
            "" if bias is None else self.constant(bias),
            **{"K": depth, "N": columns, "bits": bits, "block_size": block, **attributes},
        )
        group = np.arange(depth) // block if groups is None else groups
        weights = (codes[:, :depth] - points[:, group]) * scales[:, group]
        self.floats[y] = (x, weights.T, np.zeros(columns) if bias is None else bias)
        return y

    def rms_norm(self, x: str, width: int) -> str:
        mean = self.op("ReduceMean", self.op("Mul", x, x), self.constant([-1]))
        root = self.op("Sqrt", self.op("Add", mean, self.constant(1e-5)))
        return self.op("Mul", self.op("Div", x, root), self.constant(1 + randn(width, scale=0.2)))

    def feed_forward(self, x: str, width: int, inner: int, layer) -> str:
        """`layer(x, depth, columns)` makes each of its matmuls."""
        normal = self.rms_norm(x, width)
        gate, up = layer(normal, width, inner), layer(normal, width, inner)
        gated = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.op("Add", x, layer(gated, inner, width))

    def expected(self, inputs=None) -> dict[str, np.ndarray]:
        twin = BlockCases()
        twin.inputs, twin.outputs, twin.constants = self.inputs, self.outputs, dict(self.constants)
        for each in self.nodes:
            if each.output[0] not in self.floats:
                twin.nodes.append(each)
                continue
            x, weights, bias = self.floats[each.output[0]]
            product = twin.op("MatMul", x, twin.constant(weights.astype(np.float32)))
            twin.op("Add", product, twin.constant(bias.astype(np.float32)))
            twin.nodes[-2].output[0] = twin.nodes[-1].input[0] = f"{each.output[0]} product"
            twin.nodes[-1].output[0] = each.output[0]
        return reference(twin.model(), inputs or self.inputs)
