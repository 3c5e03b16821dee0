"""The models behind engines/. Each function gives a model, its inputs, and the right outputs."""

import numpy as np
from cpu_support import Cases
from harness import parse, randint, randn, reference
from int8_support import residual_network, transformer_block
from onnx import TensorProto
from test_plugins import median_model, moving_median


def with_reference(model, **inputs):
    return model, inputs, reference(model, inputs)


def control_flow():
    """A dynamic axis, a loop that ends itself, and a size that depends on the data."""
    model = parse(
        """(float[n,6] x, int64 rounds) => (y, places) {
            y = Loop(rounds, yes, x) <body = step (int64 i, bool goes, float[n,6] old)
                                      => (bool again, float[n,6] new) {
                again = Identity(goes)
                mixed = MatMul(old, w)
                new = Tanh(mixed)
            }>
            positive = Greater(x, zero)
            places = NonZero(positive)
        }""",
        w=randn(6, 6),
        yes=True,
        zero=0.0,
    )
    return with_reference(model, x=randn(5, 6), rounds=np.array(3))


def convolutions():
    return with_reference(residual_network(), x=randn(2, 8, 12, 12))


def attention():
    return with_reference(transformer_block(), x=randn(2, 9, 32))


def lookup(rows=600, width=32, hidden=128, draw=randn):
    """In the least memory, its weights and its table's rows are fetched from the file."""
    model = parse(
        """(int64[n] x) => (y) {
            rows = Gather(table, x)
            hidden = MatMul(rows, w1)
            y = MatMul(hidden, w2)
        }""",
        table=draw(rows, width),
        w1=draw(width, hidden) * np.float32(width**-0.5),
        w2=draw(hidden, width) * np.float32(hidden**-0.5),
    )
    return with_reference(model, x=randint(0, rows, 3))


def large_lookup():
    """A GPU streams only what outweighs its staging buffers. The weights repeat, to compress."""
    return lookup(2000, 256, 512, lambda *shape: np.resize(randn(251), shape))


def tall_picture():
    """In the least memory, it runs in bands."""
    model = parse(
        """(float[1,1,256,32] x) => (y) {
            wide = Conv<pads=[1,1,1,1]>(x, w1)
            active = Relu(wide)
            spread = Conv<pads=[1,1,1,1], group=16>(active, w2)
            y = Conv<strides=[4,4]>(spread, w3)
        }""",
        w1=randn(16, 1, 3, 3),
        w2=randn(16, 1, 3, 3),
        w3=randn(1, 16, 3, 3),
    )
    return with_reference(model, x=randint(0, 4, 1, 1, 256, 32).astype(np.float32))


def every_operation():
    """Every member of Operation that a CPU launch can hold, each in an output of its own."""
    cases = Cases(opset=18)
    x, other = cases.given(randn(2, 12)), cases.given(randn(2, 12))
    small = cases.given(np.linspace(0.05, 0.95, 24, dtype=np.float32).reshape(2, 12))

    def apply(operators, *operands):
        for operator in operators.split():
            cases.output(cases.op(operator, *operands))

    apply("Neg Abs Floor Ceil Round Exp Elu Softplus Sigmoid Tanh Erf Sin Cos Atan", x)
    apply("Sqrt Log Tan Asin Acos Sinh Cosh Asinh Atanh", small)
    apply("Acosh", cases.op("Exp", small))
    apply("Add Sub Mul Div Min Max Pow", small, other)
    cases.output(cases.op("Mod", x, small, fmod=1))
    apply("ReduceSum ReduceProd ReduceMin ReduceMax", x, cases.constant(np.array([1])))
    cases.output(cases.op("LayerNormalization", x, cases.constant(randn(12))))
    cases.output(cases.op("Sqrt", cases.op("Cast", small, to=TensorProto.DOUBLE)))
    cases.output(cases.op("Cast", x, to=TensorProto.INT32))
    cases.output(cases.op("ArgMax", x, axis=1))

    whole, divisor = cases.given(np.arange(-6, 6)), cases.given(np.tile([-3, 2, 4], 4))
    apply("Div Mod BitwiseAnd BitwiseOr BitwiseXor Less LessOrEqual Equal", whole, divisor)
    cases.output(cases.op("Where", cases.op("LessOrEqual", x, other), x, small))
    bits, places = (cases.given(randint(0, most, 12, dtype=np.uint64)) for most in (1000, 6))
    for direction in ("LEFT", "RIGHT"):
        cases.output(cases.op("BitShift", bits, places, direction=direction))
    return with_reference(cases.model(), **cases.inputs)


def every_weight_layout():
    """Panels, rows, depthwise and a formula; an INT8 engine has the quads."""
    model = parse(
        """(float[1,16,6,6] x) => (y, z) {
            wide = Conv<pads=[1,1,1,1]>(x, w1, b1)
            spread = Conv<pads=[1,1,1,1], group=16>(wide, w2)
            y = Conv(spread, w3)
            z = MatMul(x, x)
        }""",
        w1=randn(16, 16, 3, 3),
        b1=randn(16),
        w2=randn(16, 1, 3, 3),
        w3=randn(1, 16, 1, 1),
    )
    return with_reference(model, x=randn(1, 16, 6, 6))


def one_convolution():
    """Few kernels, since a CUDA engine is mostly their code."""
    model = parse(
        """(float[n,16,6,6] x) => (y) {
            sums = Conv<pads=[1,1,1,1]>(x, w, b)
            y = Relu(sums)
        }""",
        w=randn(32, 16, 3, 3, scale=0.1),
        b=randn(32) + 2,
    )
    return with_reference(model, x=randn(2, 16, 6, 6))


def plugin():
    x = randn(3, 20)
    return median_model(), {"x": x}, {"y": moving_median(x, 5)}


def pixels():
    model = parse("(float[1,3,4,6] x) => (y) { y = Sqrt(x) }")
    x = randint(0, 256, 1, 4, 6, 3, dtype=np.uint8)
    return model, {"x": x}, {"y": np.sqrt(x.transpose(0, 3, 1, 2) / np.float32(255))}
