"""Entries for the layers that ONNX Runtime's tools fuse, and for the early operators it keeps."""

from __future__ import annotations

from typing import Any

import numpy as np

from .cases import (
    ROWS,
    SIDE,
    Case,
    Constant,
    Sizes,
    add,
    add_ops,
    below,
    image,
    ints,
    normal,
    op,
    real,
    rows,
    uniform,
    weights,
    with_plain,
)
from .elementwise import SCALE, quantized
from .layers import FEATURES, STEPS, TOKENS, int8_weights, per_channel, pick, window

MS = "com.microsoft."
FIRST, LAST = "Transpose<perm=[0,3,1,2]>", "Transpose<perm=[0,2,3,1]>"
SEQUENCE = Sizes(16, 512, power=0)


def add_fused(name: str, sizes: Sizes, inputs: Any, plain: str, **options: Any) -> None:
    """For one that ONNX Runtime has only on GPUs."""
    add(
        MS + name, sizes, lambda n: with_plain(op(MS + name, inputs(n), opset=21, **options), plain)
    )


def tokens(n: int) -> np.ndarray:
    return normal(1, n, 768)


def pixels(n: int) -> np.ndarray:
    return normal(1, n, n, 64)


add_ops(f"{MS}Gelu {MS}QuickGelu", ROWS, lambda n: [rows(n)])
add_ops("Scale", ROWS, lambda n: [rows(n)], opset=9, scale=2.0)
add_ops(
    "Affine ScaledTanh ParametricSoftplus", ROWS, lambda n: [rows(n)], opset=9, alpha=0.5, beta=2.0
)
add_ops(f"{MS}BiasGelu {MS}FastGelu", ROWS, lambda n: [rows(n), weights(768)])
add_ops("ImageScaler", SIDE, lambda n: [image(n)], opset=9, scale=0.5, bias=[0.1] * 64)
add_ops("Crop", SIDE, lambda n: [image(n)], opset=9, border=[1, 2, 3, 4])
add_ops("DynamicSlice", ROWS, lambda n: [rows(n), ints(1), ints(-1), ints(1)], opset=9)
add_ops(MS + "Trilu", ROWS, lambda n: [rows(n)])
add_ops(MS + "GatherND", ROWS, lambda n: [rows(n), below(n, n, 1)])
add_ops(MS + "GridSample", FEATURES, lambda n: [image(n), 2 * uniform(1, n, n, 2) - 1])
add_ops(MS + "QuantizeLinear", ROWS, lambda n: [rows(n), *SCALE])
add_ops(MS + "DequantizeLinear", ROWS, lambda n: quantized(n, 768))
add_fused(
    "BiasAdd",
    ROWS,
    lambda n: [tokens(n), weights(768), tokens(n)],
    "s = Add(x0, x1) y0 = Add(s, x2)",
)
add_fused(
    "BiasSplitGelu",
    ROWS,
    lambda n: [tokens(n), weights(768)],
    "s = Add(x0, x1) a, b = Split<axis=2, num_outputs=2>(s) g = Gelu(b) y0 = Mul(a, g)",
)
add_fused(
    "BiasSoftmax",
    ROWS,
    lambda n: [rows(n), normal(768)],
    "s = Add(x0, x1) y0 = Softmax(s)",
    is_inner_broadcast=0,
)
GROUPS = f"f = {FIRST}(s) g = GroupNormalization<num_groups=8>(f, x1, x2) y0 = {LAST}(g)"
add_fused(
    "GroupNorm",
    SIDE,
    lambda n: [pixels(n), *per_channel(2, 64)],
    f"s = Identity(x0) {GROUPS}",
    groups=8,
    activation=0,
)
add_fused(
    "SkipGroupNorm",
    SIDE,
    lambda n: [pixels(n), *per_channel(2, 64), pixels(n)],
    f"s = Add(x0, x3) {GROUPS}",
    groups=8,
    activation=0,
)

