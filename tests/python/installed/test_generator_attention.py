"""A decoder in the form of onnxruntime-genai's exports, over a cache that the context keeps."""

import numpy as np
import onnx
import onnxruntime
import pytest
import thimble
from decoder_models import write_export
from driver import standin_count
from small_models import parse, randn

WORDS, HEADS, SIZE, POSITIONS = 50, 3, 128, 300
CACHE = f"float[batch, 1, past, {SIZE}]"
PARTS = [(layer, part) for layer in (0, 1) for part in ("key", "value")]
LAYER = """
    packed{0} = MatMul(x{0}, spread)
    mixed{0}, "present.{0}.key", "present.{0}.value" = com.microsoft.GroupQueryAttention
        <num_heads = 3, kv_num_heads = 1, do_rotary = 1, local_window_size = {2}>
        (packed{0}, "", "", "past_key_values.{0}.key", "past_key_values.{0}.value", last, total,
         cos, sin)
    x{1} = MatMul(mixed{0}, gather)"""


def decoder():
    pasts = ", ".join(f'{CACHE} "past_key_values.{layer}.{part}"' for layer, part in PARTS)
    presents = ", ".join(f'float[] "present.{layer}.{part}"' for layer, part in PARTS)
    angles = randn(POSITIONS, SIZE // 2, seed=1) * 3
    model = parse(
        f"""(int64[batch, new] input_ids, int64[batch, all] attention_mask, {pasts})
            => (float[batch, new, {WORDS}] logits, {presents}) {{
            lengths = ReduceSum<keepdims = 0>(attention_mask, axis)
            wide_last = Sub(lengths, one)
            last = Cast<to = 6>(wide_last)
            shape = Shape(attention_mask)
            wide_total = Gather(shape, one)
            total = Cast<to = 6>(wide_total)
            x0 = Gather(table, input_ids)
            {LAYER.format(0, 1, -1)} {LAYER.format(1, 2, 140)}
            logits = MatMul(x2, head)
        }}""",
        axis=np.array([1]),
        one=np.array(1),
        cos=np.cos(angles),
        sin=np.sin(angles),
        table=randn(WORDS, 16, seed=2),
        spread=randn(16, (HEADS + 2) * SIZE, seed=3) / 3,
        gather=randn(HEADS * SIZE, 16, seed=4) / 24,
        head=randn(16, WORDS, seed=5),
    )
    model = onnx.load_from_string(model)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model.SerializeToString()


@pytest.mark.parametrize(("precision", "error"), [("fp16", 5e-3), ("bf16", 4e-2)])
def test_each_token_appends_and_attends(tmp_path, device, precision, error):
    if precision == "bf16" and device == "cuda" and standin_count("graph_launches") is not None:
        pytest.skip("the stand-in takes long over each kernel")
    model = decoder()
    session = onnxruntime.InferenceSession(model)
    empty = np.zeros((1, 1, 0, SIZE), np.float32)
    pasts = {f"past_key_values.{layer}.{part}": empty for layer, part in PARTS}
    folder = write_export(tmp_path, {"model": model}, max_position_embeddings=POSITIONS)
    options = {"device": device, "precision": precision, "piece": 64, "isolate": False}
    with thimble.Generator(folder, **options) as generator:
        for length in (1, 127, 195):  # the last piece has 3 tokens
            ids = [int(word) for word in np.random.default_rng(length).integers(0, WORDS, length)]
            for token in generator.generate(ids[:], max_tokens=4):
                text = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), int)}
                expected = session.run(["logits"], text | pasts)[0][0, -1]
                assert np.linalg.norm(generator.logits - expected) < error * np.linalg.norm(
                    expected
                )
                ids.append(token)
