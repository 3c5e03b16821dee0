"""If: what a branch costs, and where its condition is decided."""

import numpy as np
import pytest
from harness import parse, randn
from test_data_dependence import check_each

YES, NO = np.array(True), np.array(False)


def steps_of(device, engine):
    return [step["kernel"] for step in device.inspect(engine)["steps"]]


def test_a_branch_writes_its_result_where_it_is_needed(device):
    model = parse(
        """(float[n,8,6,6] x, bool c) => (y, z) {
            y, hidden = If(c) <
                then_branch = a () => (float[] p, float[] q) {
                    wide = Conv(x, w)  p = Relu(wide)  q = Exp(x)
                },
                else_branch = b () => (float[] r, float[] s) {
                    r = Tanh(x)  s = Transpose<perm=[0,1,3,2]>(x)
                }
            >
            z = Add(hidden, x)
        }""",
        w=randn(5, 8, 3, 3),
    )
    engine = device.build(model)
    for c in (YES, NO):
        device.check(model, {"x": randn(2, 8, 6, 6), "c": c}, engine=engine, tolerance=1e-4)
    names = [step["name"] for step in device.inspect(engine)["steps"]]
    assert names[-4:] == ["p", "q", "r", "z"]


def test_fp16_goes_through_a_branch(cuda):
    model = parse(
        """(float[64,64] x, bool c) => (y) {
            first = MatMul(x, w)
            chosen = If(c) <then_branch = a () => (float[] p) { p = MatMul(first, w) },
                            else_branch = b () => (float[] q) { q = Identity(first) }>
            y = MatMul(chosen, w)
        }""",
        w=randn(64, 64, scale=0.1),
    )
    engine = cuda.build(model, "--precision", "fp16")
    assert cuda.inspect(engine)["memory"]["activations"] <= 2 * 64 * 64 * 2 + 512
    for c in (YES, NO):
        cuda.check(model, {"x": randn(64, 64), "c": c}, engine=engine, tolerance=1e-2)


def test_sizes_and_checks_inside_branches_stay_on_the_gpu(device):
    model = parse(
        """(float[6] x, int64[1] at) => (y) {
            top = ReduceMax<keepdims=0>(x)
            any = Greater(top, zero)
            chosen = If(any) <
                then_branch = a () => (float[] p) {
                    positive = Greater(x, zero)
                    found = Compress(x, positive)
                    count = Size(found)
                    many = Greater(count, two)
                    p = If(many) <
                        then_branch = c () => (float[] r) { r = Add(found, three) },
                        else_branch = d () => (float[] s) { s = Gather(found, at) }
                    >
                },
                else_branch = b () => (float[] q) {
                    low = Less(x, minus)
                    q = Compress(x, low)
                }
            >
            y = Mul(chosen, three)
        }""",
        zero=0.0,
        minus=-1.0,
        two=2,
        three=randn(3),
    )
    engine = device.build(model)
    assert device.name == "cpu" or "read size" not in steps_of(device, engine)

    def given(*x, at):
        return {"x": np.float32([*x, *[0] * (6 - len(x))]), "at": np.array([at])}

    for inputs in (given(1, 2, 3, at=9), given(1, 2, at=1), given(-2, -3, -4, at=9)):
        device.check(model, inputs, engine=engine)
    device.refuse_run(engine, given(1, 2, at=2), saying="index")
    device.refuse_run(engine, given(1, 2, 3, 4, at=0), saying=['"r"', "broadcast"])
    device.refuse_run(engine, given(-2, -3, at=0), saying=['"y"', "broadcast"])


def test_the_host_skips_a_large_branch(cuda):
    layers = " ".join(f"h{i + 1} = MatMul(h{i}, w)" for i in range(60))
    model = parse(
        f"""(float[4,4] h0) => (y) {{
            top = ReduceMax<keepdims=0>(h0)
            c = Greater(top, zero)
            y = If(c) <then_branch = a () => (float[] h60) {{ {layers} }},
                       else_branch = b () => (float[] q) {{ q = Neg(h0) }}>
        }}""",
        zero=0.0,
        w=np.eye(4, dtype="f4")[[1, 2, 0, 3]],
    )
    engine = cuda.build(model)
    assert "read size" in steps_of(cuda, engine)
    for sign in (1, -1):
        cuda.check(model, {"h0": sign * np.abs(randn(4, 4))}, engine=engine)


@pytest.mark.parametrize("by_shape", [True, False])
def test_a_branch_that_is_not_taken_asks_nothing_of_the_shapes(device, by_shape):
    model = parse(
        f"""(float[1,1,n] x, bool c) => (y) {{
            length = Size(x)
            is_long = Greater(length, four)
            y = If({"is_long" if by_shape else "c"}) <
                then_branch = a () => (float[] p) {{ inner = Conv(x, w)  p = Softmax(inner) }},
                else_branch = b () => (float[] q) {{ q = Neg(x) }}
            >
        }}""",
        four=4,
        w=randn(2, 1, 5),
    )
    cases = [{"x": randn(1, 1, length), "c": c} for length, c in ((9, YES), (1, NO))]
    check_each(device, model, cases)


def test_sizes_inside_a_counted_loop_stay_on_the_gpu(device):
    model = parse(
        """(float[n,5] x) => (y) {
            rounds = Shape<end=1>(x)
            last = Loop(rounds, "", start) <body = g (int64 i, bool go, float[2] sum)
                => (bool on, float[2] next) {
                on = Identity(go)
                row = Gather(x, i)
                positive = Greater(row, zero)
                found = Compress(row, positive)
                next = Add(sum, found)
            }>
            y = Neg(last)
        }""",
        zero=0.0,
        start=randn(2),
    )
    engine = device.build(model)
    assert device.name == "cpu" or "read size" not in steps_of(device, engine)
    x = np.float32([[1, 0, 2, 0, 0], [0, 0, 0, 3, 0], [1, 1, 1, 0, 0]])
    device.check(model, {"x": x[:2]}, engine=engine)
    device.refuse_run(engine, {"x": x}, saying='"found"' if device.name == "cuda" else "broadcast")
