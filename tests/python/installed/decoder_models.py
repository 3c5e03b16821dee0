"""Language models in the form of optimum's exports, with what they compute in NumPy."""

import json

import numpy as np
from small_models import parse, randn

WORDS, WIDTH, POSITIONS = 50, 8, 40
WEIGHTS = {
    "table": randn(WORDS, WIDTH, seed=1),
    "places": randn(POSITIONS, WIDTH, seed=2),
    "head": randn(WIDTH, WORDS, seed=3),
}


# Its causal mask comes from the running total of the mask that it is given.
DECODER = parse(
    """(int64[batch, new] input_ids, int64[batch, total] attention_mask,
        int64[batch, new] position_ids, float[batch, past, width] "past_key_values.0.key")
        => (float[batch, new, 50] logits, float[batch, total, width] "present.0.key") {
        words = Gather(table, input_ids)
        offsets = Gather(places, position_ids)
        x = Add(words, offsets)
        "present.0.key" = Concat<axis = 1>("past_key_values.0.key", x)
        keys = Transpose<perm = [0, 2, 1]>("present.0.key")
        scores = MatMul(x, keys)
        counts = CumSum(attention_mask, axis)
        key_ends = Unsqueeze(counts, one)
        query_starts = Unsqueeze(position_ids, two)
        query_ends = Add(query_starts, one)
        is_seen = LessOrEqual(key_ends, query_ends)
        masked = Where(is_seen, scores, hidden)
        scaled = Mul(masked, scale)
        weights = Softmax(scaled)
        mixed = MatMul(weights, "present.0.key")
        logits = MatMul(mixed, head)
    }""",
    **WEIGHTS,
    one=np.array([1]),
    hidden=np.float32(-1e4),
    axis=np.array(1),
    two=np.array([2]),
    scale=np.float32(0.125),
)


def attend(x, keys):
    weights = np.exp(keys @ x / 8)
    return weights @ keys / weights.sum()


def decoder_logits(ids):
    x = WEIGHTS["table"][ids].astype(np.float64) + WEIGHTS["places"][: len(ids)]
    return attend(x[-1], x) @ WEIGHTS["head"]


ENCODER = parse(
    """(int64[batch, source] input_ids) => (float[batch, source, 8] last_hidden_state) {
        last_hidden_state = Gather(table, input_ids)
    }""",
    table=WEIGHTS["table"],
)
_ATTENDING = """
    both{0} = Concat<axis = 1>({1}, {2})
    keys{0} = Transpose<perm = [0, 2, 1]>(both{0})
    scores{0} = MatMul(x, keys{0})
    scaled{0} = Mul(scores{0}, scale)
    weights{0} = Softmax(scaled{0})
    mixed{0} = MatMul(weights{0}, both{0})
    logits{0} = MatMul(mixed{0}, head)"""
_OWN, _CROSS = '"past_key_values.0.decoder.key"', '"past_key_values.0.encoder.key"'
MERGED_DECODER = parse(
    f"""(int64[batch, new] input_ids, float[batch, source, 8] encoder_hidden_states,
        float[batch, past, 8] {_OWN}, float[batch, source, 8] {_CROSS}, bool[1] use_cache_branch)
        => (float[batch, new, 50] logits, float[batch, total, 8] "present.0.decoder.key",
            float[batch, source, 8] "present.0.encoder.key") {{
        x = Gather(table, input_ids)
        logits, "present.0.decoder.key", "present.0.encoder.key" = If(use_cache_branch) <
            then_branch = later () => (float[] logits1, float[] own1, float[] cross1) {{
                own1 = Concat<axis = 1>({_OWN}, x)
                cross1 = Identity(nothing)
                {_ATTENDING.format(1, "own1", _CROSS)}
            }},
            else_branch = first () => (float[] logits2, float[] own2, float[] cross2) {{
                own2 = Identity(x)
                cross2 = Tanh(encoder_hidden_states)
                {_ATTENDING.format(2, "own2", "cross2")}
            }}>
    }}""",
    table=WEIGHTS["table"],
    head=WEIGHTS["head"],
    scale=np.float32(0.125),
    nothing=np.zeros((0, 1, WIDTH), np.float32),
)


def merged_logits(source, ids):
    x = WEIGHTS["table"][ids].astype(np.float64)
    return attend(x[-1], np.vstack([x, np.tanh(WEIGHTS["table"][source])])) @ WEIGHTS["head"]


def write_export(folder, models, **config):
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model)
    (folder / "config.json").write_text(json.dumps(config))
    return folder
