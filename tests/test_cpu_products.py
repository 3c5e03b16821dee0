"""The CPU's convolutions and matrix products, at sizes around their vectors, tiles and chunks."""

import itertools

import numpy as np
import pytest
from cpu_support import Cases
from harness import parse, randn

SAME = {"pads": [1, 1, 1, 1]}


def test_every_tile_shape(cpu):
    cases = Cases()
    for rows, columns in itertools.product([1, 2, 3, 5, 6, 7, 8, 9, 13], [5, 16, 17, 33, 64, 65]):
        cases.output(cases.op("MatMul", cases.input(rows, 7), cases.constant(randn(7, columns))))
    cases.check(cpu)


def test_runs_of_full_tiles(cpu):
    cases = Cases()
    for rows, columns in itertools.product([48, 61], [3, 8, 13, 16, 40, 48, 64, 130]):
        product = cases.op("MatMul", cases.input(rows, 5), cases.constant(randn(5, columns)))
        cases.output(cases.op("Relu", cases.op("Add", product, cases.input(rows, columns))))
    cases.check(cpu)


def test_matmuls_of_several_tiles_and_chunks(cpu):
    cases = Cases()
    for rows, depth, columns in [(257, 20, 70), (9, 257, 130), (1, 1100, 47), (50, 300, 270)]:
        weights = cases.constant(randn(depth, columns))
        cases.output(cases.op("MatMul", cases.input(rows, depth), weights))
    cases.check(cpu)


def test_few_outputs_use_dot_products(cpu):
    cases = Cases()
    for depth, columns in itertools.product([16, 17, 31, 300], [1, 2, 3, 4]):
        weights = cases.constant(randn(depth, columns))
        cases.output(cases.op("MatMul", cases.input(13, depth), weights))
    cases.output(cases.conv(cases.image(1, 20, 12, 15), 20, 3, 9, 9, pads=[4] * 4))
    cases.output_image(cases.conv(cases.image(2, 36, 6, 7), 36, 4, 3, 3, group=2, **SAME))
    cases.check(cpu)


def test_matmuls_of_two_activations(cpu):
    cases = Cases()
    for rows, depth, columns in [(1, 1, 1), (7, 129, 17), (20, 16, 67), (5, 3, 1)]:
        cases.output(cases.op("MatMul", cases.input(rows, depth), cases.input(depth, columns)))
    cases.output(cases.op("MatMul", cases.input(2, 1, 5, 9), cases.input(3, 9, 18)))
    cases.output(cases.op("MatMul", cases.input(4, 1, 9), cases.constant(randn(4, 9, 18))))
    cases.output(cases.op("MatMul", cases.constant(randn(6, 9)), cases.input(3, 9, 18)))
    cases.output(cases.op("Gemm", cases.input(19, 18), cases.input(21, 19), transA=1, transB=1))

    queries = cases.op("Transpose", cases.input(2, 19, 3, 20), perm=[0, 2, 1, 3])
    keys = cases.op("Transpose", cases.input(2, 35, 3, 20), perm=[0, 2, 3, 1])
    cases.output(cases.op("MatMul", queries, keys))
    cases.check(cpu)


def test_an_empty_sum_is_zero(cpu):
    model = parse("(float[3,k] a, float[k,5] b) => (y) { p = MatMul(a, b) y = Add(p, c) }", c=2.0)
    engine = cpu.build(model, "--profile", "a=3x0:3x4:3x4,b=0x5:4x5:4x5")
    actual = cpu.run(engine, {"a": randn(3, 0), "b": randn(0, 5)})
    np.testing.assert_array_equal(actual["y"], np.full((3, 5), 2, np.float32))


