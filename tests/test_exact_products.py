"""No speed trick of a convolution or a matmul shows in the values."""

import itertools

import numpy as np
import pytest
from cpu_support import Cases
from cuda_support import GpuCases, count, pose_as
from harness import REAL_GPU, assert_close, parse, randint, randn, reference, single

SAME = {"pads": [1, 1, 1, 1]}


def assert_all(results, expected, **tolerances):
    for variant, actual in results.items():
        for name, value in expected.items():
            np.testing.assert_allclose(
                actual[name], value, err_msg=f"{name} with {variant}", **tolerances
            )


def uses_winograd(cpu, model):
    """Only that method takes this much scratch."""
    engine = cpu.build(model)
    one, two = (cpu.inspect(engine, "--threads", n)["memory"]["activations"] for n in (1, 2))
    return two - one > 150 * 1024


# ---- Winograd's method ----


@pytest.mark.parametrize("options", [(), ("--precision", "fp16"), ("--weights", "int8")])
def test_an_outlier_spoils_only_the_outputs_that_read_it(cpu, options):
    cases = Cases()
    # A sum with 8-bit weights is scaled last, so it needs room.
    outliers = [np.inf, np.nan, -9999, 1e30, -3e32 if "int8" in options else -3.4e38]
    layers = [(32, 40, 1), (300, 16, 1), (16, 16, 2)]
    for outlier, (inputs, outputs, dilation) in itertools.product(outliers, layers):
        x = randn(1, 22, 27, inputs)
        x[0, [0, 7, 12, 21], [26, 8, 17, 3], 5] = outlier
        x[0, 14:19, 1:9] = outlier
        # Every precision holds these weights exactly, and no sum of them overflows.
        weights = randint(-127, 128, outputs, inputs, 3, 3).astype(np.float32)
        weights[weights == 0] = 127
        weights[:, 0, 0, 0] = 127
        image = cases.op("Transpose", cases.given(x), perm=[0, 3, 1, 2])
        attributes = {"pads": [dilation] * 4, "dilations": [dilation] * 2}
        constants = cases.constant(weights / 2**20), cases.constant(randn(outputs, scale=1e-3))
        y = cases.op("Conv", image, *constants, **attributes)
        residual = cases.given(randn(1, 22, 27, outputs, scale=1e-3))
        cases.output_image(cases.op("Add", y, cases.op("Transpose", residual, perm=[0, 3, 1, 2])))
    assert uses_winograd(cpu, cases.model())
    expected = reference(cases.model(), cases.inputs)
    for variant, actual in cases.run(cpu, *options).items():
        for name, value in expected.items():
            is_clean = np.broadcast_to((np.abs(value) < 0.03).all(-1, keepdims=True), value.shape)
            assert is_clean.mean() > 0.5
            label = f"{name} with {variant}"
            assert_close(actual[name][is_clean], value[is_clean], 5e-5, label)
            assert_close(actual[name], value, 1e-4, label)


# inputs, outputs, taps, dilation, length
LINES = [
    (32, 32, 2, 1, 203),
    (40, 24, 3, 2, 397),
    (16, 48, 4, 1, 70),
    (100, 70, 5, 6, 230),
    (64, 32, 6, 1, 130),
    (48, 16, 7, 12, 401),
    (32, 40, 9, 3, 199),
    (300, 130, 11, 5, 101),
    (20, 16, 33, 1, 150),
]


