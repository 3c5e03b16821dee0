"""Times language models with random weights on a GPU, beside torch.compile. See README.md."""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import thimble
from decoders import SHAPES, write_decoder
from token_rates import prompt_rate, through_generator, token_rate

CONTEXTS = (128, 2048)
TOKENS = 64
PROMPT = 512
ROUNDS = 5


def build(scratch: Path, model: str, kind: str) -> Path:
    engine = scratch / f"{model}-{kind}.engine"
    source = scratch / model / "model.onnx"
    thimble.build(source, engine, device="cuda", generate=True, portable=kind == "portable")
    return engine


def measure(engine: Path) -> list[float]:
    """Tokens a second up to each context, then sampled and for a prompt; and MiB."""
    with thimble.Generator(engine, exclusive_gpu=True) as generator:
        greedy = through_generator(generator)
        sampled = through_generator(generator, temperature=0.8, top_p=0.95)
        rounds = [
            [
                *(token_rate(greedy, context - TOKENS, TOKENS) for context in CONTEXTS),
                token_rate(sampled, CONTEXTS[0] - TOKENS, TOKENS),
                prompt_rate(greedy, PROMPT),
            ]
            for _ in range(ROUNDS)
        ]
        mebibytes = (generator.memory.total or 0) / (1 << 20)
    return [*map(statistics.median, zip(*rounds, strict=True)), mebibytes]


def print_row(name: str, figures: list[float]) -> None:
    print(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |", flush=True)


def main() -> None:
    models = [f"{size}-{weights}" for size in SHAPES for weights in ("fp16", "int4")]
    kinds = ["default", "portable"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--no-peer", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()

    print("| Tokens a second | Context 128 | 2,048 | Sampled, 128 | A prompt of 512 | MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        for model in arguments.models:
            size, weights = model.split("-")
            write_decoder(SHAPES[size], weights, Path(folder, model))
        cases = list(itertools.product(arguments.models, arguments.kinds))
        engines = list(pool.map(lambda case: build(Path(folder), *case), cases))
        for case, engine in zip(cases, engines, strict=True):
            print_row(", ".join(case), measure(engine))
    sizes = [] if arguments.no_peer else [model.split("-")[0] for model in arguments.models]
    for size in dict.fromkeys(sizes):
        command = [sys.executable, str(Path(__file__).with_name("decoder_peer.py")), size]
        rates = json.loads(subprocess.check_output(command).splitlines()[-1])
        print_row(f"{size}-fp16, torch.compile", list(rates.values()))


if __name__ == "__main__":
    main()
