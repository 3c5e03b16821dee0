"""What would be a silently wrong answer fails: an index out of range, or an overflow in FP16."""

import numpy as np
import pytest
from harness import parse, randint, randn, reference, relative_error, single

HALF = ("--precision", "fp16")

# ---- Indices ----

EMBEDDING = """(int64[n] ids) => (y) {
    rows = Gather(table, ids)
    y = ArgMax<axis=1>(rows)
}"""


def test_a_bad_token_names_the_node_and_the_index(device):
    model = parse(EMBEDDING, table=randn(100, 8))
    engine = device.build(model)
    device.check(model, {"ids": np.array([0, 99, -100, -1])}, engine=engine)
    for bad in (100, -101, 2**40, -(2**62)):
        ids = randint(0, 100, 3000)
        ids[1717] = bad
        saying = ['"rows"', f"index {bad} is out of range", "from -100 to 99"]
        device.refuse_run(engine, {"ids": ids}, saying=saying)


def cases_of_indices():
    """The operator, its inputs with valid indices, their name, and the nearest invalid ones."""
    x, pairs = randn(4, 5), np.array([[0, 1], [3, 4]])
    image, roi = randn(2, 1, 4, 4), np.float32([[0, 0, 2, 2]])
    scores, table = randn(2, 3), randn(6, 2)
    recurrent = {"x": randn(3, 2, 2), "w": randn(1, 2, 2), "r": randn(1, 2, 2), "b": randn(1, 4)}
    rotary = {"x": randn(1, 1, 2, 4), "cos": table, "sin": table, "i": np.array([[0, 5]])}
    cache = {"cache": randn(1, 5, 2), "new": randn(1, 2, 2), "i": np.array([3])}
    pooled = {"x": randn(1, 1, 2), "i": np.array([[[0, 3]]])}
    return [
        ("GatherElements", {"x": x, "i": np.int32([[0, 3]])}, {}, [4, -5]),
        ("GatherND", {"x": x, "i": pairs}, {}, [5, -6]),
        ("ScatterElements", {"x": x, "i": pairs, "v": randn(2, 2)}, {"axis": 1}, [5, -6]),
        ("ScatterND", {"x": x, "i": pairs, "v": randn(2)}, {"reduction": "add"}, [5, -6]),
        ("ReverseSequence", {"x": x, "i": np.array([1, 2, 3, 4, 4])}, {}, [5, -1]),
        ("RoiAlign", {"x": image, "r": roi, "i": np.array([1])}, {"sampling_ratio": 1}, [2, -1]),
        ("MaxUnpool", pooled, {"kernel_shape": [2], "strides": [2]}, [4, -1]),
        ("RNN", {**recurrent, "i": np.int32([1, 3])}, {"hidden_size": 2}, [4, -1]),
        ("RotaryEmbedding", rotary, {"opset": 23}, [6, -1]),
        ("TensorScatter", cache, {"opset": 24}, [4, -1]),
        (
            "SoftmaxCrossEntropyLoss",
            {"x": scores, "i": np.array([-100, 2])},
            {"ignore_index": -100},
            [3, -1],
        ),
    ]


@pytest.mark.parametrize("case", cases_of_indices(), ids=lambda case: case[0])
def test_each_operator_checks_both_ends_of_its_range(cpu, case):
    operator, inputs, attributes, invalid = case
    model = single(operator, inputs, **attributes)
    engine = cpu.build(model)
    cpu.check(model, inputs, engine=engine)
    for index in invalid:
        indices = inputs["i"].copy()
        indices.flat[-1] = index
        cpu.refuse_run(engine, {**inputs, "i": indices}, saying=f"index {index} is out of range")


@pytest.mark.parametrize("count", [1, 3, 500])
def test_constant_indices_fail_the_build(cpu, count):
    indices = randint(0, 4, count)
    indices[-1] = 4
    cpu.refuse_build(single("Gather", {"x": [4]}, {"i": indices}), saying=['"y"', "index"])
    scatter = single("ScatterElements", {"x": [4]}, {"i": indices, "v": randn(count)})
    cpu.refuse_build(scatter, saying=['"y"', "index 4 is out of range"])


def test_constant_indices_into_a_dynamic_axis_are_checked_with_the_shapes(cpu):
    model = single("Gather", {"x": ["n"]}, {"i": np.arange(-70, 30)})
    engine = cpu.build(model)
    assert len(cpu.inspect(engine)["steps"]) == 1
    cpu.check(model, {"x": randn(70)}, engine=engine)
    cpu.refuse_run(engine, {"x": randn(69)}, saying="an index")


@pytest.mark.parametrize(
    "indices", ["i = Clip(ids, zero, last)", "i = Mod(ids, last)", "i = Gather(order, small)"]
)
def test_indices_that_cannot_be_out_of_range_cost_no_step(cpu, indices):
    model = parse(
        f"(int64[300] ids, uint8[300] bytes) => (y) {{ small = Cast<to=7>(bytes) {indices} "
        "y = Gather(table, i) }",
        table=randn(100, 8),
        order=randint(0, 100, 256),
        zero=0,
        last=99,
    )
    cpu.check(model)
    assert "reduce" not in cpu.kernels(model)


def test_a_result_that_nothing_uses_is_not_checked(cpu):
    model = parse(
        "(int64[2] ids, float[2] x) => (y) { unused = Gather(x, ids) y = Neg(x) }",
    )
    inputs = {"ids": np.array([7, 8]), "x": randn(2)}
    cpu.check(model, inputs, expected={"y": -inputs["x"]})