@pytest.mark.parametrize("options", [(), ("--precision", "fp16"), ("--weights", "int8")])
def test_convolutions_along_one_axis(cpu, options):
    cases = Cases()
    outliers = itertools.cycle([np.inf, 1e30, np.nan, 0])
    for number, (inputs, outputs, taps, dilation, length) in enumerate(LINES):
        x = randn(1 + number % 2, length, inputs)
        x[0, length // 2, 3] = next(outliers)
        x[0, 5:60] *= number % 3 > 0
        weights = randint(1, 128, outputs, inputs, taps) * np.sign(randn(outputs, inputs, taps))
        weights[:, 0, 0] = 127
        sound = cases.op("Transpose", cases.given(x), perm=[0, 2, 1])
        if number % 3 == 1:
            sound = cases.op("LeakyRelu", sound)
        reach = (taps - 1) * dilation
        filters = cases.constant((weights / 2**20).astype(np.float32))
        y = cases.op("Conv", sound, filters, pads=[reach - 1, 1], dilations=[dilation])
        if number % 2:
            cases.output(cases.op("Mul", y, cases.input(1, 1, length)))
        else:
            cases.output_image(y, rank=3)
    assert uses_winograd(cpu, cases.model())
    expected = reference(cases.model(), cases.inputs)
    for variant, actual in cases.run(cpu, *options).items():
        for name, value in expected.items():
            is_clean = np.abs(value) < 1
            label = f"{name} with {variant}"
            assert_close(actual[name][is_clean], value[is_clean], 2e-5, label)
            assert_close(actual[name], value, 1e-4, label)
            np.testing.assert_array_equal(actual[name] == 0, value == 0, label)


def test_sums_of_zeros_are_zero(cpu):
    cases = Cases()
    mask = np.zeros((1, 16, 24, 25), np.float32)
    mask[..., 5:11, 7:14] = mask[..., 18, 21] = 1
    for scale in (1, 1e-30):
        weights = cases.constant(np.abs(randn(20, 16, 3, 3)))
        cases.output(cases.op("Conv", cases.given(scale * mask), weights, **SAME))

    # One filter reads only the mask, and only with some of its taps.
    weights = randn(32, 32, 3, 3)
    weights[9, :16] = weights[9, :, ::2, ::2] = 0
    both = cases.given(np.concatenate([randn(*mask.shape), mask], axis=1))
    cases.output(cases.op("Conv", both, cases.constant(weights), **SAME))

    assert uses_winograd(cpu, cases.model())
    expected = reference(cases.model(), cases.inputs)
    for actual in cases.run(cpu).values():
        for name, value in expected.items():
            np.testing.assert_array_equal(actual[name] == 0, value == 0)
            assert_close(actual[name], value, 1e-4)


def test_whole_weights_give_exact_counts(cpu):
    cases = Cases()
    x = cases.given(randint(0, 256, 1, 16, 24, 24).astype(np.float32))
    ones = cases.op("Conv", x, cases.constant(np.ones((16, 16, 3, 3), np.float32)), **SAME)
    cases.output(cases.op("Div", ones, cases.constant(9.0)))
    sixteenths = cases.constant(randint(-8, 9, 16, 16, 3, 3).astype(np.float32) / 16)
    twice = cases.op(
        "Conv",
        cases.op("Conv", x, sixteenths, **SAME),
        cases.constant(np.ones((16, 16, 3, 3), np.float32)),
    )
    cases.output(twice)
    given = cases.given(randint(0, 3, 16, 16, 3, 3).astype(np.float32))
    cases.output(cases.op("Cast", cases.op("Relu", cases.op("Conv", x, given, **SAME)), to=6))
    assert_all(cases.run(cpu), reference(cases.model(), cases.inputs), rtol=0)


def test_a_flat_image_ties_everywhere(cpu):
    model = parse(
        """(float[1,16,26,26] x) => (y) {
            c = Conv(x, w)
            peaks = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c)
            y = Equal(c, peaks)
        }""",
        w=randn(16, 16, 3, 3),
    )
    assert cpu.run(model, {"x": np.full((1, 16, 26, 26), 0.7, np.float32)})["y"].all()


def test_a_trained_network_keeps_winograd_before_its_decisions(cpu):
    model = parse(
        """(float[1,16,26,26] x) => (y) {
            a = Conv(x, first)
            c = Conv(a, second)
            y = ArgMax<axis=1>(c)
        }""",
        first=randn(32, 16, 1, 1),
        second=randn(16, 32, 3, 3),
    )
    assert uses_winograd(cpu, model)


# ---- Zeros that only fill a kernel up ----


def with_infinity(cases, *shape):
    x = randn(*shape, dtype=np.float16).astype(np.float32)
    x[(0, shape[1] - 1, *(size // 2 for size in shape[2:]))] = np.inf
    return cases.given(x)


def nonzero(*shape):
    weights = randn(*shape, scale=0.1)
    return weights + np.copysign(np.float32(0.01), weights)


TRANSPOSED = [
    # inputs, outputs of a group, size, taps, attributes
    (8, 8, (5, 6), (3, 3), {"strides": [2, 2], "output_padding": [1, 1], **SAME}),
    (2, 3, (7,), (2,), {"strides": [5]}),
    (4, 1, (5, 4), (5, 1), {"strides": [3, 2], "pads": [4, 0, 1, 0], "group": 4}),
    (4, 3, (5, 4), (3, 4), {"strides": [2, 4], "dilations": [3, 2], "group": 2}),
    (2, 2, (3, 4, 3), (3, 3, 3), {"strides": [2, 2, 2]}),
    (2, 2, (4, 5), (4, 5), {"strides": [3, 5], "dilations": [2, 3], "pads": [7, 2, 0, 9]}),
    (3, 2, (1, 1), (3, 3), {"strides": [2, 2], **SAME}),
]


def test_an_infinity_in_a_transposed_convolution(device):
    cases = Cases()
    for inputs, outputs, size, taps, attributes in TRANSPOSED[
        : 2 if device.name == "cuda" else None
    ]:
        weights = cases.constant(nonzero(inputs, outputs, *taps))
        bias = cases.constant(randn(outputs * attributes.get("group", 1)))
        x = with_infinity(cases, 2, inputs, *size)
        cases.output(cases.op("ConvTranspose", x, weights, bias, **attributes))
    device.check(cases.model(), cases.inputs)


PADDED = [
    # inputs, outputs, taps, attributes
    (3, 8, (3, 3), SAME),
    (3, 8, (5, 5), {"strides": [2, 2]}),
    (8, 16, (3, 3), SAME),
    (3, 8, (6, 6), {}),
    (1, 8, (3, 1), {}),
    (20, 9, (3, 3), {"strides": [2, 2]}),
    (20, 3, (1, 1), {}),
    (10, 10, (3, 3), {"group": 10, **SAME}),
    (12, 18, (2, 2), {"group": 2}),
]


def padded_convolutions(cases, layers):
    for inputs, outputs, taps, attributes in layers:
        weights = cases.constant(nonzero(outputs, inputs // attributes.get("group", 1), *taps))
        x = with_infinity(cases, 1, inputs, 18, 20)
        cases.output(cases.op("Conv", x, weights, **attributes))
    return cases


def test_an_infinity_beside_padded_channels(cpu):
    padded_convolutions(Cases(), PADDED).check(cpu)


@pytest.mark.parametrize("architecture", [87, 53])
def test_an_infinity_beside_padded_taps(cuda, architecture):
    pose_as(cuda, architecture)
    cases = padded_convolutions(GpuCases(), PADDED)
    kernels = cases.check(cuda)
    assert architecture < 75 or REAL_GPU or count(kernels, "patch") >= 4


def test_interpolation_reads_no_pixel_of_weight_zero(device):
    x = randn(1, 1, 5, 5)
    x[0, 0, 2, 2], x[0, 0, 4, 0] = np.inf, np.nan
    cases = Cases(opset=20)
    image, sizes = cases.given(x), cases.constant([1, 1, 9, 9])
    for mode in ("linear", "cubic"):
        corners = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        cases.output(cases.op("Resize", image, "", "", sizes, **corners))
    steps = np.linspace(-1, 1, 9, dtype=np.float32)
    grid = cases.given(np.stack(np.meshgrid(steps, steps), axis=-1)[None])
    cases.output(cases.op("GridSample", image, grid, align_corners=1))
    for y in device.run(cases.model(), cases.inputs).values():
        np.testing.assert_array_equal(y[..., ::2, ::2], x)


# ---- Scales ----


def test_a_scale_stays_on_its_side_of_a_matmul(device):
    cases = Cases()
    for size, scale, weight in [(1e30, 1e-20, 1e10), (1e-30, 1e20, 1e-20), (1e38, 0.125, 1)]:
        x = cases.given(np.full((2, 16), size, np.float32))
        scaled = cases.op("Mul", x, cases.constant(scale))
        weights = cases.given(np.full((16, 4), weight, np.float32))
        cases.output(cases.op("MatMul", scaled, weights))
    queries = cases.op("Mul", cases.given(randn(5, 16, scale=1e30)), cases.constant(1e-40))
    cases.output(
        cases.op("Softmax", cases.op("MatMul", queries, cases.given(randn(16, 5, scale=1e9))))
    )
    outputs = device.check(cases.model(), cases.inputs)
    assert all(np.isfinite(y).all() and y.all() for y in outputs.values())


def test_an_extreme_scale_comes_before_attention(cpu):
    q, k, v = randn(3, 1, 2, 5, 8)
    large = {"q": 1e20 * q, "k": 1e20 * k, "v": v}
    expected = reference(single("Attention", large, opset=23, scale=1.0), {"q": q, "k": k, "v": v})
    model = single("Attention", large, opset=23, scale=1e-40)
    cpu.check(model, large, expected=expected, tolerance=1e-4)


def test_factors_after_a_convolution_neither_overflow_nor_vanish(cpu):
    cases = Cases()
    for size, weight, factors in [
        (1e30, 1e-30, [1e-20]),
        (1e-30, 1e20, [1e20]),
        (1e30, 1e5, [1e-30, 1e-30]),
        (1e-30, 1e-5, [1e30, 1e30]),
    ]:
        weights = cases.constant(randn(8, 8, 1, 1, scale=weight))
        y = cases.op("Conv", cases.given(randn(1, 8, 3, 3, scale=size)), weights)
        for factor in factors:
            y = cases.op("Mul", y, cases.constant(np.full((8, 1, 1), factor, np.float32)))
        cases.output(y)
    cases.check(cpu)


def test_the_greatest_of_integers_is_no_attention(cuda):
    model = parse(
        """(float[2,8,16] q, float[2,16,8] k) => (y) {
            scores = MatMul(q, k)
            bytes = QuantizeLinear(scores, step)
            y = ReduceMax<axes=[2]>(bytes)
        }""",
        step=0.5,
    )
    cuda.check(
        model,
        {
            "q": randint(0, 3, 2, 8, 16).astype(np.float32),
            "k": randint(0, 3, 2, 16, 8).astype(np.float32),
        },
    )
