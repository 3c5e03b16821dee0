"""What each type of layer computes, against NumPy and ONNX's reference implementation."""

import math

import numpy as np
import pytest
import thimble
import thimble.tensorrt as trt
from networks import Network, onnx_says, use_the_cpu
from small_models import randn

Activation, Binary = trt.ActivationType, trt.ElementWiseOperation


@pytest.fixture
def n(monkeypatch):
    use_the_cpu(monkeypatch)
    return Network()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def test_convolutions(n):
    value, w, b = randn(2, 4, 7, 6), randn(6, 2, 3, 2, seed=1), randn(6, seed=2)
    x = n.input(value)

    def conv(x, **settings):
        return n.add("convolution_nd", x, 6, (3, 2), w, b, num_groups=2, **settings)

    def expected(value=value, **attributes):
        return onnx_says("Conv", value, w, b, group=2, **attributes)

    y = conv(x, stride_nd=(2, 1), padding_nd=(1, 2), dilation_nd=(1, 2))
    n.expect(y, expected(strides=[2, 1], pads=[1, 2, 1, 2], dilations=[1, 2]))
    assert (n.last.post_padding, n.last.kernel_size_nd, n.last.num_groups) == ((1, 2), (3, 2), 2)
    np.testing.assert_array_equal(n.last.bias, b)
    n.expect(conv(x, pre_padding=(0, 1), post_padding=(2, 0)), expected(pads=[0, 1, 2, 0]))
    for mode, pads in [("SAME_LOWER", [1, 1, 1, 0]), ("SAME_UPPER", [1, 0, 1, 1])]:
        n.expect(conv(x, padding_mode=trt.PaddingMode[mode]), expected(pads=pads))
    y = conv(x, stride_nd=(3, 3), padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP)
    n.expect(y, expected(strides=[3, 3], pads=[0, 0, 2, 2]))
    given = {1: n.constant(w), 2: n.constant(b)}
    n.expect(conv(x, kernel=trt.Weights(), bias=None, inputs=given), expected())
    n.expect(conv(n.input(value.reshape(2, 1, 4, 7, 6))), expected()[:, None])

    back = randn(4, 3, 3, 2, seed=3)
    y = n.add("deconvolution_nd", x, 3, (3, 2), back, stride_nd=(2, 2), post_padding=(1, -1))
    attributes = {"strides": [2, 2], "pads": [0, 0, 1, 0], "output_padding": [0, 1]}
    n.expect(y, onnx_says("ConvTranspose", value, back, **attributes))
    dense = randn(6, 168, seed=4)
    y = n.add("fully_connected", x, 6, dense, b)
    n.expect(y, (value.reshape(2, -1) @ dense.T + b)[..., None, None])
    n.check()


