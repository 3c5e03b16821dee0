"""Sequences and optionals inside a graph, of lengths that are known while building or not."""

import numpy as np
from harness import parse, randn
from test_data_dependence import check_each


def test_a_list_is_taken_apart_while_building(device):
    model = parse(
        """(float[n,6] x, float[2] other, int64 at) => (joined, length, picked, mapped) {
            thirds = SplitToSequence<axis=1>(x, two)
            fewer = SequenceErase(thirds, zero)
            negated = Neg(x)
            more = SequenceInsert(fewer, negated, minus_one)
            joined = ConcatFromSequence<axis=1>(more)
            mixed = SequenceInsert(more, other)
            length = SequenceLength(mixed)
            picked = SequenceAt(mixed, at)
            scaled = SequenceMap(thirds, other) <body = g (float[] a, float[] b) => (float[] c) {
                c = Mul(a, b)
            }>
            mapped = ConcatFromSequence<axis=-1, new_axis=1>(scaled)
        }""",
        zero=0,
        two=2,
        minus_one=-1,
    )
    given = {"x": randn(3, 6), "other": randn(2)}
    engine = check_each(device, model, [given | {"at": np.array(at)} for at in (0, 1, -1)])
    device.refuse_run(engine, given | {"at": np.array(4)}, saying="from -4 to 3")


def test_the_parts_of_a_dynamic_axis(device):
    model = parse(
        """(float[2,n] x, int64[k] sizes, int64 at) => (count, first, last, column, turned, sums) {
            parts = SplitToSequence<axis=1>(x, three)
            count = SequenceLength(parts)
            first = SequenceAt(parts, zero)
            last = SequenceAt(parts, minus_one)
            columns = SplitToSequence<axis=1, keepdims=0>(x)
            column = SequenceAt(columns, at)
            turned = ConcatFromSequence<axis=0>(columns)
            given = SplitToSequence<axis=1>(x, sizes)
            each = SequenceMap(given) <body = g (float[] a) => (float[] b) {
                b = ReduceSum(a, second)
            }>
            sums = ConcatFromSequence<axis=1>(each)
        }""",
        zero=0,
        three=3,
        minus_one=-1,
        second=[1],
    )
    cases = [
        {"x": randn(2, sum(sizes)), "sizes": np.array(sizes), "at": np.array(at)}
        for sizes, at in (([2], 1), ([3, 1, 4], -3))
    ]
    engine = check_each(device, model, cases)
    device.refuse_run(engine, cases[0] | {"sizes": np.array([1])}, saying="sum of the parts")


def test_items_go_in_and_out_where_data_says(cpu):
    model = parse(
        """(float[n,m] x, float[p,q] y, int64 at) => (item, rest, across) {
            rows = SplitToSequence(x, two)
            more = SequenceInsert(rows, y, at)
            item = SequenceAt(more, one)
            fewer = SequenceErase(more, zero)
            flat = SequenceMap(fewer) <body = g (float[] a) => (float[] b) { b = Reshape(a, any) }>
            rest = ConcatFromSequence<axis=0>(flat)
            again = SequenceErase(more, at)
            across = ConcatFromSequence<axis=0>(again)
        }""",
        zero=0,
        one=1,
        two=2,
        any=[-1],
    )
    given = {"x": randn(5, 3), "y": randn(4, 2)}
    check_each(cpu, model, [given | {"at": np.array(at)} for at in (0, 1, 3)])


def test_loops_and_branches_build_sequences(device):
    model = parse(
        """(float[n,4] x) => (stacked, found, kept, layers) {
            length = Shape<end=1>(x)
            empty = SequenceEmpty()
            started = SequenceConstruct(start)
            pair = SequenceConstruct(start, square)
            a, b, c, d = Loop(length, yes, started, empty, started, pair) <
                body = g (int64 i, bool go, seq(float[]) sums, seq(float[]) finds,
                    seq(float[]) highs,
                          seq(float[]) two)
                    => (bool on, seq(float[]) p, seq(float[]) q, seq(float[]) r, seq(float[]) s) {
                    on = Identity(go)
                    row = Gather(x, i)
                    latest = SequenceAt(sums, minus_one)
                    sum = Add(latest, row)
                    p = SequenceInsert(sums, sum)
                    positive = Greater(row, zero)
                    some = Compress(row, positive)
                    q = SequenceInsert(finds, some)
                    top = ReduceMax<keepdims=0>(row)
                    is_high = Greater(top, one)
                    r = If(is_high) <
                        then_branch = t ()
                            => (seq(float[]) more) { more = SequenceInsert(highs, row) },
                        else_branch = e () => (seq(float[]) same) { same = Identity(highs) }
                    >
                    vector = SequenceAt(two, front)
                    matrix = SequenceAt(two, minus_one)
                    turned = MatMul(vector, matrix)
                    s = SequenceConstruct(turned, matrix)
                }
            >
            stacked = ConcatFromSequence<axis=1, new_axis=1>(a)
            found = ConcatFromSequence<axis=0>(b)
            kept = ConcatFromSequence<axis=0>(c)
            layers = SequenceAt(d, front)
        }""",
        yes=True,
        start=randn(4),
        square=randn(4, 4, scale=0.5),
        front=0,
        minus_one=-1,
        zero=0.0,
        one=1.0,
    )
    cases = [{"x": randn(rows, 4)} for rows in (1, 20)]
    check_each(device, model, cases, "--budget=min", "--profile=x=1x4:4x4:20x4")


