"""What float16 cannot hold stays in FP32 by itself, and a model's own casts to it still round."""

import ml_dtypes
import numpy as np
import pytest
from harness import parse, randn, reference, relative_error

HALF = ("--precision", "fp16")


def assert_near(device, model, inputs, tolerance=3e-3):
    """Each column of each output, on its own scale."""
    actual = device.run(model, inputs, *HALF)
    for name, expected in reference(model, inputs).items():
        for column in range(expected.shape[-1]):
            error = relative_error(actual[name][..., column], expected[..., column])
            assert error < tolerance, (name, column)


def weight_bytes(device, model):
    return device.inspect(device.build(model, *HALF))["memory"]["weights"]


# ---- Casts ----


def awkward_floats():
    halves = np.arange(0, 0x7C00, 7, dtype=np.uint16).view(np.float16)
    ties = (halves.astype("f4") + np.nextafter(halves, np.float16(np.inf)).astype("f4")) / 2
    brain_ties = (np.arange(0, 0x7F80, 37, dtype=np.uint32) << 16 | 0x8000).view("f4")
    edges = np.array([0, 2**-25, 1e-9, 65504, 65519.996, 65520, 1e9, 3.4e38, np.inf, np.nan], "f4")
    values = np.concatenate(
        [ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), brain_ties, edges]
    )
    return np.concatenate([values, -values]).astype("f4")


@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)])
def test_a_cast_there_and_back_rounds(device, code, dtype):
    x = awkward_floats()
    model = parse(
        f"""(float[{x.size}] x) => (y, folded) {{
            narrow = Cast<to={code}>(x)
            y = Cast<to=1>(narrow)
            like = CastLike(table, narrow)
            folded = Cast<to=1>(like)
        }}""",
        table=x,
    )
    with np.errstate(over="ignore"):
        expected = x.astype(dtype).astype("f4")
    for actual in device.run(model, {"x": x}).values():
        np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(np.signbit(actual[x == x]), np.signbit(x[x == x]))
    device.command("verify", device.save(model), f"--input=x={device.save_array(x)}")


def test_a_cast_overflows_for_whatever_reads_it(device):
    model = parse(
        """(int64[3] x) => (overflows, y) {
            narrow = Cast<to=10>(x)
            wide = Cast<to=1>(narrow)
            overflows = IsInf(wide)
            y = Min(wide, most)
        }""",
        most=1e4,
    )
    actual = device.run(model, {"x": np.array([5, 2049, 70000])}, *HALF)
    assert actual["overflows"].tolist() == [False, False, True]
    assert actual["y"].tolist() == [5, 2048, 1e4]


def test_casts_around_a_softmax_leave_attention_whole(cuda):
    model = parse(
        """(float16[2,48,32] q, float16[2,32,48] k, float16[2,48,32] v) => (y) {
            scores = MatMul(q, k)
            wide = Cast<to=1>(scores)
            weights = Softmax(wide)
            narrow = Cast<to=10>(weights)
            y = MatMul(narrow, v)
        }"""
    )
    (kernel,) = cuda.kernels(model)
    assert "attention" in kernel


# ---- Angles ----

POSITIONS = np.arange(2990, 3030).reshape(40, 1)


@pytest.mark.parametrize(
    "angles", ["MatMul(p, f)", "Mul(p, f)", 'Einsum<equation="ik,kj->ij">(p, f)']
)
def test_rotary_angles(device, angles):
    model = parse(
        f"""(int64[40,1] positions) => (c, s) {{
            p = Cast<to=1>(positions)
            half = {angles}
            both = Concat<axis=1>(half, half)
            c = Cos(both)
            s = Sin(both)
        }}""",
        f=(1e4 ** -np.linspace(0, 1, 16, dtype="f4")).reshape(1, 16),
    )
    assert_near(device, model, {"positions": POSITIONS})


def test_a_table_of_angles(device):
    model = parse(
        "(int64[40] steps) => (c, s) { a = Gather(table, steps) c = Cos(a) s = Sin(a) }",
        table=np.outer(np.arange(1000), 1e4 ** -np.linspace(0, 1, 8)).astype("f4"),
    )
    assert_near(device, model, {"steps": np.arange(960, 1000)})


@pytest.mark.parametrize("total", ["CumSum(step, one)", "MatMul(step, triangle)"])
def test_an_accumulated_phase(device, total):
    model = parse(
        f"""(float[8,96] pitch) => (c, s) {{
            step = Mul(pitch, rate)
            phase = {total}
            c = Cos(phase)
            s = Sin(phase)
        }}""",
        rate=0.0377,
        one=1,
        triangle=np.triu(np.ones((96, 96), "f4")),
    )
    assert_near(device, model, {"pitch": 300 + randn(8, 96, scale=30)})


