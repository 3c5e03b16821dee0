"""Entries for reductions, norms, products, windows, sequences and control flow."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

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
    node,
    normal,
    op,
    real,
    recurrent,
    rows,
    uniform,
    weights,
)
from .elementwise import SCALE, quantized

TOKENS = Sizes(8, 512)
FEATURES = Sizes(14, 56, power=2)
PICTURE = Sizes(32, 256, power=2)
STEPS = Sizes(16, 500)


def near_one(n: int) -> np.ndarray:
    return 1 + rows(n) * 0.01


add_ops(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare",
    ROWS,
    lambda n: [near_one(n), ints(1)],
)
add_ops("ReduceSum/columns ReduceMax/columns", ROWS, lambda n: [near_one(n), ints(0)])
add_ops("ReduceSum/all ReduceMax/all", ROWS, lambda n: [near_one(n)])
add_ops("ReduceMean/channels", SIDE, lambda n: [image(n), ints(1)])
add_ops("ReduceSum/short_rows", Sizes(1000, 500000), lambda n: [normal(n, 3), ints(1)])
add_ops(
    "ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization", ROWS, lambda n: [rows(n)], axis=1
)
add_ops("ArgMax/channels Softmax/channels", SIDE, lambda n: [image(n)], axis=1)
add_ops("Softmax/vocabulary", Sizes(1000, 151936), lambda n: [normal(1, n)])
add_ops("CumSum", ROWS, lambda n: [rows(n), Constant(1)])
add_ops("CumProd", ROWS, lambda n: [near_one(n), Constant(1)], opset=26)
add_ops("LogCumSumExp", ROWS, lambda n: [rows(n)], opset=29, axis=1)
add_ops(
    "GroupedMatMul",
    Sizes(1, 64),
    lambda n: [normal(n, 256), Constant(normal(8, 256, 512)), below(8, n, 2)],
    opset=29,
)
add_ops("Pack", ROWS, lambda n: [below(8, n, 768).astype(np.uint8)], opset=29, bits=3)
add_ops(
    "Unpack", ROWS, lambda n: [below(256, n, 288).astype(np.uint8), Constant(768)], opset=29, bits=3
)
add_ops(
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", ROWS, lambda n: [rows(n), below(768, n)]
)


def quantized_softmax(n: int) -> Case:
    inputs = [*quantized(n, 768), real(1 / 256), Constant(0, np.uint8)]
    case = op("com.microsoft.QLinearSoftmax", inputs, axis=-1)
    case.nodes[0].attribute.append(helper.make_attribute("opset", 13))
    return case


add("com.microsoft.QLinearSoftmax", ROWS, quantized_softmax)


def per_channel(count: int, channels: int) -> list[Constant]:
    return [real(uniform(channels) + 0.5) for _ in range(count)]


def norm_after_strides(n: int) -> Case:
    """As in wav2vec 2.0, where the length is a long formula. The layers before cost little."""
    windows = [(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]
    nodes = [
        node("AveragePool", [f"x{k}"], [f"x{k + 1}"], kernel_shape=[size], strides=[stride])
        for k, (size, stride) in enumerate(windows)
    ]
    nodes += [
        node("Conv", ["x7", "w"], ["wide"]),
        node("Transpose", ["wide"], ["frames"], perm=[0, 2, 1]),
        node("LayerNormalization", ["frames", "scale"], ["y"]),
    ]
    return Case(nodes, {"x0": normal(1, 1, n)}, {"w": normal(512, 1, 1), "scale": normal(512)})


add_ops("BatchNormalization", SIDE, lambda n: [image(n), *per_channel(4, 64)])
add_ops("InstanceNormalization", SIDE, lambda n: [image(n), *per_channel(2, 64)])
add_ops(
    "GroupNormalization", SIDE, lambda n: [image(n), *per_channel(2, 64)], opset=21, num_groups=8
)
add_ops("LayerNormalization", ROWS, lambda n: [rows(n), *per_channel(2, 768)])
add("LayerNormalization/after_strides", Sizes(16000, 480000), norm_after_strides)
add_ops("RMSNormalization", ROWS, lambda n: [rows(n), *per_channel(1, 768)], opset=23)
add_ops("SimplifiedLayerNormalization", ROWS, lambda n: [rows(n), *per_channel(1, 768)])
add_ops("LRN", FEATURES, lambda n: [image(n)], size=5)
add_ops(
    "MeanVarianceNormalization GlobalAveragePool GlobalLpPool GlobalMaxPool",
    SIDE,
    lambda n: [image(n)],
)


def window(size: int, stride: int = 1, axes: int = 2) -> dict[str, Any]:
    pads = [(size - 1) // 2] * 2 * axes
    return {"kernel_shape": [size] * axes, "strides": [stride] * axes, "pads": pads}


add_ops("MaxPool AveragePool LpPool", SIDE, lambda n: [image(n)], **window(3, 2))
add_ops("MaxPool/13x13 AveragePool/13x13", FEATURES, lambda n: [image(n)], **window(13))
add_ops("AveragePool/31x31", PICTURE, lambda n: [image(n, 1)], **window(31))
add_ops("MaxPool/indices", SIDE, lambda n: [image(n)], outputs=2, **window(2, 2))
add_ops("MaxPool/3d", Sizes(8, 48, 3), lambda n: [normal(1, 16, n, n, n)], **window(2, 2, 3))
add_ops("MaxPool/1d", Sizes(1000, 100000), lambda n: [normal(1, 4, n)], **window(101, 1, 1))
add_ops(
    "com.microsoft.QLinearAveragePool",
    SIDE,
    lambda n: quantized(1, 64, n, n) + SCALE,
    **window(3, 2),
)
add_ops("com.microsoft.QLinearGlobalAveragePool", SIDE, lambda n: quantized(1, 64, n, n) + SCALE)

add_ops("Conv", FEATURES, lambda n: [image(n), weights(64, 64, 3, 3), weights(64)], **window(3))
add_ops("Conv/1x1", FEATURES, lambda n: [image(n), weights(256, 64, 1, 1)])
add_ops("Conv/depthwise", SIDE, lambda n: [image(n), weights(64, 1, 3, 3)], group=64, **window(3))
add_ops("Conv/1d", ROWS, lambda n: [normal(1, 128, n), weights(128, 128, 5)], **window(5, 1, 1))
add_ops(
    "Conv/3d",
    Sizes(8, 32, power=3),
    lambda n: [normal(1, 32, n, n, n), weights(32, 32, 3, 3, 3)],
    **window(3, 1, 3),
)
add_ops("ConvTranspose", FEATURES, lambda n: [image(n), weights(64, 64, 4, 4)], **window(4, 2))
add_ops(
    "ConvTranspose/to_picture",
    PICTURE,
    lambda n: [image(n, 32), weights(32, 3, 3, 3)],
    output_padding=[1, 1],
    **window(3, 2),
)

add_ops("MatMul", TOKENS, lambda n: [rows(n), weights(768, 768)])
add_ops("MatMul/computed", TOKENS, lambda n: [normal(12, n, 64), normal(12, 64, 256)])
add_ops("MatMul/tiny", Sizes(100, 100000), lambda n: [normal(n, 4, 4), normal(n, 4, 4)])
add_ops("MatMul/int64", TOKENS, lambda n: [below(99, n, 256), below(99, 256, 256)])
add_ops("MatMul/float64", TOKENS, lambda n: [rows(n).astype(float), normal(768, 256).astype(float)])
add_ops("Gemm", TOKENS, lambda n: [rows(n), weights(768, 768), weights(768)], transB=1)
add_ops(
    "Einsum", TOKENS, lambda n: [normal(n, 12, 64), normal(256, 12, 64)], equation="qhd,khd->hqk"
)
add_ops(
    "Einsum/three_operands",
    TOKENS,
    lambda n: [normal(n, 64), weights(32, 64, 64), normal(n, 64)],
    equation="bi,oij,bj->bo",
)
add_ops("Det", Sizes(16, 20000), lambda n: [normal(n, 3, 3)])
add_ops(
    "Det/large",
    Sizes(16, 128, power=0),
    lambda n: [np.eye(n, dtype="f") + normal(n, n) / n],
)


def int8_weights(*shape: int) -> list[Constant]:
    """Within 7 bits, since ONNX Runtime saturates on processors without VNNI."""
    return [Constant(below(127, *shape) - 63, np.int8), real(0.001), Constant(0, np.int8)]


def dense(n: int) -> list[Any]:
    return quantized(n, 768) + int8_weights(768, 768)


def heads(n: int) -> list[Any]:
    return quantized(12, n, 32) + quantized(12, 32, 256)


def filtered(n: int) -> list[Any]:
    return quantized(1, 64, n, n) + int8_weights(64, 64, 3, 3)


def pick(inputs: list[Any], *order: int) -> list[Any]:
    return [inputs[k] for k in order]


COARSE = [real(2), Constant(128, np.uint8)]
add_ops("MatMulInteger", TOKENS, lambda n: pick(dense(n), 0, 3, 2, 5))
add_ops("MatMulInteger/computed", TOKENS, lambda n: pick(heads(n), 0, 3, 2, 5))
add_ops("QLinearMatMul", TOKENS, lambda n: dense(n) + SCALE)
add_ops("QLinearMatMul/computed", TOKENS, lambda n: heads(n) + COARSE)
add_ops("ConvInteger", FEATURES, lambda n: pick(filtered(n), 0, 3, 2, 5), **window(3))
add_ops("QLinearConv", FEATURES, lambda n: filtered(n) + SCALE, **window(3))
add_ops("com.microsoft.DynamicQuantizeMatMul", TOKENS, lambda n: [rows(n), *int8_weights(768, 768)])
add_ops("com.microsoft.MatMulIntegerToFloat", TOKENS, lambda n: pick(dense(n), 0, 3, 1, 4, 2, 5))
add_ops("com.microsoft.QGemm", TOKENS, lambda n: [*dense(n), None, *SCALE])

add_ops("Attention", Sizes(32, 512, 2), lambda n: [normal(1, 12, n, 64) for _ in "qkv"], opset=23)
add_ops(
    "Attention/decoding",
    ROWS,
    lambda n: [normal(1, 12, length, 64) for length in (1, n, n)],
    opset=23,
)
add_ops(
    "RotaryEmbedding",
    ROWS,
    lambda n: [normal(1, 12, n, 64), normal(1, n, 32), normal(1, n, 32)],
    opset=23,
)
add_ops(
    "CausalConvWithState",
    ROWS,
    lambda n: [normal(1, 768, n), weights(768, 1, 4)],
    outputs=2,
    opset=27,
)
add_ops(
    "LinearAttention",
    Sizes(1, 40),
    lambda n: [normal(n, 8, 256) for _ in "qkv"],
    outputs=2,
    opset=27,
    q_num_heads=4,
    kv_num_heads=4,
    update_rule="linear",
)
add("RNN", STEPS, lambda n: recurrent("RNN", n, 1, 128))
add("GRU", STEPS, lambda n: recurrent("GRU", n, 1, 128, linear_before_reset=1))
add("LSTM", STEPS, lambda n: recurrent("LSTM", n, 1, 128))
add("LSTM/batch", Sizes(8, 100), lambda n: recurrent("LSTM", n, 16, 128, direction="bidirectional"))
add_ops("DFT", Sizes(2, 500), lambda n: [normal(n, 512, 2)])
add_ops("DFT/long", Sizes(400, 48000), lambda n: [normal(1, n, 2)])
add_ops(
    "STFT", Sizes(16000, 480000), lambda n: [normal(1, n, 1), Constant(160), real(uniform(400))]
)


def body(nodes: list[onnx.NodeProto], inputs: str, outputs: str) -> onnx.GraphProto:
    def declare(names: str) -> list[onnx.ValueInfoProto]:
        scalars = {"step": TensorProto.INT64, "go": TensorProto.BOOL, "again": TensorProto.BOOL}
        return [
            helper.make_tensor_value_info(
                name, scalars.get(name, TensorProto.FLOAT), [] if name in scalars else None
            )
            for name in names.split()
        ]

    return helper.make_graph(nodes, "body", declare(inputs), declare(outputs))


def branch(n: int) -> Case:
    then, other = (body([node(kind, ["x"], [kind])], "", kind) for kind in ("Relu", "Neg"))
    choose = node("If", ["which"], ["y"], then_branch=then, else_branch=other)
    return Case([choose], {"which": np.array(True), "x": rows(n)})


def loop(n: int) -> Case:
    nodes = [node("Identity", ["go"], ["again"]), node("Add", ["sum", "x"], ["next"])]
    repeat = node("Loop", ["count", "", "x"], ["y"], body=body(nodes, "step go sum", "again next"))
    return Case([repeat], {"x": normal(n, 64)}, {"count": 32})


def scan(n: int) -> Case:
    nodes = [node("Add", ["sum", "row"], ["next"]), node("Tanh", ["next"], ["out"])]
    step = body(nodes, "sum row", "next out")
    repeat = node("Scan", ["first", "x"], ["last", "y"], body=step, num_scan_inputs=1)
    return Case([repeat], {"first": normal(768), "x": rows(n)})


add("If", ROWS, branch)
add("Loop", ROWS, loop)
add("Scan", STEPS, scan)
