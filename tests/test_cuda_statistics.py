"""Statistics that a GPU gathers in the kernel that computes their tensor."""

import numpy as np
import pytest
from cuda_support import CHOICES_VARY, HALF_TOLERANCE, GpuCases, count, kernels_of, pose_as
from harness import REAL_GPU, parse, randn

SAME = {"pads": [1, 1, 1, 1]}
# Tiles are large only where there is work for every multiprocessor.
BATCH = 300 if REAL_GPU else 3


@pytest.fixture(autouse=True)
def small_gpu(cuda):
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "1"


def instance_norm(cases, x, channels):
    scale, shift = cases.constant(randn(channels)), cases.constant(randn(channels))
    return cases.op("InstanceNormalization", x, scale, shift)


def group_norm(cases, x, shape, groups):
    """As PyTorch exports it."""
    rows = cases.op("Reshape", x, cases.constant(np.array([0, groups, -1])))
    normal = instance_norm(cases, rows, groups)
    return cases.op("Reshape", normal, cases.constant(np.array(shape)))


def add_statistics(cases):
    """Images end in the middle of tiles, and channels too."""
    x = cases.conv(cases.image(BATCH, 16, 19, 29), 16, 24, 3, 3, **SAME)
    cases.output_image(instance_norm(cases, x, 24))
    x = cases.conv(cases.image(BATCH, 64, 13, 15), 64, 20, 1, 1)
    cases.output_image(group_norm(cases, x, [BATCH, 20, 13, 15], 5))
    x = cases.conv(cases.image(BATCH, 32, 13, 11), 32, 24, 3, 3, group=2, **SAME)
    cases.output(cases.op("GlobalAveragePool", cases.op("Relu", x)))
    x = cases.conv(cases.image(BATCH, 64, 171), 64, 9, 1)
    cases.output(cases.op("GlobalMaxPool", cases.op("Sub", x, cases.constant(np.float32(9)))))
    x = cases.linear(cases.input(BATCH, 12, 13, 64), 64, 32)
    cases.output(cases.op("ReduceL2", x, axes=[1, 2]))
    return 5


@pytest.mark.parametrize(
    ("architecture", "precision"), [(53, "fp16"), (72, "fp16"), (87, "fp16"), (90, "fp32")]
)
def test_producers_gather_statistics(cuda, architecture, precision):
    pose_as(cuda, architecture)
    cases = GpuCases(precision)
    reductions = add_statistics(cases)
    kernels = cases.check(cuda)
    assert CHOICES_VARY or count(kernels, "join tiles") == reductions, "\n".join(kernels)
    assert CHOICES_VARY or count(kernels, "reduce") == 0


def normalised_conv(channels=8):
    return parse(
        f"""(float[n,{channels},h,w] x) => (y) {{
            c = Conv<pads=[1,1,1,1]>(x, weights, bias)
            y = InstanceNormalization(c, scale, shift) }}""",
        weights=randn(16, channels, 3, 3, scale=0.1),
        bias=randn(16),
        scale=randn(16),
        shift=randn(16),
    )


@pytest.mark.parametrize("architecture", [62, 87])
def test_statistics_at_any_shape(cuda, architecture):
    pose_as(cuda, architecture)
    model = normalised_conv()
    engine = cuda.build(model, "--precision", "fp16")
    assert count(kernels_of(cuda, engine), "join tiles") > 0
    for shape in [(1, 8, 2, 3), (5, 8, 7, 3), (2, 8, 35, 18)]:
        cuda.check(model, {"x": randn(*shape)}, engine=engine, tolerance=HALF_TOLERANCE)


