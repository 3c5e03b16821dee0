"""What exporters write for the networks of tests/models, cut down to a few nodes."""

from harness import parse, randn, single

STATISTICS = ("scale", "bias", "mean", "variance")


def test_batch_normalization_in_training_mode(device):
    constants = {name: randn(3) for name in STATISTICS}
    shape = {"x": ["n", 3, 5, 2]}
    model = single("BatchNormalization", shape, constants, "y m v", training_mode=1, momentum=0.7)
    device.check(model, {"x": 3 + randn(4, 3, 5, 2)})


def test_asking_for_statistics_means_training_before_opset_14(cpu):
    constants = {name: randn(3) for name in STATISTICS}
    cpu.check(single("BatchNormalization", {"x": [5, 3]}, constants, "y a b c d", opset=13))


def test_batch_normalization_of_rank_1(cpu):
    constants = {name: 1 + abs(randn(1)) for name in STATISTICS}
    cpu.check(single("BatchNormalization", {"x": [5]}, constants))


def test_standardised_weights_are_computed_while_building(device):
    text = """(float[1,4,6,6] x) => (y) {
        rows = Reshape(weights, flat)
        unit, m, v = BatchNormalization<training_mode=1>(rows, gain, bias, mean, variance)
        shape = Shape(weights)
        standardised = Reshape(unit, shape)
        y = Conv(x, standardised)
    }"""
    vectors = {name: randn(8) for name in ("gain", "bias", "mean", "variance")}
    model = parse(text, weights=randn(8, 4, 3, 3), flat=[1, 8, -1], **vectors)
    device.check(model)
    plain = single("Conv", {"x": [1, 4, 6, 6]}, {"weights": randn(8, 4, 3, 3)})
    assert device.kernels(model) == device.kernels(plain)
