"""Loops, branches and sizes that the data decides. One engine serves every outcome."""

import numpy as np
import pytest
from harness import parse, randint, randn, single


def check_each(device, model, cases, *options, tolerance=1e-4, verifies=True):
    engine = device.build(model, *options)
    for inputs in cases:
        device.check(model, inputs, engine=engine, tolerance=tolerance)
        if verifies and device.name == "cpu":
            device.verify(model, engine, inputs)
    return engine


def test_what_nonzero_finds_can_be_computed_with(device):
    model = parse(
        """(float[n,9] x) => (places, y, total) {
            positive = Greater(x, zero)
            places = NonZero(positive)
            rows = Transpose(places)
            found = GatherND(x, rows)
            column = Unsqueeze(found, last)
            y = MatMul(column, w)
            total = ReduceSum<keepdims=0>(y)
        }""",
        zero=0.0,
        last=[1],
        w=randn(1, 40),
    )
    mixed = randn(70, 9)
    cases = [{"x": x} for x in (mixed, np.abs(mixed), -np.abs(mixed), mixed[:1])]
    engine = check_each(device, model, cases, "--profile", "x=1x9:8x9:70x9")
    assert device.inspect(engine)["memory"]["io"] >= 70 * 9 * 40 * 4


def test_a_size_that_breaks_a_later_node_is_refused_by_name(device):
    model = parse(
        """(float[6] x, bool[6] keep) => (y) {
            kept = Compress(x, keep)
            y = Add(kept, three)
        }""",
        three=randn(3),
    )
    engine = check_each(device, model, [{"x": randn(6), "keep": np.arange(6) % 2 == 0}])
    inputs = {"x": randn(6), "keep": np.arange(6) < 4}
    device.refuse_run(engine, inputs, saying=["broadcast", "4", "3"])


def boxes_and_scores(count):
    corners = np.abs(randn(2, count, 2, scale=3))
    boxes = np.concatenate([corners, corners + 1 + np.abs(randn(2, count, 2))], 2)
    return {"boxes": boxes, "scores": randn(2, 3, count)}


def test_non_max_suppression_with_many_few_and_no_detections(device):
    shapes = {"boxes": [2, "n", 4], "scores": [2, 3, "n"]}
    model = single("NonMaxSuppression", shapes, {"most": [12], "iou": [0.3], "least": [0.5]})
    nothing = boxes_and_scores(20)
    nothing["scores"] -= 10
    profile = "boxes=2x1x4:2x100x4:2x300x4,scores=2x3x1:2x3x100:2x3x300"
    cases = [boxes_and_scores(300), boxes_and_scores(7), nothing]
    check_each(device, model, cases, "--profile", profile)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_a_long_axis_keeps_ties_in_order(device, largest):
    model = single("TopK", {"x": ["n", 2]}, {"k": [5]}, "values places", axis=0, largest=largest)
    cases = [{"x": randint(0, 40, length, 2).astype("f4")} for length in (5, 64, 65, 777)]
    check_each(device, model, cases, "--profile", "x=5x2:300x2:1000x2")


def test_sorting_and_running_totals_need_no_bound(cpu):
    model = parse(
        """(int64[n] x) => (values, firsts, inverse, counts, sums) {
            values, firsts, inverse, counts = Unique<sorted=0>(x)
            sums = CumSum<reverse=1, exclusive=1>(x, axis)
        }""",
        axis=0,
    )
    check_each(cpu, model, [{"x": randint(-300, 300, length)} for length in (1, 9, 5000)])


def test_branches_may_differ_in_shape_and_only_one_runs(device):
    model = parse(
        """(float[n] x, bool flag) => (float[m] y) {
            chosen = If(flag) <
                then_branch = a () => (float[p] pairs) { pairs = Add(x, two) },
                else_branch = b () => (float[q] twice) { twice = Concat<axis=0>(x, x) }
            >
            y = Neg(chosen)
        }""",
        two=randn(2),
    )
    yes, no = np.array(True), np.array(False)
    cases = [{"x": randn(2), "flag": yes}, {"x": randn(5), "flag": no}]
    engine = check_each(device, model, cases)
    device.refuse_run(engine, {"x": randn(5), "flag": yes}, saying="broadcast")


