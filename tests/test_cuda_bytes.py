"""The CUDA kernels for 8-bit operands, against exact integer arithmetic."""

import numpy as np
import pytest
from cuda_support import GpuCases, count, families_compiled, kernels_of, pose_as
from harness import REAL_GPU, assert_close, randint, randn, reference
from tiling_support import check_tilings

SAME = {"pads": [1, 1, 1, 1]}
FAMILIES = {53: "float32", 61: "dp4a", 72: "wmma", 75: "mma", 87: "mma"}


def random_bytes(dtype, *shape):
    limits = np.iinfo(dtype)
    return randint(limits.min, limits.max + 1, *shape, dtype=dtype)


def dequantized(cases, name, scale, zero, **attributes):
    parameters = [cases.constant(np.asarray(scale, np.float32)), cases.constant(zero)]
    return cases.op("DequantizeLinear", name, *parameters, **attributes)


def quantized(cases, name, scale, zero):
    return cases.op("QuantizeLinear", name, cases.constant(np.float32(scale)), cases.constant(zero))


def byte_input(cases, zero, *shape, order=None):
    """Its scale is a power of two, as the weights' are, so that every sum is exact in float32."""
    given = cases.given(random_bytes(zero.dtype, *shape))
    turned = cases.op("Transpose", given, perm=order) if order else given
    return dequantized(cases, turned, 2**-6, zero)


def byte_image(cases, zero, channels, height, width):
    return byte_input(cases, zero, 1, height, width, channels, order=[0, 3, 1, 2])


def byte_weights(cases, axis, *shape):
    scales = 2.0 ** randint(-11, -9, shape[axis])
    zeros = np.zeros(shape[axis], np.int8)
    return dequantized(
        cases, cases.constant(random_bytes(np.int8, *shape)), scales, zeros, axis=axis
    )


def matmul(cases, x, depth, columns):
    return cases.op("MatMul", x, byte_weights(cases, 1, depth, columns))