def test_a_branch_fails_only_when_it_is_taken(device):
    model = parse(
        """(bool c, float[3] x) => (y) {
            y = If(c) <then_branch = yes () => (float[2] a) { a = Gather(x, wrong) },
                       else_branch = no () => (float[2] b) { b = Gather(x, right) }>
        }""",
        wrong=[0, 3],
        right=[0, 2],
    )
    engine = device.build(model)
    device.check(model, {"c": np.array(False), "x": randn(3)}, engine=engine)
    device.refuse_run(engine, {"c": np.array(True), "x": randn(3)}, saying="index 3 is out")


def test_a_failure_ends_a_loop_that_would_not_end(device):
    model = parse(
        """(int64[4] next, int64 start) => (y) {
            y = Loop("", yes, start) <body = step (int64 n, bool go, int64 at)
                    => (bool more, int64 then) {
                then = Gather(next, at)
                is_end = Equal(then, end)
                more = Not(is_end)
            }>
        }""",
        yes=np.array(True),
        end=3,
    )
    engine = device.build(model)
    device.check(model, {"next": np.array([1, 2, 3, 0]), "start": np.array(0)}, engine=engine)
    wrong = {"next": np.array([1, 9, 3, 0]), "start": np.array(0)}
    device.refuse_run(engine, wrong, saying="index 9 is out of range")


def test_streamed_rows_are_checked(cpu):
    engine = cpu.build(
        parse(EMBEDDING.replace("[n]", "[4]"), table=randn(9000, 16)), "--budget=min"
    )
    assert cpu.inspect(engine)["memory"]["streamed"] > 0
    cpu.refuse_run(engine, {"ids": np.array([0, 9000, 1, 2])}, saying="index 9000 is out of range")


def test_bench_makes_up_indices_that_fit(cpu):
    model = parse(EMBEDDING.replace("[n]", "[64]"), table=randn(1, 8))
    assert cpu.bench(model, "--duration=0.01")["runs"] > 0


# ---- FP16 ----


def two_layers():
    """Its result is finite even if `hidden` is not."""
    return parse(
        """(float[8,64] x) => (y) {
            hidden = MatMul(x, first)
            last = MatMul(hidden, second)
            y = Sigmoid(last)
        }""",
        first=np.eye(64, dtype=np.float32) * 256,
        second=np.abs(randn(64, 64, scale=1e-3)),
    )


def with_peak(peak):
    x = randn(8, 64, scale=1e-2)
    x[5, 37] = peak
    return {"x": x}


def test_an_overflow_names_the_layer_and_its_remedy_works(cuda):
    model = two_layers()
    engine = cuda.build(model, *HALF)
    cuda.check(model, with_peak(65504 / 256), engine=engine, tolerance=5e-3)
    for peak in (256, -256, 1e6):  # the last is too large for the copy of the input
        cuda.refuse_run(engine, with_peak(peak), saying=['"hidden" overflowed', "FP32"])
    cuda.check(model, with_peak(1e6), *HALF, "--keep-fp32=hidden", tolerance=5e-3)


def test_an_infinity_of_the_datas_own_passes_but_hides_no_overflow(cuda):
    model = parse(
        "(float[4,64] x) => (y, z) { h = Add(x, x) y = Sigmoid(h) z = ReduceMax<axes=[0]>(h) }"
    )
    engine, x = cuda.build(model, *HALF), randn(4, 64)
    x[1, 8:10] = np.inf, -np.inf
    cuda.check(model, {"x": x}, engine=engine, tolerance=5e-3)
    x[1, 9] = 40000
    cuda.refuse_run(engine, {"x": x}, saying='"h" overflowed')


def test_a_picture_that_becomes_halves_on_its_way_in_is_checked(cuda):
    model = single("Conv", {"x": [1, 3, 32, 32]}, {"w": randn(16, 3, 3, 3, scale=0.01)})
    assert "patch" in cuda.kernels(model, *HALF)[0]
    x = randn(1, 3, 32, 32)
    x[0, 1, 20, 20] = 1e5
    cuda.refuse_run(model, {"x": x}, *HALF, saying='"y" overflowed')


def test_a_model_of_halves_overflows_as_it_says(cuda):
    model = parse(
        "(float16[8,64] x) => (y) { h = MatMul(x, w) y = MatMul(h, w) }",
        w=np.full((64, 64), 256, np.float16),
    )
    assert np.isposinf(cuda.run(model, {"x": np.full((8, 64), 256, np.float16)})["y"]).all()


@pytest.mark.standin
def test_partial_sums_in_halves_do_not_overflow(cuda):
    cuda.environment["THIMBLE_STANDIN_ARCH"] = "53"
    model = single("MatMul", {"x": [32, 64]}, {"w": randn(64, 64, scale=300)})
    assert "half2" in cuda.kernels(model, *HALF)[-1]
    inputs = {"x": randn(32, 64, scale=300)}
    assert relative_error(cuda.run(model, inputs, *HALF)["y"], reference(model, inputs)["y"]) < 2e-3


def test_bench_times_made_up_inputs_that_overflow(cuda):
    model = parse(
        "(float[8,64] x) => (y) { a = MatMul(x, w) b = MatMul(a, w) y = MatMul(b, w) }",
        w=randn(64, 64, scale=1000),
    )
    assert cuda.bench(model, *HALF, "--duration=0.01")["runs"] > 0
