"""Models, with what they compute in NumPy. There are few, since each costs a compilation."""

import contextlib
import os
import signal
import threading

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper


def parse(graph, opsets='"" : 17', **constants):
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]> test {graph}")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model.SerializeToString()


def randn(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


WEIGHTS = randn(8, 4, seed=1)
PROFILES = [{"x": [(1, 8), (4, 8), (64, 8)]}]
LAYER = parse(
    """(float[n, 8] x) => (float[n, 4] y, float[n] total) {
        product = MatMul(x, weights)
        y = Relu(product)
        squares = Mul(x, x)
        total = ReduceSum<keepdims = 0>(squares, axes)
    }""",
    weights=WEIGHTS,
    axes=np.array([1]),
)
WIDE_WEIGHTS = randn(64, 64, seed=1)
WIDE = parse("(float[16, 64] x) => (float[16, 64] y) { y = MatMul(x, w) }", w=WIDE_WEIGHTS)
NONZERO = parse("(float[6] x) => (int64[1, found] y) { y = NonZero(x) }")
SUM_OVER_AXES = parse(
    "(float[2, 3] x, int64[1] axes) => (float[n] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
)
TABLE = randn(3, 3, seed=1)
# The length of an index decides the output's rank.
NEEDS_FIXED_SHAPES = parse(
    "(int64[n, depth] x) => (float[] y) { y = GatherND(table, x) }", table=TABLE
)
LOOKUP = parse("(int64[2] x) => (float[2, 3] y) { y = Gather(table, x) }", table=TABLE)
LOOP = parse(
    """(int64 rounds, float[4] x) => (float[4] y) {
        y = Loop(rounds, yes, x) <body = step (int64 i, bool go, float[4] a) =>
            (bool still, float[4] b) { still = Identity(go) b = Sin(a) }>
    }""",
    yes=True,
)
INVALID_NODE = parse("(float[3] x) => (float[3] y) { y = Softmax<axis = 4>(x) }")
UNKNOWN_OPERATOR = parse(
    "(float[2] x) => (float[2] y) { y = com.example.Mystery(x) }", '"" : 17, "com.example" : 1'
)


def check_layer(outputs, x, tolerance=1e-5):
    x = np.asarray(x, np.float64)
    assert list(outputs) == ["y", "total"]
    for actual, expected in zip(outputs.values(), [np.maximum(x @ WEIGHTS, 0), (x * x).sum(1)]):
        assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def check_wide_in_8_bits(y, x):
    """Rounding normal values to 8 bits costs about 1%, and FP16 would cost under 0.1%."""
    error = np.linalg.norm(y - x @ WIDE_WEIGHTS) / np.linalg.norm(x @ WIDE_WEIGHTS)
    assert 0.002 < error < 0.03


@contextlib.contextmanager
def interrupted():
    """The body must be ended by a Ctrl-C. A shell may have told a background job to ignore that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
