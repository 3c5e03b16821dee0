"""Control flow, recurrent layers and attention."""

import itertools

import numpy as np
import pytest
from harness import parse, randn
from operator_cases import Cases, specification

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def test_if_decided_by_data(device):
    model = parse(
        """(float[n] x, bool flag) => (y) {
            y = If(flag) <
                then_branch = g () => (float[n] a) { a = Relu(x) },
                else_branch = g () => (float[n] b) { b = Mul(x, factor) }
            >
        }""",
        factor=3.0,
    )
    engine = device.build(model)
    for flag in (True, False):
        device.check(model, {"x": randn(5), "flag": np.array(flag)}, engine=engine)


def test_if_with_unlike_branches(cpu):
    model = parse(
        """(float[n,1] x) => (float y) {
            size = Size(x)
            is_long = Greater(size, three)
            y = If(is_long) <
                then_branch = g () => (float[n] a) { a = Squeeze(x, axes) },
                else_branch = g () => (float[1,n] b) { b = Transpose(x) }
            >
        }""",
        three=3,
        axes=[1],
    )
    engine = cpu.build(model)
    x = randn(5, 1)
    cpu.check(model, {"x": x}, engine=engine, expected={"y": x[:, 0]})
    cpu.check(model, {"x": x[:2]}, engine=engine, expected={"y": x[:2].T})


def test_loop_collects_its_steps(device):
    model = parse(
        """(float[n] x) => (float[n] total, float[m,n] history) {
            total, history = Loop(most, yes, x) <
                body = g (int64 i, bool runs, float[n] sum)
                    => (bool more, float[n] next, float[n] seen) {
                    step = Cast<to = 1>(i)
                    next = Add(sum, step)
                    seen = Mul(next, x)
                    more = Less(i, two)
                }
            >
        }""",
        most=100,
        yes=True,
        two=2,
    )
    assert device.check(model, {"x": randn(4)})["history"].shape == (3, 4)


def test_loop_ended_by_data(cpu):
    model = parse(
        """(float x) => (float y) {
            y = Loop(most, yes, x) <
                body = g (int64 i, bool runs, float value) => (bool more, float next) {
                    next = Add(value, value)
                    more = Less(next, limit)
                }
            >
        }""",
        most=6,
        yes=True,
        limit=10.0,
    )
    engine = cpu.build(model)
    for x in (0.01, 1.0, 50.0):
        cpu.check(model, {"x": x}, engine=engine)


def test_steps_that_do_not_run_ask_nothing_of_the_shapes(cpu):
    model = parse(
        """(float[n] x) => (float y) {
            length = Size(x)
            y = Loop(most, yes, zero) <
                body = g (int64 i, bool runs, float sum) => (bool more, float next) {
                    item = Gather(x, i)
                    next = Add(sum, item)
                    done = Add(i, one)
                    more = Less(done, length)
                }
            >
        }""",
        most=10,
        yes=True,
        zero=0.0,
        one=1,
    )
    engine = cpu.build(model)
    for length in (3, 30):
        cpu.check(model, {"x": randn(length)}, engine=engine)


def test_a_loop_without_end_is_refused(cpu):
    model = parse(
        """(float x) => (float y) {
            y = Loop("", "", x) <
                body = g (int64 i, bool runs, float value) => (bool runs, float next) {
                    next = Neg(value)
                }
            >
        }""",
    )
    cpu.refuse_build(model, saying=["Loop", "never ends"])


def test_scan_along_any_axis_in_either_direction(cpu):
    model = parse(
        """(float[n] start, float[3,n] a, float[n,3] b) => (float[n] last, float[n,3] all) {
            last, all = Scan(start, a, b) <
                num_scan_inputs = 2,
                scan_input_axes = [0, -1],
                scan_input_directions = [1, 0],
                scan_output_axes = [1],
                scan_output_directions = [1],
                body = g (float[n] state, float[n] p, float[n] q) => (float[n] next, float[n] out) {
                    scaled = Mul(state, p)
                    next = Add(scaled, q)
                    out = Tanh(next)
                }
            >
        }"""
    )
    cpu.check(model, {"start": randn(2), "a": randn(3, 2), "b": randn(2, 3)})