def test_optionals_go_through_branches_and_loops(device):
    model = parse(
        """(float[n,2] x) => (has, y) {
            length = Shape<end=1>(x)
            none = Optional<type = float[2]>()
            best = Loop(length, yes, none) <
                body = g (int64 i, bool go, optional(float[2]) old)
                    => (bool on, optional(float[2]) new) {
                    on = Identity(go)
                    row = Gather(x, i)
                    top = ReduceMax<keepdims=0>(row)
                    is_high = Greater(top, one)
                    new = If(is_high) <
                        then_branch = t () => (optional(float[2]) some) { some = Optional(row) },
                        else_branch = e () => (optional(float[2]) same) { same = Identity(old) }
                    >
                }
            >
            has = OptionalHasElement(best)
            y = If(has) <
                then_branch = t () => (float[] element) { element = OptionalGetElement(best) },
                else_branch = e () => (float[] first) { first = Gather(x, zero) }
            >
        }""",
        opset=16,
        yes=True,
        one=1.0,
        zero=0,
    )
    low, high = np.float32([[0, 1], [0.5, 0]]), np.float32([[0, 1], [2, 3], [0, 0]])
    engine = device.build(model)
    device.check(model, {"x": low}, engine=engine, expected={"has": np.array(False), "y": low[0]})
    device.check(model, {"x": high}, engine=engine, expected={"has": np.array(True), "y": high[1]})


def test_only_tensors_leave_an_engine(cpu):
    cpu.refuse_build(
        parse("(float[2] x) => (seq(float[]) y) { y = SequenceConstruct(x) }"),
        saying=['output "y" is a sequence', "an output for each tensor"],
    )
    cpu.refuse_build(
        parse("(float[2] x) => (float[2] y) { s = SequenceConstruct(x)  y = Neg(s) }"),
        saying="input 0 is a sequence, but must be a tensor",
    )


def test_the_splits_of_unbind_and_repeat_interleave(device):
    model = parse(
        """(float[n,3] x, int64[m] times) => (columns, repeated) {
            unbound = SplitToSequence<axis=1, keepdims=0>(x, one)
            columns = ConcatFromSequence<axis=0, new_axis=1>(unbound)
            count = Shape(times)
            ones = ConstantOfShape<value = int64[1] {1}>(count)
            rows = SplitToSequence(x, ones)
            each = SplitToSequence(times, ones)
            parts = SequenceMap(rows, each) <body = g (float[] row, int64[] k) => (float[] part) {
                shape = Concat<axis=0>(k, three)
                part = Expand(row, shape)
            }>
            repeated = ConcatFromSequence<axis=0>(parts)
        }""",
        one=1,
        three=[3],
    )
    cases = [{"x": randn(len(times), 3), "times": np.array(times)} for times in ([2, 0, 3], [1])]
    engine = check_each(device, model, cases)
    device.refuse_run(engine, cases[0] | {"times": np.array([1])}, saying="sum of the parts")


def test_mapping_over_pieces_of_a_dynamic_axis_needs_no_profile(device):
    """A piece's length is a difference, which must not lose the bound of the step's size."""
    model = parse(
        """(float[n,2,h,w] x) => (y) {
            wide = ConvTranspose<strides = [1, 2]>(x, mix)
            pieces = SplitToSequence<axis = 2>(wide, two)
            mapped = SequenceMap(pieces) <body = g (float[] a) => (float[] b) { b = Neg(a) }>
            y = ConcatFromSequence<axis = 2>(mapped)
        }""",
        mix=randn(2, 4, 1, 1),
        two=2,
    )
    engine = device.build(model)
    for x in (randn(2, 2, 5, 4), randn(1, 2, 40, 3)):
        device.check(model, {"x": x}, engine=engine)
