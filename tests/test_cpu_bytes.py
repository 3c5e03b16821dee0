"""The CPU's 8-bit kernels against exact arithmetic, at sizes around their quads, tiles and chunks.

Scales are powers of two wherever results must be equal, so that no order of operations rounds.
"""

import itertools

import numpy as np
import pytest
from cpu_support import Cases, variants
from harness import randint, randn, reference
from onnx import TensorProto

SAME = {"pads": [1, 1, 1, 1]}


def random_bytes(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return randint(limits.min, limits.max + 1, *shape, dtype=dtype)


def convolve(x, w, group=1, pads=(0, 0, 0, 0), strides=(1, 1), dilations=(1, 1)):
    """In 64-bit integers."""
    x = np.pad(x.astype(np.int64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    span = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, span, axis=(2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    pairs = zip(np.split(windows, group, 1), np.split(w.astype(np.int64), group), strict=True)
    return np.concatenate([np.einsum("nchwyx,mcyx->nmhw", a, b) for a, b in pairs], 1)


def product_kernels(cpu, cases):
    return [name for name in cpu.kernels(cases.model()) if "conv" in name or "matmul" in name]


def assert_all_equal(cpu, cases, expected, *options):
    assert list(expected) == cases.outputs
    for variant, actual in cases.run(cpu, *options).items():
        for name, value in expected.items():
            assert actual[name].dtype == value.dtype
            np.testing.assert_array_equal(actual[name], value, f"{name} with {variant}")


# ---- Sums ----


class Sums(Cases):
    """Integer products, each with what NumPy makes of it."""

    def __init__(self):
        super().__init__()
        self.expected = {}

    def expect(self, name, sums):
        self.expected[name] = sums.astype(np.float32)

    def matmul(self, x, w, zero):
        sums = self.op("MatMulInteger", self.given(x), self.constant(w), self.constant(zero))
        floats = self.op("Cast", sums, to=TensorProto.FLOAT)
        self.expect(self.output(floats), (x.astype(np.int64) - zero) @ w)

    def channels_last(self, x):
        pixels = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
        return self.op("Transpose", self.given(pixels), perm=[0, 3, 1, 2])

    def convolution(self, source, x, w, zero, **attributes):
        sums = self.op("ConvInteger", source, self.constant(w), self.constant(zero), **attributes)
        name = self.output_image(self.op("Cast", sums, to=TensorProto.FLOAT))
        self.expect(
            name, convolve(x.astype(np.int64) - zero, w, **attributes).transpose(0, 2, 3, 1)
        )

    def check_exactly(self, cpu):
        products = product_kernels(cpu, self)
        assert len(products) == len(self.expected)
        assert all("int8" in name for name in products)
        assert all(("weights" in name) == ("depthwise" in name) for name in products)
        assert_all_equal(cpu, self, self.expected)


def test_every_tile_shape(cpu):
    cases = Sums()
    for rows, columns in itertools.product([1, 2, 3, 4, 5, 6, 7, 8, 9, 13], [3, 9, 17, 33, 64, 69]):
        weights = random_bytes(24, columns, dtype=np.int8)
        cases.matmul(random_bytes(rows, 24), weights, np.uint8(rows * 19))
    cases.check_exactly(cpu)


def test_depths_around_quads_stretches_and_chunks(cpu):
    cases = Sums()
    for depth, dtype in itertools.product([2, 5, 31, 68, 256, 260, 513, 1100], [np.uint8, np.int8]):
        weights = random_bytes(depth, 70, dtype=np.int8)
        cases.matmul(random_bytes(7, depth, dtype=dtype), weights, dtype(depth % 100))
    cases.matmul(random_bytes(300, 515), random_bytes(515, 130, dtype=np.int8), np.uint8(0))
    cases.check_exactly(cpu)


def test_rows_and_depths_around_matrix_tiles(cpu):
    cases = Sums()
    for rows, depth, columns in [(8, 64, 16), (16, 128, 33), (17, 68, 64), (49, 576, 50)]:
        weights = random_bytes(depth, columns, dtype=np.int8)
        cases.matmul(random_bytes(rows, depth), weights, np.uint8(rows))
    cases.check_exactly(cpu)


def test_winograd_gives_the_exact_sums(cpu):
    cases = Sums()
    shapes = [(16, 16, 4, 6), (18, 21, 7, 7), (140, 70, 5, 9), (64, 40, 3, 51), (20, 17, 27, 2)]
    for (inputs, outputs, *size), pads in zip(shapes, itertools.cycle([[1] * 4, [2, 1, 0, 2]])):
        x = random_bytes(2, inputs, *size)
        w = random_bytes(outputs, inputs, 3, 3, dtype=np.int8)
        cases.convolution(cases.channels_last(x), x, w, np.uint8(inputs), pads=pads)
    for inputs in [1827, 1828]:  # the most that it takes, and one more
        x = np.full((1, inputs, 4, 6), 255, np.uint8)
        w = np.full((16, inputs, 3, 3), -128, np.int8)
        cases.convolution(cases.channels_last(x), x, w, np.uint8(0), **SAME)
    cases.check_exactly(cpu)


def test_extreme_values_do_not_saturate(cpu):
    most_terms = (2**31 - 1) // (255 * 128)
    cases = Sums()
    for depth, (stored, zero) in itertools.product([32, most_terms - 1], [(255, 0), (0, 255)]):
        weights = np.tile(np.array([-128, 127, -128], np.int8), (depth, 1))
        weights[::3, 2] = 127
        cases.matmul(np.full((2, depth), stored, np.uint8), weights, np.uint8(zero))
    cases.check_exactly(cpu)


CONVOLUTIONS = [
    # inputs, outputs, size, taps, attributes
    (3, 64, (23, 30), (7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    (1, 16, (5, 300), (3, 3), SAME),
    (64, 70, (18, 19), (3, 3), SAME),
    (520, 66, (9, 15), (3, 3), {"strides": [2, 2], **SAME}),
    (140, 33, (6, 7), (1, 1), {"strides": [2, 2]}),
    (8, 20, (9, 9), (2, 3), {}),
    (6, 8, (25, 40), (3, 3), {"dilations": [20, 36], "pads": [20, 36, 20, 36]}),
    (20, 3, (3, 4), (2, 2), {"pads": [40, 0, 0, 30]}),
    (24, 36, (7, 8), (3, 3), {"group": 3, **SAME}),
    (18, 40, (7, 8), (1, 1), {"group": 2}),
    (40, 40, (11, 12), (3, 3), {"group": 40, **SAME}),
    (70, 70, (11, 12), (3, 3), {"group": 70, "strides": [2, 2], **SAME}),
    (9, 18, (11, 12), (5, 5), {"group": 9, "pads": [2, 2, 2, 2]}),
]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_convolutions_pad_with_the_zero_point(cpu, dtype):
    cases = Sums()
    for inputs, outputs, size, taps, attributes in CONVOLUTIONS:
        x = random_bytes(2, inputs, *size, dtype=dtype)
        w = random_bytes(outputs, inputs // attributes.get("group", 1), *taps, dtype=np.int8)
        cases.convolution(cases.channels_last(x), x, w, dtype(101), **attributes)
    cases.check_exactly(cpu)


def test_convolutions_read_views(cpu):
    cases = Sums()
    parts = [random_bytes(1, channels, 6, 9) for channels in (5, 16, 2)]
    joined = cases.op("Concat", *map(cases.channels_last, parts), axis=1)
    weights = random_bytes(20, 23, 3, 3, dtype=np.int8)
    cases.convolution(joined, np.concatenate(parts, 1), weights, np.uint8(7), **SAME)

    planes = random_bytes(1, 23, 8, 50)
    cases.convolution(cases.given(planes), planes, weights, np.uint8(200), **SAME)

    for channels, width in [(2, 5), (3, 50), (4, 32)]:
        picture = random_bytes(1, channels, 4, width)
        filters = random_bytes(20, channels, 3, 3, dtype=np.int8)
        cases.convolution(cases.given(picture), picture, filters, np.uint8(9), **SAME)
        pixels = random_bytes(1, channels, 4, width)
        cases.convolution(cases.channels_last(pixels), pixels, filters, np.uint8(9), **SAME)

    doubling = cases.constant(np.array([1, 1, 2, 2], np.float32))
    larger = cases.op("Resize", cases.channels_last(planes), "", doubling)
    cases.convolution(larger, planes.repeat(2, 2).repeat(2, 3), weights, np.uint8(3), **SAME)
    cases.check_exactly(cpu)


# ---- Quantised networks ----


class Network(Cases):
    """Pairs of QuantizeLinear and DequantizeLinear around float operators."""

    def code(self, scale, zero):
        return self.constant(np.float32(scale)), self.constant(zero)

    def quantize(self, x, scale, zero):
        return self.op("QuantizeLinear", x, *self.code(scale, zero))

    def dequantize(self, x, scale, zero):
        return self.op("DequantizeLinear", x, *self.code(scale, zero))

    def rounded(self, x, scale, zero):
        return self.dequantize(self.quantize(x, scale, zero), scale, zero)

    def byte_image(self, channels, zero, size=(7, 9)):
        pixels = self.given(random_bytes(1, *size, channels, dtype=type(zero)))
        return self.dequantize(self.op("Transpose", pixels, perm=[0, 3, 1, 2]), 2**-5, zero)

    def byte_weights(self, *shape, axis=0):
        scales = np.exp2(randint(-11, -8, shape[axis])).astype(np.float32)
        stored = self.constant(random_bytes(*shape, dtype=np.int8))
        return self.op("DequantizeLinear", stored, self.constant(scales), axis=axis)

    def byte_conv(self, x, inputs, outputs, *taps, **attributes):
        weights = self.byte_weights(outputs, inputs // attributes.get("group", 1), *taps)
        bias = self.constant(randint(-99, 99, outputs).astype(np.float32) / 64)
        return self.op("Conv", x, weights, bias, **attributes)

    def check_exactly(self, cpu, *options):
        assert_all_equal(cpu, self, reference(self.model(), self.inputs), *options)


@pytest.mark.parametrize("outputs", [21, 128])
def test_the_usual_epilogues_are_built_in(cpu, outputs):
    cases = Network()
    choices = itertools.product([False, True], [None, "plain", "rounded"], [0, 77, -20, None])
    for relu, residual, zero in choices:
        y = cases.byte_conv(cases.byte_image(12, np.uint8(120)), 12, outputs, 3, 3, **SAME)
        y = cases.rounded(y, 2**-5, np.uint8(131)) if residual == "rounded" else y
        y = cases.op("Add", y, cases.byte_image(outputs, np.uint8(99))) if residual else y
        y = cases.op("Relu", y) if relu else y
        if zero is not None:
            y = cases.quantize(y, 2**-6, np.int8(zero) if zero < 0 else np.uint8(zero))
        cases.output_image(y)
    names = product_kernels(cpu, cases)
    assert len(names) == len(cases.outputs)
    assert [name for name in names if "map" in name] == []
    assert sum("+ round + residual + quantize" in name for name in names) == 6
    cases.check_exactly(cpu)


def test_other_epilogues(cpu):
    cases = Network()
    zero = np.uint8(60)

    def layer(inputs=8, outputs=70, **attributes):
        x = cases.byte_image(inputs, np.uint8(128))
        return cases.byte_conv(x, inputs, outputs, 3, 3, **SAME, **attributes)

    limits = cases.constant(np.float32(-0.3)), cases.constant(np.float32(1.7))
    floats = cases.given(randint(-99, 99, 1, 7, 9, 70).astype(np.float32) / 32)
    shortcut = cases.op("Transpose", floats, perm=[0, 3, 1, 2])
    results = [
        cases.op("Clip", layer(), *limits),
        cases.op("LeakyRelu", layer(), alpha=0.125),
        cases.op("Abs", cases.rounded(cases.op("Relu", layer()), 2**-4, np.uint8(9))),
        cases.op("Add", layer(), shortcut),
        cases.op("Add", layer(), cases.byte_image(70, np.int8(-3))),
        cases.op("Add", layer(inputs=600), cases.byte_image(70, zero)),
        cases.op("Relu", layer(40, 40, group=40)),
        layer(12, 54, group=3),
    ]
    for y in results:
        cases.output_image(cases.quantize(y, 2**-6, zero))
    cases.output_image(cases.op("Add", layer(), shortcut))
    cases.output(cases.quantize(layer(), 2**-6, zero))
    cases.check_exactly(cpu)


def test_depthwise_3x3_from_bytes_to_bytes(cpu):
    cases = Network()
    limits = cases.constant(np.float32(0)), cases.constant(np.float32(1.3))
    shapes = [(21, (7, 9)), (32, (1, 2)), (1100, (5, 40))]
    strides = [[1, 1], [2, 2], [3, 1]]
    pads = [[1, 1, 1, 1], [4, 0, 1, 5]]
    for (channels, size), stride, pad in itertools.product(shapes, strides, pads):
        x = cases.byte_image(channels, np.uint8(117), size)
        y = cases.byte_conv(x, channels, channels, 3, 3, group=channels, strides=stride, pads=pad)
        cases.output_image(cases.quantize(y, 2**-6, np.int8(-9)))
        y = cases.byte_conv(x, channels, channels, 3, 3, group=channels, strides=stride, pads=pad)
        cases.output_image(cases.quantize(cases.op("Clip", y, *limits), 2**-7, np.uint8(31)))
    cases.check_exactly(cpu)


def test_convolutions_of_other_ranks(cpu):
    cases = Network()
    zero = np.uint8(77)
    for size, taps in [((50,), (5,)), ((4, 5, 6), (3, 2, 3))]:
        x = cases.dequantize(cases.given(random_bytes(2, 10, *size)), 2**-5, zero)
        y = cases.byte_conv(x, 10, 70, *taps, pads=[1, 2] * len(taps))
        cases.output(cases.quantize(cases.op("Relu", y), 2**-5, zero))
    weights = cases.byte_weights(12, 20, 3, 3, axis=1)
    cases.output(cases.op("ConvTranspose", cases.byte_image(12, zero), weights, strides=[2, 2]))
    assert all(" int8 " in name + " " for name in product_kernels(cpu, cases))
    cases.check_exactly(cpu)


def test_streamed_weights_change_no_byte(cpu):
    cases = Network()
    zero = np.uint8(90)
    x = cases.dequantize(cases.given(random_bytes(3, 256)), 2**-5, zero)
    y = cases.op("MatMul", x, cases.byte_weights(256, 9000, axis=1))
    cases.output(cases.quantize(y, 2**-3, zero))
    options = ["--budget", "min", "--threads", 3]
    assert cpu.inspect(cpu.build(cases.model(), *options))["memory"]["streamed"] >= 256 * 9000
    cases.check_exactly(cpu, *options)


def test_a_budget_changes_no_byte(cpu):
    cases = Network()
    zero = np.uint8(11)
    x = cases.byte_image(4, zero, size=(96, 64))
    wide = cases.rounded(cases.byte_conv(x, 4, 64, 3, 3, **SAME), 2**-3, zero)
    mixed = cases.rounded(cases.byte_conv(wide, 64, 64, 3, 3, group=64, **SAME), 2**-3, zero)
    summed = cases.op("Add", cases.byte_conv(mixed, 64, 64, 1, 1), wide)
    y = cases.byte_conv(cases.rounded(summed, 2**-2, zero), 64, 8, 3, 3, strides=[2, 2], **SAME)
    cases.output_image(cases.quantize(y, 1, np.uint8(128)))

    options = ["--budget", "min", "--threads", 3]
    whole = cpu.inspect(cpu.build(cases.model(), *options[2:]))
    banded = cpu.inspect(cpu.build(cases.model(), *options))
    assert banded["memory"]["activations"] < whole["memory"]["activations"] / 2
    cases.check_exactly(cpu, *options)


# ---- Float inputs ----


def test_byte_weights_are_widened_by_every_kernel(cpu):
    cases = Network()
    matmuls = [(1, 300, 47), (17, 20, 70), (40, 129, 70), (260, 300, 20), (9, 67, 1), (9, 300, 4)]
    for rows, depth, columns in matmuls:
        weights = cases.byte_weights(depth, columns, axis=1)
        cases.output(cases.op("MatMul", cases.input(rows, depth), weights))
    for inputs, outputs, size, taps, attributes in [
        *CONVOLUTIONS,
        (40, 50, (20, 21), (3, 3), SAME),  # by Winograd's method
    ]:
        y = cases.byte_conv(cases.image(1, inputs, *size), inputs, outputs, *taps, **attributes)
        cases.output_image(cases.op("Relu", y))
    names = product_kernels(cpu, cases)
    assert [name for name in names if "int8 weights + scale" not in name or "map" in name] == []
    cases.check(cpu)


def test_byte_weights_take_a_quarter_of_the_memory(cpu):
    cases = Network()
    cases.output(cases.op("MatMul", cases.input(2, 512), cases.byte_weights(512, 256, axis=1)))
    assert cpu.inspect(cpu.build(cases.model()))["memory"]["weights"] < 0.26 * 4 * 512 * 256


# ---- Maps ----


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_maps_over_bytes(cpu, dtype):
    cases = Network()
    zero = dtype(37)
    for channels in [1, 3, 16, 21]:
        x = cases.byte_image(channels, zero, size=(8, 20))
        other = cases.byte_image(channels, dtype(0), size=(8, 20))
        doubling = cases.constant(np.array([1, 1, 2, 2], np.float32))
        for y in [
            cases.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], **SAME),
            cases.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]),
            cases.op("Concat", x, other, axis=1),
            cases.op("Resize", x, "", doubling),
            cases.op("Pad", x, cases.constant(np.array([0, 1, 2, 1, 0, 0, 1, 3]))),
            cases.op("AveragePool", x, kernel_shape=[4, 4], strides=[4, 4]),
            cases.op("Add", cases.rounded(x, 2**-3, dtype(0)), other),
        ]:
            cases.output_image(cases.quantize(y, 2**-5, zero))
            cases.output(y)
        cases.output(cases.quantize(cases.op("Add", x, other), 2**-4, zero))
    cases.check_exactly(cpu)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_operators_on_bytes_stay_exact(cpu, dtype):
    cases = Network()
    a, b = (cases.given(random_bytes(70, 37, dtype=dtype)) for _ in range(2))
    smaller = cases.op("Less", a, b)
    wide = [cases.op("Cast", x, to=TensorProto.INT32) for x in (b, cases.constant(dtype(5)))]
    rows = cases.given(randint(-70, 70, 9))
    for y in [
        cases.op("Min", a, b),
        cases.op("Where", smaller, *wide),
        cases.op("ReduceMax", a, axes=[0]),
        cases.op("ReduceMin", a, axes=[1]),
        cases.op("Gather", a, rows),
        cases.op("Transpose", a),
        cases.op("Expand", cases.op("ReduceMax", b, axes=[1]), cases.constant(np.array([70, 300]))),
        cases.op("Add", a, b),  # which wraps
        cases.op("Cast", a, to=TensorProto.INT8 if dtype == np.uint8 else TensorProto.UINT8),
    ]:
        cases.output(y)
        cases.output(cases.op("Cast", y, to=TensorProto.FLOAT))
    expected = reference(cases.model(), cases.inputs)

    for count in [1000, 150_001]:  # the longer sum is too large for a float
        terms = np.full(count, 127, dtype)
        total = cases.op("ReduceSum", cases.op("Cast", cases.given(terms), to=TensorProto.INT64))
        rest = cases.op("Sub", total, cases.constant(np.int64(127 * count - 1)))
        name = cases.output(cases.op("Cast", rest, to=TensorProto.FLOAT))
        expected[name] = np.ones(1, np.float32)
    assert_all_equal(cpu, cases, expected)


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(131), np.int8(0), np.int8(-7)])
def test_quantising_rounds_ties_to_even_and_saturates(cpu, zero):
    special = [np.inf, -np.inf, 1e30, -1e30, 3e9, -0.0, -0.2]
    values = np.concatenate([np.arange(-600, 601) / 2, special, randn(50, scale=99)])
    values = values.astype(np.float32)
    limits = np.iinfo(type(zero))
    stored = np.clip(np.rint(values) + float(zero), limits.min, limits.max).astype(type(zero))
    if limits.min == 0:  # the passes may store an int8 as a uint8, so its NaN has no one value
        values, stored = np.append(values, np.float32("nan")), np.append(stored, np.uint8(0))

    cases = Network()
    packed = cases.output(cases.quantize(cases.given(values), 1, zero))
    restored = cases.output(cases.rounded(cases.given(values), 1, zero))
    results = cases.run(cpu)
    for variant in variants():
        np.testing.assert_array_equal(results[variant][packed], stored)
        expected = (stored.astype(np.int64) - zero).astype(np.float32)
        assert results[variant][restored].tobytes() == expected.tobytes()
