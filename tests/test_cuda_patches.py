"""Convolutions in patches, where a block takes several tiles in turn."""

import pytest
from cuda_support import CHOICES_VARY, GpuCases, count, kernels_of, pose_as
from harness import REAL_GPU, randn

# There must be more tiles than blocks.
BATCH = 200 if REAL_GPU else 2


def add_convolutions(cases):
    """Their filters stay in shared memory, all but the last one's."""
    cases.output_image(cases.conv(cases.image(BATCH, 16, 70, 67), 16, 13, 3, 3, pads=[1] * 4))
    cases.output_image(cases.conv(cases.input(BATCH, 3, 130, 99), 3, 16, 3, 3, strides=[2, 2]))
    x = cases.conv(cases.image(BATCH, 48, 41, 35), 48, 40, 3, 3, pads=[1] * 4)
    scale, shift = cases.constant(randn(40)), cases.constant(randn(40))
    x = cases.op("Relu", cases.op("InstanceNormalization", x, scale, shift))
    cases.output_image(cases.conv(x, 40, 3, 5, 5, pads=[2] * 4))
    cases.output_image(cases.conv(cases.image(BATCH, 96, 35, 33), 96, 80, 3, 3, pads=[1] * 4))


@pytest.mark.parametrize(("architecture", "options"), [(75, []), (86, ["--weights", "int8"])])
def test_a_block_takes_several_tiles(cuda, architecture, options):
    pose_as(cuda, architecture)
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "1"
    cases = GpuCases()
    add_convolutions(cases)
    if options:
        engine = cases.build(cuda, *options)
        cuda.verify(cases.model(), engine, cases.inputs)
        kernels = kernels_of(cuda, engine)
    else:
        kernels = cases.check(cuda)
    assert CHOICES_VARY or count(kernels, "persistent") >= 4, "\n".join(kernels)


@pytest.mark.standin
def test_the_warps_of_a_large_block_activate_in_turns(cuda):
    pose_as(cuda, 90)
    cases = GpuCases()
    x = cases.op("Mul", cases.image(2, 64, 63, 47), cases.input(2, 64, 1, 1))
    x = cases.op("Add", x, cases.constant(randn(64, 1, 1)))
    cases.output_image(cases.conv(x, 64, 32, 3, 3, pads=[1] * 4))
    (kernel,) = [name for name in cases.check(cuda, "--arch", "sm_90:1") if "conv" in name]
    assert "activated" in kernel
    assert "8x1x1 warps, 2 stages, persistent" in kernel