def test_pooling_padding_and_resizing(n):
    value = randn(1, 5, 6, 7)
    x = n.input(value)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    largest = onnx_says("MaxPool", value, **window)
    mean = onnx_says("AveragePool", value, **window)

    def pool(kind, **settings):
        settings.update(stride_nd=(2, 2), padding_nd=(1, 1))
        return n.add("pooling_nd", x, trt.PoolingType[kind], (3, 3), **settings)

    n.expect(pool("MAX"), largest)
    n.expect(pool("AVERAGE"), mean)
    n.expect(pool("MAX_AVERAGE_BLEND", blend_factor=0.25), 0.75 * largest + 0.25 * mean)
    y = pool("AVERAGE", average_count_excludes_padding=False)
    n.expect(y, onnx_says("AveragePool", value, count_include_pad=1, **window))
    y = pool("MAX", padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP)
    n.expect(y, onnx_says("MaxPool", value, ceil_mode=1, **window))
    y = n.add("pooling_nd", x, trt.PoolingType.AVERAGE, (6, 7))
    n.expect(y, value.mean((2, 3), keepdims=True))
    y = n.add("pooling_nd", x, trt.PoolingType.MAX, (2,))
    n.expect(y, np.maximum(value[..., 1:], value[..., :-1]))
    squares = np.pad(value**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    sums = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    n.expect(n.add("lrn", x, 3, 0.5, 0.75, 2.0), value / (2 + 0.5 / 3 * sums) ** 0.75)
    y = n.add("padding_nd", x, (1, -2), (0, 3))
    n.expect(y, np.pad(value[..., 2:], [(0, 0), (0, 0), (1, 0), (0, 3)]))

    n.expect(n.add("resize", x, scales=[1, 1, 2, 3]), value.repeat(2, 2).repeat(3, 3))
    n.expect(n.add("resize", x, scales=[1, 1, 1, 1.5]), value[..., np.arange(10) * 7 // 10])
    size = (1, 5, 4, 9)
    for mode, transform in [("LINEAR", "ALIGN_CORNERS"), ("CUBIC", "HALF_PIXEL")]:
        y = n.add(
            "resize",
            x,
            scales=[1, 1, 2, 2],
            shape=size,
            resize_mode=trt.InterpolationMode[mode],
            coordinate_transformation=trt.ResizeCoordinateTransformation[transform],
        )
        attributes = {"mode": mode.lower(), "coordinate_transformation_mode": transform.lower()}
        n.expect(y, onnx_says("Resize", value, None, None, size, **attributes))
    grid = randn(1, 2, 3, 2, seed=1)
    y = n.add("grid_sample", x, n.input(grid), sample_mode=trt.SampleMode.CLAMP)
    n.expect(y, onnx_says("GridSample", value, grid, padding_mode="border"))
    n.check()


def test_arithmetic(n):
    v, other = randn(2, 3, 4), randn(2, 1, 4, seed=1)
    x, y = n.input(v), n.input(other)
    a, b = 0.3, 0.8
    for kind, expected in {
        "RELU": np.maximum(v, 0),
        "SIGMOID": sigmoid(v),
        "TANH": np.tanh(v),
        "LEAKY_RELU": np.where(v > 0, v, a * v),
        "ELU": np.where(v > 0, v, a * np.expm1(v)),
        "SELU": b * np.where(v > 0, v, a * np.expm1(v)),
        "SOFTSIGN": v / (1 + abs(v)),
        "SOFTPLUS": a * np.log1p(np.exp(b * v)),
        "CLIP": v.clip(a, b),
        "HARD_SIGMOID": (a * v + b).clip(0, 1),
        "SCALED_TANH": a * np.tanh(b * v),
        "THRESHOLDED_RELU": np.where(v > a, v, 0),
        "GELU_ERF": v / 2 * (1 + np.vectorize(math.erf)(v / 2**0.5)),
        "GELU_TANH": v / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (v + 0.044715 * v**3))),
    }.items():
        n.expect(n.add("activation", x, Activation[kind], alpha=a, beta=b), expected)
    n.expect(n.add("activation", x, Activation.SOFTPLUS), np.log1p(np.exp(v)))

    small = n.input(sigmoid(v))
    names = {"RECIP": "reciprocal", "NEG": "negative", "ROUND": "rint"}
    for operation in trt.UnaryOperation:
        name = names.get(operation.name, operation.name.lower())
        function = getattr(np, name, None) or getattr(np, f"arc{name[1:]}", None)
        if function and name != "acosh":
            n.expect(n.add("unary", small, operation), function(sigmoid(v)))
    names = {"SUM": "add", "PROD": "multiply", "MAX": "maximum", "MIN": "minimum"}
    names.update(SUB="subtract", DIV="divide", FLOOR_DIV="floor_divide", EQUAL="equal")
    for kind, name in {**names, "GREATER": "greater", "LESS": "less"}.items():
        n.expect(n.add("elementwise", x, y, Binary[kind]), getattr(np, name)(v, other))
    n.expect(n.add("elementwise", small, y, Binary.POW), sigmoid(v) ** other)
    less = n.add("elementwise", x, y, Binary.LESS)
    more = n.add("unary", less, trt.UnaryOperation.NOT)
    for kind, truth in {"AND": False, "OR": True, "XOR": True}.items():
        n.expect(n.add("elementwise", less, more, Binary[kind]), np.full(v.shape, truth))
    n.expect(n.add("select", less, y, x), np.maximum(v, other))
    n.expect(n.add("parametric_relu", x, y), np.where(v > 0, v, v * other))
    whole = n.input(np.int32([7, -7, 6]))
    n.expect(n.add("elementwise", whole, n.constant([2]), Binary.FLOOR_DIV), [3, -4, 3])
    n.expect(n.add("cast", x, trt.int32), v.astype(np.int32))
    identity = n.add("identity", whole)
    n.last.set_output_type(0, trt.float32)
    n.expect(identity, [7.0, -7, 6])
    halves = n.input(v.astype(np.float16))
    n.expect(n.add("elementwise", halves, y, Binary.SUM), v.astype(np.float16) + other)

    shift, scale = randn(3, seed=2), randn(3, seed=3)
    mode = trt.ScaleMode
    y = n.add("scale_nd", x, mode.CHANNEL, shift, scale, np.ones(3, np.float32), 1)
    n.expect(y, v * scale[:, None] + shift[:, None])
    n.expect(n.add("scale", x, mode.ELEMENTWISE, v, v), v * v + v)
    n.expect(n.add("scale", x, mode.UNIFORM, [1.0], None, [2.0]), (v + 1) ** 2)
    n.check()


def test_products_and_quantisation(n):
    v, w = randn(2, 3, 4), randn(1, 5, 4, seed=1)
    x, op = n.input(v), trt.MatrixOperation
    n.expect(n.add("matrix_multiply", x, op.NONE, n.constant(w), op.TRANSPOSE), v @ w[0].T)
    n.expect(n.add("matrix_multiply", x, op.NONE, n.constant(w[:, 0]), op.VECTOR), v @ w[0, 0])
    y = n.add("matrix_multiply", n.constant(v[..., 0]), op.VECTOR, x, op.NONE)
    n.expect(y, np.einsum("bi,bij->bj", v[..., 0], v))
    n.expect(n.add("einsum", [x, x], "bij,bkj->ik"), np.einsum("bij,bkj->ik", v, v))
    steps = np.float32([0.01, 0.02, 0.5])
    scale = n.constant(steps)
    quantized = n.add("quantize", x, scale, axis=1, inputs={2: n.constant([0.0] * 3)})
    assert quantized.dtype == trt.int8
    expected = np.rint(v / steps[:, None]).clip(-128, 127) * steps[:, None]
    n.expect(n.add("dequantize", quantized, scale, axis=1), expected)
    n.check()


def test_reductions_and_normalisations(n):
    v = randn(2, 4, 3, 5)
    x = n.input(v)
    for operation, function in zip(trt.ReduceOperation, [np.sum, np.prod, np.max, np.min, np.mean]):
        n.expect(n.add("reduce", x, operation, 0b0101, False), function(v, (0, 2)))
    n.expect(n.add("softmax", x), softmax(v, 1))
    n.expect(n.add("softmax", x, axes=0b1000), softmax(v, 3))
    y = n.add("cumulative", x, n.constant(1), trt.CumulativeOperation.SUM, False, True)
    n.expect(y, v[:, ::-1].cumsum(1)[:, ::-1])
    lengths = np.int32([[2], [5], [1]])
    y = n.add("ragged_softmax", n.input(v[0, 0]), n.input(lengths))
    n.expect(y, softmax(np.where(np.arange(5) < lengths, v[0, 0], -np.inf), 1))

    def standard(v, axes):
        return (v - v.mean(axes, keepdims=True)) / np.sqrt(v.var(axes, keepdims=True) + 1e-3)

    for shape, axes in [((1, 1, 1, 5), (3,)), ((1, 4, 1, 1), (2, 3)), ((1, 4, 1, 1), (1,))]:
        w, mask = randn(*shape, seed=1), sum(1 << axis for axis in axes)
        y = n.add("normalization", x, n.constant(w), n.constant(-w), mask, epsilon=1e-3)
        n.expect(y, standard(v, axes) * w - w)
    for count in (2, 4):
        w = randn(1, count, 1, 1, seed=1)
        y = n.add("normalization", x, n.constant(w), n.constant(w), 12, epsilon=1e-3, num_groups=2)
        groups = standard(v.reshape(2, 2, -1), 2).reshape(v.shape)
        n.expect(y, (groups + 1) * w.repeat(4 // count, 1))

    n.expect(n.add("topk", x, trt.TopKOperation.MIN, 2, 0b10), np.sort(v, 1)[:, :2])
    assert n.last.get_output(1).dtype == trt.int32
    n.expect(n.last.get_output(1), np.argsort(v, 1)[:, :2])
    mask = v[0, 0] > 0
    n.expect(n.add("non_zero", n.input(mask)), np.nonzero(mask), (2, -1))
    n.check()


@pytest.mark.parametrize("by_class", [False, True])
def test_suppression_lists_each_image_by_score(n, by_class):
    corners = np.float32([[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]])
    boxes = np.stack([corners, corners])
    if by_class:  # no box of the second class overlaps another
        boxes = np.stack([boxes, boxes + np.float32([[0], [20], [40]])], 2)
    first = [[0.5, 0.9], [0.6, 0.8], [0.05, 0.7]]
    scores = np.float32([first, [[0.95, 0], [0, 0], [0.2, 0.3]]])
    limits = {3: n.constant(0.5), 4: n.constant(0.1)}
    rows = n.add("nms", n.input(boxes), n.input(scores), n.constant(5, np.int32), inputs=limits)
    expected = [[0, 1, 0], *[[0, 1, 1]] * by_class, [0, 1, 2], [0, 0, 1]]
    expected += [[1, 0, 0], [1, 1, 2], [1, 0, 2]]
    n.expect(rows, expected, (-1, 3))
    n.expect(n.last.get_output(1), len(expected))
    n.check()
    n.last.topk_box_limit = 1
    assert n.build().run(n.feeds)[rows.name].tolist() == [[0, 1, 0], [1, 0, 0]]


def test_moving_elements(n):
    v = randn(2, 3, 4)
    x = n.input(v)
    y = n.add(
        "shuffle", x, first_transpose=(1, 0, 2), reshape_dims=(0, -1), second_transpose=(1, 0)
    )
    n.expect(y, v.transpose(1, 0, 2).reshape(3, -1).T)
    wider = n.add("unsqueeze", x, n.constant([0, 2]))
    n.expect(n.add("squeeze", wider, n.constant([0])), v[:, None])
    n.expect(n.add("concatenation", [x, x]), np.concatenate([v, v]))
    n.expect(n.add("concatenation", [x, x], axis=2), np.concatenate([v, v], 2))
    n.expect(n.add("slice", x, (1, 2, 0), (3, 3, 2), (0, -1, 2)), v[[1, 1, 1], ::-1, ::2])
    for mode, name in {"WRAP": "wrap", "CLAMP": "edge", "REFLECT": "reflect"}.items():
        y = n.add("slice", x, [-5], [12], [1], axes=[2], mode=trt.SampleMode[mode])
        n.expect(y, np.pad(v, [(0, 0), (0, 0), (5, 3)], name))
    fill = {4: n.constant(7.0)}
    y = n.add("slice", x, (0, -1, 0), (2, 5, 4), (1, 1, 1), mode=trt.SliceMode.FILL, inputs=fill)
    n.expect(y, np.pad(v, [(0, 0), (1, 1), (0, 0)], constant_values=7))

    at = np.int32([[3, 0], [1, 1]])
    indices = n.input(at)
    n.expect(n.add("gather", x, indices, 2), v[:, :, at])
    y = n.add("gather", x, indices, 2, num_elementwise_dims=1)
    n.expect(y, np.stack([v[0][:, at[0]], v[1][:, at[1]]]))
    pairs = np.int32([[1, 2], [0, 0]])
    n.expect(n.add("gather_v2", x, n.input(pairs), trt.GatherMode.ND), v[[1, 0], [2, 0]])
    order = np.argsort(v, 1).astype(np.int32)
    n.expect(n.add("gather_v2", x, n.input(order), trt.GatherMode.ELEMENT, axis=1), np.sort(v, 1))
    y = n.add("scatter", x, n.input(order), x, trt.ScatterMode.ELEMENT, axis=1)
    n.expect(y, onnx_says("ScatterElements", v, order, v, axis=1))
    y = n.add("scatter", x, n.input(pairs), n.constant(-v[0, :2]), trt.ScatterMode.ND)
    n.expect(y, onnx_says("ScatterND", v, pairs, -v[0, :2]))
    y = n.add("one_hot", indices, n.constant([0.0, 1.0]), n.constant(4), -1)
    n.expect(y, np.eye(4)[at])
    y = n.add("reverse_sequence", x, n.input(np.int32([4, 2])), batch_axis=0, sequence_axis=2)
    n.expect(y, np.stack([v[0, :, ::-1], v[1][:, [1, 0, 2, 3]]]))
    n.check()


def test_shapes_and_fills(n):
    v = randn(3, 4, 5)
    x = n.input(v, (-1, 4, -1))
    n.profile(x0=[(1, 4, 2), (2, 4, 4), (4, 4, 8)])
    shape = n.add("shape", x)
    turned = n.add("gather", shape, n.constant([2, 1, 0]), 0)
    n.expect(n.add("shuffle", x, inputs={1: turned}), v.reshape(5, 4, 3), (-1, 4, -1))
    assert (turned.is_shape_tensor, shape.is_shape_tensor, x.is_shape_tensor) == (True, True, False)
    size = n.add("elementwise", shape, n.constant([0, 1, 1], np.int32), Binary.SUB)
    y = n.add("slice", x, (0, 1, 1), (), (1, 1, 1), inputs={2: size})
    n.expect(y, v[:, 1:, 1:], (-1, 3, -1))
    n.expect(n.add("slice", x, (0, 0, 0), (1, 4, 2), (1, 1, 1)), v[:1, :, :2])
    doubled = n.add("elementwise", shape, n.constant([1, 1, 2]), Binary.PROD)
    n.expect(n.add("resize", x, inputs={1: doubled}), v.repeat(2, 2), (-1, 4, -1))
    linear = trt.FillOperation.LINSPACE
    n.expect(n.add("fill", (3,), linear, alpha=2, beta=0.5), [2, 2.5, 3])
    steps = {0: shape, 1: n.constant(1, np.int32), 2: n.constant([20, 5, 1], np.int32)}
    n.expect(n.add("fill", (), linear, inputs=steps), np.arange(1, 61).reshape(v.shape), x.shape)
    is_long = n.add("elementwise", shape, n.constant([0, 0, 2]), Binary.GREATER)
    n.net.add_assertion(is_long, "three or more")
    with pytest.raises(thimble.Error, match="three or more"):
        n.check().run({"x0": v[..., :2]})


def test_random_fills_have_their_spread(n):
    for operation in (trt.FillOperation.RANDOM_UNIFORM, trt.FillOperation.RANDOM_NORMAL):
        n.net.mark_output(n.add("fill", (4000,), operation, alpha=2, beta=3))
    uniform, normal = n.build().run({}).values()
    assert 2 <= uniform.min() < 2.01 < 2.99 < uniform.max() <= 3
    np.testing.assert_allclose([normal.mean(), normal.std()], [2, 3], atol=0.2)


@pytest.mark.parametrize("rounds", [3, 40])  # one is written out
def test_loops(n, rounds):
    v = randn(2, rounds)
    x, count = n.input(v), n.constant(rounds, np.int32)
    loop = n.net.add_loop()
    loop.add_trip_limit(count, trt.TripLimit.COUNT)
    total = loop.add_recurrence(n.constant([0.0, 0.0]))
    step = loop.add_iterator(x, 1, reverse=True).get_output(0)
    assert (step.shape, total.loop) == ((2,), loop)
    added = n.add("elementwise", total.get_output(0), step, Binary.SUM)
    total.set_input(1, added)
    last = loop.add_loop_output(total.get_output(0), trt.LoopOutput.LAST_VALUE)
    n.expect(last.get_output(0), v.sum(1))
    sums = v[:, ::-1].cumsum(1)
    for kind, expected in [("CONCATENATE", sums), ("REVERSE", sums[:, ::-1])]:
        output = loop.add_loop_output(added, trt.LoopOutput[kind], 1)
        output.set_input(1, count)
        n.expect(output.get_output(0), expected)
    n.check()
    n.net.mark_output(added)
    assert n.refuses("is inside a loop")


@pytest.mark.parametrize("start", [27, 1])
def test_a_conditional_inside_a_loop_that_a_condition_ends(n, start):
    """Collatz's steps."""
    one, two, three = (n.constant(k, np.int32) for k in (1, 2, 3))

    def binary(kind, a, b):
        return n.add("elementwise", a, b, Binary[kind])

    loop = n.net.add_loop()
    number = loop.add_recurrence(n.input(np.int32(start)))
    steps = loop.add_recurrence(n.constant(0, np.int32))
    loop.add_trip_limit(binary("GREATER", number.get_output(0), one), trt.TripLimit.WHILE)
    half = binary("DIV", number.get_output(0), two)
    choice = n.net.add_if_conditional()
    choice.set_condition(binary("EQUAL", binary("PROD", half, two), number.get_output(0)))
    inside = choice.add_input(number.get_output(0)).get_output(0)
    after = choice.add_output(half, binary("SUM", binary("PROD", inside, three), one))
    number.set_input(1, after.get_output(0))
    steps.set_input(1, binary("SUM", steps.get_output(0), one))
    last = loop.add_loop_output(steps.get_output(0), trt.LoopOutput.LAST_VALUE)
    n.expect(last.get_output(0), 111 if start == 27 else 0)
    n.check()


@pytest.mark.parametrize(
    ("cell", "gates"), [("LSTM", "INPUT OUTPUT FORGET CELL"), ("GRU", "UPDATE RESET HIDDEN")]
)
def test_stacked_recurrent_layers(n, cell, gates):
    v, gates = randn(2, 5, 3), [trt.RNNGateType[name] for name in gates.split()]
    layer = n.net.add_rnn_v2(n.input(v), 2, 3, 5, trt.RNNOperation[cell])
    states = randn(2, 2, 3, seed=9)
    layer.hidden_state = n.input(states)
    expected, last = v.transpose(1, 0, 2), []
    for level in range(2):
        w, b = randn(2, len(gates), 3, 3, seed=level), randn(2, len(gates), 3, seed=level + 2)
        for side, is_w in enumerate([True, False]):
            for k, gate in enumerate(gates):
                layer.set_weights_for_gate(level, gate, is_w, w[side, k])
                layer.set_bias_for_gate(level, gate, is_w, b[side, k])
        inputs = [*w.reshape(2, 1, -1, 3), b.reshape(1, -1), None, states[None, :, level]]
        more = {"linear_before_reset": 1} if cell == "GRU" else {}
        every, final = onnx_says(cell, expected, *inputs, outputs=2, hidden_size=3, **more)
        expected = every[:, 0]
        last.append(final[0])
    n.expect(layer.get_output(0), expected.transpose(1, 0, 2))
    n.expect(layer.get_output(1), np.stack(last, 1))
    n.check()
