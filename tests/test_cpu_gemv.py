"""Matmuls of a row or two, and the normalisations and gates that join them."""

import pytest
from blocks_support import BlockCases
from cuda_support import count, kernels_of
from harness import assert_close, make_model, randn, relative_error


def check(cpu, cases, *options, tolerance=None):
    """Returns the kernels."""
    expected = cases.expected()
    for variant, actual in cases.run(cpu, *options).items():
        for name, value in expected.items():
            assert_close(actual[name], value, tolerance, f"{name} with {variant}")
    return kernels_of(cpu, next(cpu.folder.glob("*.engine")))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [((), None), (("--precision", "fp16"), 2e-3), (("--weights", "int8"), 0.06)],
)
def test_floats_with_a_norm_and_a_gate(cpu, options, tolerance):
    cases = BlockCases()
    cases.output(cases.feed_forward(cases.input(2, 1, 259), 259, 261, cases.linear))
    parameters = cases.constant(randn(300)), cases.constant(randn(300))
    x = cases.op("LayerNormalization", cases.given(randn(1, 300) + 5), *parameters)
    cases.output(cases.op("Relu", cases.linear(x, 300, 230)))
    turned = cases.op("Transpose", cases.input(1030, 2))
    cases.output(cases.op("Transpose", cases.linear(turned, 1030, 70)))
    kernels = check(cpu, cases, *options, tolerance=tolerance)
    assert [count(kernels, k) for k in ("norm + gated", "norm + matmul", "reduce")] == [1, 1, 0]


def test_what_only_looks_like_a_norm_stays_a_map(cpu):
    cases = BlockCases()
    x, last = cases.input(1, 64), cases.constant([-1])
    squares = cases.op("Mul", x, x)
    for power, numerator in [
        (cases.op("ReduceSum", squares, last), x),
        (cases.op("ReduceMean", cases.op("Abs", x), last), x),
        (cases.op("ReduceMean", squares, last), cases.op("Relu", x)),
    ]:
        root = cases.op("Sqrt", cases.op("Add", power, cases.constant(1e-5)))
        cases.output(cases.n_bits(cases.op("Div", numerator, root), 64, 20))
    assert count(check(cpu, cases), "norm") == 0


@pytest.mark.parametrize(("level", "launches", "error"), [(0, 4, 1e-6), (4, 2, 0.02)])
def test_a_layer_of_codes_takes_any_rows(cpu, level, launches, error):
    cases = BlockCases()

    def layer(*sizes):
        return cases.n_bits(*sizes, accuracy_level=level)

    y = cases.output(cases.feed_forward(cases.input(1, 1, 96), 96, 160, layer))
    model = make_model(cases.nodes, {"x0": ["a", "b", 96]}, [y], cases.constants, cases.opset)
    engine = cpu.build(model, "--profile", "x0=1x1x96:1x1x96:3x50x96")
    assert len(kernels_of(cpu, engine)) == launches
    for shape in [(1, 1), (2, 1), (3, 33)]:
        inputs = {"x0": randn(*shape, 96)}
        cases.inputs = inputs
        assert relative_error(cpu.run(engine, inputs)[y], cases.expected()[y]) < error