@pytest.mark.parametrize("operator", GATES)
def test_recurrent_layers(cpu, operator):
    units, gates = 3, GATES[operator]
    outputs = 3 if operator == "LSTM" else 2
    cases = Cases()
    x = cases.input(4, "n", 5)
    lengths = cases.input("n", dtype=np.int32, low=1, high=5)
    functions = {"RNN": ["Softsign"], "GRU": ["HardSigmoid", "LeakyRelu"]}
    functions["LSTM"] = ["HardSigmoid", "Elu", "Softplus"]
    special = {"RNN": {}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}[operator]
    for direction, count in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
        weights = [randn(count, gates * units, 5, scale=0.5), randn(count, gates * units, units)]
        more = [randn(count, 2 * gates * units), lengths, cases.input(count, "n", units)]
        if operator == "LSTM":
            more += [cases.input(count, "n", units), randn(count, 3 * units)]
        options = {"outputs": outputs, "hidden_size": units, "direction": direction}
        cases.add(operator, x, *weights, **options)
        cases.add(operator, x, *weights, *more, **options)
        cases.add(operator, x, *weights, *more, clip=0.7, **special, **options)
        options |= {"activation_alpha": [0.3, 0.1] * count, "activation_beta": [0.4] * count}
        cases.add(operator, x, *weights, *more, activations=functions[operator] * count, **options)
    cases.check(cpu, n=[1, 3])


@pytest.mark.parametrize("operator", GATES)
def test_an_item_of_length_zero_ends_with_zeros(cpu, operator):
    cases = Cases()
    gates, states = 3 * GATES[operator], 2 if operator == "LSTM" else 1
    operands = [cases.input(4, 2, 5), randn(2, gates, 5), randn(2, gates, 3), None]
    operands += [cases.given(np.int32([0, 3])), *(cases.input(2, 2, 3) for _ in range(states))]
    cases.add(operator, *operands, outputs=1 + states, hidden_size=3, direction="bidirectional")
    cases.check(cpu)


def test_recurrent_layer_with_the_batch_first(device):
    cases = Cases(oracle=specification)
    x = cases.input("n", 2, 5)
    cases.add("GRU", x, randn(1, 9, 5), randn(1, 9, 3), outputs=2, hidden_size=3, layout=1)
    cases.check(device, n=[1, 3])


def test_attention(device):
    cases = Cases(opset=25, oracle=specification)
    q, k, v = cases.input(2, 4, "q", 8), cases.input(2, 2, "k", 8), cases.input(2, 2, "k", 3)
    masks = (
        None,
        cases.input("q", "k", dtype=bool),
        cases.input(2, 1, "q", "k"),
        cases.input("q", 2),
    )
    for mask, is_causal in itertools.product(masks, (0, 1)):
        cases.add("Attention", q, k, v, mask, is_causal=is_causal)
    past = cases.input(2, 2, 3, 8), cases.input(2, 2, 3, 3)
    for stage in (1, 2, 3):
        options = {"qk_matmul_output_mode": stage, "softcap": 2.0, "scale": 0.3, "is_causal": 1}
        cases.add("Attention", q, k, v, None, *past, outputs=4, **options)
    cases.add("Attention", q, k, v, None, None, None, cases.given([1, 3]), is_causal=1)
    cases.add("Attention", q, k, v, left_window_size=1, right_window_size=0)
    packed = cases.input(2, "q", 12), cases.input(2, "k", 6), cases.input(2, "k", 10)
    cases.add("Attention", *packed, q_num_heads=4, kv_num_heads=2)
    cases.check(device, q=[1, 4], k=[5, 3])


def test_layers_of_language_models(device):
    cases = Cases(opset=27, oracle=specification)
    positions = cases.input("n", 3, dtype=np.int64, low=0, high=20)
    for interleaved in (0, 1):
        x, tables = cases.input("n", 2, 3, 8), (randn(20, 4), randn(20, 4))
        cases.add("RotaryEmbedding", x, *tables, positions, interleaved=interleaved)
        x, tables = cases.input("n", 3, 16), (cases.input("n", 3, 2), cases.input("n", 3, 2))
        options = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 4}
        cases.add("RotaryEmbedding", x, *tables, **options)
    x, past = cases.input("n", 3, 2), cases.input("n", 3, 3)
    cases.add(
        "CausalConvWithState", x, randn(3, 1, 4), randn(3), past, outputs=2, activation="silu"
    )
    cases.check(device, n=[1, 2])


def test_linear_attention(cpu):
    cases = Cases(opset=27, oracle=specification)
    q, k, v = cases.input("n", 3, 16), cases.input("n", 3, 8), cases.input("n", 3, 6)
    state, by_head, by_key = (
        cases.input("n", 2, 4, 3),
        cases.input("n", 3, 2),
        cases.input("n", 3, 8),
    )
    rules = {
        "linear": (),
        "gated": (state, by_key),
        "delta": (None, None, cases.input("n", 3, 1)),
        "gated_delta": (state, by_head, by_head),
    }
    for rule, more in rules.items():
        options = {"update_rule": rule, "q_num_heads": 4, "kv_num_heads": 2}
        cases.add("LinearAttention", q, k, v, *more, outputs=2, **options)
    cases.check(cpu, n=[1, 2])
