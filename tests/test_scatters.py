"""Scatters: every way of merging, their memory, and assignments to slices."""

import numpy as np
import pytest
from harness import make_model, node, parse, randint, randn, single

MERGES = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def scattered(x, where, updates, reduction):
    y = x.copy()
    if reduction == "none":
        y[where] = updates
    else:
        with np.errstate(all="ignore"):
            MERGES[reduction].at(y, where, updates)
    return {"y": y}


def values(dtype, *shape):
    if np.dtype(dtype).kind == "f":
        return (1 + randn(*shape, scale=0.2)).astype(dtype)
    return randint(0, np.iinfo(dtype).max, *shape, dtype=dtype)


@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [
        ("none", np.uint8),
        ("add", np.float32),
        ("add", np.int32),
        ("add", np.float64),
        ("mul", np.float32),
        ("max", np.float32),
        ("min", np.uint64),
    ],
)
def test_elements_with_repeated_indices(device, reduction, dtype):
    ports = {"x": (dtype, [2, "n", 3]), "i": (np.int32, [2, "m", 3]), "v": (dtype, [2, "m", 3])}
    model = single("ScatterElements", ports, axis=1, reduction=reduction, opset=18)
    engine = device.build(model)
    for n, m in [(1, 40), (701, 5), (50, 900)]:
        x, v = values(dtype, 2, n, 3), values(dtype, 2, m, 3)
        i = randint(-n, n, 2, m, 3, dtype=np.int32)
        expected = scattered(x, (np.arange(2)[:, None, None], i, np.arange(3)), v, reduction)
        device.check(model, {"x": x, "i": i, "v": v}, engine=engine, expected=expected)
    device.verify(model, engine, {"x": x, "i": i, "v": v})


@pytest.mark.parametrize(("reduction", "rows"), [("none", 90), ("add", 90), ("add", 300)])
def test_rows_with_repeated_indices(device, reduction, rows):
    inputs = {"x": randn(40, 30, 9), "i": randint(-4, 4, rows, 2), "v": randn(rows, 9)}
    expected = scattered(inputs["x"], tuple(inputs["i"].T), inputs["v"], reduction)
    device.check(single("ScatterND", inputs, reduction=reduction), inputs, expected=expected)


@pytest.mark.parametrize("reduction", ["add", "max"])
def test_each_place_has_its_own_scale_and_its_own_infinities(device, reduction):
    inf, nan = np.inf, np.nan
    groups = [[1e30, 2e30], [1e-30, 3e-30], [1e-42, 2e-42], [inf, 1], [-inf, -inf], [inf, -inf]]
    groups += [[nan, inf], [1, nan], [3e38, 3e38], [0, 0]]
    v, i = np.float32(groups).T.ravel(), np.tile(np.arange(10), 2)
    inputs = {"x": np.zeros(10, np.float32), "i": i, "v": v}
    actual = device.run(single("ScatterElements", inputs, reduction=reduction, opset=18), inputs)
    np.testing.assert_array_equal(actual["y"], scattered(inputs["x"], i, v, reduction)["y"])


def test_with_no_updates_it_is_a_copy(device):
    device.check(single("ScatterND", {"x": [4, 3], "i": (np.int64, [0, 1]), "v": [0, 3]}))


def test_indices_may_cover_part_of_the_other_axes(device):
    inputs = {"x": randn(5, 40, 6), "i": randint(-40, 40, 3, 30, 4), "v": randn(3, 30, 4)}
    device.check(single("ScatterElements", inputs, axis=1), inputs)


def test_threads_do_not_show(cpu):
    inputs = {"x": randn(3000, 64), "i": randint(0, 3000, 9000, 1), "v": randn(9000, 64)}
    engine = cpu.build(single("ScatterND", inputs, reduction="add"))
    expected = scattered(inputs["x"], inputs["i"][:, 0], inputs["v"], "add")["y"]
    for count in (1, 3):
        assert np.array_equal(cpu.run(engine, inputs, f"--threads={count}")["y"], expected)


def test_messages_of_a_graph_are_summed_with_no_table_of_indices_or_zeros(device):
    model = parse(
        """(float[600,32] v, int64[600,1] to) => (y) {
            i = Expand(to, edges)
            zeros = ConstantOfShape(nodes)
            y = ScatterElements<reduction="add">(zeros, i, v)
        }""",
        edges=[600, 32],
        nodes=[5000, 32],
    )
    engine = device.build(model)
    device.check(model, {"v": randn(600, 32), "to": randint(0, 70, 600, 1)}, engine=engine)
    assert device.name == "cuda" or engine.stat().st_size < 50_000


