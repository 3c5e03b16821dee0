"""ONNX Runtime's fused attention, with each kind of mask and cache."""

import numpy as np
import pytest
from harness import (
    assert_close,
    make_model,
    node,
    randint,
    randn,
    reference,
    relative_error,
    single,
)
from operator_cases import Cases

ATTENTION, MULTI_HEAD = "com.microsoft.Attention", "com.microsoft.MultiHeadAttention"
BATCH, TOKENS, PAST, HEADS, SIZE = 2, 5, 3, 2, 8
HIDDEN = HEADS * SIZE


def projection(columns=3 * HIDDEN):
    return randn(HIDDEN, columns, scale=0.3), randn(columns)


def flags(*shape):
    mask = randint(0, 2, *shape, dtype=np.int32)
    mask[..., 0] = 1
    return mask


def test_attention(device):
    cases = Cases()
    x = cases.input(BATCH, TOKENS, HIDDEN)
    cases.add(ATTENTION, x, *projection(), num_heads=HEADS)
    for mask in [
        np.int32([5, 2]),
        np.int32([5, 4, 0, 2]),
        flags(BATCH, TOKENS),
        flags(BATCH, TOKENS, TOKENS),
    ]:
        cases.add(ATTENTION, x, *projection(), cases.given(mask), num_heads=HEADS)
    mask = cases.given(flags(BATCH, TOKENS))
    cases.add(ATTENTION, x, *projection(), mask, num_heads=HEADS, mask_filter_value=-1.0, scale=0.1)
    bias = cases.input(1, HEADS, TOKENS, TOKENS)
    sizes = {"qkv_hidden_sizes": [HIDDEN, HIDDEN, 6]}
    cases.add(ATTENTION, x, *projection(2 * HIDDEN + 6), mask, None, bias, num_heads=HEADS, **sizes)
    past, mask = cases.input(2, BATCH, HEADS, PAST, SIZE), cases.given(flags(BATCH, PAST + TOKENS))
    cases.add(ATTENTION, x, *projection(), mask, past, outputs=2, num_heads=HEADS, unidirectional=1)
    cases.check(device)


def test_one_engine_tells_ends_from_ends_and_starts(cpu):
    weights, bias = projection()
    ports = {"x": ["b", "n", HIDDEN], "mask": (np.int32, ["m"])}
    only = node(ATTENTION, "x w bias mask", "y", num_heads=HEADS)
    model = make_model([only], ports, "y", {"w": weights, "bias": bias})
    engine = cpu.build(model)
    for batch in (1, 2):
        cpu.check(model, {"x": randn(batch, 6, HIDDEN), "mask": np.int32([4, 2])}, engine=engine)
    cpu.refuse_run(engine, {"x": randn(3, 6, HIDDEN), "mask": np.int32([4, 2])}, saying="mask")


def test_multi_head_attention(device):
    cases = Cases()
    q, k, v = (cases.input(BATCH, TOKENS, HIDDEN) for _ in "qkv")
    bias, heads = randn(3 * HIDDEN), {"num_heads": HEADS}
    cases.add(MULTI_HEAD, q, k, v, bias, cases.given(np.int32([5, 2])), **heads)
    cases.add(MULTI_HEAD, q, k, v, None, cases.given(flags(BATCH, TOKENS, TOKENS)), **heads)
    others = cases.input(BATCH, 7, HIDDEN), cases.input(BATCH, 7, 6)
    added = cases.input(BATCH, 1, TOKENS, 7)
    cases.add(MULTI_HEAD, q, *others, randn(2 * HIDDEN + 6), None, added, scale=0.2, **heads)
    cached = [cases.input(BATCH, HEADS, PAST, SIZE) for _ in "kv"]
    cases.add(MULTI_HEAD, q, *cached, bias, **heads)
    mask = cases.given(flags(BATCH, PAST + TOKENS))
    cases.add(MULTI_HEAD, q, k, v, bias, mask, None, *cached, outputs=3, unidirectional=1, **heads)
    cases.check(device)


def test_multi_head_attention_gives_its_scores(cpu):
    inputs = {name: randn(BATCH, TOKENS, HIDDEN) for name in "qkv"} | {"mask": flags(BATCH, TOKENS)}
    only = node(MULTI_HEAD, [*"qkv", "", "mask"], "y keys values scores", num_heads=HEADS)
    model = make_model([only], inputs, "y scores")
    model.graph.output[1].type.CopyFrom(model.graph.input[0].type)
    model.graph.output[1].type.tensor_type.ClearField("shape")
    cpu.check(model, inputs)


def test_packed_inputs_are_like_separate_ones(cpu):
    packed = randn(BATCH, TOKENS, HEADS, 3, SIZE)
    parts = {
        name: packed[:, :, :, i].reshape(BATCH, TOKENS, HIDDEN) for i, name in enumerate("qkv")
    }
    expected = reference(single(MULTI_HEAD, parts, num_heads=HEADS), parts)
    for inputs in [{"qkv": packed}, {"q": parts["q"], "kv": packed[:, :, :, 1:].copy()}]:
        cpu.check(single(MULTI_HEAD, inputs, num_heads=HEADS), inputs, expected=expected)


