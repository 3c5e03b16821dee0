"""Ranks sentences by how near they are in meaning to a question, with all-MiniLM-L6-v2.

    pip install huggingface_hub numpy tokenizers
    python examples/search.py "How do I make bread?" "Knead the dough." "The train is late."

The first run downloads the model, 90 MB, from the Hugging Face hub.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256
BUILD = Path(os.environ.get("THIMBLE_BUILD", Path(__file__).resolve().parent.parent / "build"))


def tokenize(sentences: list[str]) -> dict[str, np.ndarray]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    rows = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


def run_model(inputs: dict[str, np.ndarray]) -> np.ndarray:
    """A vector for each token. Thimble builds the engine once, and then finds it in its cache."""
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BUILD / "thimble"), "run", model, "--output-dir", folder]
        for name, value in inputs.items():
            np.save(f"{folder}/{name}.npy", value)
            command += ["--input", f"{name}={folder}/{name}.npy"]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        if status != 0:
            sys.exit(status)  # Thimble has said why
        return np.load(f"{folder}/last_hidden_state.npy")


def embed(sentences: list[str]) -> np.ndarray:
    """For each sentence, the direction of the sum of its tokens' vectors, without the padding."""
    inputs = tokenize(sentences)
    sums = (run_model(inputs) * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks sentences by their nearness to a question.")
    parser.add_argument("question")
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()

    vectors = embed([arguments.question, *arguments.sentences])
    similarities = vectors[1:] @ vectors[0]
    for position in np.argsort(-similarities):
        print(f"{similarities[position]:5.2f}  {arguments.sentences[position]}")


if __name__ == "__main__":
    main()
