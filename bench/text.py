"""Times a language model on the CPU, beside ONNX Runtime and llama.cpp. See README.md."""

from __future__ import annotations

import argparse
import functools
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_peer
import numpy as np
import onnxruntime
import thimble
import thimble.onnxruntime
from machine import peak_resident_bytes
from token_rates import (
    Generate,
    prompt_of,
    prompt_rate,
    session_loop,
    through_generator,
    token_rate,
)

HELD = (16, 1000)
TOKENS = 48
PROMPT = 512
CONTEXT = 2048
MIB = 1 << 20

Tests = list[Callable[[], float]]


def tests_of(generate: Generate) -> Tests:
    tests = [functools.partial(token_rate, generate, held, TOKENS) for held in HELD]
    return [*tests, functools.partial(prompt_rate, generate, PROMPT)]


def session_tests(module: Any, model: Path, threads: int, states: Any) -> Tests:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    session = module.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    types = {port.name: "f2" if "16" in port.type else "f4" for port in session.get_inputs()}
    empty = {
        state.name: np.zeros(state.shape, types[state.name]).take([], state.axis)
        for state in states
    }
    next(session_loop(session, [1], empty))
    return tests_of(lambda prompt: session_loop(session, prompt, empty))


def llama_tests(arguments: argparse.Namespace) -> Tests:
    model = arguments.build / "bench" / f"{arguments.checkpoint.name}.gguf"
    if not model.exists():
        model.parent.mkdir(exist_ok=True)
        llama_peer.write_gguf(arguments.checkpoint, arguments.llama, model)
    rate = functools.partial(llama_peer.rate, arguments.llama, model, arguments.threads)
    tests = [functools.partial(rate, held=held, read=0, made=TOKENS) for held in HELD]
    return [*tests, functools.partial(rate, held=0, read=PROMPT, made=0)]


def print_rates(arguments: argparse.Namespace) -> None:
    threads, model = arguments.threads, arguments.folder / "model.onnx"
    generator = thimble.Generator(arguments.folder, CONTEXT, device="cpu", threads=threads)
    states = generator.engines[0].states
    next(generator.generate(prompt_of(8)))
    makers: dict[str, Callable[[], Tests]] = {
        "thimble": lambda: tests_of(through_generator(generator)),
        "sampling": lambda: tests_of(through_generator(generator, temperature=0.8, top_p=0.95)),
        "llama.cpp": lambda: llama_tests(arguments),
        "onnxruntime": lambda: session_tests(onnxruntime, model, threads, states),
        "thimble.onnxruntime": lambda: session_tests(thimble.onnxruntime, model, threads, states),
    }
    names = [name for name in arguments.rows or makers if name != "llama.cpp" or arguments.llama]
    rows = {name: makers[name]() for name in names}
    rounds = [
        {name: [test() for test in tests] for name, tests in rows.items()}
        for _ in range(arguments.rounds)
    ]
    print(f"| Tokens a second | After {HELD[0]} | After {HELD[1]:,} | A prompt of {PROMPT} |")
    print("|---|--:|--:|--:|")
    for name in rows:
        columns = zip(*(each[name] for each in rounds), strict=True)
        print(f"| {name} | {' | '.join(f'{statistics.median(c):,.0f}' for c in columns)} |")


def print_memory(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        engine = Path(scratch, "model.engine")
        model = arguments.folder / "model.onnx"
        thimble.build(model, engine, device="cpu", generate=True, context=CONTEXT)
        memory = thimble.Engine(engine, plan_only=True).memory
        words = [arguments.build / "examples/generate", engine, TOKENS + 1]
        peak = peak_resident_bytes([*words, *prompt_of(CONTEXT - TOKENS)], 600)
    print(
        f"examples/generate with a full cache of {CONTEXT}: {peak / MIB:.1f} MiB, which is "
        f"{memory.weights / MIB:.1f} of weights, {memory.states / MIB:.1f} of cache and "
        f"{(peak - memory.weights - memory.states) / MIB:.1f} more"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an export that has model.onnx")
    parser.add_argument("--parts", nargs="+", default=["rates", "memory"])
    parser.add_argument("--rows", nargs="+", help="only these rows of the table")
    parser.add_argument("--llama", type=Path, help="the folder of llama-bench and llama-quantize")
    parser.add_argument("--checkpoint", type=Path, help="config.json and model.safetensors")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    arguments = parser.parse_args()
    if arguments.llama and not arguments.checkpoint:
        parser.error("--llama needs --checkpoint")
    for part in arguments.parts:
        {"rates": print_rates, "memory": print_memory}[part](arguments)


if __name__ == "__main__":
    main()
