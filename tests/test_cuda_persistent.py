"""Hopper's persistent GEMM, with each way that an operand can reach it."""

import re

import numpy as np
import pytest
from cuda_support import HALF_TOLERANCE, GpuCases, count, kernels_of, pose_as
from harness import parse, randn
from tiling_support import check_tilings, entries_of, gpu_of, write_cache


def test_every_tile(cuda):
    def add_matmul(cases, number):
        product = cases.linear(cases.input(260 + number, 136), 136, 272)
        cases.output(cases.op("Add", product, cases.input(260 + number, 272)))

    assert check_tilings(cuda, add_matmul, "tma .*", 1) >= 12


def forcing(cuda, engine, tiling):
    """A timing cache that gives each of the engine's products this tiling."""
    gpu = gpu_of(cuda)
    if gpu[0] != "90":
        pytest.skip("this GPU has no such tiling")
    problems = {entry[0] for entry in entries_of(cuda, engine) if len(entry) == 2}
    return ("--timing-cache", write_cache(cuda, gpu, [(problem, tiling) for problem in problems]))


@pytest.mark.parametrize("tiling", ["tma 64x96x64 w4x1x1 s8", "tma 128x64x64 w8x1x1 s8"])
def test_operands_as_matrices_windows_and_chunks(cuda, tiling):
    pose_as(cuda, 90)
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "132"
    cuda.environment["THIMBLE_KEEP_KERNELS"] = str(kept := cuda.new_path(".kernels"))
    kept.mkdir()
    cases = GpuCases()
    cases.output(cases.linear(cases.input(330, 840), 840, 72))
    cases.output(cases.linear(cases.op("Relu", cases.input(200, 70)), 70, 208))
    for channels, taps, attributes in [
        (64, (3, 3), {"pads": [1] * 4}),
        (128, (3, 2), {"strides": [2, 3], "dilations": [1, 2], "pads": [0, 2, 1, 0]}),
        (64, (1, 1), {"strides": [2, 2]}),
        (44, (3, 3), {"pads": [1] * 4}),
    ]:
        image = cases.image(3, channels, 11, 14)
        cases.output_image(cases.conv(image, channels, 40, *taps, **attributes))
    engine = cases.build(cuda, *forcing(cuda, cases.build(cuda), tiling))
    assert count(kernels_of(cuda, engine), " tma ") == 6
    sources = "".join(path.read_text() for path in kept.iterdir())
    assert set(re.findall(r"LeftForm::(\w+)", sources)) == {"MATRIX", "WINDOWS", "CHUNKS"}

    # A smaller GPU than the engine's leaves several tiles to each block.
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "2"
    cuda.check(cases.model(), cases.inputs, engine=engine, tolerance=HALF_TOLERANCE)


def test_maps_follow_the_shapes(cuda):
    pose_as(cuda, 90)
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "132"
    model = parse(
        """(float[n,64,h,w] x) => (y) {
            a = Conv <pads=[1,1,1,1]> (x, first)
            y = Conv (a, second)
        }""",
        first=randn(256, 64, 3, 3, scale=0.04),
        second=randn(512, 256, 1, 1, scale=0.1),
    )
    engine = cuda.build(
        model, "--precision", "fp16", "--profile", "x=1x64x1x1:8x64x56x56:8x64x64x64"
    )
    if gpu_of(cuda)[0] == "90":
        assert count(kernels_of(cuda, engine), " tma ") >= 1
    for shape in [(1, 64, 1, 1), (2, 64, 9, 17)]:
        x = randn(*shape).astype(np.float32)
        cuda.check(model, {"x": x}, engine=engine, tolerance=HALF_TOLERANCE)
