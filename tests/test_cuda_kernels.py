"""Every CUDA kernel family, at sizes around its vectors and tiles."""

import math

import numpy as np
import pytest
from cuda_support import CHOICES_VARY, HALF_TOLERANCE, GpuCases, count, kernels_of
from harness import parse, randint, randn, single

SAME = {"pads": [1, 1, 1, 1]}

# ---- Products ----


def add_matmuls(cases):
    for rows, depth, columns in [(1, 40, 9), (17, 72, 33), (130, 136, 24)]:
        cases.output(cases.linear(cases.input(rows, depth), depth, columns))
    # The right operand runs across the result, then along the depth; then the left is constant.
    cases.output(cases.op("MatMul", cases.input(3, 19, 43), cases.input(3, 43, 21)))
    keys = cases.op("Transpose", cases.input(2, 35, 3, 40), perm=[0, 2, 3, 1])
    cases.output(cases.op("MatMul", cases.input(2, 3, 19, 40), keys))
    cases.output(cases.op("MatMul", cases.constant(randn(6, 41)), cases.input(2, 41, 16)))
    return 6


def add_convolutions(cases):
    cases.output_image(cases.conv(cases.image(2, 16, 9, 7), 16, 24, 3, 3, **SAME))
    cases.output(cases.conv(cases.input(1, 11, 9, 12), 11, 7, 3, 2, strides=[2, 3], **SAME))
    cases.output(cases.conv(cases.image(1, 8, 12, 11), 8, 10, 3, 3, dilations=[2, 3], **SAME))
    cases.output(cases.conv(cases.image(2, 32, 5, 6), 32, 12, 3, 3, group=2, **SAME))
    cases.output(cases.conv(cases.image(2, 16, 37), 16, 8, 5, pads=[3, 1]))
    cases.output(cases.conv(cases.image(1, 8, 4, 5, 6), 8, 8, 2, 3, 3, pads=[1] * 6))
    return 6


@pytest.mark.parametrize("add_cases", [add_matmuls, add_convolutions])
def test_products_on_tensor_cores(cuda, add_cases):
    cases = GpuCases()
    products = add_cases(cases)
    kernels = cases.check(cuda)
    assert count(kernels, "mma") + count(kernels, "patch") == products


@pytest.mark.parametrize("add_cases", [add_matmuls, add_convolutions])
def test_products_in_float32(cuda, add_cases):
    cases = GpuCases("fp32")
    products = add_cases(cases)
    assert count(cases.check(cuda), "float32") == products


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_depthwise_and_short_convolutions(cuda, precision):
    cases = GpuCases(precision)
    cases.output(cases.conv(cases.image(2, 24, 7, 9), 24, 24, 3, 3, group=24, **SAME))
    cases.output(cases.conv(cases.image(1, 5, 11, 9), 5, 10, 5, 5, group=5, strides=[2, 2]))
    cases.output(cases.conv(cases.image(1, 16, 6, 7), 16, 1, 1, 1))
    kernels = cases.check(cuda)
    assert (count(kernels, "depthwise"), count(kernels, "direct")) == (2, 1)


@pytest.mark.standin
def test_a_thread_takes_neighbouring_windows(cuda):
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "1"
    cases = GpuCases()
    cases.output_image(cases.conv(cases.image(2, 16, 12, 12), 16, 16, 3, 3, group=16, **SAME))
    large = {"group": 16, "pads": [2, 5, 2, 5]}  # too wide for the kernel for chains
    cases.output_image(cases.conv(cases.image(1, 16, 9, 14), 16, 16, 5, 11, **large))
    kernels = [kernel for kernel in cases.check(cuda) if "depthwise" in kernel]
    assert kernels == ["depthwise conv (8x4 per thread)", "depthwise conv (2x2 per thread)"]


