"""Convolutions around a depthwise one, which a GPU runs as one kernel."""

import re

import numpy as np
import pytest
from cuda_support import CHOICES_VARY, HALF_TOLERANCE, GpuCases, count, kernels_of, pose_as
from harness import make_model, node, randn, reference, relative_error

BLOCK = "conv 1x1 + depthwise conv 3x3 + conv 1x1 ("


class Chains(GpuCases):
    def relu6(self, x):
        return self.op("Clip", x, self.constant(0.0), self.constant(6.0))

    def silu(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def pointwise(self, x, inputs, outputs):
        return self.conv(x, inputs, outputs, 1, 1)

    def depthwise(self, x, channels, taps=3, stride=1, dilation=1):
        form = {"strides": [stride] * 2, "dilations": [dilation] * 2, "group": channels}
        return self.conv(x, channels, channels, taps, taps, pads=[taps // 2 * dilation] * 4, **form)

    def block(self, x, inputs, expanded, outputs, **form):
        hidden = self.relu6(self.pointwise(x, inputs, expanded))
        hidden = self.relu6(self.depthwise(hidden, expanded, **form))
        return self.pointwise(hidden, expanded, outputs)


@pytest.mark.parametrize("architecture", [53, 72, 75, 87])
def test_a_block_is_one_kernel_on_each_generation(cuda, architecture):
    pose_as(cuda, architecture)
    cases = Chains()
    x = cases.image(2, 8, 11, 9)
    cases.output_image(cases.op("Add", cases.block(x, 8, 48, 8), x))
    separable = cases.silu(cases.depthwise(cases.image(1, 16, 13, 6), 16, taps=5, stride=2))
    cases.output_image(cases.pointwise(separable, 16, 32))
    kernels = cases.check(cuda)
    assert count(kernels, "conv") == count(kernels, " + conv 1x1 (") == 2


def test_channels_that_fill_no_chunk_or_slice(cuda):
    cases = Chains()
    cases.output(cases.block(cases.image(1, 24, 19, 21), 24, 139, 21, stride=2))
    narrow = cases.block(cases.image(2, 16, 7, 18), 16, 4, 4, dilation=2)
    cases.output(cases.pointwise(cases.op("Relu", narrow), 4, 1))
    # The logarithm of a channel past the end would be infinite.
    spread = cases.op("Abs", cases.depthwise(cases.image(1, 6, 5, 5), 6))
    logarithm = cases.op("Log", cases.op("Add", spread, cases.constant(np.ones((6, 1, 1), "f"))))
    cases.output(cases.pointwise(logarithm, 6, 10))
    kernels = cases.check(cuda)
    assert count(kernels, "conv") == count(kernels, " + conv 1x1 (") == 3


def test_windows_of_every_form(cuda):
    cases = Chains()
    for form in [{"dilation": 3}, {"taps": 7}, {"stride": 2, "dilation": 2}]:
        filtered = cases.depthwise(cases.image(1, 16, 14, 17), 16, **form)
        cases.output_image(cases.pointwise(filtered, 16, 8))
    hidden = cases.op("Relu", cases.pointwise(cases.image(1, 8, 9, 12), 8, 16))
    uneven = cases.conv(hidden, 16, 16, 2, 4, group=16, strides=[1, 3], pads=[0, 4, 3, 1])
    cases.output(cases.op("MaxPool", uneven, kernel_shape=[2, 2]))
    kernels = cases.check(cuda)
    assert count(kernels, "conv") == count(kernels, " + ") == 4


def test_a_picture_goes_through_the_stem_and_the_first_block(cuda):
    cases = Chains()
    picture = cases.given(randn(2, 3, 21, 27))
    stem = cases.relu6(cases.conv(picture, 3, 32, 3, 3, strides=[2, 2], pads=[1] * 4))
    cases.output_image(cases.pointwise(cases.relu6(cases.depthwise(stem, 32)), 32, 16))
    assert cases.check(cuda)[0].startswith("conv 3x3 + depthwise conv 3x3 + conv 1x1 (")


def test_inner_epilogues_read_other_tensors(cuda):
    cases = Chains()
    hidden = cases.pointwise(cases.image(2, 8, 10, 7), 8, 24)
    hidden = cases.op("Add", hidden, cases.image(2, 24, 10, 7))
    hidden = cases.op("PRelu", hidden, cases.constant(randn(24, 1, 1)))
    hidden = cases.op("Mul", cases.depthwise(hidden, 24, stride=2), cases.input(2, 1, 5, 4))
    hidden = cases.op("Add", cases.pointwise(hidden, 24, 16), cases.input(2, 16, 1, 1))
    cases.output(cases.pointwise(cases.op("Tanh", hidden), 16, 8))
    (kernel,) = cases.check(cuda)
    assert "channels 8 to 24 to 16 to 8" in kernel


def test_a_tensor_with_another_reader_is_stored(cuda):
    cases = Chains()
    hidden = cases.relu6(cases.pointwise(cases.image(1, 8, 9, 9), 8, 32))
    cases.output(cases.pointwise(cases.depthwise(hidden, 32), 32, 8))
    cases.output(cases.pointwise(hidden, 32, 16))
    kernels = cases.check(cuda)
    assert count(kernels, "depthwise conv 3x3 + conv 1x1") == 1
    assert count(kernels, "+ depthwise") == 0


def test_a_pooling_is_gathered_from_a_chain_that_ends_in_its_depthwise_layer(cuda):
    cases = Chains()
    hidden = cases.silu(cases.pointwise(cases.image(2, 8, 30, 21), 8, 44))
    hidden = cases.silu(cases.depthwise(hidden, 44, taps=5))
    gate = cases.op("Sigmoid", cases.op("GlobalAveragePool", hidden))
    cases.output(cases.pointwise(cases.op("Mul", hidden, gate), 44, 8))
    kernels = cases.check(cuda)
    assert kernels[0].startswith("conv 1x1 + depthwise conv 5x5 (")
    assert CHOICES_VARY or count(kernels, "reduce") == 0


def test_a_large_window_alone_keeps_an_infinity_in_its_channel(cuda):
    cases = Chains()
    x = cases.image(1, 32, 40, 37)
    next(iter(cases.inputs.values()))[0, 20, 20, 3] = np.inf
    filtered = cases.depthwise(x, 32, taps=7)
    cases.output(cases.conv(filtered, 32, 32, 1, 1, group=4, strides=[4, 4]))
    kernels = cases.check(cuda)
    assert CHOICES_VARY or " in tiles of " in kernels[0]


def network(shape):
    """Three blocks whose outer tensors are a sixth of the inner ones."""
    cases = Chains()
    x = cases.conv("x", 3, 8, 5, 5, pads=[2] * 4)
    x = cases.op("Add", cases.block(x, 8, 48, 8), x)
    x = cases.block(x, 8, 48, 8, stride=2)
    y = cases.op("Add", cases.block(x, 8, 48, 8, taps=5), x)
    return make_model([*cases.nodes, node("Identity", y, "y")], {"x": shape}, "y", cases.constants)


def check_network(cuda, model, engine, *shape, most_error=2e-3):
    inputs = {"x": randn(*shape)}
    assert relative_error(cuda.run(engine, inputs)["y"], reference(model, inputs)["y"]) < most_error


def test_one_engine_takes_any_shape(cuda):
    model = network(["batch", 3, "height", "width"])
    engine = cuda.build(model, "--precision", "fp16", "--profile", "x=1x3x1x1:1x3x24x24:3x3x40x40")
    assert count(kernels_of(cuda, engine), "+ depthwise") == 3
    for shape in [(1, 3, 1, 1), (3, 3, 5, 37), (1, 3, 33, 18)]:
        check_network(cuda, model, engine, *shape)


@pytest.mark.standin  # a large GPU would rather have more blocks for so small a picture
def test_inner_tensors_take_no_memory_and_chains_run_in_bands(cuda):
    shape = [1, 3, 400, 56]
    model = network(shape)
    memory = cuda.inspect(cuda.build(model, "--precision", "fp16"))["memory"]
    assert memory["activations"] < 400 * 56 * 48 * 2 // 2
    budget = memory["total"] - memory["activations"] // 4
    engine = cuda.build(model, "--precision", "fp16", "--budget", budget)
    assert count(kernels_of(cuda, engine), "+ depthwise") == 3
    check_network(cuda, model, engine, *shape)


def test_tuning_times_a_chain_and_its_cache_picks_the_tiles(cuda):
    cases = Chains()
    cases.output(cases.block(cases.image(1, 8, 2, 3), 8, 8, 8))
    timings = cuda.new_path(".timings")
    (tuned,) = cases.check(cuda, "--tune", "--timing-cache", timings)
    problem, tiles = tuned.split(" in ")
    assert problem.startswith(BLOCK)
    assert f"{problem}\t{tiles}" in timings.read_text()
    assert kernels_of(cuda, cases.build(cuda, "--timing-cache", timings)) == [tuned]


@pytest.mark.standin
def test_an_open_batch_gets_larger_tiles_than_a_batch_of_one(thimble):
    def tile_pixels(batch):
        engine = thimble.build(network([batch, 3, 28, 28]), "--precision=fp16", "--arch=h100")
        steps = thimble.inspect(engine, "--shape=x=1x3x28x28")["steps"]
        chain = next(step["kernel"] for step in steps if "+ depthwise" in step["kernel"])
        height, width = re.search(r"tiles of (\d+)x(\d+)", chain).groups()
        return int(height) * int(width)

    assert tile_pixels("batch") > tile_pixels(1)


def test_bf16(cuda):
    model = network([1, 3, 13, 11])
    engine = cuda.build(model, "--precision", "bf16")
    assert count(kernels_of(cuda, engine), "+ depthwise") == 3
    check_network(cuda, model, engine, 1, 3, 13, 11, most_error=2e-2)


@pytest.mark.parametrize("loud", ["expanded", "filtered"])
def test_an_inner_overflow_fails_the_run_and_names_its_layer(cuda, loud):
    def weights(name, *shape):
        return np.full(shape, 100 if name == loud else 0.01, np.float32)

    model = make_model(
        [
            node("Conv", "x a", "expanded", name="expanded"),
            node("Conv", "expanded b", "filtered", group=16, name="filtered"),
            node("Conv", "filtered c", "y", name="y"),
        ],
        {"x": [1, 3, 6, 6]},
        constants={
            "a": weights("expanded", 16, 3, 1, 1),
            "b": weights("filtered", 16, 1, 3, 3),
            "c": weights("y", 8, 16, 1, 1),
        },
    )
    engine = cuda.build(model, "--precision", "fp16")
    assert count(kernels_of(cuda, engine), BLOCK) == 1
    quiet = np.ones((1, 3, 6, 6), np.float32)
    cuda.check(model, {"x": quiet}, engine=engine, tolerance=HALF_TOLERANCE)
    cuda.refuse_run(engine, {"x": quiet * 10000}, saying=f'"{loud}" overflowed')