def test_dead_data_is_overwritten_and_live_data_is_not(device):
    text = """(float[512,256] x, int64[3,1] i, float[3,256] v) => (y) {
        a = Relu(x)
        b = ScatterND(a, i, v)
        c = ScatterND<reduction="add">(b, i, v)
        y = Sub(c, %s)
    }"""
    inputs = {"x": randn(512, 256), "i": np.array([[7], [-1], [300]]), "v": randn(3, 256)}
    for other, copies in (("x", 1), ("b", 2)):
        model = parse(text % other)
        engine = device.build(model)
        device.check(model, inputs, engine=engine)
        assert device.inspect(engine)["memory"]["activations"] // inputs["x"].nbytes == copies


def test_a_size_that_depends_on_data_may_be_zero(device):
    model = parse(
        """(float[40,3] x, bool[40] mask) => (y) {
            found = NonZero(mask)
            i = Transpose(found)
            rows = GatherND(x, i)
            v = Neg(rows)
            y = ScatterND(x, i, v)
        }"""
    )
    engine = device.build(model)
    for share in (0, 5, 10):
        device.check(model, {"x": randn(40, 3), "mask": randint(0, 10, 40) < share}, engine=engine)


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_a_constant_slice_is_a_map_and_stores_no_indices(cpu, reduction):
    grid = np.meshgrid([0], range(3), range(-80, 0), range(1, 80, 2), range(2, 4), indexing="ij")
    indices = np.stack(grid, -1)
    nodes = [node("ScatterND", "x i v", "y", reduction=reduction)]
    model = make_model(nodes, {"x": [1, 3, 80, 80, 7], "v": [1, 3, 80, 40, 2]}, "y", {"i": indices})
    cpu.check(model)
    assert cpu.kernels(model) == ["map"]
    assert cpu.build(model).stat().st_size < 50_000


@pytest.mark.parametrize(
    "indices",
    [
        [[k, k] for k in range(70)],
        [[k, 3] for k in range(-5, 65)],
        [[k, 3] for k in [*range(69), 0]],
        [[4, 3]] * 70,
        [[69 - k, k] for k in range(70)],
    ],
)
def test_constant_indices_that_are_nearly_a_slice(cpu, indices):
    nodes = [node("ScatterND", "x i v", "y")]
    cpu.check(make_model(nodes, {"x": [70, 70], "v": [70]}, "y", {"i": indices}))


# y[:, 1:3] = v, as PyTorch exports it.
ASSIGNMENT = """(float[n,6] x, bool[n] keep) => (y) {
    rows = %s
    part = Slice(rows, one, three, one)
    v = Exp(part)
    sizes = Shape(rows)
    height = Gather(sizes, zero)
    down = Range(zero, height, step)
    all = Range(zero, six, step)
    across = Slice(all, one, three)
    column = Reshape(down, upright)
    both = Add(column, across)
    shape = Shape(both)
    a = Expand(column, shape)
    b = Expand(across, shape)
    first = Unsqueeze(a, last)
    second = Unsqueeze(b, last)
    i = Concat<axis=-1>(first, second)
    y = ScatterND(rows, i, v)
}"""


@pytest.mark.parametrize("rows", ["Identity(x)", "Compress<axis=0>(x, keep)"])
def test_a_slice_of_any_length_is_a_map(device, rows):
    constants = {"one": [1], "three": [3], "last": [-1], "upright": [-1, 1]}
    model = parse(ASSIGNMENT % rows, zero=0, step=1, six=6, **constants)
    engine = device.build(model)
    for n, share in [(1, 2), (30, 1), (9, 0)]:
        device.check(model, {"x": randn(n, 6), "keep": randint(0, 2, n) < share}, engine=engine)
    [step] = [step for step in device.inspect(engine)["steps"] if "y" in step["nodes"]]
    assert "scatter" not in step["kernel"]


def test_a_slice_must_fit_a_dynamic_axis(cpu):
    nodes = [node("ScatterND", "x i v", "y")]
    model = make_model(nodes, {"x": ["n"], "v": [3]}, "y", {"i": [[2], [3], [4]]})
    engine = cpu.build(model)
    cpu.check(model, {"x": randn(5), "v": randn(3)}, engine=engine)
    cpu.refuse_run(engine, {"x": randn(4), "v": randn(3)}, saying=["index", "out of range"])


def test_scattered_sizes_stay_sizes(cpu):
    model = parse(
        """(float[a,b,c] x) => (y) {
            sizes = Shape(x)
            swapped = ScatterElements(sizes, order, sizes)
            y = Reshape(x, swapped)
        }""",
        order=[2, 0, 1],
    )
    cpu.check(model, {"x": randn(2, 3, 4)})
