"""Random chains of operators, since one's index arithmetic is simplified into the next one's.

Each seed is one model with dynamic axes, compared at several shapes with ONNX Runtime and with the
reference interpreter. A longer search:

    THIMBLE_CHAIN_SEEDS=2000 pytest tests/test_operators_chains.py -m cpu
"""

import os
import random

import numpy as np
import pytest
from harness import randn
from onnx import TensorProto, helper
from operator_cases import Cases

SEEDS = int(os.environ.get("THIMBLE_CHAIN_SEEDS", "12"))
STEPS = 9
LARGEST = 2**63 - 1
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
SEQUENCE = helper.make_sequence_type_proto(FLOATS)
COUNT, FLAG = (
    helper.make_tensor_type_proto(kind, []) for kind in (TensorProto.INT64, TensorProto.BOOL)
)


class Chain:
    """Tensors of rank 4 with a fixed number of channels. Only the batch is ever empty."""

    def __init__(self, seed, takes_values, keeps_batch):
        self.keeps_batch = keeps_batch  # as the first axis, since no window fits an empty one
        self.takes_values = takes_values
        self.random = random.Random(seed)
        self.cases = Cases(opset=19)
        self.channels = self.pick(1, 3, 4, 8, 17)
        self.x = self.cases.input("n", self.channels, self.pick("h", 6), self.pick("w", "h", 5))

    def pick(self, *choices):
        return self.random.choice(choices)

    def pair(self, *choices):
        return [self.pick(*choices), self.pick(*choices)]

    def apply(self, operator, *operands, **attributes):
        self.x = self.cases.step(operator, self.x, *operands, **attributes)

    def window(self):
        """Padded so that it fits an input of any size."""
        kernel = self.pair(1, 2, 3)
        before = [self.random.randrange(taps) for taps in kernel]
        after = [taps - 1 - pad for taps, pad in zip(kernel, before, strict=True)]
        return {"kernel_shape": kernel, "pads": before + after, "strides": self.pair(1, 1, 2)}

    def conv(self):
        window = self.window()
        group = self.pick(1, 1, self.channels)
        outputs = self.pick(2, 8, 19) if group == 1 else group
        weights = randn(outputs, self.channels // group, *window["kernel_shape"], scale=0.3)
        self.apply("Conv", weights, self.pick(None, randn(outputs)), group=group, **window)
        self.channels = outputs

    def conv_transpose(self):
        outputs = self.pick(1, 4)
        weights = randn(self.channels, outputs, *self.pair(2, 3), scale=0.3)
        options = {"strides": self.pair(1, 2), "pads": [*self.pair(0, 1), 0, 0]}
        self.apply("ConvTranspose", weights, randn(outputs), **options)
        self.channels = outputs

    def pool(self):
        self.apply(self.pick("MaxPool", "AveragePool"), **self.window())

    def resize(self):
        self.apply(
            "Resize", None, [1.0, 1.0, *self.pair(1.0, 2.0)], mode=self.pick("nearest", "linear")
        )

    def pad(self):
        pads = [0, 0, *self.pair(0, 1, 2), 0, 0, *self.pair(0, 1)]
        self.apply("Pad", pads, self.pick(None, 0.5), mode=self.pick("constant", "edge"))

    def slice(self):
        start, end, step = self.pick(
            (0, LARGEST, 2), (-1, -LARGEST, -1), (-3, LARGEST, 1), (0, 4, 1)
        )
        self.apply("Slice", [start], [end], [self.pick(0, 2, 3)], [step])

    def transpose(self):
        perm = self.pick([0, 1, 3, 2], [2, 1, 0, 3])
        self.apply("Transpose", perm=[0, 1, 3, 2] if self.keeps_batch else perm)

    def reshape(self):
        shape = self.cases.step("Shape", self.x)
        flat = self.pick([0, -1], [0, 0, -1], [-1])
        self.apply("Reshape", [-1] if self.keeps_batch else flat)
        self.apply("Slice", [-1], [-LARGEST], [-1], [-1])
        self.apply("Reshape", shape, allowzero=int(self.keeps_batch))

    def concat(self):
        axis = self.pick(1, 1, 3)
        self.apply("Concat", self.cases.step("Tanh", self.x), axis=axis)
        self.channels *= 2 if axis == 1 else 1

    def gather(self):
        picks = [
            self.random.randrange(-self.channels, self.channels) for _ in range(self.pick(1, 5))
        ]
        self.apply("Gather", picks, axis=1)
        self.channels = len(picks)

    def activate(self):
        self.apply(self.pick("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish"))

    def scale(self):
        self.apply(self.pick("Add", "Mul", "Sub"), self.pick(randn(), randn(self.channels, 1, 1)))

    def residual(self):
        weights = randn(self.channels, self.channels, 3, 3, scale=0.2)
        self.apply("Add", self.cases.step("Conv", self.x, weights, pads=[1, 1, 1, 1]))

    def gate(self):
        axes = self.pick([1], [3], [2, 3], [0, 2])
        statistic = self.cases.step(self.pick("ReduceMean", "ReduceMax"), self.x, axes)
        self.apply(self.pick("Add", "Mul"), self.cases.step("Sigmoid", statistic))

    def normalize(self):
        # With a small epsilon, a flat row would turn rounding errors into the whole result.
        if self.pick(True, False):
            scale, bias = randn(self.channels), randn(self.channels)
            self.apply("InstanceNormalization", scale, bias, epsilon=0.5)
        else:
            self.apply("LayerNormalization", [1.5], [0.5], axis=self.pick(1, 3), epsilon=0.5)

    def softmax(self):
        self.apply("Softmax", axis=self.pick(1, 2, 3))

    def linear(self):
        outputs = self.pick(3, 16)
        self.apply("Transpose", perm=[0, 2, 3, 1])
        self.apply("MatMul", randn(self.channels, outputs, scale=0.3))
        self.apply("Transpose", perm=[0, 3, 1, 2])
        self.channels = outputs

    def attend(self):
        values = self.cases.step("Tanh", self.x)
        scores = self.cases.step(
            "MatMul", values, self.cases.step("Transpose", values, perm=[0, 1, 3, 2])
        )
        self.x = self.cases.step("MatMul", self.cases.step("Softmax", scores), values)

    def given(self, *values):
        return self.cases.given(np.array(values, np.int64))

    def slice_at_values(self):
        start, end, step = self.pick((0, LARGEST, 2), (-1, -LARGEST, -1), (-3, 99, 1), (0, 4, 1))
        step = self.pick([step], self.given(step))
        self.apply("Slice", self.given(start), self.given(end), [self.pick(2, 3)], step)

    def pad_by_values(self):
        pads = self.given(*self.pair(0, 1, 2), *self.pair(0, 3))
        self.apply("Pad", pads, None, [2, 3], mode=self.pick("constant", "edge"))

    def spread_to_values(self):
        size = self.given(*self.pair(1, 2, 3))
        if self.pick(True, False):
            self.apply("Tile", self.cases.step("Concat", [1, 1], size, axis=0))
        else:
            size = self.cases.step("Mul", size, self.pair(1, 2, 4))
            self.apply("Resize", None, None, size, axes=[2, 3], mode="linear")

    def keep_a_computed_count(self):
        """From 1 up to the axis's length, by how many of an input's values are positive."""
        flags = self.cases.step("Greater", self.cases.input(5), np.float32(0))
        count = self.cases.step("ReduceSum", self.cases.step("Cast", flags, to=TensorProto.INT64))
        length = self.cases.step("Shape", self.x, start=3)
        k = self.cases.step("Min", self.cases.step("Add", count, [1]), length)
        self.x, _places = self.cases.step("TopK", self.x, k, outputs=2)

    def use_an_optional_input(self):
        step, x, channels = self.cases.step, self.x, self.channels
        if self.pick(True, False):
            shape = self.pick((), (channels, 1, 1))
            self.apply(self.pick("Add", "Mul"), self.cases.optional(*shape, default=randn(*shape)))
            return
        given = self.cases.optional(channels, self.pick("w", 3))

        def when_fed():
            mean = step("ReduceMean", step("OptionalGetElement", given), [1])
            return [step("Add", self.run_on(x, self.steady_steps()), step("Unsqueeze", mean, [2]))]

        self.x = step(
            "If",
            step("OptionalHasElement", given),
            then_branch=self.cases.subgraph([], [FLOATS], when_fed),
            else_branch=self.cases.subgraph([], [FLOATS], lambda: [x]),
        )

    def skip_rounds(self):
        """As PyTorch writes `continue`: with a scalar for what a skipped round does not compute."""
        step = self.cases.step

        def choose(condition, if_true, if_false):
            sides = {"then_branch": if_true, "else_branch": if_false}
            graphs = {k: self.cases.subgraph([], [FLOATS], make) for k, make in sides.items()}
            return step("If", condition, **graphs)

        def body(number, go, x):
            wave = step("Sin", step("Add", "x0", step("Cast", number, to=TensorProto.FLOAT)))
            skips = step("Greater", step("ReduceSum", wave, keepdims=0), 0.0)
            made = choose(skips, lambda: [0.0], lambda: [self.run_on(x, self.steady_steps())])
            return [go, choose(skips, lambda: [x], lambda: [step("Tanh", made)])]

        x, graph = self.x, self.cases.subgraph([COUNT, FLAG, FLOATS], [FLAG, FLOATS], body)
        self.x = step("Loop", step("Min", self.length(), 4), True, x, body=graph)

    def length(self):
        """That of the input's batch, or of its third axis."""
        return self.cases.step("Gather", self.cases.step("Shape", "x0"), self.pick(0, 2))

    def condition(self):
        if self.pick(True, False):
            return self.cases.step("Greater", self.length(), self.pick(1, 2))
        wave = self.cases.step("Sin", self.cases.step("Mul", "x0", self.random.uniform(1, 9)))
        return self.cases.step("Greater", self.cases.step("ReduceSum", wave, keepdims=0), 0.0)

    def run_on(self, x, steps):
        self.x = x
        for _ in range(self.pick(0, 1, 1, 2)):
            self.pick(*steps)()
        return self.x

    def steady_steps(self):
        return (self.activate, self.scale, self.residual, self.gate, self.softmax, self.reshape)

    def branch(self):
        x = self.x
        steps = (
            *self.steady_steps(),
            self.pool,
            self.pad,
            self.slice,
            self.transpose,
            self.branch,
            self.loop,
        )
        sides = {
            side: self.cases.subgraph([], [FLOATS], lambda: [self.run_on(x, steps)])
            for side in ("then_branch", "else_branch")
        }
        self.x = self.cases.step("If", self.condition(), **sides)

    def loop(self):
        """It carries the tensor, which may change its size, and may end early."""

        def body(number, _go, x):
            self.run_on(x, (*self.steady_steps(), self.pad, self.pool))
            self.apply("Tanh")
            goes_on = self.pick(True, self.cases.step("Less", number, 2))
            return [goes_on, self.x]

        x, count = self.x, self.pick(2, self.cases.step("Min", self.length(), 4))
        graph = self.cases.subgraph([COUNT, FLAG, FLOATS], [FLAG, FLOATS], body)
        self.x = self.cases.step("Loop", count, True, x, body=graph)

    def sequence(self):
        """Its parts are taken one by one, by SequenceMap or by a loop, and joined again."""
        step, axis = self.cases.step, self.pick(2 if self.keeps_batch else 0, 2, 3)
        parts = step("SplitToSequence", self.x, self.pick(None, 2, 3), axis=axis)

        def change(part):  # ONNX Runtime lets it have no constant, and no function like HardSwish
            return [self.run_on(part, (lambda: self.apply("Tanh"), self.softmax))]

        def body(number, go, done):
            part = self.run_on(step("SequenceAt", parts, number), self.steady_steps())
            return [go, step("SequenceInsert", done, part)]

        if self.pick(True, False):
            changed = step(
                "SequenceMap", parts, body=self.cases.subgraph([FLOATS], [FLOATS], change)
            )
        else:
            graph = self.cases.subgraph([COUNT, FLAG, SEQUENCE], [FLAG, SEQUENCE], body)
            changed = step(
                "Loop", step("SequenceLength", parts), True, step("SequenceEmpty"), body=graph
            )
        if self.pick(True, False):
            changed = step("SequenceInsert", changed, step("SequenceAt", changed, -1), 0)
        self.x = step("ConcatFromSequence", changed, axis=axis)

    def squeeze(self):
        shape = self.cases.step("Shape", self.x)
        self.apply("Squeeze")
        self.activate()
        self.apply("Reshape", shape, allowzero=1)

    def grow(self):
        if self.takes_values and self.random.random() < 0.4:
            cuts = (self.slice_at_values, self.keep_a_computed_count)
            ways = (self.use_an_optional_input, self.use_an_optional_input, self.skip_rounds)
            self.pick(*cuts, *ways, self.pad_by_values, self.spread_to_values)()
            return
        windows = (self.conv, self.conv, self.conv_transpose, self.pool, self.resize, self.residual)
        views = (self.pad, self.slice, self.transpose, self.reshape, self.concat, self.gather)
        maps = (self.activate, self.scale, self.gate, self.normalize, self.softmax)
        control = (self.branch, self.branch, self.loop, self.sequence, self.squeeze)
        self.pick(*windows, *views, *maps, *control, self.linear, self.attend)()


def random_chain(seed, takes_values=False, keeps_batch=False):
    chain = Chain(seed, takes_values, keeps_batch)
    shown = chain.random.randrange(STEPS)
    for step in range(STEPS):
        chain.grow()
        if step in (shown, STEPS - 1):
            chain.cases.add("Identity", chain.x)
    return chain


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_chain(device, seed):
    chain = random_chain(seed)
    sizes = {axis: [1, chain.random.randint(2, 9), chain.random.randint(2, 9)] for axis in "hw"}
    chain.cases.check(device, tolerance=1e-4, verifies=True, n=[2, 1, 3], **sizes)


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_a_random_chain_with_sizes_from_values(device, seed):
    chain = random_chain(2 * SEEDS + seed, takes_values=True)
    chain.cases.check(device, tolerance=1e-4, verifies=True, n=[2, 1], h=[7, 2], w=[3, 8])


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_a_random_chain_on_an_empty_batch(device, seed):
    chain = random_chain(3 * SEEDS + seed, takes_values=True, keeps_batch=True)
    chain.cases.check(device, tolerance=1e-4, n=[0, 1], h=[4, 2], w=[3, 5])


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_random_chain_under_the_smallest_budget(device, seed):
    chain = random_chain(SEEDS + seed)
    bounds = [dict(zip("nhw", dims, strict=True)) for dims in ((1, 1, 1), (1, 9, 9), (3, 37, 21))]
    declared = chain.cases.ports["x0"][1]
    ranges = ("x".join(str(sizes.get(dim, dim)) for dim in declared) for sizes in bounds)
    options = ("--budget", "min", "--profile", "x0=" + ":".join(ranges))
    chain.cases.check(
        device, *options, tolerance=1e-4, verifies=True, n=[3, 2], h=[37, 10], w=[21, 3]
    )
