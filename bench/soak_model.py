"""Writes the small network that the soak and the check for races run.

Usage: soak_model.py MODEL.onnx. Its input x is batch x 3 x height x width, and it has a
convolution, attention and a normalisation, so every kind of kernel takes part.
"""

import sys

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

TEXT = """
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
WEIGHTS = {"kernel": (16, 3, 3, 3), "projection": (16, 16), "scale": (16,)}


def main() -> None:
    model = onnx.parser.parse_model(TEXT)
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        values = random.normal(scale=0.25, size=shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, sys.argv[1])


if __name__ == "__main__":
    main()
