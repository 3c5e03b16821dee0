"""Sizes that come from an input's value or from a computed one, with and without bounds."""

import numpy as np
import pytest
from harness import parse, randn

LARGEST = 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def reads(device, engine):
    """The name of each size that a run reads, and whether it waits for that."""
    steps = device.inspect(engine)["steps"]
    return [(s["name"], s["kernel"] == "read size") for s in steps if "read size" in s["kernel"]]


def check_all(device, model, feeds, *options):
    engine = device.build(model, *options)
    for feed in feeds:
        device.check(model, feed, engine=engine)
    return engine


MAKERS = parse(
    """(float[n,3] x, int64[2] size, int64 k, float[3] span, int64[4] pads) =>
    (filled, tiled, wide, counted, steps, hot, padded, mirrored, window) {
        filled = ConstantOfShape<value = float[1] {1.5}>(size)
        tiled = Tile(x, size)
        column = ReduceSum(x, one)
        shape = Concat<axis = 0>(one, size)
        cube = Unsqueeze(column, one)
        wide = Expand(cube, shape)
        counted = Range(zero, k, two)
        start, end, step = Split(span)
        start0 = Squeeze(start)
        end0 = Squeeze(end)
        step0 = Squeeze(step)
        steps = Range(start0, end0, step0)
        hot = OneHot(picks, k, levels)
        padded = Pad(x, pads)
        mirrored = Pad<mode = "edge">(x, pads)
        window = HannWindow(k)
    }""",
    one=[1],
    zero=0,
    two=2,
    picks=[0, 2, -1],
    levels=[0.0, 1.0],
)


def test_values_make_tensors_of_any_size(device):
    feeds = [
        {"size": ints(2, 3), "k": 5, "span": floats(0, 2, 0.3), "pads": ints(1, 0, 2, 1)},
        {"size": ints(7, 1), "k": 40, "span": floats(3, -1, -0.5), "pads": ints(0, -1, 0, 3)},
        {"size": ints(1, 0), "k": 3, "span": floats(1, 1, 1), "pads": ints(0, 0, 0, 0)},
    ]
    feeds = [{"x": randn(n, 3), **feed} for n, feed in zip((2, 4, 1), feeds, strict=True)]
    engine = check_all(device, MAKERS, feeds)
    device.verify(MAKERS, engine, feeds[0])
    device.refuse_run(engine, {**feeds[0], "size": ints(2, -3)}, saying=['"size[1]"', "is -3"])
    device.refuse_run(engine, {**feeds[0], "span": floats(0, 1, 0)}, saying="steps of 0")


CUTTERS = parse(
    """(float[4,6] x, int64[1] a, int64[1] b, int64[1] step, int64[1] k, int64[2] parts) =>
    (sliced, window, top, places, left, right, rows) {
        sliced = Slice(x, a, b, one, step)
        end = Add(a, two)
        window = Slice(x, a, end, one)
        top, places = TopK(x, k)
        left, right = Split<axis = 1>(x, parts)
        shape = Concat<axis = 0>(k, rest)
        rows = Reshape(x, shape)
    }""",
    one=[1],
    two=[2],
    rest=[-1],
)


def cuts(a, b, step, k, first):
    values = {"a": ints(a), "b": ints(b), "step": ints(step), "k": ints(k)}
    return {"x": randn(4, 6), **values, "parts": ints(first, 6 - first)}


def test_values_cut_tensors(device):
    feeds = [cuts(1, LARGEST, 2, 3, 2), cuts(5, -LARGEST, -1, 1, 0), cuts(-2, 1, 1, 6, 5)]
    engine = check_all(device, CUTTERS, feeds)
    device.refuse_run(engine, cuts(0, 1, 1, 7, 1), saying=['"k"', "is 7", "from 0 to 6"])
    device.refuse_run(engine, cuts(0, 1, 0, 1, 1), saying="steps of 0")
    device.refuse_run(engine, cuts(0, 1, 1, 5, 1), saying="numbers of elements")


def test_a_reshape_takes_zero_and_minus_one_from_data(cpu):
    model = parse(
        """(float[n,3,4] x, int64[3] shape, int64[1] last) => (y, z) {
            y = Reshape(x, shape)
            both = Concat<axis = 0>(four, last)
            z = Reshape(x, both)
        }""",
        four=[4],
    )
    shapes = [((4, 2, 3), 6), ((0, -1, 2), -1), ((-1, 0, 0), 6)]
    feeds = [{"x": randn(2, 3, 4), "shape": ints(*s), "last": ints(last)} for s, last in shapes]
    engine = check_all(cpu, model, feeds)
    cpu.refuse_run(engine, {**feeds[0], "last": ints(5)}, saying="what the others leave")
    cpu.refuse_run(engine, {**feeds[0], "shape": ints(5, 2, 2)}, saying="numbers of elements")


