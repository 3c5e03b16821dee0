"""The operators that ONNX Runtime's optimiser writes, against ONNX Runtime."""

import numpy as np
from harness import make_model, node, randint, randn, single
from operator_cases import Cases

MS = "com.microsoft."


def test_layer_norms_before_they_were_standard(device):
    cases = Cases(opset=14)
    x = cases.input(2, "n", 12)
    cases.add("LayerNormalization", x, randn(12), randn(12), outputs=3, epsilon=0.1)
    cases.add("SimplifiedLayerNormalization", x, randn(12), outputs=2, epsilon=0.1)
    cases.add("SimplifiedLayerNormalization", cases.input(2, 3, 4), randn(3, 4), axis=1)
    cases.check(device, n=[1, 5])


def test_skip_layer_norms(device):
    nodes = [
        node(MS + "SkipLayerNormalization", "x skip gain shift bias", ["a", "", "", "a_sum"]),
        node(MS + "SkipLayerNormalization", "x shared gain", "b", epsilon=0.5),
        node(MS + "SkipSimplifiedLayerNormalization", "x skip gain bias", ["c", "", "", "c_sum"]),
        node(MS + "SkipSimplifiedLayerNormalization", "flat flat gain", "d", epsilon=0.5),
    ]
    inputs = {"x": randn(2, 3, 20), "skip": randn(2, 3, 20), "shared": randn(3, 20)}
    inputs["flat"] = randn(4, 20)
    constants = {name: randn(20) for name in ("gain", "shift", "bias")}
    device.check(make_model(nodes, inputs, "a a_sum b c c_sum d", constants), inputs)


def test_a_skip_layer_norm_of_halves_is_one_step(device):
    inputs = {name: randn(2, 3, 16, dtype=np.float16) for name in ("x", "skip")}
    only = node(MS + "SkipSimplifiedLayerNormalization", "x skip gain", "y")
    model = make_model([only], inputs, "y", {"gain": randn(16, dtype=np.float16)})
    engine = device.build(model)
    device.check(model, inputs, engine=engine)
    assert len(device.inspect(engine)["steps"]) == 1


def test_embeddings(device):
    cases = Cases()
    words, segments, mask, places = (
        cases.input(2, "n", dtype=np.int32, low=0, high=high) for high in (30, 2, 2, 9)
    )
    tables, affine = [randn(rows, 12) for rows in (30, 9, 2)], [randn(12), randn(12)]
    name = MS + "EmbedLayerNormalization"
    cases.add(name, words, segments, *tables, *affine, mask, outputs=3)
    cases.add(name, words, None, *tables[:2], None, *affine, None, places, outputs=2, epsilon=0.1)
    quantized = [randint(0, 256, *each.shape, dtype=np.uint8) for each in tables + affine]
    scales, zeros = [0.01, 0.02, 0.03, 0.04, 0.05], np.uint8([120, 3, 200, 100, 128])
    operands = [words, segments, *quantized, mask, *scales, *zeros]
    cases.add(MS + "QEmbedLayerNormalization", *operands, outputs=2, epsilon=1e-5)
    cases.check(device, n=[1, 9])


def test_fused_layers(device):
    cases = Cases()
    x, bias = cases.input(3, 10), randn(10)
    for name, *operands in [("Gelu",), ("FastGelu",), ("FastGelu", bias), ("BiasGelu", bias)]:
        cases.add(MS + name, x, *operands)
    cases.add(MS + "QuickGelu", x)
    cases.add(MS + "QuickGelu", x, alpha=1.0)
    cases.add(MS + "FusedGemm", x, randn(4, 10), randn(4), transB=1, beta=2.0, activation="Tanh")
    for activation, parameters in [
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.3, "activation_gamma": 0.4}),
        ("ScaledTanh", {"activation_alpha": 1.3, "activation_beta": 0.4}),
    ]:
        cases.add(MS + "FusedGemm", x, randn(10, 4), activation=activation, **parameters)
    cube, other = cases.input(3, 3, 3, 3), cases.input(3, 3, 3, 3)
    for flags in ["transA", "transB transBatchA", "transA transBatchA transBatchB"]:
        cases.add(MS + "FusedMatMul", cube, other, alpha=0.5, **dict.fromkeys(flags.split(), 1))
    cases.add(MS + "TransposeMatMul", cube, randn(5, 3), transB=1)
    cases.add(MS + "FusedMatMul", cases.input(10), randn(10, 4), transA=1)
    conv = [MS + "FusedConv", cube, randn(3, 3, 3, 3), randn(3)]
    cases.add(*conv, other, pads=[1] * 4, activation="Relu")
    cases.add(*conv, activation="Clip", activation_params=[-1.0, 2.0])
    cases.add(*conv, activation="LeakyRelu", activation_params=[0.3])
    cases.add(*conv, activation="HardSigmoid", activation_params=[0.3, 0.4])
    picture = cases.input(1, 5, 6, 3, dtype=np.uint8, low=0, high=256)
    cases.add(MS + "NhwcMaxPool", picture, kernel_shape=[2, 3], strides=[2, 1])
    cases.check(device)


