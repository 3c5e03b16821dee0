"""The CPU's strip interpreter: its functions, reductions and ways of reading memory."""

import itertools
import math

import numpy as np
import pytest
from cpu_support import Cases, variants
from harness import assert_close, parse, randint, randn, single

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-38, 1.0, -1.0, 3e38, -3e38]

# The exact function, the range that matters, and the error that docs/internals/cpu.md states.
FUNCTIONS = {
    "Exp": (np.exp, (-105, 90), 1.5),
    "Log": (np.log, (0, 4), 1.5),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), (-87, 20), 3),
    "Tanh": (np.tanh, (-10, 10), 2),
    "Erf": (np.vectorize(math.erf), (-5, 5), 2),
    "Sin": (np.sin, (-2e4, 2e4), 0.6),
    "Cos": (np.cos, (-2e4, 2e4), 0.6),
    "Tan": (np.tan, (-2e4, 2e4), 0.6),
    "Asin": (np.arcsin, (-1, 1), 3),
    "Acos": (np.arccos, (-1, 1), 2),
    "Atan": (np.arctan, (-5, 5), 2),
    "Sinh": (np.sinh, (-90, 90), 0.6),
    "Cosh": (np.cosh, (-90, 90), 0.6),
    "Asinh": (np.arcsinh, (-5, 5), 0.6),
    "Acosh": (np.arccosh, (1, 3), 0.6),
    "Atanh": (np.arctanh, (-1, 1), 0.6),
}


@pytest.mark.parametrize("operator", FUNCTIONS)
def test_functions_are_as_accurate_as_stated(cpu, operator):
    exact, (low, high), most_ulps = FUNCTIONS[operator]
    sizes = np.geomspace(1e-44, 1e38, 20_001)
    x = np.concatenate([np.linspace(low, high, 100_001), sizes, -sizes, SPECIAL]).astype(np.float32)
    cases = Cases()
    name = cases.output(cases.op(operator, cases.given(x)))
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64))
        rounded = expected.astype(np.float32)
        ulp = np.spacing(np.abs(rounded)).astype(np.float64)
    finite = np.isfinite(rounded)
    if operator == "Sigmoid":  # it gives 0 where the result would be subnormal
        ulp = np.where(rounded < np.finfo(np.float32).tiny, np.finfo(np.float32).tiny, ulp)
    for variant, outputs in cases.run(cpu).items():
        y = outputs[name]
        np.testing.assert_array_equal(y[~finite], rounded[~finite], err_msg=variant)
        assert (np.abs(y[finite] - expected[finite]) / ulp[finite]).max() <= most_ulps, variant


def assert_within_ulps(actual, exact, most_ulps, name):
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        finite = np.isfinite(rounded)
        errors = np.abs(actual - exact)[finite] / np.spacing(np.abs(rounded[finite]))
    np.testing.assert_array_equal(actual[~finite], rounded[~finite], err_msg=name)
    assert errors.max() <= most_ulps, name
    is_zero = exact == 0
    assert (np.signbit(actual[is_zero]) == np.signbit(exact[is_zero])).all(), name


def test_angles_next_to_zeros_and_poles(cpu):
    turns = np.concatenate([np.arange(50_000), np.geomspace(5e4, 2e7, 50_000).round()])
    x = np.concatenate([turns * (np.pi / 2), SPECIAL]).astype(np.float32)
    cases = Cases()
    given = cases.given(x)
    names = {cases.output(cases.op(name, given)): name for name in ("Sin", "Cos", "Tan")}
    for variant, outputs in cases.run(cpu).items():
        for output, name in names.items():
            with np.errstate(invalid="ignore"):
                exact = FUNCTIONS[name][0](x.astype(np.float64))
            assert_within_ulps(outputs[output], exact, 0.6, f"{name} with {variant}")


def test_powers_and_remainders_over_the_whole_range(cpu):
    edges = [*SPECIAL, 0.5, -0.5, 2, -2, 3, -3, 2.2, -2.2, 2**24 - 1, 1 - 2**24, 1 + 2**-23, 1e9]
    grid = [side.ravel() for side in np.meshgrid(edges, edges)]
    bases = np.concatenate([np.geomspace(1e-44, 1e38, 50_000), np.linspace(0.5, 2, 50_000)])
    exponents = 50 * randn(bases.size) / np.log(bases)
    a = np.concatenate([grid[0], bases]).astype(np.float32)
    b = np.concatenate([grid[1], exponents]).astype(np.float32)
    cases = Cases()
    first, second = cases.given(a), cases.given(b)
    power = cases.output(cases.op("Pow", first, second))
    rest = cases.output(cases.op("Mod", first, second, fmod=1))
    wide = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(all="ignore"):
        # Where it is an array, the exponent 0.5 does not become a square root.
        exact = np.power(*wide), np.fmod(*wide)
    for variant, outputs in cases.run(cpu).items():
        assert_within_ulps(outputs[power], exact[0], 0.6, variant)
        assert_within_ulps(outputs[rest], exact[1], 0, variant)


