"""Entries for the operators that ONNX Runtime's optimiser writes."""

from __future__ import annotations

import numpy as np

from .cases import ROWS, Constant, add_ops, below, normal, weights
from .layers import per_channel

add_ops(
    "com.microsoft.SkipLayerNormalization",
    ROWS,
    lambda n: [normal(1, n, 768), normal(1, n, 768), *per_channel(3, 768)],
)
add_ops(
    "com.microsoft.SkipSimplifiedLayerNormalization",
    ROWS,
    lambda n: [normal(1, n, 768), normal(1, n, 768), *per_channel(1, 768)],
)
add_ops(
    "com.microsoft.RotaryEmbedding",
    ROWS,
    lambda n: [normal(1, n, 768), below(n, 1, n), weights(n, 32), weights(n, 32)],
)
add_ops(
    "com.microsoft.GroupQueryAttention",
    ROWS,
    lambda n: [
        *(normal(1, 1, 64 * heads) for heads in (12, 4, 4)),
        *(normal(1, 4, n - 1, 64) for _ in "kv"),
        np.array([n - 1], np.int32),
        Constant(n, np.int32),
    ],
    num_heads=12,
    kv_num_heads=4,
    outputs=3,
)


def blocks_of_4_bits(*shape: int) -> Constant:
    return Constant(np.random.default_rng(0).integers(0, 256, shape), np.uint8)


add_ops(
    "com.microsoft.MatMulNBits",
    ROWS,
    lambda n: [normal(1, n, 768), blocks_of_4_bits(768, 24, 16), weights(768, 24)],
    K=768,
    N=768,
    block_size=32,
)
add_ops(
    "com.microsoft.GatherBlockQuantized",
    ROWS,
    lambda n: [blocks_of_4_bits(8192, 384), below(8192, 1, n), weights(8192, 24)],
    block_size=32,
)
add_ops(
    "com.microsoft.CausalConvWithState",
    ROWS,
    lambda n: [normal(1, 768, n), weights(768, 1, 4)],
    outputs=2,
)
