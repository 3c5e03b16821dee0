"""Models that are already quantised: their results, and that their tensors stay 8-bit."""

import logging

import numpy as np
import onnx
import pytest
from harness import make_model, node, parse, randint, randn, reference, relative_error, single
from int8_support import (
    CalibrationData,
    products,
    residual_network,
    stored_types,
    transformer_block,
)
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

logging.disable(logging.WARNING)  # the quantiser's advice about pre-processing

UINT8, INT8 = QuantType.QUInt8, QuantType.QInt8
# Without VNNI, ONNX Runtime's own sums saturate unless the weights have 7 bits.
EXACT = {"reduce_range": True}


def quantize_statically(program, model, inputs, **options):
    path = program.new_path(".onnx")
    quantization.quantize_static(program.save(model), path, CalibrationData(inputs), **options)
    return onnx.load(path)


def check_rounding_alike(program, model, inputs, *options):
    """A tie that falls the other way moves a result by a step; a wrong scale moves all."""
    expected = reference(model, inputs)["y"]
    actual = program.run(model, inputs, *options)["y"]
    assert relative_error(actual, expected) < 5e-3


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        (QuantFormat.QDQ, INT8, INT8, True),
        (QuantFormat.QDQ, UINT8, UINT8, False),
        (QuantFormat.QOperator, UINT8, INT8, True),
        (QuantFormat.QOperator, INT8, INT8, False),
    ],
)
def test_static_quantisation_runs_on_bytes(device, form, activations, weights, per_channel):
    inputs = {"x": randn(2, 8, 12, 12)}
    model = quantize_statically(
        device,
        residual_network(),
        inputs,
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
        **EXACT,
    )
    check_rounding_alike(device, model, inputs)
    assert products(device, model) == ["bytes"] * 6
    if weights == INT8:
        preferred = {"uint8"} if device.name == "cpu" else {"int8", "uint8"}
        assert stored_types(device, model) <= preferred


@pytest.mark.parametrize("weights", [INT8, UINT8])
@pytest.mark.parametrize(
    ("make", "shape", "count"),
    [(transformer_block, (2, 9, 32), 6), (residual_network, (2, 8, 12, 12), 6)],
)
def test_dynamic_quantisation_runs_on_bytes(device, weights, make, shape, count):
    path = device.new_path(".onnx")
    quantization.quantize_dynamic(device.save(make()), path, weight_type=weights, **EXACT)
    model = onnx.load(path)
    check_rounding_alike(device, model, {"x": randn(*shape)})
    assert products(device, model).count("bytes") == count


@pytest.mark.parametrize(("depth", "parts"), [(500, 1), (600, 2)])
def test_an_integer_result_is_exact(device, depth, parts):
    """With 600 terms a sum can pass 2^24, where floats have no odd numbers."""
    x = randint(250, 256, 3, depth, dtype=np.uint8)
    weights = randint(-128, -120, depth, 20, dtype=np.int8)
    model = single("MatMulInteger", {"x": x}, {"w": weights})
    expected = {"y": x.astype(np.int32) @ weights.astype(np.int32)}
    device.check(model, {"x": x}, expected=expected)
    assert products(device, model) == ["bytes"] * parts


def test_a_sum_that_is_rounded_after_its_bias_stays_whole(device):
    model = parse(
        """(uint8[3,600] x, int32[20] bias) => (y) {
            sum = MatMulInteger(x, w)
            total = Add(sum, bias)
            y = Cast<to=1>(total)
        }""",
        w=randint(-128, -120, 600, 20, dtype=np.int8),
    )
    x, bias = randint(250, 256, 3, 600, dtype=np.uint8), randint(-999, 999, 20, dtype=np.int32)
    weights = onnx.numpy_helper.to_array(model.graph.initializer[0])
    expected = {"y": (x.astype(np.int32) @ weights.astype(np.int32) + bias).astype(np.float32)}
    device.check(model, {"x": x, "bias": bias}, expected=expected, tolerance=2e-7)
    assert products(device, model) == ["bytes"]


