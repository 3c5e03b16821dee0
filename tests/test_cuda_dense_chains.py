"""Dense convolutions with few channels, which a GPU runs as one kernel."""

import numpy as np
import pytest
from cuda_support import CHOICES_VARY, HALF_TOLERANCE, GpuCases, count, pose_as
from harness import make_model, node, randn

SAME = {"pads": [1, 1, 1, 1]}


def silu(cases, x):
    return cases.op("Mul", x, cases.op("Sigmoid", x))


@pytest.mark.parametrize("architecture", [53, 72, 75, 87])
def test_a_bottleneck_is_one_kernel_on_each_generation(cuda, architecture):
    pose_as(cuda, architecture)
    cases = GpuCases()
    x = cases.image(1, 8, 5, 3)
    hidden = cases.op("Relu", cases.conv(x, 8, 16, 3, 3, **SAME))
    cases.output_image(cases.op("Add", cases.conv(hidden, 16, 8, 3, 1, pads=[1, 0, 1, 0]), x))
    kernels = cases.check(cuda)
    assert count(kernels, "conv") == count(kernels, "conv 3x3 + conv 3x1") == 1


def test_windows_and_channels_of_every_form(cuda):
    cases = GpuCases()
    stem = cases.op(
        "Relu", cases.conv(cases.input(2, 3, 37, 29), 3, 16, 3, 3, strides=[2, 2], **SAME)
    )
    halved = silu(cases, cases.conv(stem, 16, 32, 3, 3, strides=[2, 2], **SAME))
    cases.output(cases.conv(halved, 32, 21, 1, 1))
    widened = cases.op("Tanh", cases.conv(cases.image(1, 16, 11, 13), 16, 24, 1, 1))
    cases.output_image(
        cases.conv(widened, 24, 8, 2, 3, dilations=[3, 2], pads=[0, 1, 3, 2], strides=[1, 2])
    )
    # The logarithm of a channel past the end would be infinite.
    spread = cases.op("Abs", cases.conv(cases.image(1, 8, 6, 5), 8, 5, 3, 3))
    logarithm = cases.op("Log", cases.op("Add", spread, cases.constant(np.ones((5, 1, 1), "f"))))
    cases.output(cases.conv(logarithm, 5, 1, 1, 1))
    wide = cases.op("Relu", cases.conv(cases.image(1, 8, 5, 6), 8, 72, 1, 1))
    cases.output_image(cases.conv(wide, 72, 104, 1, 1))
    kernels = cases.check(cuda)
    assert count(kernels, "conv") == count(kernels, " + conv") == 4


def double_convolution(scale=0.2):
    nodes = [
        node("Conv", "x a", "wide", name="first", **SAME),
        node("Relu", "wide", "hidden"),
        node("Conv", "hidden b", "y", name="second", **SAME),
    ]
    weights = {"a": randn(16, 1, 3, 3, scale=scale), "b": randn(8, 16, 3, 3, scale=0.1)}
    return make_model(nodes, {"x": ["n", 1, "h", "w"]}, constants=weights)


@pytest.mark.parametrize("usual", ["1x1x8x8", "512x1x24x24"])
def test_blocks_take_many_tiles_at_any_shape(cuda, usual):
    model = double_convolution()
    engine = cuda.build(model, "--precision", "fp16", "--profile", f"x=1x1x1x1:{usual}:512x1x64x64")
    assert CHOICES_VARY or cuda.inspect(engine)["memory"]["activations"] == 0
    for shape in [(1, 1, 1, 1), (3 if usual == "1x1x8x8" else 40, 1, 13, 27)]:
        cuda.check(model, {"x": randn(*shape)}, engine=engine, tolerance=HALF_TOLERANCE)


def test_an_inner_overflow_names_its_convolution(cuda):
    engine = cuda.build(double_convolution(100), "--precision", "fp16", "--shape", "x=1x1x9x9")
    assert len(cuda.kernels_in(engine)) == 1
    cuda.refuse_run(engine, {"x": randn(1, 1, 9, 9, scale=1000)}, saying="first")


def test_chains_run_in_bands(cuda):
    cases = GpuCases()
    x = cases.input(1, 1, 96, 20)
    for inputs in (1, 16):
        for channels in (inputs, 16):
            x = cases.op("Relu", cases.conv(x, channels, 16, 3, 3, **SAME))
        x = cases.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    cases.output(x)
    kernels = cases.check(cuda, "--budget", "min")
    assert count(kernels, "conv 3x3 + conv 3x3") == 2
    assert cuda.inspect(cases.build(cuda, "--budget", "min"))["memory"]["activations"] < 96 * 20 * 8