def test_a_loop_runs_until_its_data_says_stop(device):
    model = parse(
        """(float[3] x, float[3] z) => (float[3] a, float[3] b, float[k,3] trail) {
            a, b, trail = Loop(most, yes, x, z) <
                body = g (int64 i, bool runs, float[3] p, float[3] q)
                    => (bool goes_on, float[3] kept, float[3] sum, float[3] shown) {
                    kept = Identity(q)
                    sum = Add(p, q)
                    step = Cast<to=1>(i)
                    shown = Mul(sum, step)
                    peak = ReduceMax<keepdims=0>(sum)
                    goes_on = Less(peak, limit)
                }
            >
        }""",
        most=50,
        yes=True,
        limit=1000.0,
    )
    ones = np.ones(3, "f4")
    check_each(device, model, [{"x": scale * ones, "z": ones} for scale in (1, 5000, -50)])


def test_loops_nest_and_take_their_counts_from_inputs(device):
    model = parse(
        """(float[2] x, int64 outer) => (float[2] y) {
            y = Loop(outer, "", x) <
                body = g (int64 i, bool runs, float[2] p) => (bool still, float[2] next) {
                    still = Identity(runs)
                    inner = Loop(i, "", p) <
                        body = h (int64 j, bool on, float[2] q) => (bool also, float[2] grown) {
                            also = Identity(on)
                            grown = Add(q, x)
                        }
                    >
                    next = Mul(inner, half)
                }
            >
        }""",
        half=0.5,
    )
    check_each(device, model, [{"x": randn(2), "outer": np.array(count)} for count in (0, 1, 5)])


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_recurrent_layer_takes_any_length(device, operator, gates):
    units = 8
    constants = {
        "w": randn(2, gates * units, 5, scale=0.4),
        "r": randn(2, gates * units, units, scale=0.4),
        "b": randn(2, 2 * gates * units),
    }
    model = single(
        operator,
        {"x": ["t", "n", 5]},
        constants,
        "y h",
        hidden_size=units,
        direction="bidirectional",
    )
    check_each(device, model, [{"x": randn(1, 1, 5)}, {"x": randn(23, 3, 5)}])


def test_scan_takes_any_length_under_a_budget(cpu):
    model = parse(
        """(float[4] start, float[4,t] x) => (float[4] last, float[4,t] all) {
            last, all = Scan(start, x) <
                num_scan_inputs = 1,
                scan_input_axes = [1],
                scan_output_axes = [1],
                scan_output_directions = [1],
                body = g (float[4] state, float[4] item) => (float[4] next, float[4] out) {
                    next = Add(state, item)
                    out = Tanh(next)
                }
            >
        }"""
    )
    cases = [{"start": randn(4), "x": randn(4, length)} for length in (1, 40)]
    check_each(cpu, model, cases, "--budget", "min", "--profile", "x=4x1:4x9:4x40")


def test_an_output_is_bounded_axis_by_axis(device):
    """Multiplied out, its size has a negative term that changes with the branch."""
    model = parse(
        """(float[1,2,length] x, bool c) => (y) {
            a = If(c) <then_branch = yes () => (float[] once) { once = Tanh(x) },
                       else_branch = no () => (float[] twice) { twice = Concat<axis=0>(x, x) }>
            y = Conv(a, w)
        }""",
        w=randn(3, 2, 3),
    )
    for options in ([], ["--budget=min", "--profile=x=1x2x8:1x2x20:1x2x20"]):
        engine = device.build(model, *options)
        for condition in (True, False):
            device.check(model, {"x": randn(1, 2, 17), "c": np.array(condition)}, engine=engine)


def test_a_reshape_that_keeps_the_count_of_rows_keeps_memory_linear(device):
    """As torchvision decodes the boxes of its proposals."""
    model = parse(
        """(float[1000,8] x, bool[1000] keep) => (y) {
            rows = Compress<axis=0>(x, keep)
            count = Shape<end=1>(rows)
            shape = Concat<axis=0>(count, rest)
            boxes = Reshape(rows, shape)
            y = Exp(boxes)
        }""",
        rest=np.array([-1, 4]),
    )
    engine = device.build(model)
    memory = device.inspect(engine, "--threads=1")["memory"]
    assert memory["activations"] + memory["io"] < 200_000
    x = randn(1000, 8)
    for kept in (0, 3, 1000):
        expected = {"y": np.exp(x[:kept]).reshape(kept, 2, 4)}
        inputs = {"x": x, "keep": np.arange(1000) < kept}
        device.check(model, inputs, engine=engine, expected=expected)


def test_a_boolean_index_needs_no_profile(device):
    """Checking so many indices is divided by their count, which must not lose their bound."""
    model = parse(
        """(float[n,m] x, bool[n,m] mask) => (y) {
            found = NonZero(mask)
            places = Transpose(found)
            y = GatherND(x, places)
        }"""
    )
    engine = device.build(model)
    for shape in [(3, 5), (70, 90)]:
        device.check(model, {"x": randn(*shape), "mask": randn(*shape) > 0}, engine=engine)