def test_functions_of_doubles_are_as_accurate_as_stated(cpu):
    sizes = np.geomspace(1e-320, 1e308, 10_001)
    ranges = [np.linspace(-end, end, 20_001) for end in (3, 750)]
    x = np.concatenate([*ranges, sizes, -sizes, SPECIAL])
    cases = Cases()
    given = cases.given(x)
    names = {cases.output(cases.op(name, given)): name for name in ("Exp", "Log", "Tanh")}
    for variant, outputs in cases.run(cpu).items():
        for output, name in names.items():
            with np.errstate(all="ignore"):
                exact = FUNCTIONS[name][0](x.astype(np.longdouble))
            assert_within_ulps(outputs[output], exact, 3, f"{name} with {variant}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_operations_agree_bit_for_bit(cpu, dtype):
    values = np.array([*SPECIAL, 0.5, 1.5, 2.5, -0.5, -2.5, 7.25], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    unary = {"Neg": np.negative, "Abs": np.abs, "Floor": np.floor, "Ceil": np.ceil}
    unary |= {"Round": np.rint, "Sqrt": np.sqrt}
    binary = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
    binary |= {"Min": np.minimum, "Max": np.maximum, "Less": np.less, "Equal": np.equal}
    cases = Cases()
    first, second = cases.given(a), cases.given(b)
    with np.errstate(all="ignore"):
        expected = {cases.op(name, first): exact(a) for name, exact in unary.items()}
        expected |= {cases.op(name, first, second): exact(a, b) for name, exact in binary.items()}
    choice = cases.op("Where", cases.op("LessOrEqual", second, first), first, second)
    expected[choice] = np.where(b <= a, a, b)
    cases.outputs = list(expected)
    for variant, outputs in cases.run(cpu).items():
        for name, value in expected.items():
            np.testing.assert_array_equal(outputs[name], value, err_msg=f"{name} with {variant}")


def test_integer_operations(cpu):
    edges = [0, 1, -1, 7, -7, 2**40 + 3, -(2**40) - 3, 2**62, -(2**62)]
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    binary = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
    binary |= {"Less": np.less, "Equal": np.equal, "BitwiseXor": np.bitwise_xor}
    binary |= {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or}
    cases = Cases(opset=18)
    first, second = cases.given(a), cases.given(b)
    expected = {cases.op(name, first, second): exact(a, b) for name, exact in binary.items()}
    for divisor in (8, 7, -4):
        expected[cases.op("Mod", first, cases.constant(divisor))] = a % divisor
        expected[cases.op("Div", first, cases.constant(divisor))] = (
            a - np.fmod(a, divisor)
        ) // divisor
    floats = cases.given(np.array([2.9, -2.9, 1e30, -1e30, np.nan], np.float32))
    expected[cases.op("Cast", floats, to=7)] = np.array([2, -2, 2**63 - 1, -(2**63), 0])
    cases.outputs = list(expected)
    for variant, outputs in cases.run(cpu).items():
        for name, value in expected.items():
            np.testing.assert_array_equal(outputs[name], value, err_msg=f"{name} with {variant}")


def test_broadcasts_around_the_vector_and_the_strip(cpu):
    cases = Cases()
    for rows, columns in [(1, 1), (2100, 3), (9, 8), (700, 9), (3, 17), (2, 4097), (1, 9001)]:
        by_column = cases.op("Div", cases.input(columns), cases.input(1))
        x = cases.op("Sub", by_column, cases.input(2, rows, columns))
        x = cases.op("Mul", x, cases.op("Exp", cases.input(rows, 1)))
        cases.output(cases.op("LeakyRelu", cases.op("Add", x, cases.input(2, 1, columns))))
    cases.check(cpu)


def test_transposes_and_slices(cpu):
    cases = Cases()
    for rows, columns in itertools.product([2, 3, 4, 16, 17, 130], repeat=2):
        cases.output(cases.op("Transpose", cases.input(2, rows, columns), perm=[0, 2, 1]))
    cases.output(cases.op("Transpose", cases.input(2, 3, 2, 3, 2, 3, 2, 5)))
    bounds = [cases.constant(value) for value in ([-1, 3], [-100, 70], [0, 1], [-2, 3])]
    cases.output(cases.op("Slice", cases.input(21, 77), *bounds))
    cases.output(cases.op("DepthToSpace", cases.input(2, 18, 7, 9), blocksize=3))
    cases.check(cpu)


def test_gathers_pads_and_concatenations(cpu):
    cases = Cases()
    for axis in (0, 1):
        indices = cases.given(randint(-33, 33, 5, 7))
        cases.output(cases.op("Gather", cases.input(33, 35), indices, axis=axis))
        parts = [cases.input(*[(size, 50), (50, size)][axis]) for size in (1, 18, 40)]
        cases.output(cases.op("Relu", cases.op("Concat", *parts, axis=axis)))
    halves = [cases.input(40, 150, 1) for _ in range(2)]
    cases.output(cases.op("Flatten", cases.op("Concat", *halves, axis=2)))
    parts = [cases.input(9, size) for size in (300, 7, 2000)]
    cases.output(cases.op("Softmax", cases.op("Concat", *parts, axis=1)))
    many = [cases.input(70, 2) for _ in range(40)]
    cases.output(cases.op("Concat", *many, axis=1))
    for mode in ("constant", "reflect", "edge"):
        pads = cases.constant([0, 2, 5, 0, 1, 3])
        cases.output(cases.op("Pad", cases.input(3, 40, 150), pads, mode=mode))
    scales = cases.constant([1.0, 1.0, 2.5, 3.0])
    cases.output(cases.op("Resize", cases.input(1, 2, 12, 90), "", scales, mode="linear"))
    cases.output_image(cases.op("Resize", cases.image(1, 19, 6, 30), "", scales, mode="linear"))
    cases.check(cpu)


def test_a_guarded_read_survives_writing_in_place(cpu):
    cases = Cases()
    product = cases.op("MatMul", cases.input(9, 8), cases.input(8, 40))
    inner = cases.op("Slice", product, *[cases.constant([value]) for value in (3, 30, 1)])
    framed = cases.op("Pad", inner, cases.constant([0, 3, 0, 10]))
    cases.output(cases.op("MatMul", cases.input(5, 9), framed))
    cases.check(cpu)


@pytest.mark.parametrize("operator", ["ReduceMean", "ReduceMax", "ReduceMin"])
def test_reductions_in_every_direction(cpu, operator):
    cases = Cases()
    for shape in [(3, 5, 2), (14, 15, 17), (2, 300, 70), (300, 2, 19), (2, 2, 4200)]:
        for axes in [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]]:
            shifted = cases.op("Add", cases.input(*shape), cases.constant(1.0))
            cases.output(cases.op(operator, shifted, axes=axes))
    cases.check(cpu)


def test_long_reductions_with_few_results_go_in_parts(cpu):
    cases = Cases()
    for shape, axes in [
        ((70_001,), [0]),
        ((3001, 35), [0]),
        ((7, 2, 9000), [0, 2]),
        ((2, 50_000), [1]),
    ]:
        x = cases.given(1 + randn(*shape))
        cases.output(cases.op("ReduceMean", x, axes=axes))
        cases.output(cases.op("ReduceMax", cases.input(*shape), axes=axes))
    factors = [cases.constant(randn(20)) for _ in range(2)]
    cases.output(cases.op("InstanceNormalization", cases.image(1, 20, 90, 91), *factors))
    cases.check(cpu)

    # Some builds of ONNX Runtime get this one wrong.
    integers = randint(5, 2**40, 70_001)
    cases = Cases()
    least = cases.output(cases.op("ReduceMin", cases.given(integers)))
    for outputs in cases.run(cpu).values():
        assert outputs[least].tolist() == [integers.min()]


def test_reductions_of_other_types(cpu):
    cases = Cases()
    for axis in (0, 1):
        axes = cases.constant([axis])
        cases.output(cases.op("ReduceSum", cases.given(randint(-(2**40), 2**40, 50, 90)), axes))
        cases.output(cases.op("ReduceSum", cases.given(randn(50, 90, dtype=np.float64)), axes))
        cases.output(cases.op("ReduceMax", cases.given(randint(-99, 0, 50, 90)), axes=[axis]))
        cases.output(cases.op("ReduceProd", cases.given(1 + randn(20, 30) / 9), axes=[axis]))
        cases.output(cases.op("ArgMax", cases.input(50, 5000), axis=axis))
    cases.check(cpu)


def test_extremes_pass_nan_on(cpu):
    x = randn(40, 37)
    x[np.arange(0, 36, 2), np.arange(36, 0, -2)] = np.nan
    cases = Cases()
    expected = {}
    for (name, exact), axis in itertools.product([("Max", np.max), ("Min", np.min)], (0, 1)):
        reduced = cases.op(f"Reduce{name}", cases.given(x), axes=[axis], keepdims=0)
        expected[cases.output(reduced)] = exact(x, axis=axis)
    for outputs in cases.run(cpu).values():
        for name, value in expected.items():
            np.testing.assert_array_equal(outputs[name], value)


def test_softmax_and_normalisations(cpu):
    cases = Cases()
    for shape, axis in itertools.product(
        [(5, 3, 1), (3, 16, 33), (2, 200, 70), (2, 5000)], (1, -1)
    ):
        cases.output(cases.op("Softmax", cases.input(*shape), axis=axis))
    for rows, columns in [(40, 15), (7, 768), (2, 9000)]:
        factors = [cases.constant(randn(columns)) for _ in range(2)]
        cases.output(cases.op("LayerNormalization", cases.input(rows, columns), *factors))
    for channels, size in [(3, 80), (16, 9), (70, 20)]:
        factors = [cases.constant(randn(channels)) for _ in range(2)]
        for x in (cases.input(2, channels, size, size), cases.image(2, channels, size, size)):
            cases.output(cases.op("InstanceNormalization", x, *factors))
    cases.check(cpu)


def test_pooling(cpu):
    cases = Cases()
    windows = [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [13, 17], "pads": [6, 8, 6, 8]},
    ]
    for operator, window in itertools.product(["MaxPool", "AveragePool"], windows):
        cases.output(cases.op(operator, cases.input(1, 2, 18, 41), **window))
        for channels in (3, 20):
            cases.output_image(cases.op(operator, cases.image(1, channels, 18, 21), **window))
    cases.check(cpu)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_stay_accurate(cpu, axis):
    x = np.moveaxis(1000 + randn(400_000, 3), 0, axis).copy()
    cases = Cases()
    name = cases.output(cases.op("ReduceMean", cases.given(x), axes=[axis], keepdims=0))
    for outputs in cases.run(cpu).values():
        np.testing.assert_allclose(outputs[name], x.mean(axis, dtype=np.float64), rtol=3e-7)


