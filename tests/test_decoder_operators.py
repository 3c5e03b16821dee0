"""ONNX Runtime's operators for decoders, as onnxruntime-genai uses them."""

import numpy as np
import onnxruntime
import pytest
from harness import assert_close, make_model, node, randint, randn, reference
from operator_cases import Cases

HEADS, KEY_HEADS, SIZE, POSITIONS = 6, 2, 32, 400
GQA = "com.microsoft.GroupQueryAttention"
NEEDED = ["query", "key", "value", "past_key", "past_value", "last", "longest"]
OPERANDS = [*NEEDED, "cos", "sin", "ids", "bias", "sinks"]
PACKED = {"key": "", "value": "", "query": "packed"}
ROTARY = {"cos": "cos", "sin": "sin"}

# The operands that differ from the usual ones, and the attributes.
LAYERS = {
    "plain": ({}, {}),
    "packed": (PACKED | ROTARY, {"do_rotary": 1, "scale": 0.2}),
    "window": (ROTARY, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 7}),
    "partial": ({"cos": "few_cos", "sin": "few_sin", "ids": "ids"}, {"do_rotary": 1}),
    "capped": ({"bias": "bias"}, {"softcap": 1.5}),
    "sinks": ({"sinks": "sinks"}, {"local_window_size": 150}),
    "smooth": ({}, {"smooth_softmax": 1}),
    "both ways": ({}, {"causal": 0}),
}


