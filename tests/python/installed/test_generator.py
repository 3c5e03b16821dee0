"""thimble.Generator, and the chat over it."""

import io
import json
import random
import sys

import numpy as np
import pytest
import thimble
from decoder_models import (
    DECODER,
    ENCODER,
    MERGED_DECODER,
    POSITIONS,
    WIDTH,
    WORDS,
    decoder_logits,
    merged_logits,
    write_export,
)
from driver import standin_count

PROMPT = [3, 14, 15, 9, 26, 5, 35, 8, 9, 7]
OPTIONS = {"piece": 4, "isolate": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return write_export(folder, {"model": DECODER}, max_position_embeddings=POSITIONS)


@pytest.fixture(scope="module")
def generator(folder, device):
    with thimble.Generator(folder, device=device, **OPTIONS) as made:
        yield made


def greedy(prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(decoder_logits(ids).argmax()))
    return ids[len(prompt) :]


@pytest.mark.parametrize("length", [1, 4, 5, 10])
def test_pieces_and_the_cache_give_the_logits_of_the_whole_text(generator, length):
    ids = PROMPT[:length]
    for token in generator.generate(ids[:], max_tokens=8):
        expected = decoder_logits(ids)
        np.testing.assert_allclose(generator.logits, expected, rtol=1e-4, atol=1e-4)
        assert (token, generator.length) == (expected.argmax(), len(ids))
        ids.append(token)
    assert len(ids) == length + 8


def drawn(logits, draw, temperature=1.0, top_k=WORDS, top_p=1.0):
    order = np.argsort(-logits, kind="stable")[:top_k]
    totals = np.exp((logits[order] - logits.max()) / temperature).cumsum()
    kept = totals[: np.searchsorted(totals, top_p * totals[-1]) + 1]
    return order[np.searchsorted(kept, draw * kept[-1])]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 3.0},
        {"top_k": 3},
        {"temperature": 2, "top_p": 0.7},
        {"temperature": 4, "top_k": 20, "top_p": 0.6},
    ],
    ids=str,
)
def test_a_seed_decides_each_draw_from_the_kept_tokens(generator, options):
    draws, ids = random.Random(7), list(PROMPT)
    for token in generator.generate(PROMPT, 20, seed=7, **options):
        assert token == drawn(decoder_logits(ids), draws.random(), **options)
        ids.append(token)
    assert ids[len(PROMPT) :] != greedy(PROMPT, 20)
    assert list(generator.generate(PROMPT, 20, seed=7, **options)) == ids[len(PROMPT) :]


def test_every_token_replays_one_graph(generator, device):
    if device != "cuda" or standin_count("graph_launches") is None:
        pytest.skip("only the stand-in counts")
    tokens = generator.generate(PROMPT)
    for _ in range(3):
        next(tokens)
    names = ["graph_launches", "graph_instantiations", "allocations"]
    before = list(map(standin_count, names))
    for _ in range(20):
        next(tokens)
    assert list(map(standin_count, names)) == [before[0] + 20, *before[1:]]


def test_a_text_ends_at_a_stop_token_or_with_an_error_when_the_cache_is_full(generator):
    expected = greedy(PROMPT, POSITIONS - len(PROMPT) + 1)
    assert list(generator.generate(PROMPT, stop_ids=expected[:1])) == expected[:1]
    assert generator.context == POSITIONS
    tokens = []
    with pytest.raises(thimble.StateFullError, match="holds 40 of 40 rows"):
        tokens.extend(generator.generate(np.array([PROMPT])))
    assert tokens == expected
    with pytest.raises(thimble.StateFullError, match="41 tokens"):
        generator.generate([1] * 41)


def test_wrong_calls_leave_it_usable(generator):
    for prompt in ([], [1.5], [[1], [2]], None):
        with pytest.raises(thimble.ArgumentError, match="prompt"):
            generator.generate(prompt)
    for wrong in ({"temperature": -1}, {"top_p": 0}, {"top_k": -1}, {"max_tokens": -1}):
        with pytest.raises(thimble.ArgumentError, match=next(iter(wrong))):
            generator.generate(PROMPT, **wrong)
    for token in (-1, WORDS):
        with pytest.raises(thimble.IndexRangeError):
            list(generator.generate([*PROMPT, token], 1))
    earlier = generator.generate(PROMPT)
    assert list(generator.generate(PROMPT, 3)) == greedy(PROMPT, 3)
    with pytest.raises(thimble.ArgumentError, match="later call"):
        next(earlier)