def test_a_phase_that_goes_through_a_loop_and_a_branch(cuda):
    model = parse(
        """(float[8,4] x, int64 n, bool flag) => (y, moved) {
            start = Mul(x, rate)
            last, waves = Loop<body = body(int64 i, bool go, float[8,4] phase)
                    => (bool on, float[8,4] next, float[8,4] wave) {
                on = Identity(go)
                wave = Sin(phase)
                next = Add(phase, start)
                }>(n, , start)
            angle = If<then_branch = a() => (float[8,4] up) { up = Add(last, start) },
                       else_branch = b() => (float[8,4] down) { down = Sub(last, start) }>(flag)
            y = Cos(angle)
            moved = Neg(waves)
        }""",
        rate=333.3,
    )
    assert_near(cuda, model, {"x": randn(8, 4), "n": np.array(3), "flag": np.array(True)})


def test_a_periodic_activation_leaves_the_layers_halved(cuda):
    def network(wave):
        blocks = "".join(
            f"""a{i} = Mul(h{i}, alpha) s{i} = {wave}(a{i}) t{i} = Add(h{i}, s{i})
                d{i} = MatMul(t{i}, w) h{i + 1} = Add(h{i}, d{i}) """
            for i in range(3)
        )
        text = f"(float[256,64] x) => (y) {{ h0 = MatMul(x, w) {blocks} y = MatMul(h3, w) }}"
        return cuda.inspect(cuda.build(parse(text, w=randn(64, 64), alpha=randn(64)), *HALF))

    snake, plain = network("Sin"), network("Tanh")
    assert [s["kernel"] for s in snake["steps"]] == [s["kernel"] for s in plain["steps"]]
    assert snake["memory"]["activations"] == plain["memory"]["activations"]


# ---- Boxes and indices ----


def test_boxes_that_are_moved_apart_by_class(cuda):
    model = parse(
        """(float[1,6,32] x, float[1,6,4] anchors, float[1,1,6] scores, float[1,6,1] kind) => (y) {
            hidden = MatMul(x, body)
            deltas = MatMul(hidden, head)
            boxes = Add(anchors, deltas)
            shift = Mul(kind, spacing)
            moved = Add(boxes, shift)
            y = NonMaxSuppression(moved, scores, most, overlap)
        }""",
        body=randn(32, 32, scale=0.2),
        head=randn(32, 4, scale=0.01),
        spacing=7680.0,
        most=[10],
        overlap=np.array([0.5], "f4"),
    )
    inputs = {
        "x": randn(1, 6, 32),
        "anchors": np.array([[[10, 10, 20, 20], [11, 11, 21, 21]] * 3], "f4"),
        "scores": np.linspace(0.9, 0.4, 6, dtype="f4").reshape(1, 1, 6),
        "kind": np.array([0, 0, 7, 7, 79, 79], "f4").reshape(1, 6, 1),
    }
    assert cuda.check(model, inputs, *HALF)["y"][:, 2].tolist() == [0, 2, 4]
    assert any("mma" in kernel for kernel in cuda.kernels(model, *HALF))


def test_an_overlap_that_is_written_out(cuda):
    model = parse(
        """(float[16,1] low, float[16,1] high) => (y) {
            a = Add(low, shift)
            b = Add(high, shift)
            other_a = Transpose(a)
            other_b = Transpose(b)
            right = Min(b, other_b)
            left = Max(a, other_a)
            y = Sub(right, left)
        }""",
        shift=np.full((16, 1), 3000.0, "f4") + randn(16, 1),
    )
    assert_near(cuda, model, {"low": randn(16, 1), "high": 9 + randn(16, 1)})


def test_floats_that_become_indices(cuda):
    model = parse(
        """(float[50] x) => (whole, part, steps) {
            place = Mul(x, size)
            whole = Cast<to=7>(place)
            part = Mod<fmod=1>(place, one)
            thirds = Div(whole_numbers, x)
            steps = Floor(thirds)
        }""",
        size=300.7,
        one=1.0,
        whole_numbers=np.arange(3, 53, dtype="f4") * 41,
    )
    cuda.check(model, {"x": np.arange(3, 53, dtype="f4")}, *HALF, tolerance=1e-3)


def test_a_sampling_grid(cuda):
    model = parse(
        """(float[1,4,2,1500] image, float[1,3,20,2] flow) => (y) {
            grid = Add(flow, base)
            y = GridSample(image, grid)
        }""",
        base=np.full((1, 3, 20, 2), [0.8, 0], "f4"),
    )
    inputs = {"image": randn(1, 4, 2, 1500), "flow": randn(1, 3, 20, 2, scale=0.05)}
    assert_near(cuda, model, inputs)


def test_large_integers_held_in_floats(cuda):
    model = parse(
        """(int32[40,1] ids) => (y) {
            a = Cast<to=1>(ids)
            b = Add(a, one)
            others = Transpose(b)
            y = Sub(b, others)
        }""",
        one=1.0,
    )
    cuda.check(model, {"ids": 70000 + POSITIONS.astype("i4")}, *HALF)


def test_a_table_of_large_integers(device):
    model = parse("(float[1] x) => (y) { y = Less(places, x) }", places=np.arange(5000, dtype="f4"))
    device.check(model, {"x": np.array([4097.5], "f4")}, *HALF)