def conv(cases, x, inputs, outputs, *taps, **attributes):
    weights = byte_weights(cases, 0, outputs, inputs // attributes.get("group", 1), *taps)
    return cases.op("Conv", x, weights, **attributes)


def check_exactly(cuda, cases, architecture):
    """A real GPU runs an older one's code through its PTX."""
    pose_as(cuda, architecture)
    engine = cases.build(cuda, f"--arch=sm_{architecture}")
    actual = cuda.run(engine, cases.inputs)
    for name, value in reference(cases.model(), cases.inputs).items():
        np.testing.assert_array_equal(actual[name], value, name)
    return kernels_of(cuda, engine)


@pytest.mark.parametrize("architecture", FAMILIES)
def test_products_of_bytes_are_exact_with_any_zero_point(cuda, architecture):
    cases = GpuCases("fp32")
    cases.output(matmul(cases, byte_input(cases, np.int8(0), 35, 144), 144, 41))
    cases.output(matmul(cases, byte_input(cases, np.uint8(201), 3, 75), 75, 24))
    cases.output(conv(cases, byte_image(cases, np.uint8(0), 32, 9, 7), 32, 24, 3, 3, **SAME))
    far = {"strides": [3, 1], "pads": [2, 1, 0, 3]}
    cases.output(conv(cases, byte_image(cases, np.int8(-9), 20, 9, 7), 20, 10, 3, 4, **far))
    grouped = conv(cases, byte_image(cases, np.uint8(77), 32, 5, 6), 32, 36, 3, 3, group=2, **SAME)
    cases.output(grouped)
    kernels = check_exactly(cuda, cases, architecture)
    assert count(kernels, f" in {FAMILIES[architecture]} ") + count(kernels, "patch") == 5
    assert count(kernels, " int8 in ") == (0 if architecture == 53 else 5)


@pytest.mark.parametrize("architecture", [61, 87])
def test_results_are_rounded_to_even_and_saturated(cuda, architecture):
    cases = GpuCases("fp32")
    for zero, columns in [(np.uint8(0), 32), (np.int8(0), 12), (np.uint8(131), 7)]:
        product = matmul(cases, byte_input(cases, np.int8(0), 19, 48), 48, columns)
        residual = byte_input(cases, np.uint8(100), 19, columns)
        cases.output(quantized(cases, cases.op("Add", product, residual), 2**-6, zero))
    halves = cases.given(np.arange(-600, 600, dtype=np.float32) / 2)
    cases.output(quantized(cases, halves, 1, np.int8(3)))
    image = byte_image(cases, np.uint8(5), 16, 6, 8)
    depthwise = conv(cases, image, 16, 16, 3, 3, group=16, **SAME)
    cases.output_image(quantized(cases, depthwise, 2**-7, np.uint8(128)))
    check_exactly(cuda, cases, architecture)


@pytest.mark.parametrize("architecture", [53, 61, 72, 75, 87])
def test_byte_weights_are_widened_in_the_kernel(cuda, architecture):
    cases = GpuCases()
    cases.output(matmul(cases, cases.input(35, 400), 400, 120))
    cases.output(conv(cases, cases.image(1, 20, 9, 7), 20, 24, 3, 3, strides=[3, 1], **SAME))
    pose_as(cuda, architecture)
    engine = cases.build(cuda, f"--arch=sm_{architecture}")
    cuda.check(cases.model(), cases.inputs, engine=engine, tolerance=5e-3)
    assert count(kernels_of(cuda, engine), " int8 weights in ") == (0 if architecture == 61 else 2)
    assert cuda.inspect(engine)["memory"]["weights"] < 1.2 * (400 * 120 + 20 * 24 * 9)


def test_large_activations_do_not_overflow_pairs_of_halves(cuda):
    pose_as(cuda, 53)
    cases = GpuCases()
    x = cases.op("Cast", cases.given(randn(16, 64, dtype=np.float16, scale=500)), to=1)
    name = cases.output(matmul(cases, x, 64, 16))
    engine = cases.build(cuda, "--arch=sm_53")
    expected = reference(cases.model(), cases.inputs)[name]
    assert_close(cuda.run(engine, cases.inputs)[name], expected, 5e-3)


def add_byte_matmul(cases, number):
    cases.output(matmul(cases, byte_input(cases, np.uint8(3), 67 + number, 592), 592, 72))


def add_narrow_matmul(cases, number):
    cases.output(matmul(cases, cases.input(67 + number, 584), 584, 72))


def add_byte_patch(cases, number):
    image = byte_image(cases, np.int8(-5), 96, 17 + number, 18)
    cases.output(conv(cases, image, 96, 24, 3, 3, **SAME))


def add_narrow_patch(cases, number):
    cases.output(conv(cases, cases.image(1, 48, 17 + number, 18), 48, 24, 3, 3, **SAME))


@pytest.mark.parametrize(
    ("add_case", "some", "rows_for_each"),
    [
        (add_byte_matmul, r"\w*mma 64x(32|64)x.* (s\d|c2)", 1),
        (add_narrow_matmul, r"\w*mma 64x(32|64)x.* (s\d|c2)", 1),
        (add_byte_patch, "patch 128x.*", 18),
        (add_narrow_patch, "patch 128x.*", 18),
    ],
)
def test_tiles_of_the_newest_tensor_cores(cuda, add_case, some, rows_for_each):
    """A real GPU has the time for all of them."""
    assert check_tilings(cuda, add_case, ".*" if REAL_GPU else some, rows_for_each) >= 3


def every_byte_family():
    """Large enough for the tiles that need the most registers."""
    cases = GpuCases()
    product = matmul(cases, byte_input(cases, np.uint8(3), 2000, 512), 512, 1024)
    residual = byte_input(cases, np.int8(0), 2000, 1024)
    cases.output(quantized(cases, cases.op("Add", product, residual), 2**-6, np.uint8(9)))
    cases.output(conv(cases, byte_image(cases, np.int8(-5), 32, 200, 200), 32, 32, 3, 3, **SAME))
    cases.output(matmul(cases, cases.input(2000, 512), 512, 1024))
    cases.output(conv(cases, cases.image(1, 32, 200, 200), 32, 32, 3, 3, **SAME))
    return cases


@pytest.mark.parametrize("architecture", [61, 72, 87, 90])
def test_nvrtc_compiles_them_with_no_stack(thimble, architecture):
    thimble.environment.pop("THIMBLE_NVRTC", None)
    families, _ = families_compiled(thimble, every_byte_family(), f"--arch=sm_{architecture}")
    assert "gemm" in families
