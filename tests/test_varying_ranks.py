"""Ranks that a run decides: Squeeze without axes, and an If whose branches differ."""

import numpy as np
from harness import parse, randn
from test_data_dependence import check_each


def test_a_squeeze_takes_the_axes_that_are_1_in_this_run(device):
    model = parse(
        """(float[n,3,m] x) => (squeezed, rank, scores, rows) {
            squeezed = Squeeze(x)
            shape = Shape(squeezed)
            rank = Size(shape)
            pooled = ReduceMean<axes=[2]>(x)
            features = Squeeze(pooled)
            product = MatMul(features, w)
            scores = Softmax(product)
            rows = Reshape(scores, by_row)
        }""",
        w=randn(3, 2),
        by_row=[-1, 2],
    )
    check_each(device, model, [{"x": randn(n, 3, m)} for n, m in ((1, 1), (1, 4), (2, 1), (2, 4))])


def test_data_decides_a_rank(device):
    model = parse(
        """(float[5] x) => (places, y) {
            positive = Greater(x, zero)
            found = NonZero(positive)
            places = Squeeze(found)
            y = Gather(x, places)
        }""",
        zero=0.0,
    )
    check_each(device, model, [{"x": np.arange(5, dtype="f4") - low} for low in (3, 1, 9)])


def test_a_rank_that_the_model_cannot_take_fails_only_its_own_runs(device):
    model = parse(
        """(float[n,1,3] x) => (y) {
            rows = Squeeze(x)
            y = Gemm(rows, w)
        }""",
        w=randn(3, 2),
    )
    engine = check_each(device, model, [{"x": randn(4, 1, 3)}])
    assert device.inspect(engine)["outputs"][0]["shape"][1] == 2
    device.refuse_run(engine, {"x": randn(1, 1, 3)}, saying=["Gemm", "must have rank 2"])


def test_both_ways_through_a_model_are_fused(cpu):
    layers = " ".join(f"p{i} = MatMul(h{i}, w)  h{i + 1} = Relu(p{i})" for i in range(3))
    model = parse(
        f"(float[n,4,8] x) => (y) {{ h0 = Squeeze(x) {layers} y = Reshape(h3, rows) }}",
        w=randn(8, 8),
        rows=[-1, 8],
    )
    engine = check_each(cpu, model, [{"x": randn(n, 4, 8)} for n in (1, 5)])
    assert len(cpu.inspect(engine)["steps"]) <= 2 * 3 + 1


def test_a_loop_may_collect_what_varies_in_rank(cpu):
    model = parse(
        """(float[t,n,2] x) => (y) {
            y = Scan(x) <num_scan_inputs = 1, body = g (float[] item) => (float[] out) {
                out = Squeeze(item)
            }>
        }"""
    )
    engine = cpu.build(model)
    for x in (randn(3, 1, 2), randn(3, 4, 2)):
        cpu.check(model, {"x": x}, engine=engine, expected={"y": x.squeeze()})
