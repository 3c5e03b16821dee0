"""Writes a small network for the soak and the check for races.

Usage: soak_model.py attention|stream MODEL.onnx
"""

import sys

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

# A convolution, attention and a normalisation, so that every kind of kernel takes part.
ATTENTION = """
<ir_version: 8, opset_import: ["": 17]>
soak (float[batch, 3, height, width] x) => (float[batch, tokens, 16] y) {
    patches = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, kernel)
    active = Relu(patches)
    shape = Constant<value_ints = [0, 16, -1]>()
    keys = Reshape(active, shape)
    values = Transpose<perm = [0, 2, 1]>(keys)
    queries = MatMul(values, projection)
    scores = MatMul(queries, keys)
    weights = Softmax(scores)
    mixed = MatMul(weights, values)
    y = LayerNormalization(mixed, scale)
}
"""
# A state that is appended to and one that is replaced. The size of `kept` comes from data, and so
# does that of `wide`, which has no bound.
STREAM = """
<ir_version: 8, opset_import: ["": 17]>
soak (float[rows, 16] x, float[length, 16] past, float[1, 16] h)
    => (float[some, 16] kept, float[many] wide, float[total, 16] present, float[1, 16] h_next) {
    projected = MatMul(x, projection)
    present = Concat<axis = 0>(past, projected)
    mean = ReduceMean<axes = [0]>(present)
    sum = Add(h, mean)
    h_next = Tanh(sum)
    shifted = Add(projected, h_next)
    levels = ReduceMean<axes = [1], keepdims = 0>(shifted)
    zero = Constant<value_float = 0.0>()
    is_kept = Greater(levels, zero)
    kept = Compress<axis = 0>(shifted, is_kept)
    energy = ReduceSumSquare<keepdims = 0>(kept)
    step = Constant<value_float = 0.01>()
    ramp = Range(zero, energy, step)
    wide = Sin(ramp)
}
"""
MODELS: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "attention": (ATTENTION, {"kernel": (16, 3, 3, 3), "projection": (16, 16), "scale": (16,)}),
    "stream": (STREAM, {"projection": (16, 16)}),
}


def main() -> None:
    text, weights = MODELS[sys.argv[1]]
    model = onnx.parser.parse_model(text)
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        values = random.normal(scale=0.25, size=shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, sys.argv[2])


if __name__ == "__main__":
    main()