def test_a_large_mean_costs_the_variance_no_digits(cuda):
    model = parse(
        f"""(float[{BATCH},16,23,21] x) => (y) {{
            c = Conv(x, weights)
            y = InstanceNormalization(c, scale, shift) }}""",
        weights=np.eye(16, dtype=np.float32)[:, :, None, None],
        scale=np.ones(16, np.float32),
        shift=np.zeros(16, np.float32),
    )
    x = randn(BATCH, 16, 23, 21) + np.float32(1000)
    x[0, :, 0, 0] = 0  # a poor centre for the sums
    wide = x.astype(np.float64)
    spread = np.sqrt(wide.var(axis=(2, 3), keepdims=True) + 1e-5)
    y = (wide - wide.mean(axis=(2, 3), keepdims=True)) / spread
    engine = cuda.build(model, "--precision", "fp32")
    assert CHOICES_VARY or count(kernels_of(cuda, engine), "join tiles") == 1
    # A float near 1000 has steps of 6e-5, so no mean is nearer.
    cuda.check(model, {"x": x}, engine=engine, expected={"y": y.astype(np.float32)}, tolerance=3e-4)


def test_each_stage_of_a_split_reduction_has_its_own_floor(cuda):
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "8"
    model = parse("(float[1,8,100,100] x) => (y) { y = ReduceSum(x) }")
    slices, join = cuda.inspect(cuda.build(model))["steps"]
    assert slices["kernel"].startswith("reduce slices")
    assert 0 < join["least_bytes"] < 8 * 100 * 100 * 4 < slices["least_bytes"]


def excite(cases, x, channels, hidden, is_linear=False):
    pooled = cases.op("GlobalAveragePool", x)
    if is_linear:
        squeezed = cases.linear(cases.op("Flatten", pooled), channels, hidden)
        gate = cases.linear(cases.op("Relu", squeezed), hidden, channels)
        gate = cases.op("Unsqueeze", gate, cases.constant(np.array([2, 3])))
    else:
        squeezed = cases.conv(pooled, channels, hidden, 1, 1)
        gate = cases.conv(cases.op("Relu", squeezed), hidden, channels, 1, 1)
    cases.output_image(cases.op("Mul", x, cases.op("Sigmoid", gate)))


@pytest.mark.parametrize(("architecture", "precision"), [(53, "fp16"), (87, "fp16"), (61, "fp32")])
def test_squeeze_and_excite_is_one_launch(cuda, architecture, precision):
    pose_as(cuda, architecture)
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "8"
    cases = GpuCases(precision)
    excite(cases, cases.conv(cases.image(2, 16, 19, 29), 16, 24, 3, 3, **SAME), 24, 6)
    excite(cases, cases.image(2, 526, 7, 5), 526, 17, is_linear=True)
    excite(cases, cases.image(1, 8, 7, 5), 8, 1)
    excite(cases, cases.input(3, 20, 7, 9), 20, 4)  # whose pixels are neighbours
    kernels = cases.check(cuda)
    assert (count(kernels, "excitation"), count(kernels, "squeeze")) == (4, 3), "\n".join(kernels)


@pytest.mark.standin
def test_an_excitation_that_only_one_gpu_of_an_engine_fuses(cuda):
    """The small one would read the weights again for each of too many images."""
    pose_as(cuda, 53)
    cases = GpuCases()
    excite(cases, cases.conv(cases.image(40, 8, 6, 6), 8, 64, 1, 1), 64, 32)
    cases.check(cuda, "--arch", "sm_53", "--arch", "sm_80")


def test_an_excitation_at_any_shape(cuda):
    model = parse(
        """(float[n,8,h,w] x) => (y) {
            c = Conv<pads=[1,1,1,1]>(x, weights)
            pooled = GlobalAveragePool(c)
            hidden = Conv(pooled, down)
            wide = Conv(hidden, up)
            gate = Sigmoid(wide)
            scaled = Mul(c, gate)
            y = Conv(scaled, last) }""",
        weights=randn(16, 8, 3, 3, scale=0.1),
        down=randn(4, 16, 1, 1),
        up=randn(16, 4, 1, 1),
        last=randn(8, 16, 1, 1, scale=0.25),
    )
    engine = cuda.build(model, "--precision", "fp16")
    assert count(kernels_of(cuda, engine), "excitation") == 1
    for shape in [(1, 8, 1, 1), (5, 8, 7, 3), (2, 8, 35, 18), (0, 8, 4, 4)]:
        cuda.check(model, {"x": randn(*shape)}, engine=engine, tolerance=HALF_TOLERANCE)
