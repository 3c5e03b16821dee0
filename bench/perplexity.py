"""Measures what quantised weights cost a language model. See README.md."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime
import thimble
from tokenizers import Tokenizer

WINDOW = 512
MIB = 1 << 20

Logits = Callable[[list[int]], np.ndarray]


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float32) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def first_inputs(folder: Path, ids: list[int]) -> dict[str, np.ndarray]:
    """With empty caches, for an export of onnxruntime-genai's builder."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    cache = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    inputs = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}
    for layer in range(decoder["num_hidden_layers"]):
        inputs |= {f"past_key_values.{layer}.{kind}": cache for kind in ("key", "value")}
    return inputs


def through_thimble(folder: Path, **options: Any) -> tuple[Logits, int]:
    engine = thimble.load(folder / "model.onnx", device="cpu", **options)
    types = {port.name: port.dtype for port in engine.inputs}

    def logits(ids: list[int]) -> np.ndarray:
        inputs = first_inputs(folder, ids)
        return engine.run({name: x.astype(types[name]) for name, x in inputs.items()})["logits"]

    return logits, engine.memory.weights


def through_onnx_runtime(folder: Path) -> tuple[Logits, int]:
    session = onnxruntime.InferenceSession(
        folder / "model.onnx", providers=["CPUExecutionProvider"]
    )
    size = (folder / "model.onnx.data").stat().st_size
    return lambda ids: session.run(["logits"], first_inputs(folder, ids))[0], size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("floats", type=Path, help="the folder of an export in FP16 or FP32")
    parser.add_argument("packed", type=Path, help="that of the same model in int4, for the CPU")
    parser.add_argument("--text", type=Path, help="default: Python's reference, from pydoc")
    parser.add_argument("--windows", type=int, default=8)
    arguments = parser.parse_args()
    text = arguments.text.read_text() if arguments.text else "\n".join(topics.values())
    ids = Tokenizer.from_file(str(arguments.floats / "tokenizer.json")).encode(text).ids
    runners = {
        "Floats": through_thimble(arguments.floats),
        "`--weights int4`": through_thimble(arguments.floats, weights_int4=True),
        "The int4 export": through_thimble(arguments.packed),
        "The int4 export, in ONNX Runtime": through_onnx_runtime(arguments.packed),
    }
    losses = np.zeros((len(runners), 2))
    for start in np.linspace(0, len(ids) - WINDOW - 1, arguments.windows, dtype=int):
        window = ids[start : start + WINDOW + 1]
        scores = [log_probabilities(run(window[:-1])[0]) for run, _ in runners.values()]
        for loss, score in zip(losses, scores, strict=True):
            loss[0] -= score[np.arange(WINDOW), window[1:]].mean() / arguments.windows
            loss[1] += (np.exp(scores[0]) * (scores[0] - score)).sum(-1).mean() / arguments.windows
    print("| Weights | MiB | Perplexity | Divergence from the floats |\n|---|--:|--:|--:|")
    for (name, (_, size)), (entropy, divergence) in zip(runners.items(), losses, strict=True):
        print(f"| {name} | {size / MIB:.0f} | {np.exp(entropy):.2f} | {divergence:.3f} |")


if __name__ == "__main__":
    main()