add_ops(
    f"{MS}FusedMatMul {MS}TransposeMatMul",
    TOKENS,
    lambda n: [normal(12, n, 64), normal(12, 256, 64)],
    transB=1,
    alpha=0.125,
)
add_ops(
    MS + "FusedGemm",
    TOKENS,
    lambda n: [rows(n), weights(768, 768), weights(768)],
    activation="Relu",
)
add_fused(
    "GemmFastGelu",
    TOKENS,
    lambda n: [rows(n), weights(768, 768), weights(768)],
    'p = Gemm(x0, x1, x2) y0 = Gelu<approximate="tanh">(p)',
)
add_ops(
    MS + "FusedConv",
    FEATURES,
    lambda n: [image(n), weights(64, 64, 3, 3), weights(64), image(n)],
    activation="Relu",
    **window(3),
)
CONV = f"f = {FIRST}(x0) c = Conv<pads=[1,1,1,1]>(f, w) y0 = {LAST}(c)"
add_fused(
    "NhwcConv",
    FEATURES,
    lambda n: [pixels(n), weights(64, 3, 3, 64)],
    f"w = {FIRST}(x1) {CONV}",
    **window(3),
)
add_fused(
    "NhwcFusedConv",
    FEATURES,
    lambda n: [pixels(n), weights(64, 64, 3, 3)],
    f"w = Identity(x1) {CONV}",
    **window(3),
)
add_ops(MS + "NhwcMaxPool", SIDE, lambda n: quantized(1, n, n, 64)[:1], **window(3, 2))
add_ops(
    MS + "QLinearConv",
    FEATURES,
    lambda n: quantized(1, n, n, 64) + int8_weights(64, 64, 3, 3) + SCALE,
    channels_last=1,
    **window(3),
)


def padding(n: int) -> np.ndarray:
    return (np.arange(n)[None] < 0.9 * n).astype(np.int32)


def quantized_attention(n: int) -> list[Any]:
    parts = quantized(1, n, 768) + int8_weights(768, 2304) + [weights(2304), padding(n)]
    parts[1] = real(0.01)
    return pick(parts, 0, 3, 6, 1, 4, 7, 2, 5)


def embeddings(n: int, is_quantized: bool) -> list[Any]:
    ids = [below(count, 4, n, dtype=np.int32) for count in (5000, 2)]
    shapes = [(5000, 768), (512, 768), (2, 768), (768,), (768,)]
    if not is_quantized:
        return [*ids, *(weights(*shape) for shape in shapes)]
    tables = [Constant(below(256, *shape), np.uint8) for shape in shapes]
    return [*ids, *tables, None, *[SCALE[0]] * 5, *[SCALE[1]] * 5]


def position_bias(n: int) -> Case:
    """The peers look the buckets up."""
    behind = np.maximum(np.arange(n)[:, None] - np.arange(n), 0)
    far = 16 + (np.log(np.maximum(behind, 1) / 16) / np.log(127 / 16) * 16).astype(int)
    buckets = np.where(behind < 16, behind, np.minimum(far, 31))
    case = op(MS + "RelativePositionBias", [normal(32, 12), ints(n), ints(n)], max_distance=127)
    plain = "t = Reshape(x0, shape) y0 = Gather<axis=2>(t, buckets)"
    return with_plain(case, plain, shape=[1, 12, 32], buckets=buckets)


def quantized_lstm(n: int) -> Case:
    """The recurrent weights are small, since ONNX Runtime rounds the state and Thimble does not."""
    w, r = (int8_weights(1, 128, 512)[0] for _ in "wr")
    zero = Constant([0], np.int8)
    inputs = [normal(n, 1, 128), w, r, *[None] * 5, real([1e-3]), zero, real([1e-4]), zero]
    return op(MS + "DynamicQuantizeLSTM", inputs, hidden_size=128)


add_ops(
    MS + "Attention",
    SEQUENCE,
    lambda n: [tokens(n), weights(768, 2304), weights(2304), padding(n)],
    num_heads=12,
)
add_ops(MS + "QAttention", SEQUENCE, quantized_attention, num_heads=12)
add_ops(
    MS + "MultiHeadAttention",
    Sizes(32, 512, power=2),
    lambda n: [*(tokens(n) for _ in "qkv"), weights(2304), padding(n)],
    num_heads=12,
)
add(MS + "RelativePositionBias", Sizes(32, 512, power=2, may_be_dynamic=False), position_bias)
add_ops(MS + "EmbedLayerNormalization", TOKENS, lambda n: embeddings(n, False), outputs=2)
add_ops(
    MS + "QEmbedLayerNormalization", TOKENS, lambda n: embeddings(n, True), outputs=2, epsilon=1e-5
)
add(MS + "DynamicQuantizeLSTM", STEPS, quantized_lstm)
