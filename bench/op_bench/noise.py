"""Entries for the operators that draw random numbers."""

from __future__ import annotations

import dataclasses
from typing import Any

from .cases import ROWS, Case, Constant, Sizes, add, normal, op, real, rows, uniform

FIXED_ROWS = dataclasses.replace(ROWS, may_be_dynamic=False)


def draw(name: str, inputs: list[Any], **attributes: Any) -> Case:
    return dataclasses.replace(op(name, inputs, **attributes), is_random=True)


add("RandomNormal", FIXED_ROWS, lambda n: draw("RandomNormal", [], shape=[n, 768]))
add("RandomUniform", FIXED_ROWS, lambda n: draw("RandomUniform", [], shape=[n, 768]))
add("RandomNormalLike", ROWS, lambda n: draw("RandomNormalLike", [rows(n)]))
add("RandomUniformLike", ROWS, lambda n: draw("RandomUniformLike", [rows(n)]))
add("Bernoulli", ROWS, lambda n: draw("Bernoulli", [uniform(n, 768)]))
add("Dropout/training", ROWS, lambda n: draw("Dropout", [rows(n), real(0.5), Constant(True)]))
add(
    "Multinomial",
    Sizes(1000, 151936),
    lambda n: draw("Multinomial", [normal(4, n)], sample_size=64),
)
