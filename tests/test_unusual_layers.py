"""Valid nodes that few models have, and departures from the standard that ONNX Runtime allows."""

import numpy as np
from harness import make_model, node, randint, randn, single
from operator_cases import Cases, specification


def test_convolutions_with_weights_of_dynamic_shape(device):
    cases = Cases()
    x = cases.input(2, 4, 9, "w")
    cases.add("Conv", x, cases.input(4, 1, "k", "k"), group=4, pads=[1, 0, 0, 1])
    cases.add("Conv", x, cases.input("m", 4, "k", 2), cases.input("m"), strides=[2, 1])
    cases.add("Conv", x, cases.input(6, "c", 3, "k"), group=2, auto_pad="SAME_UPPER")
    window = {"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 0, 0]}
    cases.add("ConvTranspose", x, cases.input(4, "m", "k", 2), group=2, **window)
    cases.add("ConvTranspose", x, cases.input(4, 1, 2, "k"), randn(4), group=4, **window)
    cases.check(device, w=[5, 8], k=[1, 4], m=[3, 1], c=[2, 2])


def test_kernel_shape_and_the_input_settle_dynamic_weights(cpu):
    model = single("Conv", {"x": [1, 4, 6, 6], "w": [8, "c", "a", "b"]}, kernel_shape=[3, 3])
    engine = cpu.build(model)
    assert any("conv" in step["kernel"] for step in cpu.inspect(engine)["steps"])
    cpu.check(model, {"x": randn(1, 4, 6, 6), "w": randn(8, 4, 3, 3)}, engine=engine)
    cpu.refuse_run(engine, {"x": randn(1, 4, 6, 6), "w": randn(8, 4, 3, 2)}, saying="kernel_shape")


def test_four_spatial_axes(cpu):
    cases = Cases(opset=20)
    x = cases.input(1, 2, 3, 4, 3, 4)
    cases.add("Conv", x, randn(3, 2, 2, 3, 1, 2), randn(3), pads=[1, 0] * 4)
    cases.add("ConvTranspose", x, randn(2, 3, 2, 1, 2, 2), strides=[1, 2, 1, 2])
    cases.check(cpu)
    cases = Cases(opset=20, oracle=specification)
    cases.add("GridSample", cases.input(1, 2, 3, 4, 3, 2), cases.input(1, 2, 1, 2, 1, 4))
    whole, grid = cases.given(np.int32([[[[0, 10], [100, 110]]]])), np.float32([[[[0.5, -0.5]]]])
    cases.add("GridSample", whole, grid, align_corners=1, expect=np.int32([[[[32]]]]))
    cases.check(cpu)


def test_bit_casts_keep_every_bit(device):
    words = np.int32([0, -(2**31), 0x7F800001, -1, 1, 0x3F800000, 0x7F7FFFFF])
    inputs = {"words": words, "shorts": words.view(np.int16), "x": randn(300).astype(np.float64)}
    nodes = [
        node("BitCast", "words", "floats", to=1),
        node("BitCast", "floats", "again", to=12),
        node("BitCast", "shorts", "halves", to=10),
        node("Neg", "x", "negated"),
        node("BitCast", "negated", "longs", to=7),
        node("BitCast", "table", "folded", to=5),
    ]
    table = randn(70, dtype=np.float16)
    model = make_model(nodes, inputs, "floats again halves longs folded", {"table": table}, 26)
    y = device.run(model, inputs, "--precision", "fp16")
    types = [each.dtype.name for each in y.values()]
    assert types == ["float32", "uint32", "float16", "int64", "int16"]
    for actual, expected in zip(y.values(), [words] * 3 + [-inputs["x"], table], strict=True):
        assert actual.tobytes() == expected.tobytes()


def test_unpooling_to_the_size_that_was_pooled(device):
    cases = Cases()
    x, window = cases.input(1, 2, "h", 5), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = cases.step("MaxPool", x, outputs=2, **window)
    cases.add("MaxUnpool", *pooled, cases.step("Shape", x), **window)
    cases.check(device, h=[4, 7])


def test_recurrent_layers_of_no_steps(cpu):
    cases = Cases()
    x = cases.input(0, 2, 3)
    both = {"hidden_size": 4, "direction": "bidirectional", "outputs": 3}
    names = cases.add("LSTM", x, randn(2, 16, 3), randn(2, 16, 4), **both)
    state = np.zeros((2, 2, 4), np.float32)
    cases.expected |= dict(zip(names, [state[None][:0], state, state], strict=True))
    cases.add("GRU", x, randn(1, 12, 3), randn(1, 12, 4), expect=state[None, :1][:0])
    cases.check(cpu)


def test_linear_attention_of_any_length(device):
    cases = Cases(opset=27, oracle=specification)
    q, k, v = (cases.input(2, "n", width) for width in (8, 4, 6))
    rate = cases.step("Sigmoid", cases.input(2, "n", 2))
    operands = q, cases.step("Tanh", k), v, cases.input(2, 2, 2, 3), cases.step("Neg", rate), rate
    cases.add("LinearAttention", *operands, outputs=2, q_num_heads=4, kv_num_heads=2)
    cases.check(device, n=[1, 19])


def test_departures_that_onnx_runtime_allows(device):
    cases = Cases()
    x = cases.given(randint(-99, 0, 1, 2, 6, 9).astype(np.float32))
    for pool in ("MaxPool", "AveragePool"):
        cases.add(pool, x, kernel_shape=[3, 3], auto_pad="SAME_UPPER", pads=[1, 0, 1, 1])
        cases.add(pool, x, kernel_shape=[7, 2], strides=[7, 2])
    cases.add("ReduceMean", x, axes=[2, -2])
    cases.check(device)
