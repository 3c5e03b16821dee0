"""Each limit in docs/robustness.md: a model within it works, and one beyond it is refused."""

import itertools

import numpy as np
import onnx
import pytest
from harness import make_model, node, parse, randn, single
from test_bad_models import HEADER, LOCAL, field, write

MAX_NODES = 2**18
MAX_NAME_BYTES = 2**14
MAX_NESTED_BRANCHES = 16


def with_more_graph(program, fields):
    """A valid model, followed by more fields of its graph."""
    return write(program, single("Relu", {"x": [2]}).SerializeToString() + field(7, fields))


def test_nodes(cpu):
    cpu.build(with_more_graph(cpu, field(1, b"") * (MAX_NODES - 1)))
    beyond = with_more_graph(cpu, field(1, b"") * MAX_NODES)
    cpu.refuse_build(beyond, saying=f"more nodes than the limit of {MAX_NODES}")


def test_the_length_of_a_name(cpu):
    cpu.check(single("Relu", {"x": [2]}, name="n" * MAX_NAME_BYTES))
    beyond = single("Relu", {"x": [2]}, name="n" * (MAX_NAME_BYTES + 1))
    cpu.refuse_build(beyond, saying=["a name of", f"the limit is {MAX_NAME_BYTES}"])


@pytest.mark.parametrize(
    "attributes",
    [field(5, b"") * 2**21, field(5, field(8, bytes(2**24)))],
    ids=["many attributes", "a long list"],
)
def test_the_size_of_the_structure(cpu, attributes):
    cpu.refuse_build(with_more_graph(cpu, field(1, attributes)), saying="limit of 224 MiB")


def nested_functions(depth):
    text = f"{HEADER} main (float[2] x) => (float[2] y) {{ y = local.F{depth}(x) }}"
    text += f"{LOCAL} F1(x) => (y) {{ y = Neg(x) }}"
    for level in range(1, depth):
        text += f"{LOCAL} F{level + 1}(x) => (y) {{ y = local.F{level}(x) }}"
    return onnx.parser.parse_model(text)


def test_nested_functions(cpu):
    cpu.check(nested_functions(64), {"x": [1.0, -2.0]}, expected={"y": np.float32([-1, 2])})
    cpu.refuse_build(nested_functions(65), saying="nested more than 64 deep")


def nested_branches(depth):
    value = "Neg(x)"
    for level in range(depth):
        taken = f"g () => (float[2] t{level}) {{ t{level} = {value} }}"
        other = f"g () => (float[2] e{level}) {{ e{level} = Abs(x) }}"
        value = f"If<then_branch = {taken}, else_branch = {other}>(c{level})"
    conditions = "".join(f", bool c{level}" for level in range(depth))
    return parse(f"(float[2] x{conditions}) => (float[2] y) {{ y = {value} }}")


def test_nested_branches(cpu):
    inputs = {"x": [1.0, -2.0]} | {f"c{level}": True for level in range(MAX_NESTED_BRANCHES)}
    cpu.check(nested_branches(MAX_NESTED_BRANCHES), inputs, expected={"y": np.float32([-1, 2])})
    beyond = nested_branches(MAX_NESTED_BRANCHES + 1)
    cpu.refuse_build(beyond, saying=f"more than {MAX_NESTED_BRANCHES} deep")


def nested_loops(depth, steps, value="Add(a0, one)", condition='""'):
    for level in range(depth):
        ports = f"(int64 i{level}, bool c{level}, float[n] a{level})"
        results = f"(bool k{level}, float[m] b{level})"
        body = f"g {ports} => {results} {{ k{level} = Identity(c{level}) b{level} = {value} }}"
        value = f"Loop<body = {body}>(steps, {condition}, a{level + 1})"
    text = f"(float[2] a{depth}) => (float[k] y) {{ y = {value} }}"
    return parse(text, steps=steps, one=[1.0], two=2, yes=True)


def test_short_loops_inside_one_another_are_not_all_written_out(cpu):
    """Written out, the 4^12 rounds would be far beyond the limit on nodes."""
    cpu.build(nested_loops(12, 4))
    expected = {"y": np.float32([4**7, 4**7 + 1])}
    cpu.check(nested_loops(7, 4), {"a7": [0.0, 1.0]}, expected=expected)


def test_loops_that_can_only_be_written_out(cpu):
    """The step's number decides an axis."""
    value = "CumSum(a0, axis) odd = Mod(i0, two) axis = Neg(odd)"
    expected = {"y": np.float32([1, 22])}
    cpu.check(nested_loops(1, 20, value), {"a1": [1.0, 2.0]}, expected=expected)
    value = value.replace("odd = Mod(i0,", "both = Add(i0, i1) odd = Mod(both,")
    cpu.refuse_build(nested_loops(2, 1000, value), saying="limit of 128 MiB for all loops")


def test_the_attempts_to_lower_nested_loops_do_not_multiply(cpu):
    """Each has two ways to become a repeat, and all 2^17 combinations fail."""
    beyond = nested_loops(MAX_NESTED_BRANCHES + 1, 2000, condition="yes")
    cpu.refuse_build(beyond, saying=f"more than {MAX_NESTED_BRANCHES} deep")


