"""Talks with a language model: `python -m thimble.chat FOLDER`."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from typing import Any, Iterator

from ._errors import Error, StateFullError
from ._generator import Generator
from ._memory import size_text

_BUILD_OPTIONS = ("device", "precision", "threads", "budget")
_SAMPLING_OPTIONS = ("max_tokens", "temperature", "top_k", "top_p", "seed")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m thimble.chat", description="Talks with a model.")
    parser.add_argument("folder", help="an export of optimum or of onnxruntime-genai's builder")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens in the cache")
    parser.add_argument("--system", help="a message that comes before the conversation")
    parser.add_argument("--max-tokens", type=int, default=512, help="in one answer")
    parser.add_argument("--temperature", type=float, help="default: take the likeliest token")
    parser.add_argument("--top-k", type=int)
    parser.add_argument("--top-p", type=float)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", help="cpu, cuda[:N] or auto")
    parser.add_argument("--precision", help="as for `thimble build`")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--budget", help="the most memory, as in 100MiB")
    return parser.parse_args()


def _questions() -> Iterator[str]:
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                yield line


def _answer(generator: Generator, messages: list[dict[str, str]], options: dict[str, Any]) -> str:
    """Prints it as it comes, and then how long it took. Ctrl-C cuts it short."""
    pieces = []
    marks = [(time.perf_counter(), 0)]
    answer = generator.generate(messages, **options)
    try:
        for piece in answer:
            marks.append((time.perf_counter(), generator.length))
            pieces.append(piece)
            print(piece, end="", flush=True)
    except (KeyboardInterrupt, StateFullError):
        print(" ...", end="")
    print(flush=True)
    notes = [f"{generator.length} of {generator.context} tokens in the cache"]
    if len(marks) > 1:
        notes.append(f"{1000 * (marks[1][0] - marks[0][0]):.0f} ms to the first")
    if len(marks) > 2:
        rate = (marks[-1][1] - marks[1][1]) / (marks[-1][0] - marks[1][0])
        notes.append(f"{rate:.1f} tokens/s")
    print(f"[{', '.join(notes)}, {size_text(generator.memory.total)}]", file=sys.stderr)
    return "".join(pieces)


def _talk(arguments: dict[str, Any]) -> None:
    options = {name: arguments[name] for name in _BUILD_OPTIONS if arguments[name] is not None}
    generator = Generator(arguments["folder"], arguments["context"], **options)
    print(f"On {generator.engines[-1].device}:\n{generator.memory}", file=sys.stderr)
    sampling = {name: arguments[name] for name in _SAMPLING_OPTIONS}
    system = [{"role": "system", "content": arguments["system"]}] if arguments["system"] else []
    turns: list[dict[str, str]] = []
    room = generator.context - min(arguments["max_tokens"], generator.context // 2)
    for question in _questions():
        turns.append({"role": "user", "content": question})
        while len(turns) > 1 and len(generator.encode(system + turns)) > room:
            del turns[:2]  # the oldest question and its answer
        try:
            answer = _answer(generator, system + turns, sampling)
        except StateFullError as error:
            print(error, file=sys.stderr)
            turns.pop()
        else:
            turns.append({"role": "assistant", "content": answer})


def main() -> None:
    try:
        _talk(vars(_parse_arguments()))
    except Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