def test_an_engine_that_was_built_ahead_within_a_budget(folder, tmp_path):
    engine = tmp_path / "model.engine"
    thimble.build(folder / "model.onnx", engine, device="cpu", context=16, budget="min", **OPTIONS)
    generator = thimble.Generator(engine)
    assert list(generator.generate(PROMPT, 7)) == greedy(PROMPT, 7)
    use = generator.engines[0].memory_use
    assert use.total_peak + use.mapped <= generator.memory.total <= generator.engines[0].budget


def test_a_cache_that_the_caller_feeds_back_is_copied_once(folder):
    engine = thimble.load(folder / "model.onnx", device="cpu", isolate=False)
    past = np.zeros((1, 0, WIDTH), np.float32)
    for begin, end in [(0, 6), (6, 7), (7, 10)]:
        mask, positions = np.ones((1, end), np.int64), np.arange(begin, end)[None]
        logits, past = engine.run([PROMPT[begin:end]], mask, positions, past).values()
        expected = decoder_logits(PROMPT[:end])
        np.testing.assert_allclose(logits[0, -1], expected, rtol=1e-4, atol=1e-4)
    shapes = [(1, 1), (1, 1 << 20), (1, 1), (1, (1 << 20) - 1, WIDTH)]
    memory = engine.predict({port.name: shape for port, shape in zip(engine.inputs, shapes)})
    assert memory.activations < (WIDTH * 4) << 20


def test_a_merged_decoder_attends_to_its_encoder(tmp_path):
    models = {"encoder_model": ENCODER, "decoder_model_merged": MERGED_DECODER}
    write_export(tmp_path, models, decoder_start_token_id=2)
    generator = thimble.Generator(tmp_path, 12, device="cpu", isolate=False)
    assert [state.name for state in generator.engines[-1].states] == [
        "past_key_values.0.decoder.key"
    ]
    for source in (PROMPT, PROMPT[:3]):
        ids = [2]
        for token in generator.generate(source, 5):
            expected = merged_logits(source, ids)
            np.testing.assert_allclose(generator.logits, expected, rtol=1e-4, atol=1e-4)
            ids.append(token)
        assert len(ids) == 6


def test_what_the_engines_hand_on_is_counted_once(tmp_path, device):
    models = {"encoder_model": ENCODER, "decoder_model_merged": MERGED_DECODER}
    write_export(tmp_path, models, decoder_start_token_id=2)
    sizes = [
        thimble.Generator(tmp_path, context, device=device, isolate=False).memory.io
        for context in (64, 128)
    ]
    # Each token of the source has an id, a hidden state, and a row of the cross-attention cache.
    assert sizes[1] - sizes[0] == 64 * (8 + 2 * 8 * 4)


def test_text_and_chat(tmp_path, monkeypatch, capsys):
    tokenizers = pytest.importorskip("tokenizers", "0.22")
    from thimble import chat

    write_export(tmp_path, {"model": DECODER}, max_position_embeddings=POSITIONS)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    template = "{{ bos_token }} {% for m in messages %}{{ m.content }} w4 {% endfor %}"
    config = {"chat_template": template, "bos_token": {"content": "w1"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))

    def text(ids):
        return "".join(f" w{i}" for i in ids)

    generator = thimble.Generator(tmp_path, device="cpu")
    assert "".join(generator.generate("w3 w14", 4)) == text(greedy([3, 14], 4))

    monkeypatch.setattr(sys, "argv", ["chat", str(tmp_path), "--max-tokens=3", "--device=cpu"])
    monkeypatch.setattr(sys, "stdin", io.StringIO("w7\nw8\n"))
    chat.main()
    first = greedy([1, 7, 4], 3)
    second = greedy([1, 7, 4, *first, 4, 8, 4], 3)
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [text(first), text(second)]
    assert printed.err.count("tokens/s") == 2