def test_early_operators(cpu):
    cases = Cases(opset=9)
    x = cases.input(2, 3, 6, 7)
    for name in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        cases.add(name, x, alpha=0.7, beta=1.5)
    cases.add("Scale", x, scale=3.0)
    cases.add("ImageScaler", x, scale=0.5, bias=[1.0, 2.0, 3.0])
    cases.add("Crop", x, border=[1, 2, 3, 0])
    cases.add("Crop", x, border=[1, 2, 0, 0], scale=[3, 4])
    cases.add("DynamicSlice", x, [1], [-1], [3])
    cases.add(MS + "GridSample", x, cases.input(2, 4, 5, 2), mode="bilinear", padding_mode="border")
    cases.add(MS + "Trilu", x, 1, upper=0)
    cases.add(MS + "GatherND", x, [[1, 2], [0, 0]])
    words = cases.add(MS + "QuantizeLinear", x, [1e-3, 2e-3, 1e-5], np.int16([5, 0, -9]), axis=1)
    cases.add(MS + "DequantizeLinear", words, 0.5, np.int16(7))
    cases.check(cpu)


def test_what_onnx_runtime_runs_only_on_gpus(device):
    """Each is compared with the nodes that the optimiser replaces with it."""
    pairs = Cases(opset=21)
    step = pairs.step
    x, skip, rows = (pairs.given(randn(*shape)) for shape in [(2, 3, 5, 8), (2, 3, 5, 8), (2, 8)])
    gain, shift, weights, filters = randn(8), randn(8), randn(8, 8), randn(8, 8, 3, 2)

    def add(name, operands, plain, **attributes):
        pairs.add(MS + name, *operands, expect=pairs.value_of(plain), **attributes)

    def first(x):
        return step("Transpose", x, perm=[0, 3, 1, 2])

    def last(x):
        return step("Transpose", x, perm=[0, 2, 3, 1])

    def norm(x):
        return step("GroupNormalization", first(x), gain, shift, num_groups=2, epsilon=0.1)

    biased, groups = step("Add", x, shift), {"groups": 2, "epsilon": 0.1}
    add("BiasAdd", [x, shift, skip], step("Add", biased, skip))
    value, gate = step("Split", biased, outputs=2, axis=-1, num_outputs=2)
    add("BiasSplitGelu", [x, shift], step("Mul", value, step("Gelu", gate)))
    add("BiasSoftmax", [x, shift], step("Softmax", biased), axis=3, is_inner_broadcast=0)
    product = step("Add", step("MatMul", x, weights), shift)
    add("GemmFastGelu", [x, weights, shift], step("Gelu", product, approximate="tanh"))
    conv = last(step("Conv", first(x), filters, shift, pads=[1, 0, 1, 1]))
    add("NhwcConv", [x, filters.transpose(0, 2, 3, 1), shift], conv, pads=[1, 0, 1, 1])
    conv = step("Relu", step("Add", conv, skip))
    add("NhwcFusedConv", [x, filters, shift, skip], conv, pads=[1, 0, 1, 1], activation="Relu")
    silu = last(step("Mul", norm(x), step("Sigmoid", norm(x))))
    add("GroupNorm", [x, gain, shift], silu, activation=1, **groups)
    add("GroupNorm", [first(x), gain, shift], norm(x), activation=0, channels_last=0, **groups)
    for given, added in [(skip, skip), (rows, step("Unsqueeze", rows, [1, 2]))]:
        plain = last(norm(step("Add", biased, added)))
        add("SkipGroupNorm", [x, gain, shift, given, shift], plain, activation=0, **groups)
    pairs.check(device)


def test_a_file_for_one_processor_is_refused_with_advice(cpu):
    model = single("com.microsoft.nchwc.ReorderInput", {"x": [1, 8, 2, 2]})
    cpu.refuse_build(model, saying="ORT_ENABLE_EXTENDED")
