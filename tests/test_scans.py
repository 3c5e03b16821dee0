"""Running totals and compaction, and the sizes that they leave on the GPU."""

import numpy as np
import pytest
from harness import parse, randint, randn, single


def test_running_totals_around_every_tile(device):
    model = single("CumSum", {"x": (np.int64, ["lines", "n"])}, {"axis": 1})
    engine = device.build(model)
    for shape in [(3, 1), (2, 2047), (2, 2049), (1, 4097), (3, 70001), (40, 5000)]:
        device.check(model, {"x": randint(-(2**40), 2**40, *shape)}, engine=engine)


@pytest.mark.parametrize("shape", [(2, 300, 3), (3, 40, 70), (200, 5, 1), (1, 3, 2100)])
def test_running_totals_along_a_middle_axis(device, shape):
    model = single("CumSum", {"x": list(shape)}, {"axis": 1}, reverse=shape[0] == 2)
    device.check(model)


def test_running_products(device):
    model = single("CumProd", {"x": (np.float64, [2, 700])}, {"axis": -1}, opset=26)
    x = 1 + randn(2, 700, dtype=np.float64, scale=0.01)
    device.check(model, {"x": x}, expected={"y": np.cumprod(x, -1)}, tolerance=1e-12)


def test_threads_do_not_show_in_running_totals(cpu):
    engine, x = cpu.build(single("CumSum", {"x": [1, 900, 300]}, {"axis": 1})), randn(1, 900, 300)
    alone, shared = (cpu.run(engine, {"x": x}, f"--threads={count}")["y"] for count in (1, 3))
    assert np.array_equal(alone, shared)
    assert np.array_equal(alone, np.cumsum(x, 1))


def test_constants_are_computed_while_building(cpu):
    model = parse(
        """(float[300] x) => (y) {
            totals = CumSum(steps, axis)
            places = NonZero(flags)
            picked = Gather(totals, places)
            ends = Gather(x, picked)
            y = Neg(ends)
        }""",
        steps=randint(0, 3, 100),
        axis=0,
        flags=randint(0, 2, 100, dtype=np.bool_),
    )
    cpu.check(model)
    assert cpu.kernels(model) == ["map"]


def test_compaction_of_none_some_and_all(device):
    model = single("NonZero", {"x": (np.bool_, ["rows", "n"])})
    engine = device.build(model)
    for shape, share in [((1, 1), 0), ((3, 21), 0.5), ((5, 4001), 0.01), ((2, 9000), 1)]:
        flags = randint(0, 1000, *shape) < 1000 * share
        device.check(model, {"x": flags}, engine=engine)


FILTER = """(float[300,8] x, float[300] score, float[300] other) => (y, total) {
    keep = Greater(score, zero)
    also = Greater(other, zero)
    rows = Compress<axis=0>(x, keep)
    more = Compress<axis=0>(x, also)
    both = Add(rows, more)
    y = MatMul(both, w)
    total = ReduceSum<keepdims=0>(y)
}"""


def test_sizes_stay_on_the_gpu_and_are_checked_there(cuda):
    model = parse(FILTER, zero=0.0, w=randn(8, 40))
    engine = cuda.build(model)
    kernels = [step["kernel"] for step in cuda.inspect(engine)["steps"]]
    assert "read size" not in kernels
    x, score = randn(300, 8), randn(300)
    for shift in (0, -9, 9):
        inputs = {"x": x, "score": score + shift, "other": score[::-1] + shift}
        cuda.check(model, inputs, engine=engine, tolerance=1e-4)
    inputs = {"x": x, "score": 200 - np.arange(300, dtype="f4"), "other": np.float32(score > 0) * 0}
    inputs["other"][:7] = 1
    cuda.refuse_run(engine, inputs, saying=['"both"', "200", "7"])


def test_a_size_that_counts_a_loop_is_read_back(cuda):
    model = parse(
        """(float[9] x) => (y) {
            keep = Greater(x, zero)
            kept = Compress(x, keep)
            count = Size(kept)
            y = Loop(count, "", x) <body = step (int64 i, bool go, float[9] sum)
                    => (bool more, float[9] next) {
                more = Identity(go)
                item = Gather(kept, i)
                next = Add(sum, item)
            }>
        }""",
        zero=0.0,
    )
    cuda.check(model)
    assert "read size" in cuda.kernels(model)