def decoder(layers, dtype=np.float32):
    """Layers side by side, after the arithmetic that genai's builder does on the mask."""
    nodes = [
        node("ReduceSum", "mask axis", "lengths", keepdims=0),
        node("Sub", "lengths one", "wide_last"),
        node("Cast", "wide_last", "last", to=6),
        node("Shape", "mask", "shape"),
        node("Gather", "shape one", "wide_longest"),
        node("Cast", "wide_longest", "longest", to=6),
    ]
    outputs = []
    for name in layers:
        changed, attributes = LAYERS[name]
        operands = [changed.get(each, each if each in NEEDED else "") for each in OPERANDS]
        results = [f"{name} {part}" for part in ("y", "keys", "values")]
        nodes.append(
            node(GQA, operands, results, num_heads=HEADS, kv_num_heads=KEY_HEADS, **attributes)
        )
        outputs += results
    cache = (dtype, ["batch", KEY_HEADS, "past", "size"])
    ports = {"past_key": cache, "past_value": cache, "mask": (np.int64, ["batch", "total"])}
    ports |= {"ids": (np.int64, ["batch", "n"]), "bias": (dtype, ["batch", 1, "n", "total"])}
    for name, heads in HEAD_COUNTS.items():
        ports[name] = (dtype, ["batch", "n", heads * SIZE])
    constants = {"axis": [1], "one": 1, "sinks": randn(HEADS, dtype=dtype)}
    for prefix, pairs in (("", SIZE // 2), ("few_", SIZE // 4)):
        angles = randn(POSITIONS, pairs, dtype=dtype, scale=3)
        constants |= {prefix + "cos": np.cos(angles), prefix + "sin": np.sin(angles)}
    return make_model(nodes, ports, outputs, constants, opset=21)


HEAD_COUNTS = {
    "query": HEADS,
    "key": KEY_HEADS,
    "value": KEY_HEADS,
    "packed": HEADS + 2 * KEY_HEADS,
}


def step(tokens, lengths, past, dtype=np.float32):
    """`lengths` count the new tokens too."""
    batch, total = len(lengths), max(lengths)
    inputs = {
        n: randn(batch, tokens, heads * SIZE, dtype=dtype) for n, heads in HEAD_COUNTS.items()
    }
    for name in ("past_key", "past_value"):
        inputs[name] = randn(batch, KEY_HEADS, past, SIZE, dtype=dtype)
    return inputs | {
        "mask": (np.arange(total) < np.array(lengths)[:, None]).astype(np.int64),
        "ids": np.arange(tokens) + np.full((batch, 1), total - tokens + 3),
        "bias": randn(batch, 1, tokens, total, dtype=dtype),
    }


STEPS = {
    "a padded prompt": (19, [19, 11], 0),
    "a token of a padded batch": (1, [301, 12, 140], 300),
    "a further piece": (70, [200], 130),
    "a few tokens": (2, [152], 150),
    "a past as long as the present": (1, [34, 20], 64),
}


def check_steps(device, layers, *options, dtype=np.float32, tolerance=None):
    model = decoder(layers, dtype)
    engine = device.build(model, *options)
    for label, (tokens, lengths, past) in STEPS.items():
        inputs = step(tokens, lengths, past, dtype)
        actual = device.run(engine, inputs)
        for name, expected in reference(model, inputs).items():
            assert actual[name].shape == expected.shape
            for sequence, length in enumerate(lengths):  # what lies beyond is unspecified
                used = (sequence, ..., slice(length), slice(None))
                assert_close(actual[name][used], expected[used], tolerance, f"{name}, {label}")
    return engine


def test_group_query_attention(cpu):
    check_steps(cpu, LAYERS)


def test_group_query_attention_in_16_bits(device):
    options = ["--precision", "fp16"]
    check_steps(device, ["packed", "sinks"], *options, dtype=np.float16, tolerance=1e-2)


def test_group_query_attention_without_tensor_cores(cuda):
    check_steps(cuda, ["window"], "--precision", "fp32")


def test_layers_share_the_checks_of_their_lengths(cpu):
    engine = cpu.build(decoder(["packed", "window"]))
    tokens, lengths, past = 1, [POSITIONS + 1], POSITIONS
    cpu.refuse_run(engine, step(tokens, lengths, past), saying=f"from 0 to {POSITIONS - 1}")
    empty = step(1, [0, 5], 4)
    cpu.refuse_run(engine, empty, saying="-1")


@pytest.mark.skipif(onnxruntime.__version__ < "1.32", reason="ONNX Runtime lacks query_seqlens")
def test_padded_pieces(cpu):
    cases = Cases(opset=23)
    shared = {"num_heads": 2, "kv_num_heads": 1}
    q, k, v = (cases.input(2, 5, heads * 16) for heads in (2, 1, 1))
    past = [cases.input(2, 1, 20, 16) for _ in "kv"]
    lengths = [cases.given(np.array([9, 6], np.int32)), np.array(20, np.int32)]
    counts = cases.given(np.array([5, 3], np.int32))
    padded = cases.step(GQA, q, k, v, *past, *lengths, *[None] * 9, counts, outputs=3, **shared)[0]
    cases.add("Slice", padded, [0], [3], [1])
    cases.check(cpu)


@pytest.mark.skipif(onnxruntime.__version__ < "1.32", reason="ONNX Runtime's caches do not slide")
def test_a_cache_that_slides(device):
    cases, window = Cases(opset=23), 5
    shared = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": window, "do_rotary": 1}
    for rows, tokens, total in [(5, 1, 30), (8, 1, 9), (8, 3, 7), (8, 11, 21)]:
        q, k, v = (cases.input(1, tokens, heads * 16) for heads in (2, 1, 1))
        past = [cases.input(1, 1, rows, 16) for _ in "kv"]
        lengths = [cases.given(np.array([total - 1], np.int32)), np.array(total, np.int32)]
        rest = [randn(30, 8), randn(30, 8), None, randn(1, 2, tokens, total)]
        y, *present = cases.step(
            GQA, q, k, v, *past, *lengths, *rest, outputs=3, sliding_window_cache=1, **shared
        )
        cases.add("Identity", y)
        for each in present:  # it always holds a window, and the rest is unspecified
            cases.add("Slice", each, [0], [window], [2])
    cases.check(device)


@pytest.mark.skipif(onnxruntime.__version__ < "1.32", reason="ONNX Runtime lacks it")
def test_causal_convolution(cpu):
    cases = Cases(opset=21)
    operands = [cases.input(2, 3, 5), randn(3, 1, 4), None, cases.input(2, 3, 3)]
    cases.add("com.microsoft.CausalConvWithState", *operands, outputs=2, ndim=1, activation="silu")
    cases.check(cpu)


def test_norms_of_the_heads(cpu):
    """ONNX Runtime's CPU lacks them, so they are compared with separate nodes."""
    cases = Cases(opset=23)
    shared = {"num_heads": 2, "kv_num_heads": 1}
    q, k, v = (cases.input(1, 5, heads * 16) for heads in (2, 1, 1))
    rest = [v, None, None, np.array([4], np.int32), np.array(5, np.int32)]
    weights = [randn(16), randn(16)]
    normed = []
    for x, weight in zip((q, k), weights, strict=True):
        heads = cases.step("Reshape", x, [1, -1, 16])
        heads = cases.step("RMSNormalization", heads, weight, epsilon=0.1)
        normed.append(cases.step("Reshape", heads, [1, 5, -1]))
    apart = cases.step(GQA, *normed, *rest, **shared)
    joined = cases.step(GQA, q, k, *rest, *[None] * 7, *weights, qk_norm_epsilon=0.1, **shared)
    gap = cases.step("ReduceMax", cases.step("Abs", cases.step("Sub", apart, joined)), keepdims=0)
    cases.add("Less", gap, 1e-5, expect=True)
    cases.check(cpu)


def test_rotary_embedding(device):
    cases = Cases()
    ids = cases.given(randint(0, 30, 2, 5))
    for x, positions, pairs, attributes in [
        (cases.input(2, 5, 48), ids, 8, {}),
        (cases.input(2, 3, 5, 16), cases.given([7]), 8, {"interleaved": 1}),
        (cases.input(2, 5, 48), ids, 3, {"num_heads": 3, "rotary_embedding_dim": 6}),
    ]:
        tables = randn(30, pairs), randn(30, pairs)
        cases.add("com.microsoft.RotaryEmbedding", x, positions, *tables, **attributes)
    cases.check(device)


@pytest.mark.parametrize(
    ("dtype", "attributes", "saying"),
    [
        (np.int8, {}, "quantised cache"),
        (np.float32, {"sliding_window_cache": 1, "local_window_size": 5}, "window"),
        (np.float32, {"do_rotary": 1}, "cos_cache"),
    ],
)
def test_refusals(cpu, dtype, attributes, saying):
    operands = ["x", "", "", "past", "past", "last", "total"]
    only = node(GQA, operands, "y keys values", num_heads=1, kv_num_heads=1, **attributes)
    inputs = {"x": [1, 1, 24], "past": (dtype, [1, 1, 4, 8]), "last": (np.int32, [1])}
    cpu.refuse_build(make_model([only], inputs, "y", {"total": np.int32(5)}), saying=saying)