def test_a_cache_of_fixed_size_and_a_mask_for_the_most_tokens(cpu):
    """ONNX Runtime has these only on GPUs, so they are compared with the growing forms."""
    constants = dict(zip(("w", "bias"), projection(), strict=True))
    x, room = randn(BATCH, TOKENS, HIDDEN), randn(2, BATCH, HEADS, 11, SIZE)
    table, total = flags(BATCH, 1, 11, 11), PAST + TOKENS
    inputs = {"x": x, "mask": table[:, 0, PAST:total, :total].copy()}
    inputs["past"] = room[:, :, :, :PAST].copy()
    only = node(ATTENTION, "x w bias mask past", "y present", num_heads=HEADS)
    expected = reference(make_model([only], inputs, "y present", constants), inputs)

    inputs = {"x": x, "mask": table, "past": room, "length": np.int32([PAST])}
    names = ["x", "w", "bias", "mask", "past", "", "length"]
    only = node(ATTENTION, names, "y present", num_heads=HEADS, past_present_share_buffer=1)
    expected["present"] = np.concatenate([expected["present"], room[:, :, :, total:]], 3)
    cpu.check(make_model([only], inputs, "y present", constants), inputs, expected=expected)


def test_rotary_attention(cpu):
    weights, bias = projection()
    inputs = {"x": randn(BATCH, TOKENS, HIDDEN), "past": randn(2, BATCH, HEADS, PAST, SIZE)}
    angles = np.arange(PAST, PAST + TOKENS)[:, None, None] * 10000 ** -(np.arange(3) / 3)
    q, k, v = np.split(inputs["x"] @ weights + bias, 3, -1)

    def turned(x):
        a, b, rest = np.split(x.reshape(BATCH, TOKENS, HEADS, SIZE), [3, 6], -1)
        pairs = (a + 1j * b) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag, rest], -1).reshape(x.shape).astype("f")

    parts = {
        "q": turned(q),
        "k": turned(k),
        "v": v,
        "pk": inputs["past"][0],
        "pv": inputs["past"][1],
    }
    plain = node(MULTI_HEAD, [*"qkv", "", "", "", "pk", "pv"], "y a b", num_heads=HEADS)
    expected = reference(make_model([plain], parts), parts)
    rotary = {"do_rotary": 1, "rotary_embedding_dim": 6}
    only = node(ATTENTION, ["x", "w", "bias", "", "past"], "y", num_heads=HEADS, **rotary)
    cpu.check(
        make_model([only], inputs, "y", {"w": weights, "bias": bias}), inputs, expected=expected
    )


def test_quantized_attention(device):
    cases = Cases()
    x = cases.input(BATCH, TOKENS, HIDDEN, dtype=np.uint8, low=0, high=256)
    step, zero = cases.given(np.float32(0.01)), cases.given(np.uint8(120))
    name, bias = "com.microsoft.QAttention", randn(3 * HIDDEN)
    signed = randint(-64, 64, HIDDEN, 3 * HIDDEN, dtype=np.int8)
    scales = 0.004 + np.abs(randn(3 * HIDDEN, scale=0.002))
    mask = cases.given(flags(BATCH, TOKENS))
    cases.add(name, x, signed, bias, step, scales, mask, zero, np.int8([0] * 48), num_heads=HEADS)
    unsigned, past = (signed + 64).astype(np.uint8), cases.input(2, BATCH, HEADS, PAST, SIZE)
    operands = [x, unsigned, bias, step, 0.005, None, zero, np.uint8(61), past]
    cases.add(name, *operands, outputs=2, num_heads=HEADS, unidirectional=1)
    cases.check(device)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_lowest_float_as_a_mask_leaves_one_kernel_in_fp16(cuda, dtype):
    def layer(dtype):
        ports = {"x": (dtype, ["b", "n", 32]), "mask": (np.int32, ["b", "n"])}
        only = node(ATTENTION, "x w bias mask", "y", num_heads=2, mask_filter_value=-3.4e38)
        return make_model([only], ports, "y", {k: v.astype(dtype) for k, v in constants.items()})

    constants = {"w": randn(32, 96, scale=0.2), "bias": randn(96)}
    inputs = {"x": randn(2, 9, 32), "mask": flags(2, 9)}
    inputs["mask"][1] = 0
    engine = cuda.build(layer(dtype), "--precision", "fp16")
    assert sum("attention" in step["kernel"] for step in cuda.inspect(engine)["steps"]) == 1
    actual = cuda.run(engine, inputs | {"x": inputs["x"].astype(dtype)})["y"]
    assert relative_error(actual, reference(layer(np.float32), inputs)["y"]) < 3e-3


@pytest.mark.parametrize("is_bidirectional", [0, 1])
def test_relative_position_bias(cpu, is_bidirectional):
    table, length = randn(HEADS, 16), 50
    ahead = np.arange(length) - np.arange(length)[:, None]
    count = 8 if is_bidirectional else 16
    distance, exact = np.abs(ahead) if is_bidirectional else np.maximum(-ahead, 0), count // 2
    far = exact + (np.log(np.maximum(distance, 1) / exact) / np.log(41 / exact) * exact).astype(int)
    bucket = np.where(distance < exact, distance, np.minimum(far, count - 1))
    expected = table[None, :, bucket + count * (ahead > 0) * is_bidirectional]
    options = {"max_distance": 41, "is_bidirectional": is_bidirectional}
    nodes = [
        node("Shape", "x", "n"),
        node("com.microsoft.RelativePositionBias", "table n n", "y", **options),
    ]
    model = make_model(nodes, {"x": ["n"]}, "y", {"table": table.reshape(16, HEADS)})
    assert_close(cpu.run(model, {"x": randn(length)})["y"], expected)