# ---- Norms and masks ----


@pytest.mark.parametrize("length", [3, 12])
def test_the_floor_of_a_short_norm(cuda, length):
    model = parse(
        f"""(float[3,{length}] x) => (y) {{
            squares = Mul(x, x)
            total = ReduceSum(squares, one)
            floored = Max(total, floor)
            length = Sqrt(floored)
            inverse = Reciprocal(length)
            y = Mul(x, inverse)
            }}""",
        one=[1],
        floor=1e-12,
    )
    assert_near(cuda, model, {"x": randn(3, length) * np.array([[0], [1e-5], [900]], "f4")})


def test_the_mean_of_a_short_vector(cuda):
    model = parse(
        "(float[8,3] x) => (y) { y = LayerNormalization(x, gain) }", gain=np.ones(3, "f4")
    )
    assert_near(cuda, model, {"x": 100 + randn(8, 3)})


@pytest.mark.parametrize("lowest", [-65504.0, -5e4])
def test_masks_that_only_just_fit(cuda, lowest):
    model = parse(
        """(float[24,200] x, bool[24,200] causal, bool[1,200] real) => (y, logs) {
            scores = MatMul(x, w)
            a = Where(causal, zero, lowest)
            b = Where(real, zero, lowest)
            once = Add(scores, a)
            twice = Add(once, b)
            y = Softmax(twice)
            logs = LogSoftmax(twice)
        }""",
        w=randn(200, 200, scale=0.05),
        zero=0.0,
        lowest=lowest,
    )
    inputs = {"x": randn(24, 200), "causal": randn(24, 200) > 0, "real": randn(1, 200) > 0}
    cuda.check(model, inputs, *HALF, tolerance=5e-3)


def test_a_mask_that_is_an_input(cuda):
    model = parse(
        """(float[24,200] x, float[24,200] mask) => (y, scores_again) {
            scores = MatMul(x, w)
            masked = Add(scores, mask)
            y = Softmax(masked)
            scores_again = LogSoftmax(masked)
        }""",
        w=randn(200, 200, scale=0.05),
    )
    inputs = {"x": randn(24, 200), "mask": np.where(randn(24, 200) > 0, 0, -1e9).astype("f4")}
    cuda.check(model, inputs, *HALF, tolerance=5e-3)


# ---- Faint weights ----


@pytest.mark.parametrize("transposed", [0, 1])
def test_faint_weights_for_a_large_feature(device, transposed):
    units = np.where(np.arange(128) == 5, 1e8, 1).astype("f4")
    w = randn(128, 64) / units[:, None]
    model = parse(
        f"""(float[16,128] x) => (y) {{
            centred = Sub(x, mean)
            h = Gemm<transB={transposed}>(centred, w)
            y = MatMul(h, last)
        }}""",
        mean=randn(128),
        w=w.T.copy() if transposed else w,
        last=randn(64, 64),
    )
    assert_near(device, model, {"x": randn(16, 128) * units})


@pytest.mark.parametrize("rest", ["y = Relu(h)", "y = Mul(h, gains)", "y = Conv(h, undo)"])
def test_a_faint_output_channel(device, rest):
    gains = np.where(np.arange(32) == 7, 1e8, 1).astype("f4").reshape(32, 1, 1)
    model = parse(
        f"(float[1,16,6,6] x) => (y) {{ a = Conv(x, first) h = Conv(a, w) {rest} }}",
        first=randn(16, 16, 1, 1),
        w=randn(32, 16, 3, 3) / gains[..., None],
        gains=gains,
        undo=randn(8, 32, 1, 1) * gains,
    )
    inputs = {"x": randn(1, 16, 6, 6)}
    actual, expected = device.run(model, inputs, *HALF)["y"], reference(model, inputs)["y"]
    assert relative_error(actual[0, 7], expected[0, 7]) < 5e-3


def test_faint_factors(device):
    units = np.where(np.arange(4096) == 9, 1e9, 1).astype("f4")
    model = parse("(float[2,4096] x) => (y) { y = Mul(x, factors) }", factors=1 / units)
    device.check(model, {"x": randn(2, 4096) * units}, *HALF, tolerance=2e-3)


def test_trained_weights_are_halved_with_their_dead_channels(device):
    def network(weights):
        text = """(float[8,128] x) => (y) {
            a = MatMul(x, w0) b = Relu(a) c = MatMul(b, w1) d = Relu(c) y = MatMul(d, w2) }"""
        return parse(text, **{f"w{i}": w for i, w in enumerate(weights)})

    weights = randn(3, 128, 128, scale=0.05)
    ordinary = weight_bytes(device, network(weights))
    assert ordinary < weights.nbytes * 0.6
    weights[np.abs(weights) < 0.005] *= 1e-6
    weights[0, :, 3] = weights[1, 3] = weights[1, :, 8] = weights[2, 8] = 1e-9
    assert weight_bytes(device, network(weights)) == ordinary
