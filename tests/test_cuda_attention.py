"""Attention as one kernel, which never stores the scores."""

import numpy as np
import pytest
from attention_support import causal, exported, operands
from cuda_support import HALF_TOLERANCE, GpuCases, count, kernels_of, pose_as
from harness import assert_close, parse, randint, randn, reference


def attend(cases, queries, keys, values, depth, mask=None):
    scores = cases.op("Mul", cases.op("MatMul", queries, keys), cases.constant(depth**-0.5))
    scores = cases.op("Add", scores, mask) if mask else scores
    return cases.op("MatMul", cases.op("Softmax", scores), values)


def heads(cases, count, queries, keys, depth, width):
    turned = cases.op("Transpose", cases.input(count, keys, depth), perm=[0, 2, 1])
    return cases.input(count, queries, depth), turned, cases.input(count, keys, width), depth


@pytest.mark.parametrize("multiprocessors", [1, 132])
def test_sizes_around_the_tiles(cuda, multiprocessors):
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = str(multiprocessors)
    cases = GpuCases()
    sizes = [(3, 5, 9, 16, 8), (2, 17, 65, 40, 24), (2, 67, 301, 64, 128)]
    sizes += [(1, 20, 70, 256, 256)] if multiprocessors == 1 else []
    for size in sizes:
        cases.output(attend(cases, *heads(cases, *size)))
    kernels = cases.check(cuda)
    assert count(kernels, "attention") == len(kernels) == len(sizes)


@pytest.mark.parametrize(("architecture", "precision"), [(87, "fp16"), (53, "fp32")])
def test_few_queries(cuda, architecture, precision):
    pose_as(cuda, architecture)
    cases = GpuCases(precision, opset=23)
    sizes = [
        (2, 3, 1, 777, 64, 80),
        (1, 7, 2, 150, 256, 256),
        (3, 1, 4, 9, 20, 7),
        (1, 5, 1, 400, 96, 128),
    ]
    for size in sizes:
        cases.output(cases.op("Attention", *operands(cases, *size)))
    kernels = cases.check(cuda)
    assert count(kernels, "attention") == count(kernels, "for few queries") == len(sizes)
    assert count(kernels, "clear") == 1


def test_hidden_keys_are_skipped(cuda):
    cases = GpuCases(opset=23)
    exported(cases, 1, 700, 600, 0)
    causal(cases, 1, 3, 30, 270, 16)
    exported(cases, 70, 350, 20, 290)
    kernels = [kernel for kernel in cases.check(cuda) if "attention" in kernel]
    assert count(kernels, "3 heads for each key, skipping hidden keys") == len(cases.outputs)


def test_operands_in_either_direction_and_shared_by_heads(cuda):
    cases = GpuCases()
    values = cases.op("Transpose", cases.input(2, 1, 20, 72), perm=[0, 1, 3, 2])
    mixed = attend(cases, cases.input(2, 3, 18, 24), cases.input(2, 1, 24, 72), values, 24)
    cases.output(cases.op("Relu", cases.op("Add", mixed, cases.input(2, 3, 18, 20))))
    assert [kernel.split()[0] for kernel in cases.check(cuda)] == ["attention"]


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_masks(cuda, hidden):
    cases = GpuCases()
    mask = np.where(randint(0, 2, 19, 150), hidden, randn(19, 150)).astype(np.float32)
    mask[3, :140] = hidden  # whole tiles of keys
    mask[5] = hidden  # NaN, or an even mix
    cases.output(attend(cases, *heads(cases, 2, 19, 150, 32, 32), cases.constant(mask)))
    assert count(cases.check(cuda), "attention") == 1


def test_rows_that_are_all_hidden_may_be_zeroed(cuda):
    cases = GpuCases(opset=23)
    mask = randint(0, 2, 9, 40, dtype=np.bool_)
    mask[2] = False
    queries, keys, values = (cases.input(1, 2, length, 16) for length in (9, 40, 40))
    cases.output(cases.op("Attention", queries, keys, values, cases.given(mask)))

    bias = cases.constant(np.where(mask, 0, -np.inf).astype(np.float32))
    scores = cases.op("MatMul", queries, cases.op("Transpose", keys, perm=[0, 1, 3, 2]))
    scaled = cases.op("Mul", scores, cases.constant(0.25))
    weights = cases.op("Softmax", cases.op("Add", scaled, bias))
    cleared = cases.op("Where", cases.op("IsNaN", weights), cases.constant(0.0), weights)
    written_out = cases.output(cases.op("MatMul", cleared, values))

    engine = cases.build(cuda)
    cases.outputs = [written_out]
    (expected,) = reference(cases.model(), cases.inputs).values()
    for actual in cuda.run(engine, cases.inputs).values():
        assert_close(actual, expected, HALF_TOLERANCE)
    assert count(kernels_of(cuda, engine), "attention") == 2


def test_memory_grows_linearly_with_any_length(cuda):
    model = parse(
        """(float[2,n,32] x) => (y) {
            q = MatMul(x, a)
            k = MatMul(x, b)
            v = MatMul(x, c)
            turned = Transpose <perm = [0, 2, 1]> (k)
            scores = MatMul(q, turned)
            weights = Softmax(scores)
            y = MatMul(weights, v)
        }""",
        **{name: randn(32, 16, scale=0.08) for name in "abc"},
    )
    engine = cuda.build(model, "--precision", "fp16", "--profile", "x=2x1x32:2x64x32:2x8192x32")
    for length in [1, 64, 211]:
        cuda.check(model, {"x": randn(2, length, 32)}, engine=engine, tolerance=HALF_TOLERANCE)
    short, long = (
        cuda.inspect(engine, "--shape", f"x=2x{length}x32")["memory"]["activations"]
        for length in (1024, 8192)
    )
    assert long == 8 * short


def test_scores_that_are_read_elsewhere_are_stored(cuda):
    cases = GpuCases()
    queries, keys, values, _ = heads(cases, 2, 9, 40, 16, 16)
    scores = cases.op("Mul", cases.op("MatMul", queries, keys), cases.constant(0.25))
    weights = cases.op("Softmax", scores)
    cases.output(cases.op("MatMul", weights, values))
    cases.output(cases.op("Neg", weights))
    assert count(cases.check(cuda), "attention") == 0


@pytest.mark.parametrize(
    ("product", "dtype", "fused"), [("MatMulInteger", np.int8, 1), ("MatMul", np.int32, 0)]
)
def test_scores_from_integers_are_fused_only_if_halves_hold_those(cuda, product, dtype, fused):
    cases = GpuCases()
    queries, keys = (cases.given(randint(-5, 5, 2, 16, 32, dtype=dtype)) for _ in range(2))
    sums = cases.op(product, queries, cases.op("Transpose", keys, perm=[0, 2, 1]))
    scores = cases.op("Mul", cases.op("Cast", sums, to=1), cases.constant(0.02))
    cases.output(cases.op("MatMul", cases.op("Softmax", scores), cases.input(2, 16, 16)))
    assert count(cases.check(cuda), "attention") == fused


def test_a_bias_that_is_rounded_down_is_divided_exactly(cuda):
    """41 times the reciprocal of 41 is just below 1."""
    cases = GpuCases()
    distances = cases.given(41 * randint(0, 8, 2, 16, 16).astype(np.float32))
    buckets = cases.op("Floor", cases.op("Div", distances, cases.constant(41.0)))
    cases.output(attend(cases, *heads(cases, 2, 16, 16, 16, 16), buckets))
    assert [kernel.split()[0] for kernel in cases.check(cuda)] == ["attention"]
