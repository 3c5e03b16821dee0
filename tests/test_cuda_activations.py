"""Maps that a GPU's convolution computes as it reads its input."""

import numpy as np
import pytest
from cuda_support import HALF_TOLERANCE, GpuCases, count, kernels_of, pose_as
from harness import parse, randn


def gated(cases, batch, channels, *size):
    gate = cases.input(batch, channels, *[1] * len(size))
    return cases.op("Mul", cases.image(batch, channels, *size), gate)


def normalised(cases, batch, channels, *size):
    """A padding that went through it would no longer be 0."""
    scale, shift = cases.constant(randn(channels)), cases.constant(randn(channels) + 2)
    x = cases.op("InstanceNormalization", cases.image(batch, channels, *size), scale, shift)
    return cases.op("Relu", x)


@pytest.mark.parametrize("architecture", [53, 72, 75, 87, 90])
def test_convolutions_apply_gates_and_normalisations(cuda, architecture):
    pose_as(cuda, architecture)
    cases = GpuCases()
    cases.output_image(cases.conv(gated(cases, 3, 72, 7, 9), 72, 24, 1, 1))
    cases.output(cases.conv(gated(cases, 2, 16, 37), 16, 8, 2, pads=[1, 1]))
    cases.output_image(cases.conv(normalised(cases, 2, 24, 9, 19), 24, 16, 3, 3, pads=[1] * 4))
    pads = cases.constant(np.array([0, 0, 1, 1] * 2))
    reflected = cases.op("Pad", normalised(cases, 2, 8, 11, 7), pads, mode="reflect")
    cases.output_image(cases.conv(reflected, 8, 8, 3, 3, strides=[2, 2]))
    kernels = cases.check(cuda)
    # Without patches, each tap would compute it again.
    assert count(kernels, "activated") >= (4 if architecture >= 75 else 3), "\n".join(kernels)


def gated_convolution():
    return parse(
        """(float16[n,h,w,16] x, float[n,16,1,1] gate) => (y) {
            wide = Cast<to=1>(x)
            image = Transpose<perm=[0,3,1,2]>(wide)
            scaled = Mul(image, gate)
            y = Conv<pads=[1,1,1,1]>(scaled, weights) }""",
        weights=randn(8, 16, 3, 3, scale=0.1),
    )


def test_a_gate_at_any_shape(cuda):
    model = gated_convolution()
    engine = cuda.build(model, "--precision", "fp16")
    assert count(kernels_of(cuda, engine), "map") == 0
    for shape in [(1, 1, 1), (5, 3, 2), (2, 35, 18)]:
        inputs = {"x": randn(*shape, 16, dtype=np.float16), "gate": randn(shape[0], 16, 1, 1)}
        cuda.check(model, inputs, engine=engine, tolerance=HALF_TOLERANCE)


def test_an_input_that_overflows_on_its_way_in_fails_the_run(cuda):
    engine = cuda.build(gated_convolution(), "--precision", "fp16")
    x = np.full((1, 4, 4, 16), 1000, np.float16)
    cuda.refuse_run(engine, {"x": x, "gate": np.full((1, 16, 1, 1), 99, np.float32)}, saying="16")
