"""Sequences and optionals, each between tensors, since only those leave an engine."""

from __future__ import annotations

import numpy as np
import onnx.parser

from .cases import ROWS, Case, add, normal

_CONSTANTS = {"zero": np.int64(0), "part": np.int64(192)}
_SPLIT = "parts = SplitToSequence<axis=1>(x, part)"
_PAIR = "parts = SequenceConstruct(x, x)"
_JOIN = "y = ConcatFromSequence<axis=0>(edited)"
_NODES = {
    "ConcatFromSequence SplitToSequence": f"{_SPLIT} y = ConcatFromSequence<axis=0>(parts)",
    "Optional OptionalGetElement": "o = Optional(x) e = OptionalGetElement(o) y = Relu(e)",
    "OptionalHasElement": "o = Optional(x) has = OptionalHasElement(o) y = Where(has, x, x)",
    "SequenceAt": f"{_SPLIT} item = SequenceAt(parts, zero) y = Relu(item)",
    "SequenceConstruct": f"{_PAIR} y = ConcatFromSequence<axis=0, new_axis=1>(parts)",
    "SequenceEmpty SequenceInsert": f"no = SequenceEmpty() edited = SequenceInsert(no, x) {_JOIN}",
    "SequenceErase": f"{_SPLIT} edited = SequenceErase(parts, zero) {_JOIN}",
    "SequenceLength": "rows = SplitToSequence(x) y = SequenceLength(rows)",
    "SequenceMap": f"""{_SPLIT} edited = SequenceMap(parts)
        <body = g (float[] a) => (float[] b) {{ b = Relu(a) }}> {_JOIN}""",
}


def _case(text: str, n: int) -> Case:
    nodes = list(onnx.parser.parse_graph(f"case () => () {{ {text} }}").node)
    used = {name: x for name, x in _CONSTANTS.items() if any(name in each.input for each in nodes)}
    return Case(nodes, {"x": normal(n, 768)}, used)


for _names, _text in _NODES.items():
    for _name in _names.split():
        add(_name, ROWS, lambda n, text=_text: _case(text, n))