def test_a_variance_does_not_cancel(cpu):
    x = 10_000 + randn(1, 2, 20_000)
    cases = Cases()
    factors = [cases.constant(np.full(2, value, np.float32)) for value in (1, 0)]
    name = cases.output(cases.op("InstanceNormalization", cases.given(x), *factors))
    for outputs in cases.run(cpu).values():
        np.testing.assert_allclose(outputs[name].std(axis=2, dtype=np.float64), 1, rtol=2e-5)


def test_a_long_formula_fits_its_scratch(cpu):
    cases = Cases()
    x = cases.input(40, 50)
    terms = [cases.op("Mul", x, cases.constant(float(i))) for i in range(2, 60)]
    forward, backward = cases.op("Max", *terms), cases.op("Min", *reversed(terms))
    cases.output(cases.op("Sub", forward, backward))
    cases.check(cpu)


def test_one_engine_serves_empty_and_large_shapes(cpu):
    model = parse(
        "(float[n,m] x) => (y, z) { y = Softmax(x)  z = ReduceSum(x, axes) }", axes=np.array([1])
    )
    engine = cpu.build(model, "--profile", "x=0x0:8x8:9000x9000")
    for shape in [(0, 5), (3, 0), (1, 1), (3, 9000), (5000, 2)]:
        x = np.abs(randn(*shape))
        outputs = cpu.run(engine, {"x": x})
        powers = np.exp(x.astype(np.float64))
        assert_close(outputs["y"], (powers / powers.sum(1, keepdims=True)).astype(np.float32))
        assert_close(outputs["z"], x.sum(1, keepdims=True))


