"""Many small cases of operators in one model, since starting the program costs more than a case.

    cases = Cases(opset=13)
    x = cases.input(2, "n")
    for axis in (0, 1):
        cases.add("Softmax", x, axis=axis)
    cases.check(device, n=[1, 5])

An operand is the name that `input`, `given` or `step` returned, None for one left out, or the value
of a constant.
"""

import itertools

import harness
import numpy as np
from harness import as_array, assert_close, make_model, node, randint, randn
from onnx import helper
from onnx.reference import ReferenceEvaluator

# An operator is lowered in the same way for both back ends, and the stand-in GPU takes long over
# each kernel. So it gets a sample of each test, and the CPU and a real GPU get them all.
STANDIN_CASES = 10


def specification(model, inputs):
    """ONNX's own evaluator, for what ONNX Runtime lacks or does otherwise than specified."""
    evaluator = ReferenceEvaluator(model)
    values = evaluator.run(None, inputs)
    return {name: np.asarray(v) for name, v in zip(evaluator.output_names, values, strict=True)}


def names_read_by(node):
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return {*node.input, *(name for each in inner for name in names_read_by(each))}


class Cases:
    def __init__(self, opset=harness.DEFAULT_OPSET, oracle=harness.reference):
        self.opset = opset
        self.oracle = oracle
        self.nodes = []
        self.serials = itertools.count()
        self.ports = {}
        self.makers = {}
        self.optionals = []
        self.constants = {}
        self.descriptions = {}
        self.expected = {}

    def input(self, *shape, dtype=np.float32, low=-9, high=9):
        """Random data: normal floats, or integers below `high`. A string is a dynamic axis."""

        def make(sizes):
            dims = [sizes.get(dim, dim) for dim in shape]
            if np.dtype(dtype).kind == "f":
                return randn(*dims, dtype=dtype)
            return randint(*((0, 2) if dtype is bool else (low, high)), *dims, dtype=dtype)

        return self._add_input((dtype, list(shape)), make)

    def given(self, value):
        """An input with this data, which the builder does not get to see."""
        array = as_array(value)
        return self._add_input(array, lambda _: array)

    def optional(self, *shape, default=None):
        """An input that every other run leaves out. Without a default, its type is optional."""
        name = self.input(*shape)
        self.optionals.append(name)
        if default is not None:
            self.constants[name] = default
        return name

    def step(self, operator, *operands, outputs=1, **attributes):
        """A node whose results are only for other nodes. Returns their name or names."""
        serial = next(self.serials)
        names = [f"{operator}_{serial}_{index}" for index in range(outputs)]
        inputs = [self._operand(operand) for operand in operands]
        self.nodes.append(node(operator, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def subgraph(self, input_types, output_types, make):
        """The steps that `make` adds. It takes the names of the inputs, and gives the outputs'."""
        inputs = [f"inner_{next(self.serials)}" for _ in input_types]
        first = len(self.nodes)
        outputs = [self.step("Identity", name) for name in make(*inputs)]
        nodes, self.nodes[first:] = self.nodes[first:], []
        ports = (
            map(helper.make_value_info, *pair)
            for pair in ((inputs, input_types), (outputs, output_types))
        )
        return helper.make_graph(nodes, "inner", *map(list, ports))

    def add(self, operator, *operands, outputs=1, expect=None, **attributes):
        """A node whose results are checked, against `expect` if that is given."""
        result = self.step(operator, *operands, outputs=outputs, **attributes)
        for name in [result] if outputs == 1 else result:
            self.descriptions[name] = f"{name} of {operands} with {attributes}"
        if expect is not None:
            self.expected[result] = as_array(expect)
        return result

    def value_of(self, name):
        """What the oracle gives for a step whose inputs are all `given`."""
        inputs = {port: make({}) for port, make in self.makers.items()}
        return self.oracle(self._model([name]), inputs)[name]

    def check(self, device, *options, tolerance=None, verifies=False, **sizes):
        """Builds one engine, and runs it at the first size of each axis, the second, and so on.

        With `verifies` it is compared with the reference interpreter too.
        """
        names = list(self.descriptions)
        if device.name == "cuda" and not harness.REAL_GPU:
            picks = np.linspace(0, len(names) - 1, 2 * STANDIN_CASES + 1)[1::2]
            names = list(dict.fromkeys(names[round(pick)] for pick in picks))
        model = self._model(names)
        engine = device.build(model, *options)
        compared = [name for name in names if name not in self.expected]
        for run, values in enumerate(zip(*sizes.values(), strict=True) if sizes else [()]):
            dims = dict(zip(sizes, values, strict=True))
            left_out = self.optionals[run % 2 :: 2]
            inputs = {k: make(dims) for k, make in self.makers.items() if k not in left_out}
            expected = self.oracle(self._model(compared), inputs) if compared else {}
            expected |= self.expected
            actual = device.run(engine, inputs)
            for name in names:
                label = f"{self.descriptions[name]} at {dims}"
                assert_close(actual[name], expected[name], tolerance, label)
            if verifies:
                device.verify(model, engine, inputs)

    def _model(self, outputs):
        needed = set(outputs)
        nodes = []
        for candidate in reversed(self.nodes):
            if needed.intersection(candidate.output):
                needed.update(names_read_by(candidate))
                nodes.insert(0, candidate)
        model = make_model(nodes, self.ports, outputs, self.constants, self.opset)
        for port in model.graph.input:
            if port.name in self.optionals and port.name not in self.constants:
                port.type.CopyFrom(helper.make_optional_type_proto(port.type))
        return model

    def _add_input(self, port, make):
        name = f"x{len(self.ports)}"
        self.ports[name] = port
        self.makers[name] = make
        return name

    def _operand(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants[name] = operand
        return name
