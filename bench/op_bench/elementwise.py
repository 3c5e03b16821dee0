"""Entries for arithmetic, logic, activations, constants and quantisation of elements."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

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
    node,
    normal,
    real,
    rows,
    uniform,
    weights,
)


def positive(n: int) -> np.ndarray:
    return uniform(n, 768) * 0.9 + 0.05


def whole(n: int, dtype: Any = np.int32) -> np.ndarray:
    return below(100, n, 768, dtype=dtype) + 1


def mask(n: int) -> np.ndarray:
    return uniform(n, 768) < 0.5


add_ops(
    "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Neg Round Sign Sin Sinh Celu Dropout "
    "Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid Softplus Softsign Tanh "
    "ThresholdedRelu",
    ROWS,
    lambda n: [rows(n)],
)
add_ops("Acos Asin Atanh Log Reciprocal Sqrt Tan", ROWS, lambda n: [positive(n)])
add_ops("Acosh", ROWS, lambda n: [positive(n) + 1])
add_ops("Expm1 Log1p", ROWS, lambda n: [positive(n)], opset=29)
add_ops("Swish", ROWS, lambda n: [rows(n)], opset=24)
add_ops("SwiGLU", ROWS, lambda n: [rows(n), rows(n)], opset=28)
add_ops("GeGLU", ROWS, lambda n: [rows(n), rows(n)], opset=29)
add_ops("Clip", ROWS, lambda n: [rows(n), real(0), real(6)])
add_ops("PRelu Mul/per_channel", SIDE, lambda n: [image(n), weights(64, 1, 1)])
add_ops(
    "Add Sub Mul Div Pow Max Min Mean Sum Equal Greater GreaterOrEqual Less LessOrEqual",
    ROWS,
    lambda n: [positive(n), positive(n)],
)
add_ops("Add/outer", ROWS, lambda n: [normal(n, 1), normal(1, 768)])
add_ops("Sub/short_rows", Sizes(1000, 500000), lambda n: [normal(n, 3), normal(n, 1)])
add_ops("Pow/square", ROWS, lambda n: [rows(n), real(2)])
add_ops("Mod/float", ROWS, lambda n: [rows(n), positive(n)], fmod=1)
add_ops("Mod BitwiseAnd BitwiseOr BitwiseXor Mul/int32", ROWS, lambda n: [whole(n), whole(n)])
add_ops("Div/int64 Equal/int64", ROWS, lambda n: [whole(n, np.int64), whole(n, np.int64)])
add_ops("Add/float64", ROWS, lambda n: [rows(n).astype(float), rows(n).astype(float)])
add_ops("BitwiseNot", ROWS, lambda n: [whole(n)])
add_ops("BitShift", ROWS, lambda n: [whole(n, np.uint8), Constant(2, np.uint8)], direction="RIGHT")
add_ops("BitCast", ROWS, lambda n: [whole(n, np.uint8)], opset=26, to=TensorProto.INT8)
add_ops("BitCast/floats", ROWS, lambda n: [rows(n)], opset=26, to=TensorProto.INT32)
add_ops("And Or Xor", ROWS, lambda n: [mask(n), mask(n)])
add_ops("Not", ROWS, lambda n: [mask(n)])
add_ops("Where", ROWS, lambda n: [mask(n), rows(n), rows(n)])
add_ops("Cast", ROWS, lambda n: [whole(n, np.uint8)], to=TensorProto.FLOAT)
add_ops("Cast/to_int64", ROWS, lambda n: [rows(n) * 100], to=TensorProto.INT64)
add_ops("Cast/to_float16", ROWS, lambda n: [rows(n)], to=TensorProto.FLOAT16)
add_ops("CastLike", ROWS, lambda n: [whole(n), real(0)])


def of_length(n: int, kind: str, inputs: list[str], **constants: Any) -> Case:
    """The node may read "shape" or "n", which come from the input's shape."""
    measure = [node("Shape", ["x"], ["shape"]), node("Size", ["x"], ["n"])]
    return Case([*measure, node(kind, inputs, ["y"])], {"x": normal(n)}, constants)


def constant(n: int) -> Case:
    bias = node("Constant", [], ["c"], value=numpy_helper.from_array(normal(768)))
    return Case([bias, node("Add", ["x", "c"], ["y"])], {"x": rows(n)})


def mel_matrix(n: int) -> Case:
    inputs = {"bins": 80, "n": None, "rate": 16000, "low": np.float32(0), "high": np.float32(8000)}
    constants = {name: value for name, value in inputs.items() if value is not None}
    return of_length(n, "MelWeightMatrix", list(inputs), **constants)


LENGTH = Sizes(512, 1000000)
add("Constant", ROWS, constant)
add("ConstantOfShape", LENGTH, lambda n: of_length(n, "ConstantOfShape", ["shape"]))
add("Range", LENGTH, lambda n: of_length(n, "Range", ["start", "n", "step"], start=0, step=1))
add("MelWeightMatrix", Sizes(400, 8000, may_be_dynamic=False), mel_matrix)
for window in ("BlackmanWindow", "HammingWindow", "HannWindow"):
    add(window, Sizes(400, 65536), lambda n, kind=window: of_length(n, kind, ["n"]))
add_ops("EyeLike", Sizes(64, 1280, power=2), lambda n: [normal(n, n)])
add_ops("OneHot", ROWS, lambda n: [below(1000, n), Constant(1000), real([0, 1])])

SCALE = [real(0.05), Constant(128, np.uint8)]


def quantized(*shape: int) -> list[Any]:
    return [below(256, *shape, dtype=np.uint8), *SCALE]


def two_quantized(n: int) -> list[Any]:
    return [*quantized(n, 768), *quantized(n, 768)]


add_ops("QuantizeLinear", ROWS, lambda n: [rows(n), *SCALE])
add_ops("DynamicQuantizeLinear", ROWS, lambda n: [rows(n)], outputs=3)
add_ops("DequantizeLinear", ROWS, lambda n: quantized(n, 768))
add_ops(
    "com.microsoft.QLinearAdd com.microsoft.QLinearMul", ROWS, lambda n: two_quantized(n) + SCALE
)
add_ops(
    "com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSigmoid",
    ROWS,
    lambda n: quantized(n, 768) + SCALE,
)
add_ops("com.microsoft.QLinearWhere", ROWS, lambda n: [mask(n), *two_quantized(n), *SCALE])
add_ops("com.microsoft.QLinearConcat", ROWS, lambda n: SCALE + two_quantized(n), axis=1)
