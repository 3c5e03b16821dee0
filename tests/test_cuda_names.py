"""What a CUDA kernel is called: by `inspect`, and in the timing caches that users keep."""

import numpy as np
from cuda_support import GpuCases, kernels_of
from test_cuda_bytes import byte_input, matmul
from tiling_support import write_cache

# Lines of a timing cache as release 0.1.0 reads them, and the kernel that each gives.
RELEASED = [
    (
        ("conv 3x3/2 1x81x32x144", "patch 256x16x16 w4x1x1 s1"),
        "conv 3x3 stride 2 (M=81, N=32, K=144) in patch tiles of 256x16x16, 4x1x1 warps, 1 stage",
    ),
    (
        ("matmul 1x64x64x1024+1", "mma 64x64x64 w2x2x1 s4 c2"),
        "matmul (M=64, N=64, K=1024) with 1 more input in mma tiles of 64x64x64, 2x2x1 warps, "
        "4 stages, clusters of 2",
    ),
    (
        ("matmul 1x32x48x128 int8", "mma 128x16x64 w4x1x1 s3"),
        "matmul (M=32, N=48, K=128) int8 in mma tiles of 128x16x64, 4x1x1 warps, 3 stages",
    ),
    (
        ("matmul 1x32x48x128 w8", "mma 128x16x32 w4x1x1 s3"),
        "matmul (M=32, N=48, K=128) int8 weights in mma tiles of 128x16x32, 4x1x1 warps, 3 stages",
    ),
    (
        ("matmul 3x20x24x64 fp32", "float32 128x16x16 w4x1x1 s2"),
        "matmul (batch=3, M=20, N=24, K=64) fp32 in float32 tiles of 128x16x16, 4x1x1 warps, "
        "2 stages",
    ),
]


def released_problems():
    half = GpuCases()
    half.output(half.conv(half.image(1, 16, 19, 19), 16, 32, 3, 3, strides=[2, 2]))
    half.output(half.op("Add", half.linear(half.input(64, 1024), 1024, 64), half.input(64, 64)))
    half.output(matmul(half, byte_input(half, np.int8(0), 32, 128), 128, 48))
    half.output(matmul(half, half.input(32, 128), 128, 48))
    single = GpuCases("fp32")
    single.output(single.op("MatMul", single.input(3, 20, 64), single.input(3, 64, 24)))
    return half, single


def test_every_kind_of_line_in_a_released_timing_cache_is_used(cuda):
    cache = write_cache(cuda, ("90", "132"), [line for line, _ in RELEASED])
    kernels = []
    for cases in released_problems():
        kernels += kernels_of(cuda, cases.build(cuda, "--arch=sm_90", "--timing-cache", cache))
    assert sorted(kernels) == sorted(kernel for _, kernel in RELEASED)


def test_inspect_gives_dynamic_sizes_by_their_axes(cuda):
    cases = GpuCases()
    y = cases.linear(cases.input(2, 5, 64), 64, 24)
    cases.output(cases.op("Concat", y, y, axis=1))
    model = cases.model()
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "tokens"
    model.graph.output[0].type.tensor_type.ClearField("shape")
    text = cuda.command("inspect", cuda.build(model, "--precision=fp16")).stdout
    assert "matmul (M=tokens*2, N=24, K=64) in " in text
    assert "float32 [2, tokens*2, 24]" in text
    assert "=[2, tokens, 64]" in text