@pytest.mark.parametrize(
    "body",
    [
        "c = ConstantOfShape(shape) e = Exp(c) s = ReduceSum(e) y = Add(x, s)",
        "c = ConstantOfShape(shape) e = Exp(c) s = ReduceMax<axes = [1]>(e) y = Add(x, s)",
    ],
    ids=["needed at once", "stored as weights"],
)
def test_the_work_of_folding_constants(cpu, body):
    text = f"(float[1] x) => (y) {{ {body} }}"
    cpu.check(parse(text, shape=[100, 100]))
    cpu.refuse_build(parse(text, shape=[2**20, 2**20]), saying="limit on constant folding")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_many_constants_are_counted_before_any_is_computed(cpu, precision):
    """Each is within the limit alone, and would take seconds."""
    nodes = [node("ConstantOfShape", "shape", "c")]
    for i in range(20):
        nodes += [node("ReduceSumSquare", "c", f"s{i}"), node("Add", f"x{i} s{i}", f"x{i + 1}")]
    model = make_model(nodes, {"x0": [1]}, "x20", {"shape": [2**15, 2**15]})
    cpu.refuse_build(model, "--precision", precision, saying="limit on constant folding")


def test_a_constant_beyond_the_ration_of_the_import(cpu):
    """It is computed later, which is too late only if it decides a shape."""
    total = "c = ConstantOfShape<value = int64[1] {1}>(shape) s = ReduceMax<keepdims = 0>(c)"
    added = parse(f"(int64[1] x) => (y) {{ {total} y = Add(x, s) }}", shape=[2**24 + 2**12])
    cpu.check(added, {"x": [5]}, expected={"y": np.int64([6])})
    text = f"(float[1] x) => (y) {{ {total} y = Range(zero, s, one) }}"
    cpu.check(parse(text, shape=[2**10], zero=0, one=1))
    cpu.refuse_build(parse(text, shape=[2**26], zero=0, one=1), saying="during the import")


def test_constants_that_share_their_parts_are_not_computed_over_and_over(cpu):
    """Naively, the last constant takes 2^200 evaluations of the first."""
    nodes = []
    for i in range(200):
        nodes += [node("Sin", f"c{i}", f"a{i}"), node("Cos", f"c{i}", f"b{i}")]
        nodes.append(node("Mul", f"a{i} b{i}", f"c{i + 1}"))
    model = make_model([*nodes, node("Add", "x c200", "y")], {"x": [100]}, "y", {"c0": randn(100)})
    cpu.check(model)
    assert len(cpu.kernels(model)) == 1


def chain(operator, first, length):
    names = [first, *(f"{first}{i}" for i in range(length))]
    return [node(operator, [a], [b]) for a, b in itertools.pairwise(names)], names[-1]


def test_a_long_chain_of_constants_does_not_overflow_the_stack(cpu):
    nodes, last = chain("Neg", "c", 5001)
    x, c = randn(100), randn(100)
    model = make_model([*nodes, node("Add", ["x", last], "y")], {"x": x}, "y", {"c": c})
    cpu.check(model, {"x": x}, expected={"y": x - c})


def chain_of_large_constants(operator, length, count):
    """Returns nodes that end in "late", and their weights."""
    nodes, last = chain(operator, "c", length)
    nodes = [node("Range", "zero end one", "c"), *nodes, node("Identity", [last], "late")]
    return nodes, {"zero": 0.0, "end": float(count), "one": 1.0}


def test_a_chain_of_constants_beyond_the_ration_of_the_import_is_still_folded(cpu):
    count = 2**17
    nodes, weights = chain_of_large_constants("Neg", 401, count)
    nodes += [node("ReduceMin", "late", "least"), node("Sum", "x late least", "y")]
    model = make_model(nodes, {"x": [1]}, "y", weights)
    expected = np.float32(3 - np.arange(count) - (count - 1))
    cpu.check(model, {"x": [3.0]}, expected={"y": expected})
    assert len(cpu.kernels(model)) == 1


def test_a_postponed_constant_cannot_decide_a_shape(cpu):
    def model(count):
        nodes, weights = chain_of_large_constants("Abs", 131, count)
        nodes += [
            node("ReduceMax", "late", "most", keepdims=0),
            node("Range", "zero most one", "y"),
        ]
        return make_model(nodes, {"x": [1]}, "y", weights)

    cpu.check(model(100))
    cpu.refuse_build(model(2**17), saying="during the import")


def test_postponed_constants_are_counted_before_any_is_computed(cpu):
    nodes, weights = chain_of_large_constants("Neg", 5000, 2**22)
    model = make_model([*nodes, node("Add", "x late", "y")], {"x": [1]}, "y", weights)
    cpu.refuse_build(model, saying="limit on constant folding")


def test_a_step_names_only_the_nearest_of_a_long_chain_of_views(cpu):
    nodes, last = chain("Transpose", "x", 600)
    model = make_model([*nodes, node("Relu", [last], "y")], {"x": [2, 3]})
    engine = cpu.build(model)
    cpu.check(model, engine=engine)
    (step,) = cpu.inspect(engine)["steps"]
    assert len(step["nodes"]) == 256
    assert step["nodes"][-1] == "y"


def test_fusion_stops_before_a_step_has_too_many_reductions(cpu):
    inputs = {f"x{i}": [2, 20] for i in range(20)}
    nodes = [node("Softmax", name, f"{name}_soft") for name in inputs]
    nodes.append(node("Sum", [f"{name}_soft" for name in inputs], "y"))
    cpu.check(make_model(nodes, inputs))


def test_the_size_of_a_tensor(cpu):
    def expanded(*shape):
        return single("Expand", {"x": [1]}, {"shape": list(shape)})

    cpu.build(expanded(2**31 - 1, 2**10))
    cpu.refuse_build(expanded(2**31), saying="limit")
    cpu.refuse_build(expanded(2**24, 2**24, 2), saying="too large")
