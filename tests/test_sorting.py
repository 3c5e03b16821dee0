"""TopK, Unique, ArgMax and ArgMin."""

import numpy as np
import pytest
from harness import parse, randint, randn, single

BOTH = "values places"
UNIQUE = "values firsts inverse counts"


def with_ties(*shape, dtype=np.float32):
    return randint(-shape[-1] // 3 - 2, shape[-1] // 3 + 2, *shape).astype(dtype)


def with_specials(x):
    for value in (np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0):
        x.flat[randint(0, x.size, 3)] = value
    return x


def top(x, k, largest):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # NaN is the last
    places = np.argsort(-ranks if largest else ranks, kind="stable")[..., :k]
    return {"values": np.take_along_axis(x, places, -1), "places": places}


@pytest.mark.parametrize(("k", "largest"), [(1, 0), (7, 1), (300, 0)])
def test_selection_in_rows_of_any_length(device, k, largest):
    model = single("TopK", {"x": ["rows", "n"]}, {"k": [k]}, BOTH, largest=largest)
    engine = device.build(model)
    rising = np.arange(13000, dtype=np.float32)[None]
    cases = [with_ties(5, k), with_ties(3, k + 41), with_specials(randn(2, 1025)), rising, -rising]
    cases += [with_ties(140, k + 200)]
    cases += [np.ones((1, 5000), "f4"), np.full((1, 700), np.nan, "f4"), with_ties(1, 41000)]
    for x in cases:
        device.check(model, {"x": x}, engine=engine, expected=top(x, k, largest), tolerance=0)


def test_a_whole_row_is_sorted(device):
    model = parse(
        """(float[rows,n] x) => (values, places) {
            k = Shape<start=1>(x)
            values, places = TopK(x, k)
        }"""
    )
    engine = device.build(model)
    for shape in [(9, 1), (2, 49), (140, 260), (2, 2049), (1, 17000)]:
        x = with_specials(with_ties(*shape))
        device.check(model, {"x": x}, engine=engine, expected=top(x, None, True), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int8, np.int64, np.uint64])
def test_selection_of_every_width(device, dtype):
    x = (randn(2, 900) if np.dtype(dtype).kind == "f" else randint(-(2**62), 2**62, 2, 900)).astype(
        dtype
    )
    model = single("TopK", {"x": x}, {"k": [40]}, BOTH)
    device.check(model, {"x": x}, expected=top(x, 40, True), tolerance=0)


def test_more_than_a_block_holds_along_a_middle_axis(device):
    x = randn(1, 5000, 2)
    device.check(single("TopK", {"x": x}, {"k": [2100]}, BOTH, axis=1), {"x": x})


@pytest.mark.parametrize(("rows", "k"), [(3, 0), (0, 2)])
def test_selection_of_nothing(device, rows, k):
    x = randn(rows, 70)
    device.check(single("TopK", {"x": x}, {"k": [k]}, BOTH), {"x": x}, expected=top(x, k, True))


def test_threads_share_rows(cpu):
    cpu.check(single("TopK", {"x": [300, 700]}, {"k": [20]}, BOTH), None, "--threads=3")


def test_the_best_of_those_that_pass_a_filter(device):
    model = parse(
        """(float[3000] x) => (values, places) {
            keep = Greater(x, zero)
            kept = Compress(x, keep)
            count = Shape(kept)
            k = Min(count, most)
            values, places = TopK(kept, k)
        }""",
        zero=0.0,
        most=[100],
    )
    engine = device.build(model)
    for shift in (0, -2.3, -9):
        device.check(model, {"x": randn(3000) + np.float32(shift)}, engine=engine)


def test_sizes_and_constants_are_sorted_while_building(cpu):
    model = parse(
        """(float[a,b,c] x) => (y) {
            dims = Shape(x)
            k = Constant<value=int64[1] {3}>()
            sorted, axes = TopK(dims, k)
            turned = Reshape(x, sorted)
            best, places = TopK(table, k)
            distinct = Unique(table)
            chosen = Gather(distinct, places)
            total = ReduceSum(chosen)
            y = Mul(turned, total)
        }""",
        table=np.float32([5, 9, 7, 1, 1, *range(10, 0, -1)]),
    )
    cpu.check(model, {"x": randn(2, 5, 3)})
    assert cpu.kernels(model) == ["map"]


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_has_all_four_results(device, is_sorted):
    x = randint(-700, 700, 2, 1500)
    device.check(single("Unique", {"x": x}, outputs=UNIQUE, sorted=is_sorted), {"x": x})


def test_unique_slices_of_any_size(device):
    model = single("Unique", {"x": [2, "n", "width"]}, outputs=UNIQUE, axis=1)
    engine = device.build(model)
    for length, width in [(1, 1), (30, 2), (2500, 20)]:
        x = (randint(0, 25, 2, length, width) == 0).astype("f4")
        results = np.unique(x, True, True, True, axis=1)
        expected = dict(zip(UNIQUE.split(), results, strict=True))
        expected["inverse"] = expected["inverse"].ravel()
        device.check(model, {"x": x}, engine=engine, expected=expected)


def test_extremes_of_long_rows(device):
    model = parse(
        """(float[4,13000] x) => (first, last, least) {
            first = ArgMax<axis=1, keepdims=0>(x)
            least = ArgMin<axis=1, keepdims=0>(x)
            last = ArgMin<axis=1, keepdims=0, select_last_index=1>(x)
        }"""
    )
    x = randint(0, 900, 4, 13000).astype("f4")
    x[1, [5000, 9000]] = np.nan
    x[2] = -np.inf
    expected = {"first": x.argmax(1), "last": 12999 - x[:, ::-1].argmin(1), "least": x.argmin(1)}
    device.check(model, {"x": x}, expected=expected)


@pytest.mark.parametrize(
    "reader", ["y = ArgMax<axis=1>(c)", "r = Flatten<axis=2>(c) y = ArgMax<axis=1>(r)"]
)
def test_an_extreme_reads_a_convolution_in_place(cpu, reader):
    model = parse(
        f"(float[1,8,70,70] x) => (y) {{ c = Conv(x, w) {reader} }}", w=randn(19, 8, 1, 1)
    )
    cpu.check(model)
    kernels = cpu.kernels(model)
    assert "conv" in kernels[-2]
    assert "top k" not in kernels


def test_the_extremes_of_many_logits_keep_them_in_halves(cuda):
    model = parse(
        "(float[256,32] x) => (y) { c = MatMul(x, w) y = ArgMax<axis=1>(c) }", w=randn(32, 5000)
    )
    report = cuda.inspect(cuda.build(model, "--precision", "fp16"))
    assert report["memory"]["activations"] < 256 * 5000 * 3