RESIZES = parse(
    """(float[1,2,4,5] x, float[2] size, float[2] scale) => (to_size, to_scale, smooth) {
        whole = Cast<to = 7>(size)
        sizes = Concat<axis = 0>(kept, whole)
        to_size = Resize<mode = "linear">(x, "", "", sizes)
        scales = Concat<axis = 0>(ones, scale)
        to_scale = Resize<mode = "nearest">(x, "", scales)
        smooth = Resize<mode = "linear", antialias = 1>(x, "", scales)
    }""",
    opset=19,
    kept=[1, 2],
    ones=[1.0, 1.0],
)
RESIZED = [
    {"x": randn(1, 2, 4, 5), "size": floats(9, 3), "scale": floats(2, 1.5)},
    {"x": randn(1, 2, 4, 5), "size": floats(2, 12), "scale": floats(0.5, 0.75)},
]


def test_a_picture_takes_the_size_or_the_scale_that_an_input_gives(device):
    check_all(device, RESIZES, RESIZED)


def test_a_transform_takes_its_length_and_hop_from_inputs(cpu):
    model = parse(
        """(float[1,40,1] x, int64 length, int64 hop) => (spectrum, frames) {
            spectrum = DFT(x, length)
            frames = STFT(x, hop, "", length)
        }"""
    )
    engine = cpu.build(model)
    for length, hop in ((8, 4), (13, 5)):
        feed = {"x": randn(1, 40, 1), "length": length, "hop": hop}
        cpu.check(model, feed, engine=engine, tolerance=1e-4)


# ---- What takes a symbol, and what has a bound ----


def test_one_value_is_one_size(cpu):
    model = parse(
        """(int64[1] n) => (y) {
            ones = ConstantOfShape<value = int64[1] {1}>(n)
            scalar = Squeeze(n)
            counted = Range(zero, scalar, one)
            sum = Add(ones, counted)
            twice = Mul(n, two)
            both = Concat<axis = 0>(sum, sum)
            y = Expand(both, twice)
        }""",
        zero=0,
        one=1,
        two=2,
    )
    engine = check_all(cpu, model, [{"n": ints(3)}, {"n": ints(0)}])
    assert reads(cpu, engine) == [("n", True)]


def test_an_offset_is_no_size(device):
    model = parse(
        """(float[9,2] x, int64 at) => (positions, rows) {
            end = Add(at, three)
            positions = Range(at, end, one)
            first = Mod(at, five)
            start = Unsqueeze(first, axes)
            stop = Add(start, three)
            rows = Slice(x, start, stop)
        }""",
        one=1,
        three=3,
        five=5,
        axes=[0],
    )
    engine = check_all(device, model, [{"x": randn(9, 2), "at": at} for at in (-3, 2**40)])
    assert reads(device, engine) == []


def test_arithmetic_bounds_a_size(device):
    model = parse(
        """(float[2,7] x, int64 n) => (longest, clipped, best) {
            flags = Greater(x, level)
            ones = Cast<to = 7>(flags)
            lengths = ReduceSum<keepdims = 0>(ones, axes)
            most = ReduceMax<keepdims = 0>(lengths)
            longest = Range(zero, most, one)
            few = Clip(n, one, nine)
            clipped = Range(zero, few, one)
            flat = Reshape(x, rest)
            place = ArgMax<keepdims = 0>(flat)
            best = Range(zero, place, one)
        }""",
        level=0.0,
        axes=[1],
        zero=0,
        one=1,
        nine=9,
        rest=[-1],
    )
    engine = check_all(device, model, [{"x": randn(2, 7), "n": n} for n in (4, LARGEST)])
    assert device.inspect(engine)["output_shapes"] == {"longest": [7], "clipped": [9], "best": [13]}
    assert all(waits == (device.name == "cpu") for _, waits in reads(device, engine))


REGULATOR = parse(
    """(float[tokens,4] x, int64[tokens] durations) => (y, mean) {
        ends = CumSum(durations, zero)
        frames = ReduceSum<keepdims = 0>(durations)
        times = Range(zero, frames, one)
        column = Unsqueeze(times, axes)
        starts = Sub(ends, durations)
        has_begun = GreaterOrEqual(column, starts)
        goes_on = Less(column, ends)
        both = And(has_begun, goes_on)
        path = Cast<to = 1>(both)
        encoded = MatMul(x, w)
        spread = MatMul(path, encoded)
        decoded = MatMul(spread, w)
        y = Softmax(decoded)
        mean = ReduceMean(encoded)
    }""",
    zero=0,
    one=1,
    axes=[1],
    w=randn(4, 4),
)
TOKENS = "--profile", "x=1x4:2x4:3x4"


