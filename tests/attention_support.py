"""Cases of attention for generation, which both back ends' kernels are put through."""

from __future__ import annotations

import numpy as np
from cpu_support import Cases
from harness import randint

LOWEST = float(np.finfo(np.float32).min)


def operands(cases: Cases, heads: int, group: int, queries: int, keys: int, depth: int, width: int):
    return (
        cases.input(1, heads * group, queries, depth),
        cases.input(1, heads, keys, depth),
        cases.input(1, heads, keys, width),
    )


def causal(cases: Cases, heads: int, group: int, queries: int, past: int, depth: int) -> str:
    """The standard's operator, with a past."""
    q, k, v = operands(cases, heads, group, queries, queries, depth, depth)
    old = [cases.input(1, heads, past, depth) for _ in "kv"]
    y = cases.op("Attention", q, k, v, "", *old, is_causal=1)
    cases.nodes[-1].output.extend([f"{y} keys", f"{y} values"])
    return cases.output(y)


def exported(cases: Cases, queries: int, keys: int, window: int, padding: int) -> str:
    """As transformers writes it, with repeat_kv and a finite mask. Padding hides whole rows."""
    q, k, v = operands(cases, 2, 3, queries, keys, 16, 16)

    def repeated(x: str) -> str:
        apart = cases.op("Unsqueeze", x, cases.constant([2]))
        copies = cases.op("Expand", apart, cases.constant([1, 2, 3, keys, 16]))
        return cases.op("Reshape", copies, cases.constant([1, 6, keys, 16]))

    zero, one, end = (cases.constant(value) for value in (0, 1, keys))
    places = cases.op("Range", zero, end, one)
    own = cases.op("Range", cases.constant(keys - queries), end, one)
    own = cases.op("Unsqueeze", own, cases.constant([1]))
    is_near = cases.op("Greater", places, cases.op("Sub", own, cases.constant(window)))
    is_seen = cases.op("And", cases.op("LessOrEqual", places, own), is_near)
    is_real = randint(0, 5, keys).astype(bool) & (np.arange(keys) >= padding)
    is_seen = cases.op("And", is_seen, cases.given(is_real))
    mask = cases.op("Where", is_seen, cases.constant(0.0), cases.constant(LOWEST))
    products = cases.op("MatMul", q, cases.op("Transpose", repeated(k), perm=[0, 1, 3, 2]))
    scores = cases.op("Add", cases.op("Mul", products, cases.constant(0.25)), mask)
    return cases.output(cases.op("MatMul", cases.op("Softmax", scores), repeated(v)))