def test_an_unknown_variant_is_refused(cpu):
    x = randn(3)
    engine = cpu.build(single("Relu", {"x": x}))
    cpu.environment["THIMBLE_CPU"] = "mmx"
    cpu.refuse_run(engine, {"x": x}, saying=['THIMBLE_CPU is "mmx"', " ".join(variants())])


def test_planes_that_turn_out_tiny_or_large(cpu):
    model = parse(
        """(float[1,20,h,w] x) => (y) {
            pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
            y = SpaceToDepth<blocksize=2>(pooled)
        }"""
    )
    engine = cpu.build(model)
    for height, width in [(4, 4), (16, 16), (32, 32), (32, 36), (4, 260)]:
        cpu.check(model, {"x": randn(1, 20, height, width)}, engine=engine)


@pytest.mark.parametrize("rows", ["7", "n"])
def test_repeats_along_a_row_and_rows_of_few_coordinates(cpu, rows):
    model = parse(
        f"""(float[{rows},40] x, float[{rows},5,1] s, int64[{rows},9] i) => (y, z, p, f) {{
            y = Tile(x, repeats)
            z = Tile(x, many)
            scaled = Mul(s, corner)
            p = Add(scaled, s)
            f = Cast<to=1>(i)
        }}""",
        repeats=np.array([2, 3]),
        many=np.array([1, 50]),
        corner=randn(3),
    )
    engine = cpu.build(model)
    for limit in (2**31, 2**31 + 2**10):
        i = np.resize(np.array([-limit, limit - 1, 0, 2**24 + 1]), (7, 9))
        cpu.check(model, {"x": randn(7, 40), "s": randn(7, 5, 1), "i": i}, engine=engine)
