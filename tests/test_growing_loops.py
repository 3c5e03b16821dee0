"""Loops whose values change their shapes, and loops that collect for as long as they run."""

import json

import numpy as np
import pytest
from harness import parse, randn, reference
from test_data_dependence import check_each

LARGEST = 2**63 - 1


def counts(*values, **more):
    return [{"count": np.array(value), **more} for value in values]


def test_carried_values_grow_shrink_and_settle(device):
    model = parse(
        """(float[n,3] x, int64 count) => (rows, columns, doubled, shrunk, settled, both) {
            rows, columns, doubled, shrunk, settled, both =
                Loop(count, yes, x, x, x, x, one_row, x) <
                body = g (int64 i, bool go, float[] a, float[] b, float[] c, float[] d, float[] e,
                          float[] f)
                    => (bool on, float[] p, float[] q, float[] r, float[] s, float[] t, float[] u) {
                    on = Identity(go)
                    top = ReduceMax<axes=[0]>(a)
                    row = Sin(top)
                    p = Concat<axis=0>(a, row)
                    sums = ReduceMean<axes=[1]>(b)
                    q = Concat<axis=1>(b, sums, sums)
                    r = Concat<axis=0>(c, c)
                    s = Slice(d, second, last, first)
                    t = Add(e, x)
                    u = Pad(f, margins)
                }
            >
        }""",
        yes=True,
        one_row=randn(1, 3),
        first=[0],
        second=[1],
        last=[LARGEST],
        margins=[1, 0, 0, 2],
    )
    check_each(device, model, counts(0, 1, 5, x=randn(3, 3)) + counts(2, x=randn(1, 3)))


def test_growth_that_has_a_formula_has_a_bound_and_reads_nothing(device):
    model = parse(
        """(float[t,b,4] x, float[other,4] start) => (trail, state) {
            length = Shape<end=1>(x)
            first = Slice(x, zero, zero, zero)
            trail, state = Loop(length, yes, first, start) <
                body = g (int64 i, bool go, float[] old, float[] h)
                    => (bool on, float[] new, float[] k) {
                    on = Identity(go)
                    item = Gather(x, i)
                    k = Add(h, item)
                    bent = Tanh(item)
                    row = Unsqueeze(bent, zero)
                    new = Concat<axis=0>(old, row)
                }
            >
        }""",
        yes=True,
        zero=[0],
    )
    cases = [{"x": randn(t, 3, 4), "start": randn(rows, 4)} for t, rows in ((1, 3), (40, 1))]
    profile = "x=1x1x4:9x2x4:40x3x4,start=1x4:2x4:3x4"
    engine = check_each(device, model, cases, "--budget=min", "--profile", profile)
    assert not [step for step in device.inspect(engine)["steps"] if "read size" in step["kernel"]]


COUNTDOWN = """(float[64] x, int64 count) => (trail, kept) {{
    left, kept, trail = Loop({limit}, yes, count, nothing) <
        body = g (int64 i, bool go, int64 n, float[] old)
            => (bool on, int64 m, float[] new, float[] row) {{
            m = Sub(n, one)
            on = Greater(m, zero)
            step = Cast<to=1>(i)
            row = Add(x, step)
            new = Concat<axis=0>(old, row)
        }}
    >
}}"""


def countdown(limit):
    constants = {"yes": True, "one": 1, "zero": 0, "nothing": np.zeros(0, "f4"), "most": limit or 0}
    return parse(COUNTDOWN.format(limit="most" if limit else '""'), **constants)


@pytest.mark.parametrize("limit", [None, 10**7, LARGEST])
def test_memory_follows_the_rounds_that_run(device, limit):
    cases = counts(1, 70, 3, x=randn(64))
    engine = check_each(device, countdown(limit), cases, verifies=False)
    given = [f"--input={name}={device.save_array(value)}" for name, value in cases[1].items()]
    report = json.loads(device.command("run", engine, *given, "--top=1", "--json").stdout)
    assert report["memory"]["allocated"] < 500_000


def test_a_long_loop_writes_only_what_it_adds(cpu):
    """Copying all in each of these rounds would move 1,000 GB."""
    x, count = randn(64), 90_000
    outputs = cpu.run(countdown(None), counts(count, x=x)[0])
    expected = x + np.arange(count, dtype="f4")[:, None]
    np.testing.assert_array_equal(outputs["trail"], expected)
    np.testing.assert_array_equal(outputs["kept"], expected.ravel())


def test_the_rounds_can_be_given_a_bound(device):
    model = countdown(LARGEST)
    cases = counts(1, 20, x=randn(64))
    engine = check_each(device, model, cases, "--bound=left=20", "--budget=min", verifies=False)
    device.refuse_run(engine, counts(21, x=randn(64))[0], saying=["rounds", "20"])


