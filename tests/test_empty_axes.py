"""A dynamic axis may be 0, with no profile."""

import numpy as np
from harness import parse, randn

DECODER = parse(
    """(float[1,new,2] x, float[1,old,2] past, float[1,frames,2] states, float[1,frames,2] keys,
        bool[1] cached) => (y, present) {
        present, crossed = If(cached) <
            then_branch = later () => (float[1,?,2] all, float[1,?,2] same) {
                all = Concat<axis = 1>(past, x)
                same = Identity(keys)
            },
            else_branch = first () => (float[1,?,2] own, float[1,?,2] fresh) {
                own = Identity(x)
                fresh = Tanh(states)
            }>
        both = Concat<axis = 1>(present, crossed)
        turned = Transpose<perm = [0, 2, 1]>(both)
        y = MatMul(x, turned)
    }"""
)


def step(new, old, keys, cached):
    shapes = {"x": new, "past": old, "states": 5, "keys": keys}
    return {name: randn(1, n, 2) for name, n in shapes.items()} | {"cached": np.array([cached])}


def test_one_engine_serves_a_decoders_first_and_later_steps(device):
    engine = device.build(DECODER)
    for feed in (step(3, 0, 0, False), step(1, 3, 5, True), step(2, 0, 5, True)):
        device.check(DECODER, feed, engine=engine)
    device.verify(DECODER, engine, step(3, 0, 0, False))
    device.refuse_run(engine, step(1, 3, 0, True), saying='the empty input "keys" differs')
    device.refuse_run(engine, step(1, 3, 4, False), saying=["must be equal", "5 and 4"])


def test_an_empty_input_that_is_not_read_may_differ_from_a_fixed_namesake(cpu):
    engine = cpu.build(DECODER, "--shape", "states=1x5x2")
    cpu.check(DECODER, step(3, 0, 0, False), engine=engine)


def test_an_empty_input_that_is_always_read_must_match(cpu):
    model = parse("(float[n] a, float[n] b) => (y) { y = Add(a, b) }")
    cpu.refuse_run(model, {"a": randn(2), "b": randn(0)}, saying="must be equal")


def test_operators_take_empty_axes(device):
    model = parse(
        """(float[n,s,4] x, int64[n,s] ids) => (looked_up, first, rest, sums, heads, scores, best) {
            looked_up = Gather(table, ids)
            first = Slice(x, zero, one, one)
            rest = Slice(x, one, many, one)
            sums = ReduceSum(x, one)
            shape = Shape<end = 2>(x)
            split = Concat<axis = 0>(shape, pair)
            heads = Reshape(x, split)
            turned = Transpose<perm = [0, 2, 1]>(x)
            product = MatMul(x, turned)
            weights = Softmax(product)
            scores = MatMul(weights, x)
            best = ArgMax<axis = 2>(x)
        }""",
        table=randn(3, 2),
        zero=[0],
        one=[1],
        many=[99],
        pair=[2, 2],
    )
    engine = device.build(model)
    for n, s in ((2, 0), (0, 3), (2, 3)):
        device.check(model, {"x": randn(n, s, 4), "ids": np.ones((n, s), np.int64)}, engine=engine)


def test_an_axis_that_a_kernel_slides_over_is_still_known_not_to_be_empty(cpu):
    model = parse("(float[n,1,h] x) => (y) { y = Conv<pads = [1, 1]>(x, w) }", w=randn(2, 1, 3))
    engine = cpu.build(model)
    assert cpu.inspect(engine)["profiles"][0]["ranges"]["x"]["min"] == [0, 1, 1]
    cpu.check(model, {"x": randn(0, 1, 4)}, engine=engine)
