"""What the entries of the benchmark are made with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]
MICROSOFT = "com.microsoft"

rng = np.random.default_rng()
node = helper.make_node


@dataclass
class Case:
    nodes: Sequence[onnx.NodeProto]
    inputs: Arrays
    constants: Mapping[str, Any] = field(default_factory=dict)
    opset: int = 20
    is_random: bool = False
    """Then only the spread of its results can be compared."""
    plain_nodes: Sequence[onnx.NodeProto] = ()
    """The same in standard operators, for peers that lack these."""
    outputs: Sequence[str] = ()
    """By default, those of the last node."""

    def for_peers(self) -> Case:
        return replace(self, nodes=self.plain_nodes or self.nodes, outputs=self.output_names)

    @property
    def output_names(self) -> Sequence[str]:
        return self.outputs or list(self.nodes[-1].output)

    def model(self, shapes: Mapping[str, Sequence[int | str]] | None = None) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), shapes[name] if shapes else x.shape
            )
            for name, x in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.output_names]
        weights = [numpy_helper.from_array(np.asarray(x), n) for n, x in self.constants.items()]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@dataclass(frozen=True)
class Sizes:
    """The values of n that a maker is given. Its work goes with n ** power; 0 is not linear."""

    small: int
    large: int
    power: int = 1
    may_be_dynamic: bool = True

    @property
    def tenth(self) -> int:
        return round(self.large / 10 ** (1 / (self.power or 3)))


@dataclass(frozen=True)
class Entry:
    maker: Callable[..., Case]
    sizes: Sizes | None
    """None if the maker takes no size."""

    def make(self, size: str) -> Case:
        rng.bit_generator.state = np.random.PCG64(0).state
        return self.maker(getattr(self.sizes, size)) if self.sizes else self.maker()

    def dynamic_shapes(self) -> dict[str, list[int | str]]:
        """Names the axes that change with the size. Those that change alike share a name."""
        small, other = self.make("small").inputs, self.make("tenth").inputs
        return {
            name: [
                a if a == b else f"n{a}_{b}"
                for a, b in zip(x.shape, other[name].shape, strict=True)
            ]
            for name, x in small.items()
        }


ENTRIES: dict[str, Entry] = {}
ROWS = Sizes(16, 2560)
SIDE = Sizes(14, 160, power=2)


def add(name: str, sizes: Sizes | None, maker: Callable[..., Case]) -> None:
    """The name is an operator's or a set's, and may go on with "/" and a variant."""
    assert name not in ENTRIES, name
    ENTRIES[name] = Entry(maker, sizes)


def op(
    name: str,
    inputs: Sequence[np.ndarray | Constant | None],
    outputs: int = 1,
    opset: int = 20,
    **attributes: Any,
) -> Case:
    """One node. None leaves an input out."""
    named = {f"x{k}": x for k, x in enumerate(inputs)}
    domain, _, kind = name.rpartition(".")
    names = ["" if x is None else key for key, x in named.items()]
    results = [f"y{k}" for k in range(outputs)]
    return Case(
        [node(kind, names, results, domain=domain, **attributes)],
        {key: x for key, x in named.items() if isinstance(x, np.ndarray)},
        {key: x.value for key, x in named.items() if isinstance(x, Constant)},
        opset,
    )


def with_plain(case: Case, text: str, **constants: Any) -> Case:
    """Gives the peers these nodes, in ONNX's text syntax. They make y0, ... of x0, ..."""
    nodes = onnx.parser.parse_graph(f"plain () => () {{ {text} }}").node
    return replace(case, plain_nodes=list(nodes), constants={**case.constants, **constants})


def add_ops(names: str, sizes: Sizes, inputs: Callable[[int], Any], **options: Any) -> None:
    """Entries of one node each, which share their inputs and the options of `op`."""
    for name in names.split():
        kind = name.partition("/")[0]
        add(name, sizes, lambda n, kind=kind: op(kind, inputs(n), **options))


class Constant:
    def __init__(self, value: Any, dtype: Any = None) -> None:
        self.value = np.asarray(value, dtype)


def ints(*values: int) -> Constant:
    return Constant(values, np.int64)


def real(value: Any) -> Constant:
    return Constant(value, np.float32)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def uniform(*shape: int) -> np.ndarray:
    return rng.random(shape, dtype=np.float32)


def below(limit: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    return rng.integers(0, limit, shape, dtype)


def weights(*shape: int) -> Constant:
    return Constant(normal(*shape) * 0.05)


def rows(n: int) -> np.ndarray:
    return normal(n, 768)


def image(n: int, channels: int = 64) -> np.ndarray:
    return normal(1, channels, n, n)


def boxes(n: int) -> np.ndarray:
    corner = uniform(n, 2) * 600
    return np.concatenate([corner, corner + 20 + uniform(n, 2) * 100], 1)


def nms(count: int, classes: int, keep: int, threshold: float) -> Case:
    scores = uniform(1, classes, count) * 0.2
    scores[uniform(*scores.shape) < 0.01 / classes**0.5] += 0.6
    limits = [ints(keep), real([0.5]), *([real([threshold])] if threshold else [])]
    return op("NonMaxSuppression", [boxes(count)[None], scores, *limits])


def recurrent(name: str, steps: int, batch: int, hidden: int, **attributes: Any) -> Case:
    depth = {"RNN": 1, "GRU": 3, "LSTM": 4}[name] * hidden
    ways = 2 if "direction" in attributes else 1
    matrices = [weights(ways, depth, hidden) for _ in range(2)]
    inputs: list[Any] = [normal(steps, batch, hidden), *matrices, real(normal(ways, 2 * depth))]
    return op(name, inputs, hidden_size=hidden, **attributes)


def unpooled(x: np.ndarray) -> Case:
    window: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pool = node("MaxPool", ["x"], ["p", "i"], **window)
    return Case([pool, node("MaxUnpool", ["p", "i"], ["y"], **window)], {"x": x})