CONVOLUTIONS = [
    # inputs, outputs, size, taps, attributes
    (3, 17, (23, 30), (7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    (1, 16, (19, 300), (3, 3), SAME),
    (70, 20, (9, 9), (3, 3), {"strides": [2, 2], **SAME}),
    (140, 33, (6, 7), (1, 1), {"strides": [2, 2]}),
    (5, 6, (4, 4), (1, 1), {"pads": [2, 0, 1, 3]}),
    (6, 8, (45, 50), (3, 3), {"dilations": [20, 36], "pads": [20, 36, 20, 36]}),
    (130, 20, (21, 40), (3, 3), {"dilations": [12, 30], "pads": [12, 30, 12, 30]}),
    (20, 3, (3, 4), (2, 2), {"pads": [40, 0, 0, 300]}),
    (3, 20, (38, 70), (19, 35), {"strides": [19, 35]}),
    (2, 5, (700,), (100,), {"pads": [50, 7]}),
    (1, 40, (900,), (257,), {"strides": [128], "pads": [64, 64]}),
    (3, 17, (2, 800), (1, 70), {"dilations": [1, 5], "pads": [0, 30, 0, 0]}),
    (4, 18, (5, 6, 7), (3, 2, 3), {"pads": [1, 0, 1, 2, 1, 0], "strides": [2, 1, 1]}),
    (12, 51, (7, 8), (2, 3), {"group": 3}),
    (2, 34, (7, 8), (3, 3), {"group": 2}),
]

DEPTHWISE = [
    (3, 3, (9, 9), (3, 3), SAME),
    (16, 16, (40, 41), (3, 3), SAME),
    (17, 17, (9, 11), (3, 3), {"strides": [2, 2], **SAME}),
    (33, 33, (21, 30), (3, 3), {"strides": [2, 2]}),
    (72, 72, (15, 14), (5, 5), {"dilations": [2, 2], "pads": [4, 4, 4, 4]}),
    (24, 24, (13, 19), (3, 3), {"dilations": [3, 3], "pads": [3, 3, 3, 3]}),
    (5, 5, (2, 3), (3, 3), {"dilations": [2, 4], "pads": [5, 4, 2, 7]}),
    (1100, 1100, (3, 35), (3, 3), SAME),
    (6, 18, (7, 8), (3, 2), {}),
    (20, 20, (90,), (51,), {"pads": [25, 25]}),
    (19, 19, (9, 31), (7, 7), {"pads": [3] * 4}),
    (32, 32, (12, 33), (5, 5), {"strides": [2, 2], "pads": [1, 1, 2, 2]}),
    (16, 16, (5, 47), (2, 13), {"strides": [1, 2], "pads": [0, 9, 1, 0]}),
    (18, 18, (8, 50), (3, 4), {"strides": [3, 3], "pads": [4, 4, 0, 0]}),
    (16, 16, (6, 45), (1, 3), {"strides": [1, 2], "dilations": [1, 2]}),
    (9, 9, (4, 5, 6), (3, 3, 3), {"pads": [1] * 6}),
]

WINOGRAD = [
    (16, 16, (16, 16), (3, 3), SAME),
    (17, 33, (13, 18), (3, 3), SAME),
    (8, 20, (7, 110), (3, 3), {}),
    (24, 47, (27, 11), (3, 3), {"pads": [2, 0, 0, 3]}),
    (300, 40, (8, 12), (3, 3), SAME),
    (48, 40, (16, 31), (3, 3), {"dilations": [2, 2], "pads": [2, 2, 2, 2]}),
    (70, 33, (25, 49), (3, 3), {"dilations": [3, 4], "pads": [1, 5, 3, 0]}),
    (7, 40, (13, 70), (9, 9), {"pads": [4] * 4}),
    (48, 33, (7, 200), (5, 5), {"pads": [2, 2, 6, 1]}),
    (21, 64, (9, 67), (3, 3), {"strides": [2, 1], **SAME}),
    (37, 48, (8, 90), (4, 11), {}),
    (64, 64, (17, 17), (3, 3), {"dilations": [2, 1], "pads": [2, 1, 2, 1]}),
]


def add_convolutions(cases, table, depthwise=False):
    """Each runs between channels-last tensors, and between the model's own input and output."""
    for inputs, outputs, size, taps, attributes in table:
        attributes = {**attributes, "group": inputs} if depthwise else attributes
        inner = cases.conv(cases.image(2, inputs, *size), inputs, outputs, *taps, **attributes)
        cases.output_image(inner, rank=len(size) + 2)
        cases.output(
            cases.conv(cases.input(1, inputs, *size), inputs, outputs, *taps, **attributes)
        )


@pytest.mark.parametrize("table", [CONVOLUTIONS, DEPTHWISE, WINOGRAD], ids=["direct", "dw", "3x3"])
def test_convolutions(cpu, table):
    cases = Cases()
    add_convolutions(cases, table, depthwise=table is DEPTHWISE)
    cases.check(cpu)


def test_float16_weights_give_float32_arithmetic(cpu):
    cases = Cases()
    add_convolutions(cases, [CONVOLUTIONS[0], WINOGRAD[1], (20, 3, (5, 9), (2, 2), {})])
    add_convolutions(cases, DEPTHWISE[2:5], depthwise=True)
    cases.output(cases.op("MatMul", cases.input(7, 40), cases.constant(randn(40, 70))))
    # Weights that float16 holds exactly leave nothing to round.
    for name, value in cases.constants.items():
        cases.constants[name] = value.astype(np.float16).astype(np.float32)
    cases.check(cpu, "--precision", "fp16")

    def weight_bytes(precision):
        engine = cpu.build(cases.model(), "--precision", precision)
        return cpu.inspect(engine)["memory"]["weights"]

    assert weight_bytes("fp16") < 0.6 * weight_bytes("fp32")


def test_weights_may_be_inputs(cpu):
    cases = Cases()
    for outputs, depth, group in [(20, 16, 1), (2, 16, 1), (16, 1, 16)]:
        weights = cases.input(outputs, depth, 3, 3)
        cases.output(cases.op("Conv", cases.input(1, 16, 12, 12), weights, group=group, **SAME))
    cases.check(cpu)


def add_views(cases, channels):
    """Each view is 1 x channels x 12 x 14."""
    pads = cases.constant([0, 0, 2, 1, 0, 0, 1, 3])
    scales = cases.constant([1.0, 1.0, 2.0, 2.0])
    bounds = [cases.constant([value]) for value in (3, 3 + channels, 1)]
    upsampled = cases.op("Resize", cases.image(1, 7, 6, 7), "", scales, mode="nearest")
    parts = [cases.image(1, channels - 10, 12, 14), upsampled, cases.input(1, 3, 12, 14)]
    return [
        cases.op("Pad", cases.image(1, channels, 9, 10), pads, mode="reflect"),
        cases.op("Pad", cases.input(1, channels, 9, 10), pads, mode="edge"),
        cases.op("Pad", cases.image(1, channels, 9, 10), pads, cases.constant(1.5)),
        cases.op("Resize", cases.image(1, channels, 6, 7), "", scales, mode="nearest"),
        cases.op("Slice", cases.image(1, channels + 5, 12, 14), *bounds),
        cases.op("Concat", *parts, axis=1),
        cases.op("Concat", *[cases.image(1, channels, rows, 14) for rows in (5, 7)], axis=2),
    ]


@pytest.mark.parametrize(
    ("taps", "attributes"), [(1, {}), (2, {"strides": [2, 1]}), (3, SAME), (3, {"group": 20})]
)
def test_convolutions_read_views_in_place(cpu, taps, attributes):
    cases = Cases()
    for view in add_views(cases, 20):
        cases.output(cases.conv(view, 20, 20, taps, taps, **attributes))
    cases.check(cpu)
    assert len(cpu.kernels(cases.model())) == len(cases.outputs)


def test_winograd_reads_each_piece_of_a_concatenation(cpu):
    cases = Cases()
    for widths in [(16, 32), (24, 40, 8), (5, 43)]:
        joined = cases.op("Concat", *[cases.image(1, width, 17, 22) for width in widths], axis=1)
        cases.output_image(cases.conv(joined, sum(widths), 32, 3, 3, **SAME))
    cases.check(cpu)


def test_scattered_channels_are_copied_first(cpu):
    cases = Cases()
    shuffled = cases.op(
        "Gather", cases.input(1, 6, 5, 5), cases.constant([3, 0, 4, 1, 5, 2]), axis=1
    )
    cases.output(cases.conv(shuffled, 6, 6, 1, 1))
    cases.check(cpu)
    assert cpu.kernels(cases.model()) == ["map", "conv 1x1 + bias"]


@pytest.mark.parametrize(
    ("taps", "attributes"),
    [(1, {}), (3, SAME), (3, {"group": 21, **SAME}), (9, {"group": 21, "pads": [4] * 4})],
)
def test_epilogues(cpu, taps, attributes):
    cases = Cases()

    def conv():
        return cases.conv(cases.image(1, 21, 12, 17), 21, 21, taps, taps, **attributes)

    cases.output_image(cases.op("Clip", conv(), cases.constant(-0.5), cases.constant(0.5)))
    cases.output_image(cases.op("Relu", cases.op("Add", conv(), cases.image(1, 21, 12, 17))))
    cases.output(cases.op("Relu", cases.op("Add", conv(), cases.image(1, 21, 12, 17))))
    cases.output_image(cases.op("Add", cases.op("Relu", conv()), cases.input(1, 21, 12, 17)))
    cases.output_image(cases.op("PRelu", conv(), cases.constant(randn(21, 1, 1))))
    sums = conv()
    cases.output_image(cases.op("Mul", sums, cases.op("Sigmoid", sums)))
    cases.output_image(cases.op("Greater", conv(), cases.constant(1000.0)))
    cases.check(cpu)


def test_bias_residual_and_clamp_are_built_in(cpu):
    model = parse(
        """(float[9,20] x, float[9,30] skip) => (y) {
            p = MatMul(x, w)  q = Add(p, b)  r = Add(skip, q)  y = Relu(r)
        }""",
        w=randn(20, 30),
        b=randn(30),
    )
    assert cpu.kernels(model) == ["matmul + bias + residual + clamp"]


def test_factors_for_each_channel_stay_in_registers(cpu):
    text = """(float[1,8,5,5] x) => (y) {
        a = Conv(x, w, b)
        n = BatchNormalization(a, scale, b, mean, variance)
        d = Div(n, divisor)
        y = Relu(d)
    }"""
    constants = {"w": randn(8, 8, 1, 1), "b": randn(8), "scale": randn(8), "mean": randn(8)}
    constants["variance"] = 1 + randn(8) ** 2
    model = parse(text, divisor=2 + randn(8, 1, 1) ** 2, **constants)
    assert cpu.kernels(model) == ["conv 1x1 + scale + bias + clamp"]
    cpu.check(model)
    cpu.check(parse(text, divisor=0.0, **constants))


def test_large_attention_runs_in_bands_at_any_length(cpu):
    model = parse(
        """(float[2,n,8] q, float[2,8,n] k, float[2,n,8] v) => (y) {
            scores = MatMul(q, k)
            weights = Softmax(scores)
            y = MatMul(weights, v)
        }"""
    )
    profile = "q=2x1x8:2x1100x8:2x2000x8,k=2x8x1:2x8x1100:2x8x2000,v=2x1x8:2x1100x8:2x2000x8"
    engine = cpu.build(model, "--profile", profile)
    assert cpu.inspect(engine, "--threads=1")["memory"]["activations"] < 4 * 2 * 2000 * 2000 / 4
    for n in (1, 193, 1100):
        inputs = {"q": randn(2, n, 8), "k": randn(2, 8, n), "v": randn(2, n, 8)}
        cpu.check(model, inputs, engine=engine)


def test_a_built_in_clamp_passes_nan_on(cpu):
    cases = Cases()
    x = randn(4, 16)
    x[2, 3] = np.nan
    for columns in (2, 20):
        product = cases.op("MatMul", cases.given(x), cases.constant(randn(16, columns)))
        cases.output(cases.op("Relu", product))
    for outputs in cases.run(cpu).values():
        for y in outputs.values():
            np.testing.assert_array_equal(np.isnan(y).all(axis=1), [False, False, True, False])
