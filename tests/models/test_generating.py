"""thimble.Generator gives ONNX Runtime's logits over a long text, from the exports of two tools.

ONNX Runtime reads the same text in one run, with no cache.
"""

import functools
import importlib
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import FOLDER, noise
from harness import install_python_package, relative_error
from optimum_exports import SMOLLM2, built, exported, seeded, whisper_tiny
from seeded_decoders import GENAI, OPTIMUM
from test_real_models import TOLERANCES

PROMPT = np.random.default_rng(0).integers(3, 500, 140).tolist()  # more than a piece
TOKENS = 260  # so that threads share the keys

SEEDED = {f"optimum-{name}": functools.partial(seeded, "optimum", name) for name in OPTIMUM}
ENCODER_DECODERS = {
    "whisper-tiny": whisper_tiny,
    "t5-small": lambda: exported("t5-small", "google-t5/t5-small", "text2text-generation"),
    **{name: SEEDED[name] for name in ("optimum-bart", "optimum-marian")},
}
FLOAT_DECODERS = {
    "smollm2-fp16": lambda: built("smollm2-fp16", SMOLLM2, "fp16", "cuda"),
    "smollm2-optimum": lambda: exported("smollm2-optimum", SMOLLM2, "text-generation"),
    "distilgpt2": lambda: exported("distilgpt2", "distilbert/distilgpt2", "text-generation"),
    **{name: export for name, export in SEEDED.items() if name not in ENCODER_DECODERS},
}
INT4_DECODERS = {
    "smollm2-int4": lambda: built("smollm2-int4", SMOLLM2, "int4", "cpu"),
    **{f"genai-{name}": functools.partial(seeded, "genai", name) for name in GENAI},
}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    site = install_python_package(tmp_path_factory.mktemp("site"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("THIMBLE_CACHE", str(site / "cache"))
        yield importlib.import_module("thimble")


def session_of(path, is_exact=False):
    """Otherwise an int4 export has its matmuls round their inputs to 8 bits."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not is_exact:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    model = onnx.load(path)
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def first_output(session, given):
    return session.run(None, {port.name: given[port.name] for port in session.get_inputs()})[0]


def whole_text(ids):
    ids = np.array([ids])
    positions = np.arange(ids.size)[None]
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": positions}


def decoder_logits(session, states, ids):
    ports = {port.name: port for port in session.get_inputs()}
    feed = whole_text(ids)
    for state in states:
        port = ports[state.name]
        rows = len(ids) if "sliding" in str(port.shape) else 0  # such a cache never grows
        shape = [rows if axis == state.axis else size for axis, size in enumerate(state.shape)]
        feed[state.name] = np.zeros(shape, "f2" if "16" in port.type else "f4")
    return first_output(session, feed)[0, -TOKENS:]


def encoder_decoder_logits(folder, inputs, ids):
    hidden = first_output(session_of(folder / "encoder_model.onnx"), inputs)
    feed = {**whole_text(ids), "encoder_hidden_states": hidden}
    feed["encoder_attention_mask"] = inputs.get("attention_mask")
    return first_output(session_of(folder / "decoder_model.onnx"), feed)[0, -TOKENS:]


def generate(package, path, inputs=None, **options):
    """It samples, since a greedy text repeats itself."""
    tokens, logits = [], []
    with package.Generator(path, 512, device="cpu", threads=2, **options) as generator:
        settings = {"temperature": 1, "seed": 0, "stop_ids": (), "inputs": inputs}
        for token in generator.generate(PROMPT, TOKENS, **settings):
            tokens.append(token)
            logits.append(generator.logits)
        return tokens[:-1], logits, generator.engines[-1].states


def errors_of(logits, expected):
    return [relative_error(*pair) for pair in zip(logits, expected, strict=True)]


def record(name, errors):
    with (FOLDER / "errors.tsv").open("a") as table:
        table.write(f"{name}\tcpu\tgenerating\t{np.max(errors):.1e}\n")
    return np.max(errors)


@pytest.mark.parametrize("name", FLOAT_DECODERS)
def test_decoders(package, name):
    folder = FLOAT_DECODERS[name]()
    tokens, logits, states = generate(package, folder)
    expected = decoder_logits(session_of(folder / "model.onnx"), states, PROMPT + tokens)
    assert (
        record(name, errors_of(logits, expected)) < TOLERANCES["fp16" if "fp16" in name else "fp32"]
    )


@pytest.mark.parametrize("name", INT4_DECODERS)
def test_int4_decoders_round_no_worse_than_onnx_runtime(package, name):
    folder = INT4_DECODERS[name]()
    tokens, logits, states = generate(package, folder)
    rounded, exact = (
        decoder_logits(session_of(folder / "model.onnx", is_exact), states, PROMPT + tokens)
        for is_exact in (False, True)
    )
    ours, theirs = errors_of(logits, exact), errors_of(rounded, exact)
    assert np.mean(ours) < 1.2 * np.mean(theirs)
    assert record(name, ours) < 2 * record(f"{name} in ONNX Runtime", theirs)


@pytest.mark.parametrize("decoder", ["decoder_model_merged", "decoder_with_past_model"])
@pytest.mark.parametrize("name", ENCODER_DECODERS)
def test_encoders_and_decoders(package, name, decoder):
    folder = ENCODER_DECODERS[name]()
    features = {"input_features": noise(1, 80, 3000)} if "whisper" in name else None
    tokens, logits, _ = generate(package, folder / f"{decoder}.onnx", features)
    start = json.loads((folder / "config.json").read_text())["decoder_start_token_id"]
    ids = [start, *(PROMPT if features else []), *tokens]
    expected = encoder_decoder_logits(folder, features or whole_text(PROMPT), ids)
    assert record(name, errors_of(logits, expected)) < TOLERANCES["fp32"]
