"""What saves a GPU launches and copies: joint launches, and outputs that are stored in parts."""

import numpy as np
import pytest
from cuda_support import HALF_TOLERANCE, GpuCases, count, pose_as
from harness import parse, randn

SAME = {"pads": [1, 1, 1, 1]}


def launches_of(cuda, engine):
    return [step["kernel"] for step in cuda.inspect(engine)["steps"]]


# ---- Joint launches ----


def branches():
    """Four families, with blocks of different sizes, between one input and one sum."""
    cases = GpuCases()
    x = cases.op("Relu", cases.conv(cases.image(2, 16, 13, 11), 16, 16, 1, 1))
    parts = [
        cases.conv(x, 16, 16, 3, 3, **SAME),
        cases.conv(x, 16, 16, 3, 3, group=16, **SAME),
        cases.op("MaxPool", x, kernel_shape=[3, 3], **SAME),
    ]
    for part in parts:
        cases.output_image(cases.conv(part, 16, 40, 1, 1, strides=[1, 2]))
    # It sets the peak, which leaves the others room.
    cases.output(cases.op("ReduceMax", cases.conv(x, 16, 256, 1, 1, pads=[4] * 4), axes=[1]))
    return cases


@pytest.mark.parametrize("architecture", [53, 87, 90])
def test_independent_steps_share_a_launch(cuda, architecture):
    pose_as(cuda, architecture)
    cases = branches()
    kernels = cases.check(cuda)
    launches = launches_of(cuda, cases.build(cuda))
    assert len(launches) <= len(kernels) - 3
    assert any("depthwise" in launch and "window" in launch for launch in launches)


def test_a_joint_launch_has_the_nodes_and_the_effort_of_its_parts(cuda):
    model = parse("(float[64] a, float[32] b) => (y, z) { [p] y = Exp(a) [q] z = Tanh(b) }")
    engine = cuda.build(model)
    cuda.check(model, engine=engine)
    (step,) = cuda.inspect(engine)["steps"]
    assert {"p", "q"} <= set(step["nodes"])
    assert step["least_bytes"] == 2 * 4 * (64 + 32)


def test_a_joint_launch_follows_dynamic_shapes(cuda):
    model = parse(
        """(float[n,24] a, float[m,24] b) => (y, z) {
            y = Softmax(a)
            z = Tanh(b)
        }"""
    )
    engine = cuda.build(model, "--profile", "a=0x24:8x24:300x24,b=0x24:8x24:300x24")
    assert len(launches_of(cuda, engine)) == 1
    for n, m in [(1, 300), (299, 0), (0, 7)]:
        cuda.check(model, {"a": randn(n, 24), "b": randn(m, 24)}, engine=engine)


def test_a_map_does_not_overwrite_what_a_step_beside_it_reads(cuda):
    model = parse(
        """(float[40,40] x) => (y, z) {
            wide = MatMul(x, w)
            t = MatMul(wide, v)
            a = MatMul(t, u)
            b = Exp(t)
            y = MatMul(a, b)
            z = MatMul(b, a)
        }""",
        w=randn(40, 400, scale=0.1),
        v=randn(400, 40, scale=0.05),
        u=randn(40, 40),
    )
    engine = cuda.build(model)
    assert any("| map" in launch for launch in launches_of(cuda, engine))
    cuda.check(model, engine=engine)


def test_joining_does_not_raise_the_peak(cuda):
    cases = GpuCases("fp32")
    for _ in range(3):
        wide = cases.linear(cases.input(64, 40), 40, 512)
        cases.output(cases.op("Softmax", cases.linear(wide, 512, 40)))
    assert cuda.inspect(cases.build(cuda))["memory"]["activations"] < 2 * 64 * 512 * 4


def test_an_overflow_names_its_own_part(cuda):
    model = parse(
        """(float[16,64] a, float[16,64] b) => (y, z) {
            [calm] s = MatMul(a, w)
            [wild] t = MatMul(b, v)
            y = MatMul(s, t2)
            z = MatMul(t, t2)
        }""",
        w=randn(64, 64),
        v=randn(64, 64, scale=100),
        t2=randn(64, 64),
    )
    engine = cuda.build(model, "--precision", "fp16")
    inputs = {"a": randn(16, 64), "b": randn(16, 64, scale=1000)}
    assert "calm" not in cuda.refuse_run(engine, inputs, saying="wild")


# ---- Outputs in parts ----

HEADS = """(float[n,16,h,w] x) => (y) {
    small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
    a = Conv(x, wa)
    b = Conv(small, wb)
    flat_a = Reshape(a, flat)
    flat_b = Reshape(b, flat)
    logits = Concat<axis=2>(flat_a, flat_b)
    scores = Sigmoid(logits)
    y = %s
}"""