def spoken(*durations):
    return {"x": randn(len(durations), 4), "durations": ints(*durations)}


def test_inspect_names_a_size_that_has_no_bound(device):
    engine = check_all(device, REGULATOR, [spoken(2, 0, 3), spoken(90), spoken(0, 0)], *TOKENS)
    report = device.inspect(engine)
    assert report["unbounded_sizes"] == ["frames"]
    assert report["memory"]["total"] is None
    assert "--bound 'frames=MAX'" in device.command("inspect", engine).stdout
    device.refuse_build(REGULATOR, *TOKENS, "--budget", "1MiB", saying="--bound frames=")
    device.refuse_build(REGULATOR, "--bound", "frame=9", saying=['"frame"', '"frames"'])


def test_a_stated_bound_makes_memory_known_and_is_checked(device):
    options = (*TOKENS, "--bound", "frames=20", "--budget", "min")
    engine = check_all(device, REGULATOR, [spoken(2, 0, 3), spoken(20)], *options)
    report = device.inspect(engine)
    assert report["output_shapes"]["y"] == [20, 4]
    assert report["memory"]["total"] <= report["budget"]
    # The smallest engine has bands, which the host counts.
    roomy = check_all(device, REGULATOR, [spoken(20)], *options[:-1], "1MiB")
    assert reads(device, roomy) == [("frames", device.name == "cpu")]
    for each in (engine, roomy):
        device.refuse_run(each, spoken(20, 1), saying=['"frames" is 21', "0 to 20", "--bound"])


@pytest.mark.parametrize("shapes", [(), ("--shape", "lengths=1")])
def test_a_name_still_works_when_the_shapes_are_narrowed(cpu, shapes):
    model = parse(
        """(float[n] lengths) => (y) {
            rounded = Ceil(lengths)
            whole = Cast<to = 7>(rounded)
            longest = ReduceMax<keepdims = 0>(whole)
            y = Range(zero, longest, one)
        }""",
        zero=0,
        one=1,
    )
    assert cpu.inspect(cpu.build(model))["unbounded_sizes"] == ["longest"]
    engine = check_all(cpu, model, [{"lengths": floats(4.5)}], "--bound", "longest=5", *shapes)
    cpu.refuse_run(engine, {"lengths": floats(5.5)}, saying='"longest" is 6')


def test_a_loop_and_the_size_that_counts_it_may_both_have_bounds(cpu):
    model = parse(
        """(int64 count, float[2] x) => (y) {
            steps = Range(zero, count, one)
            rounds = Size(steps)
            y = Loop(rounds, "", x) <body = g (int64 i, bool go, float[2] a)
                => (bool on, float[2] b) { on = Identity(go)  b = Add(a, a) }>
        }""",
        zero=0,
        one=1,
    )
    model.graph.node[-1].name = "loop"
    feed = {"count": np.array(3), "x": randn(2)}
    engine = check_all(cpu, model, [feed], "--bound", "count=40", "--bound", "loop=20")
    cpu.refuse_run(engine, feed | {"count": np.array(21)}, saying="at most 20")


def test_a_budget_runs_layers_of_a_computed_length_in_bands(device):
    model = parse(
        """(float[1,2,600] x) => (y) {
            row = Gather<axis = 1>(x, zero)
            flat = Reshape(row, any)
            is_loud = Greater(flat, quiet)
            kept = Compress<axis = 2>(x, is_loud)
            wide = ConvTranspose<strides = [4], pads = [2, 2]>(kept, up)
            active = Relu(wide)
            mixed = Conv<dilations = [3], pads = [3, 3]>(active, mix)
            joined = Add(mixed, wide)
            y = Conv<pads = [1, 1]>(joined, last)
        }""",
        zero=0,
        any=[-1],
        quiet=0.0,
        up=randn(2, 32, 8),
        mix=randn(32, 32, 3),
        last=randn(1, 32, 3),
    )
    plain = device.inspect(device.build(model))["memory"]["activations"]
    x = randn(1, 2, 600)
    feeds = [{"x": x}, {"x": np.abs(x)}, {"x": x - 2.5}]
    engine = check_all(device, model, feeds, "--budget", "min")
    assert device.inspect(engine)["memory"]["activations"] < plain / 4