@pytest.mark.parametrize("group", [1, 2, 8])
def test_zero_points_of_a_padded_convolution_are_exact(device, group):
    inputs = {"x": randint(0, 256, 2, 8, 7, 6, dtype=np.uint8), "z": np.uint8(77)}
    constants = {"w": randint(0, 256, 16, 8 // group, 3, 3, dtype=np.uint8), "wz": np.uint8(101)}
    conv = node("ConvInteger", "x w z wz", "y", pads=[1, 2, 0, 1], strides=[2, 1], group=group)
    model = make_model([conv], inputs, "y", constants)
    device.check(model, inputs)
    assert products(device, model) == ["bytes"]


def test_views_and_pooling_work_on_the_bytes(device):
    model = parse(
        """(float[1,16,6,6] x, float[1,16,6,6] other) => (y) {
            q = QuantizeLinear(x, s, z)   a = DequantizeLinear(q, s, z)
            r = QuantizeLinear(other, s, z)   b = DequantizeLinear(r, s, z)
            pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)
            joined = Concat<axis=1>(pooled, b)
            padded = Pad(joined, pads)
            weights = DequantizeLinear<axis=1>(w, scales)
            y = ConvTranspose<strides=[2,2]>(padded, weights)
        }""",
        s=0.02,
        z=np.int8(-9),
        pads=[0, 0, 1, 0, 0, 0, 0, 2],
        w=randint(-128, 128, 32, 8, 3, 3, dtype=np.int8),
        scales=np.abs(randn(8)),
    )
    device.check(model)
    assert products(device, model) == ["bytes"] * 4  # one for each phase


def test_a_negative_scale_does_not_turn_pooling_round(cpu):
    model = parse(
        """(uint8[1,4,6,6] q) => (y) {
            x = DequantizeLinear(q, s)
            y = MaxPool<kernel_shape=[3,3]>(x)
        }""",
        s=-0.5,
    )
    cpu.check(model, {"q": randint(0, 256, 1, 4, 6, 6, dtype=np.uint8)})


def test_scales_along_the_sum_stay_with_the_weights(cpu):
    model = parse(
        """(float[3,20] x) => (y) {
            weights = DequantizeLinear<axis=0>(w, scales)
            y = MatMul(x, weights)
        }""",
        w=randint(-128, 128, 20, 20, dtype=np.int8),
        scales=randn(20),
    )
    cpu.check(model)
    assert products(cpu, model) == ["floats"]


def scaled_bytes(name, *shape):
    return {
        name: randint(0, 256, *shape, dtype=np.uint8),
        f"{name}_scale": np.float32(0.021),
        f"{name}_zero": np.uint8(120),
    }


RESULT = {"y_scale": np.float32(0.0173), "y_zero": np.uint8(99)}
SHARES = {"y_scale": np.float32(1 / 256), "y_zero": np.uint8(0)}


def weight_parts():
    return {
        "w": randint(-64, 64, 24, 10, dtype=np.int8),
        "w_scale": 0.001 + np.abs(randn(10, scale=0.002)),
        "w_zero": np.zeros(10, np.int8),
    }


def gemm_parts():
    parts = weight_parts()
    parts["w"] = parts["w"].T.copy()
    return scaled_bytes("x", 5, 24) | parts | {"bias": randint(-999, 999, 10, dtype=np.int32)}


def to_float_parts():
    parts = scaled_bytes("x", 2, 5, 24) | weight_parts() | {"bias": randn(10)}
    order = ["x", "w", "x_scale", "w_scale", "x_zero", "w_zero", "bias"]
    return {name: parts[name] for name in order}


def picture():
    return scaled_bytes("x", 1, 3, 6, 5)


def conv_parts():
    parts = weight_parts() | {"w": randint(-64, 64, 10, 5, 3, 3, dtype=np.int8)}
    return picture() | parts | RESULT | {"bias": randint(-999, 999, 10, dtype=np.int32)}


CHANNELS_LAST = {"channels_last": 1}
CONTRIBUTED = [
    ("QLinearAdd", lambda: picture() | scaled_bytes("b", 3, 1, 1) | RESULT, {}),
    ("QLinearMul", lambda: picture() | scaled_bytes("b", 5) | RESULT, {}),
    ("QLinearSigmoid", lambda: picture() | RESULT, {}),
    ("QLinearLeakyRelu", lambda: picture() | RESULT, {"alpha": 0.3}),
    ("QLinearSoftmax", lambda: picture() | SHARES, {"axis": 1, "opset": 13}),
    ("QLinearSoftmax", lambda: picture() | SHARES, {"axis": 2, "opset": 11}),
    ("QLinearGlobalAveragePool", lambda: picture() | RESULT, {"channels_last": 0}),
    ("QLinearGlobalAveragePool", lambda: picture() | RESULT, {"channels_last": 1}),
    ("QLinearAveragePool", lambda: picture() | RESULT, {"kernel_shape": [3, 2], **CHANNELS_LAST}),
    ("QLinearConv", conv_parts, {"pads": [1] * 4, **CHANNELS_LAST}),
    ("QLinearAveragePool", lambda: picture() | RESULT, {"kernel_shape": [3, 2], "pads": [1] * 4}),
    ("QLinearConcat", lambda: RESULT | picture() | scaled_bytes("b", 1, 2, 6, 5), {"axis": 1}),
    (
        "QLinearWhere",
        lambda: {"c": randn(5) > 0} | picture() | scaled_bytes("b", 5) | RESULT,
        {},
    ),
    ("QGemm", gemm_parts, {"transB": 1, "alpha": 0.5}),
    ("QGemm", lambda: gemm_parts() | RESULT, {"transB": 1}),
    ("MatMulIntegerToFloat", to_float_parts, {}),
    ("DynamicQuantizeMatMul", lambda: {"x": randn(5, 24)} | weight_parts() | {"b": randn(10)}, {}),
]


@pytest.mark.parametrize(("operator", "make_parts", "attributes"), CONTRIBUTED)
def test_onnx_runtimes_own_operators(cpu, operator, make_parts, attributes):
    constants = make_parts()
    only = node(operator, list(constants), "y", domain="com.microsoft", **attributes)
    inputs = {"x": constants.pop("x")}
    model = make_model([only], inputs, "y", constants)
    cpu.check(model, inputs)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm(device, per_channel):
    """ONNX Runtime also rounds the state, which leaves it further from the float model."""
    weights = {"w": randn(2, 32, 12, scale=0.3), "r": randn(2, 32, 8, scale=0.3), "b": randn(2, 64)}
    options = {"hidden_size": 8, "direction": "bidirectional"}
    model = single("LSTM", {"x": ["n", 2, 12]}, weights, "y h c", **options)
    path, inputs = device.new_path(".onnx"), {"x": randn(6, 2, 12)}
    quantization.quantize_dynamic(device.save(model), path, per_channel=per_channel, **EXACT)
    assert [each.op_type for each in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    actual, expected, exact = (
        device.run(path, inputs),
        reference(path, inputs),
        reference(model, inputs),
    )
    for name in "yhc":
        noise = relative_error(expected[name], exact[name])
        assert relative_error(actual[name], expected[name]) < noise / 2


def test_computed_scales_are_not_halved(cuda):
    """Their product, about 1e-8, is below the least float16."""
    model = parse(
        """(float[4,32] x) => (y) {
            q, step, zero = DynamicQuantizeLinear(x)
            sum = MatMulInteger(q, w, zero)
            floats = Cast<to=1>(sum)
            scales = Mul(step, w_scales)
            y = Mul(floats, scales)
        }""",
        w=randint(-64, 64, 32, 80, dtype=np.int8),
        w_scales=1e-3 + np.abs(randn(80, scale=1e-4)),
    )
    check_rounding_alike(cuda, model, {"x": randn(4, 32, scale=5e-4)}, "--precision=fp16")
