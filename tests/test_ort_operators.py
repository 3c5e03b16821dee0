"""The operators that ONNX Runtime's optimiser writes, against ONNX Runtime."""

import numpy as np
from harness import make_model, node, randn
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