def test_data_decides_what_each_round_adds(device):
    model = parse(
        """(float[n,5] x) => (found, peaks, pairs) {
            length = Shape<end=1>(x)
            found, peaks, pairs = Loop(length, yes, nothing, nothing) <
                body = g (int64 i, bool go, float[] a, float[] b)
                    => (bool on, float[] p, float[] q, float[] two) {
                    on = Identity(go)
                    row = Gather(x, i)
                    positive = Greater(row, zero)
                    some = Compress(row, positive)
                    p = Concat<axis=0>(a, some)
                    top = ReduceMax(row)
                    is_high = Greater(top, one)
                    q = If(is_high) <
                        then_branch = t () => (float[] more) { more = Concat<axis=0>(b, top) },
                        else_branch = e () => (float[] same) { same = Identity(b) }
                    >
                    best, places = TopK(row, k)
                    least = ReduceMin(best)
                    is_best = GreaterOrEqual(row, least)
                    two = Compress(row, is_best)
                }
            >
        }""",
        yes=True,
        nothing=np.zeros(0, "f4"),
        zero=0.0,
        one=1.0,
        k=[2],
    )
    cases = [{"x": randn(rows, 5)} for rows in (1, 30)]
    engine = check_each(device, model, cases, "--budget=min", "--profile=x=1x5:4x5:30x5")
    uneven = np.float32([[1, 2, 3, 4, 5], [1, 1, 1, 1, 0]])
    device.refuse_run(engine, {"x": uneven}, saying="sizes on axis 0")


def test_a_sum_may_start_from_a_scalar(device):
    model = parse(
        """(float[2,3] x, int64 count) => (total) {
            total = Loop(count, "", zero) <
                body = g (int64 i, bool go, float[] sum) => (bool on, float[] next) {
                    on = Identity(go)
                    next = Add(sum, x)
                }
            >
        }""",
        zero=0.5,
    )
    check_each(device, model, counts(0, 1, 4, x=randn(2, 3)))


def test_what_onnx_runtime_lets_a_loop_do(cpu):
    """Its number as a vector, its weights among its inputs, and only its body's condition."""
    model = parse(
        """(float[2] x) => (y, steps) {
            y, steps = Loop("", "", x) <
                body = g (int64[1] i, bool[1] go, float[2] a)
                    => (bool[1] on, float[2] b, int64[1] j)
                    <float[1] limit = {9.0}> {
                    b = Add(a, a)
                    top = ReduceMax(b)
                    on = Less(top, limit)
                    j = Identity(i)
                }
            >
        }"""
    )
    inputs = {"x": np.float32([1, 0.5])}
    expected = reference(model, inputs)
    body = model.graph.node[0].attribute[0].g
    body.input.add().CopyFrom(body.input[2])
    body.input[3].name = "limit"
    cpu.check(model, inputs, expected=expected)


def test_scan_of_opset_8_takes_any_batch_and_lengths(device):
    model = parse(
        """(int64[n] lengths, float[n,2] start, float[n,t,2] x) => (last, all) {
            last, all = Scan(lengths, start, x) <
                num_scan_inputs = 1,
                directions = [1],
                body = g (float[2] state, float[2] item) => (float[2] next, float[2] out) {
                    next = Add(state, item)
                    out = Tanh(next)
                }
            >
        }""",
        opset=8,
    )
    cases = [
        {"lengths": np.array(lengths), "start": randn(len(lengths), 2)}
        | {"x": randn(len(lengths), 4, 2)}
        for lengths in ([4], [2, 4, 1])
    ]
    check_each(device, model, cases)


def test_a_placeholder_of_another_rank_fails_only_the_runs_that_carry_it(device):
    """As PyTorch writes `continue`, except that `guard` may differ from the first condition."""
    model = parse(
        """(float[n,2] x, float[2] start, float guard) => (y) {
            shape = Shape(x)
            count = Gather(shape, zero)
            y = Loop(count, "", start) <body = g (int64 i, bool go, float[] sum)
                    => (bool on, float[] next) {
                on = Identity(go)
                row = Gather(x, i)
                first = Gather(row, zero)
                skips = Less(first, nothing)
                added = If(skips) <
                    then_branch = t () => (float[] a) { a = Identity(nothing) },
                    else_branch = e () => (float[] b) { b = Add(sum, row) }>
                keeps = Less(first, guard)
                next = If(keeps) <
                    then_branch = t () => (float[] c) { c = Identity(sum) },
                    else_branch = e () => (float[] d) { d = Identity(added) }>
            }>
        }""",
        zero=0,
        nothing=0.0,
    )
    x = np.float32([[1, 2], [-1, 5], [3, 4]])
    given = {"x": x, "start": randn(2), "guard": np.float32(0)}
    engine = check_each(device, model, [given, given | {"x": -x[:1]}])
    device.refuse_run(engine, given | {"guard": np.float32(-9)}, saying="changes its rank")