def test_images_are_read_where_they_lie(cuda):
    cases = GpuCases()
    for channels, taps, attributes in [
        (3, (7, 7), {"strides": [2, 2], "pads": [3] * 4}),
        (1, (3, 3), SAME),
        (4, (2, 4), {"strides": [2, 1], "dilations": [1, 3], "pads": [0, 5, 1, 2]}),
        (2, (3, 1), {"strides": [1, 2], "dilations": [2, 1]}),
    ]:
        image = cases.given(randn(2, channels, 21, 37))
        cases.output(cases.conv(image, channels, 12, *taps, **attributes))
    kernels = cases.check(cuda)
    assert count(kernels, "patch") == len(kernels) == 4


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_a_product_overwrites_its_residual(cuda, precision):
    cases = GpuCases(precision)
    wide = cases.conv(cases.image(2, 16, 19, 23), 16, 200, 1, 1)
    for taps, groups in [(1, 1), (3, 1), (3, 2)]:
        narrow = cases.op("Relu", cases.conv(wide, 200, 8, 1, 1))
        branch = cases.conv(narrow, 8, 200, taps, taps, pads=[taps // 2] * 4, group=groups)
        wide = cases.op("Add", wide, branch)
    cases.output_image(cases.conv(wide, 200, 8, 1, 1))
    cases.check(cuda)
    wide_bytes = 2 * 200 * 19 * 23 * (2 if precision == "fp16" else 4)
    activations = cuda.inspect(cases.build(cuda))["memory"]["activations"]
    assert CHOICES_VARY or activations < 1.2 * wide_bytes


def test_patch_embeddings_are_unfolded(cuda):
    cases = GpuCases()
    picture = cases.given(randn(2, 3, 45, 61))
    cases.output(cases.conv(picture, 3, 40, 14, 14, strides=[14, 14]))
    cases.output(cases.conv(picture, 3, 24, 8, 16, strides=[8, 16], pads=[2, 1, 1, 2]))
    cases.output(cases.conv(cases.input(1, 2, 400), 2, 16, 25, strides=[25]))
    kernels = " ".join(cases.check(cuda))
    assert all(f"K={depth})" in kernels for depth in (592, 384, 56)), kernels


def test_erf_in_halves_is_within_their_rounding(cuda):
    x = np.concatenate([np.geomspace(1e-4, 6e4, 400), np.linspace(0, 4, 400), [np.inf, np.nan]])
    x = np.concatenate([x, -x]).astype(np.float16)
    model = single("Erf", {"x": x})
    (y,) = cuda.run(cuda.build(model, "--precision", "fp16"), {"x": x}).values()
    np.testing.assert_allclose(y, [math.erf(value) for value in x], rtol=2**-11 + 5e-5)


def test_matmuls_of_one_tensor_are_merged(cuda):
    cases = GpuCases()
    x = cases.input(2, 9, 40)
    scaled = cases.op("Mul", cases.linear(x, 40, 16), cases.constant(0.125))
    unbiased = cases.op("MatMul", x, cases.constant(randn(40, 8, scale=0.15)))
    parts = [scaled, unbiased, cases.linear(x, 40, 24)]
    unlike = cases.op("Relu", cases.linear(x, 40, 8))
    cases.output(cases.op("Concat", *parts, unlike, axis=2))
    kernels = cases.check(cuda)
    assert (count(kernels, "matmul"), count(kernels, "(M=18, N=48, K=40)")) == (2, 1)


def test_what_is_added_to_a_sum_may_come_before_it(cuda):
    cases = GpuCases()
    for scale in [0.5, -3.0, 1e-30]:
        scaled = cases.op("Mul", cases.linear(cases.input(19, 48), 48, 24), cases.constant(scale))
        cases.output(cases.op("Relu", cases.op("Add", scaled, cases.input(19, 24))))
    twice = cases.linear(cases.input(19, 48), 48, 24)
    cases.output(cases.op("Mul", twice, cases.op("Add", twice, cases.input(19, 24))))
    assert len(cases.check(cuda)) == 4


def test_a_float32_result_keeps_the_lowest_float_that_is_added_to_it(cuda):
    cases = GpuCases()
    product = cases.op("MatMul", cases.input(16, 48), cases.input(48, 16))
    mask = np.full((16, 16), np.finfo(np.float32).min)
    scaled = cases.op("Mul", product, cases.constant(0.125))
    name = cases.output(cases.op("Add", scaled, cases.given(mask)))
    np.testing.assert_array_equal(cuda.run(cases.build(cuda), cases.inputs)[name], mask)


def test_operands_are_read_through_views(cuda):
    cases = GpuCases()
    small = cases.image(1, 8, 4, 5)
    large = cases.op("Resize", small, "", cases.constant([1.0, 1.0, 2.0, 2.0]), mode="nearest")
    joined = cases.op("Concat", cases.image(1, 16, 8, 10), large, axis=1)
    cases.output(cases.conv(joined, 24, 16, 3, 3, **SAME))
    edges = cases.constant([0, 0, 2, 2, 0, 0, 2, 2])
    mirrored = cases.op("Pad", cases.image(1, 16, 6, 7), edges, mode="reflect")
    cases.output(cases.conv(mirrored, 16, 3, 5, 5))
    assert len(cases.check(cuda)) == 2


def test_an_operand_that_is_resized_in_place_is_indexed_exactly(cuda):
    """Its index is a float quotient, rounded down: 82 times the reciprocal of 82 is below 1."""
    cases = GpuCases()
    region, sizes = cases.constant([0.0] * 4 + [1.0] * 4), cases.constant([1, 16, 2, 83])
    modes = {"coordinate_transformation_mode": "tf_crop_and_resize", "nearest_mode": "floor"}
    wide = cases.op("Resize", cases.image(1, 16, 2, 42), region, "", sizes, **modes)
    cases.output(cases.conv(wide, 16, 16, 1, 3))
    assert len(cases.check(cuda)) == 1


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_one_engine_serves_every_shape(cuda, precision):
    model = parse(
        """(float[n,12,h,w] x, float[m,k] a, float[k,p] b) => (y, z) {
            c = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)
            y = Relu(c)
            z = MatMul(a, b)
        }""",
        filters=randn(20, 12, 3, 3, scale=0.1),
        bias=randn(20),
    )
    engine = cuda.build(model, "--precision", precision)
    tolerance = HALF_TOLERANCE if precision == "fp16" else None
    for n, h, w, m, k, p in [(1, 1, 1, 2, 1, 3), (2, 9, 19, 33, 65, 17), (1, 17, 4, 7, 300, 40)]:
        inputs = {"x": randn(n, 12, h, w), "a": randn(m, k), "b": randn(k, p)}
        cuda.check(model, inputs, engine=engine, tolerance=tolerance)


def test_an_empty_sum_is_zero(cuda):
    model = parse(
        "(float[3,k] a, float[k,5] b) => (y) { p = MatMul(a, b) q = Add(p, c) y = ReduceSum(q) }",
        c=2.0,
    )
    profile = "a=3x0:3x64:3x64,b=0x5:64x5:64x5"
    engine = cuda.build(model, "--precision", "fp16", "--profile", profile)
    assert cuda.run(engine, {"a": randn(3, 0), "b": randn(0, 5)})["y"].item() == 30


# ---- Maps and reductions ----


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_rows_and_reductions(cuda, precision):
    cases = GpuCases(precision)
    cases.output(cases.op("Softmax", cases.input(5, 197)))
    scale, shift = cases.constant(randn(1032)), cases.constant(randn(1032))
    cases.output(cases.op("LayerNormalization", cases.input(3, 1032), scale, shift))
    cases.output(cases.op("ReduceMax", cases.input(70, 13), axes=[0]))
    cases.output(cases.op("MaxPool", cases.image(1, 8, 9, 7), kernel_shape=[3, 3], **SAME))
    kernels = cases.check(cuda)
    assert [kernel.split()[0] for kernel in kernels] == ["row", "row", "reduce", "window"]


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_long_reductions_are_split(cuda, precision):
    cases = GpuCases(precision)
    for image, channels in [(cases.input(1, 2, 251, 260), 2), (cases.image(1, 8, 61, 67), 8)]:
        scale, shift = cases.constant(randn(channels)), cases.constant(randn(channels))
        cases.output(cases.op("InstanceNormalization", image, scale, shift))
    assert count(cases.check(cuda), "join slices") == 2


def test_a_split_reduction_takes_any_length(cuda):
    model = parse("(float[2,n] x) => (y) { y = ReduceMax <axes = [1]> (x) }")
    engine = cuda.build(model, "--profile", "x=2x1:2x100000:2x200000")
    assert count(kernels_of(cuda, engine), "join slices") == 1
    for length in [1, 255, 100001]:
        cuda.check(model, {"x": randn(2, length) - 9}, engine=engine)


def test_a_row_whose_loop_would_overflow_is_refused(cuda):
    model = parse("(float[n] x) => (y) { y = ReduceMax(x) }")
    engine = cuda.build(model, "--profile", f"x=1:256:{2**31 - 1}")
    cuda.inspect(engine, f"--shape=x={2**30}")
    cuda.refuse("inspect", engine, f"--shape=x={2**31 - 1}", saying="points in one step")


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_are_exact(cuda, dtype):
    cases = GpuCases("fp32")
    left = cases.given(randint(-3000, 3000, 9, 70, dtype=dtype))
    right = cases.given(randint(-3000, 3000, 70, 5, dtype=dtype))
    cases.output(cases.op("MatMul", left, right))
    cases.output(cases.op("ReduceMin", left, axes=[1]))
    cases.output(cases.op("Div", left, cases.constant(np.array(-7, dtype))))
    assert len(cases.check(cuda)) == 3


# ---- Shapes that the builder did not expect ----


@pytest.mark.parametrize(
    ("nodes", "extra"),
    [
        ("y = ReduceSum(x)", "reduce slices"),
        ("y = ReduceMax<axes=[0]>(x)", "reduce slices"),
        ("y = ReduceMean<axes=[1]>(x)", "reduce slices"),
        ("y = Softmax(x)", "row"),
    ],
)
def test_rows_that_turn_out_long_have_kernels_of_their_own(cuda, nodes, extra):
    model = parse(f"(float[a,b] x) => (y) {{ {nodes} }}")
    engine = cuda.build(model)
    assert count(kernels_of(cuda, engine), f"{extra} if long") == 1
    for shape in [(3, 5), (2, 769), (3, 7001), (7001, 3), (769, 40)]:
        cuda.check(model, {"x": randn(*shape)}, engine=engine, tolerance=1e-4)


def test_a_gemm_with_no_profile_has_a_tile_for_many_rows(cuda):
    model = parse("(float[n,250] x) => (y) { y = MatMul(x, w) }", w=randn(250, 250))
    engine = cuda.build(model)
    assert count(kernels_of(cuda, engine), "if many rows") == 1
    for rows in [1, 31, 32, 63, 64, 127, 128, 257]:
        cuda.check(model, {"x": randn(rows, 250)}, engine=engine, tolerance=1e-4)


@pytest.mark.parametrize("dtype", ["float", "int64"])
def test_a_thread_takes_several_elements_where_there_are_no_vectors(cuda, dtype):
    model = parse(f"({dtype}[n] x) => (y) {{ y = Neg(x) }}")
    engine = cuda.build(model)
    assert kernels_of(cuda, engine) == ["map (4 per thread)"]
    for length in (1, 128, 385, 512, 513, 1500):
        x = randn(length) if dtype == "float" else randint(-9, 9, length)
        cuda.check(model, {"x": x}, engine=engine)


# ---- Functions ----


@pytest.mark.parametrize("name", ["Sin", "Cos", "Tan"])
def test_angles_of_any_size_keep_their_digits(cuda, name):
    every_size = randint(0, 2**32, 20000, dtype=np.uint32).view(np.float32)
    near_zeros = np.float32(np.pi / 2 * randint(1, 60000, 2000))
    hardest = np.float32([16367173 * 2.0**72, np.inf, -np.inf, 0])
    x = np.concatenate([every_size, near_zeros, 100 * randn(2000), hardest])
    y = cuda.run(parse(f"(float[{x.size}] x) => (y) {{ y = {name}(x) }}"), {"x": x})["y"]
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name.lower())(x.astype(np.float64))
    np.testing.assert_allclose(y, expected, rtol=4e-7)


def test_so_do_angles_in_float64(cuda):
    every_size = randint(0, 2**64, 4000, dtype=np.uint64).view(np.float64)
    near_zeros = np.pi / 2 * randint(1, 60000, 500)
    x = np.concatenate([every_size, near_zeros, 100 * randn(500), [np.inf, 0]])
    model = parse(
        f"(double[{x.size}] x) => (sin, cos, tan) {{ sin = Sin(x) cos = Cos(x) tan = Tan(x) }}"
    )
    for name, y in cuda.run(model, {"x": x}).items():
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(y, getattr(np, name)(x), rtol=1e-12)