def test_a_bound_tightens_a_count_of_matches(device):
    model = parse("(float[50] x) => (found) { found = NonZero(x) }")
    engine = device.build(model, "--bound", "found=3")
    assert device.inspect(engine)["output_shapes"] == {"found": [1, 3]}
    device.check(model, {"x": np.float32(np.arange(50) % 20 == 0)}, engine=engine)
    device.refuse_run(engine, {"x": randn(50)}, saying='"found" is 50')


def test_a_profile_gives_the_range_of_values(device):
    profile = "--profile", "size=2x2:4x4:10x12,scale=0x0:1x1:3x2"
    model = parse(
        """(float[1,2,4,5] x, float[2] size, float[2] scale) => (to_size, to_scale) {
            whole = Cast<to = 7>(size)
            sizes = Concat<axis = 0>(kept, whole)
            to_size = Resize<mode = "linear">(x, "", "", sizes)
            scales = Concat<axis = 0>(ones, scale)
            to_scale = Resize<mode = "nearest">(x, "", scales)
        }""",
        kept=[1, 2],
        ones=[1.0, 1.0],
    )
    engine = check_all(device, model, RESIZED, *profile, "--budget", "1MiB")
    shapes = device.inspect(engine)["output_shapes"]
    assert shapes == {"to_size": [1, 2, 10, 12], "to_scale": [1, 2, 12, 10]}
    assert all(waits == (device.name == "cpu") for _, waits in reads(device, engine))
    for size in (floats(11, 3), floats(1, 3), floats(np.nan, 3)):
        device.refuse_run(engine, {**RESIZED[0], "size": size}, saying=['"size"', "2x2 to 10x12"])


def test_a_profile_of_values_that_decide_nothing_is_refused(cpu):
    model = parse("(float[1] x) => (y) { y = Relu(x) }")
    cpu.refuse_build(model, "--profile", "x=1:2:4", saying=["fixed shape [1]", "decide no size"])


def test_memory_grows_inside_a_loop_and_keeps_what_is_alive(device):
    model = parse(
        """(float[5] x, int64 rounds) => (y) {
            kept = Sin(x)
            sum = Loop(rounds, "", x) <body = step (int64 i, bool go, float[5] a) =>
                                                   (bool on, float[5] b) {
                on = Identity(go)
                count = Mul(i, many)
                counted = Range(zero, count, one)
                real = Cast<to = 1>(counted)
                running = CumSum(real, zero)
                total = ReduceSum(running)
                b = Add(a, total)
            }>
            y = Mul(sum, kept)
        }""",
        zero=0,
        one=1,
        many=3,
    )
    check_all(device, model, [{"x": randn(5), "rounds": rounds} for rounds in (40, 0)])


# ---- Advice ----


@pytest.mark.parametrize(
    ("inputs", "axes", "advice"),
    [
        ("float[2,3] x, int64[1] a", "axes = Identity(a)", "--pin a=FILE"),
        (
            "float[2,3] x",
            "m = ArgMax(x) f = ReduceMax<keepdims = 0>(m) axes = Reshape(f, one)",
            "from the data",
        ),
        ("float[n,3] x", "s = Shape<end = 1>(x) axes = Mod(s, two)", 'axis "n"'),
    ],
)
def test_advice_for_an_axis_that_is_unknown_can_work(cpu, inputs, axes, advice):
    model = parse(f"({inputs}) => (float y) {{ {axes} y = ReduceSum(x, axes) }}", one=[1], two=[2])
    message = cpu.refuse_build(model, saying=advice)
    assert ("--pin" in message) == ("--pin" in advice)
    assert ("--shape" in message) == ("axis" in advice)


def test_a_slice_of_one_element_may_be_a_start_or_an_end(device):
    model = parse(
        """(float[n] x, int64[m] offsets, int64[1] i) => (y) {
            j = Add(i, one)
            k = Add(j, one)
            start = Slice(offsets, i, j)
            end = Slice(offsets, j, k)
            y = Slice(x, start, end)
        }""",
        one=[1],
    )
    engine, given = device.build(model), {"x": randn(9), "offsets": np.array([0, 2, 2, 7])}
    for i in range(3):
        device.check(model, given | {"i": np.array([i])}, engine=engine)
    device.refuse_run(engine, given | {"i": np.array([3])}, saying='length of "end"')


def test_an_empty_output_may_have_an_axis_without_a_bound(device):
    model = parse(
        "(int64[1] k) => (y) { shape = Concat<axis=0>(rows, k) y = ConstantOfShape(shape) }",
        rows=[0],
    )
    device.check(model, {"k": np.array([5])})