def heads(last, **constants):
    weights = {name: randn(21, 16, 1, 1, scale=0.3) for name in ("wa", "wb")}
    return parse(HEADS % last, flat=np.array([0, 21, -1]), **weights, **constants)


@pytest.mark.parametrize(
    "options", [[], ["--shape", "x=2x16x10x6"], ["--shape", "x=2x16x10x6", "--precision", "fp16"]]
)
@pytest.mark.parametrize("last", ["Identity(scores)", "Transpose<perm=[0,2,1]>(scores)"])
def test_heads_store_into_the_output(cuda, last, options):
    model = heads(last)
    engine = cuda.build(model, *options)
    steps = cuda.inspect(engine)["steps"]
    assert all("conv" in step["kernel"] for step in steps if step["name"] == "y")
    assert "conv" in steps[-1]["kernel"]
    tolerance = HALF_TOLERANCE if "fp16" in options else None
    for shape in [(2, 16, 10, 6)] if options else [(2, 16, 10, 6), (1, 16, 3, 35)]:
        cuda.check(model, {"x": randn(*shape)}, engine=engine, tolerance=tolerance)


def test_a_part_with_other_readers_is_still_copied(cuda):
    cases = GpuCases("fp32")
    x = cases.image(2, 16, 5, 7)
    twice, once, shared = (cases.conv(x, 16, 9, 3, 3, **SAME) for _ in range(3))
    shift = cases.constant(randn(2, 36, 5, 7))
    joined = cases.op("Concat", twice, once, twice, shared, axis=1)
    cases.output(cases.op("Add", joined, shift))
    cases.output(cases.op("ReduceMax", shared, axes=[2]))
    assert count(cases.check(cuda), "map") == 3


def test_parts_of_an_output_run_in_bands(cuda):
    model = heads("Identity(scores)")
    engine = cuda.build(model, "--shape", "x=1x16x128x64", "--budget", "min")
    assert cuda.inspect(engine)["memory"]["activations"] < 16 * 64 * 32
    cuda.check(model, {"x": randn(1, 16, 128, 64)}, engine=engine)


# ---- Sibling convolutions ----


def siblings(precision):
    """Three of one geometry with different activations, and two of other geometries."""
    cases = GpuCases(precision)
    x = cases.conv(cases.conv(cases.image(2, 16, 7, 9), 16, 400, 1, 1), 400, 24, 1, 1)
    results = [
        cases.op("Relu", cases.conv(x, 24, 16, 3, 3, **SAME)),
        cases.conv(x, 24, 16, 3, 3, dilations=[2, 2], pads=[2] * 4),
        cases.conv(x, 24, 48, 3, 3, **SAME),
        cases.conv(x, 24, 16, 3, 3, pads=[2, 1, 0, 1]),
        cases.op("Tanh", cases.conv(x, 24, 32, 3, 3, **SAME)),
    ]
    for result in results:
        cases.output(cases.op("MaxPool", result, kernel_shape=[2, 2]))
    cases.output(cases.op("ReduceMax", x, axes=[1]))
    return cases


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_convolutions_of_one_input_are_merged(cuda, precision):
    kernels = siblings(precision).check(cuda)
    assert count(kernels, "conv 3x3") == 3
    assert count(kernels, "N=96") == 1


def test_convolutions_stay_apart_where_merging_would_raise_the_peak(cuda):
    cases = GpuCases("fp32")
    x = cases.image(1, 8, 9, 9)
    for _ in range(2):
        wide = cases.conv(x, 8, 64, 3, 3, **SAME)
        cases.output(cases.op("Softmax", cases.conv(wide, 64, 8, 3, 3), axis=1))
    assert count(cases.check(cuda), "N=64") == 2


# ---- SiLU ----


def test_a_faint_channel_keeps_its_digits_for_a_depthwise_layer(cuda, tmp_path):
    def silu(x):
        return cases.op("Mul", x, cases.op("Sigmoid", x))

    cuda.environment["THIMBLE_KEEP_KERNELS"] = str(tmp_path)
    for group, is_quick in [(16, False), (1, True)]:
        cases = GpuCases()
        hidden = silu(cases.conv(cases.image(1, 16, 5, 7), 16, 16, 3, 3))
        cases.output(cases.conv(hidden, 16, 16, 3, 3, group=group))
        cases.check(cuda)
        assert any("quick_tanh" in path.read_text() for path in tmp_path.glob("*.cu")) == is_quick
