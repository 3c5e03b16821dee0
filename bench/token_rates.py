"""Tokens a second, through thimble.Generator or through a loop over a session."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

Generate = Callable[[list[int]], Iterator[int]]

# The first token ends the prompt, and a GPU has its graph after two more.
WARM_UP = 3


def prompt_of(length: int) -> list[int]:
    """Never the same twice, so that no cache has its start."""
    return random.choices(range(10, 400), k=length)


def token_rate(generate: Generate, held: int, count: int) -> float:
    """Over `count` tokens, once `held` are in the cache."""
    tokens = generate(prompt_of(held - WARM_UP + 1))
    list(itertools.islice(tokens, WARM_UP))
    start = time.perf_counter()
    list(itertools.islice(tokens, count))
    return count / (time.perf_counter() - start)


def prompt_rate(generate: Generate, length: int) -> float:
    start = time.perf_counter()
    next(generate(prompt_of(length)))
    return length / (time.perf_counter() - start)


def through_generator(generator: Any, **options: Any) -> Generate:
    return lambda prompt: generator.generate(prompt, stop_ids=(), **options)


def presents_as_past(session: Any, outputs: list[np.ndarray]) -> dict[str, np.ndarray]:
    return {
        port.name.replace("present", "past_key_values"): value
        for port, value in zip(session.get_outputs(), outputs, strict=True)
        if port.name.startswith("present")
    }


def session_loop(session: Any, ids: list[int], past: Mapping[str, np.ndarray]) -> Iterator[int]:
    """The usual greedy loop, which feeds each `present` back as its `past`."""
    names = [port.name for port in session.get_inputs()]
    feed, length = dict(past), 0
    while True:
        feed["input_ids"] = np.array([ids])
        feed["position_ids"] = np.arange(length, length + len(ids))[None]
        length += len(ids)
        feed["attention_mask"] = np.ones((1, length), np.int64)
        outputs = session.run(None, {name: feed[name] for name in names})
        feed.update(presents_as_past(session, outputs))
        ids = [int(outputs[0][0, -1].argmax())]
        yield ids[0]
