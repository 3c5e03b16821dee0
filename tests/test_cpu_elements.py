"""The CPU's maps on every type of element: moves, casts, logic, division and reductions."""

import itertools

import numpy as np
import pytest
from cpu_support import Cases
from harness import randint, randn
from onnx.helper import np_dtype_to_tensor_dtype

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, np.int32, np.uint32, np.int64]
TYPES = [np.bool_, *INTEGERS, np.float16, np.float32, np.float64]


def values(dtype, *shape):
    if dtype == np.bool_:
        return randn(*shape) > 0
    if np.issubdtype(dtype, np.floating):
        return randn(*shape).astype(dtype)
    return randint(-(2**62), 2**62, *shape).astype(dtype)


def check_exactly(cpu, cases, expected):
    cases.outputs = list(expected)
    for variant, outputs in cases.run(cpu).items():
        for name, value in expected.items():
            assert outputs[name].dtype == value.dtype, name
            np.testing.assert_array_equal(outputs[name], value, err_msg=f"{name} with {variant}")


@pytest.mark.parametrize("dtype", TYPES)
def test_views_alone_and_before_arithmetic(cpu, dtype):
    cases, expected = Cases(), {}

    def expect(make, value):
        expected[make()] = value
        mask, other = randn(*value.shape) > 0, values(dtype, *value.shape)
        choice = cases.op("Where", cases.given(mask), make(), cases.given(other))
        expected[choice] = np.where(mask, value, other)

    def view(operator, x, value, *others, **attributes):
        given = cases.given(x)
        expect(lambda: cases.op(operator, given, *others, **attributes), value)

    for shape in [(3, 1500), (1500, 3), (4, 70), (70, 4), (2, 9), (67, 130), (17, 5, 19)]:
        x = values(dtype, *shape)
        view("Transpose", x, x.T)
    x = values(dtype, 21, 150)
    bounds = [cases.constant(value) for value in ([-1, 3], [-100, 140], [0, 1], [-2, 3])]
    view("Slice", x, x[::-2, 3:140:3], *bounds)
    one = cases.constant(np.array(1, dtype))
    padded = np.pad(x, [(1, 2), (5, 3)], constant_values=1)
    view("Pad", x, padded, cases.constant([1, 5, 2, 3]), one)
    view("Pad", x, np.pad(x, [(1, 2), (0, 0)]), cases.constant([1, 0, 2, 0]))
    for part in (x[:1], x[:, :1], x[:1, :1]):
        view("Expand", part.copy(), np.broadcast_to(part, x.shape), cases.constant(list(x.shape)))
    for axis in (0, 1):
        for indices in (randint(-21, 21, 37), np.arange(63) // 3):
            view("Gather", x, x.take(indices, axis), cases.given(indices), axis=axis)
        indices = randint(-21, 21, *x.shape)
        chosen = np.take_along_axis(x, indices, axis)
        view("GatherElements", x, chosen, cases.given(indices), axis=axis)
    check_exactly(cpu, cases, expected)


def test_casts_between_all_types(cpu):
    cases, expected = Cases(), {}
    for source in TYPES:
        x = values(source, 3, 67)
        given = cases.given(np.abs(x) * 20 if np.issubdtype(source, np.floating) else x)
        for target in TYPES:
            to = np_dtype_to_tensor_dtype(np.dtype(target))
            with np.errstate(over="ignore"):
                value = cases.inputs[given].astype(target)
            expected[cases.op("Cast", given, to=to)] = value
            expected[cases.op("Cast", cases.op("Transpose", given), to=to)] = value.T
    check_exactly(cpu, cases, expected)


def test_an_index_is_written_straight_to_the_output(cpu):
    cases = Cases()
    length = cases.op("Size", cases.input(5000))
    counting = cases.op("Range", cases.constant(0), length, cases.constant(1))
    check_exactly(cpu, cases, {counting: np.arange(5000)})


def test_narrow_integers_wrap(cpu):
    cases, expected = Cases(), {}
    for dtype in INTEGERS:
        a, b = values(dtype, 3, 70), values(dtype, 3, 1)
        first, second = cases.given(a), cases.given(b)
        expected[cases.op("Sub", first, second)] = a - b
        expected[cases.op("Mul", first, second)] = a * b
        expected[cases.op("Max", cases.op("Add", first, second), first)] = np.maximum(a + b, a)
    check_exactly(cpu, cases, expected)


def test_division_is_exact_on_both_sides_of_what_doubles_hold(cpu):
    cases, expected = Cases(), {}
    for bits, divisor in itertools.product((12, 49, 52, 62), (3, 80, -7, 2**31 + 1)):
        multiples = randint(-(2**bits), 2**bits, 50) // divisor * divisor
        a = np.concatenate([multiples - 1, multiples, multiples + 1])
        divisors = np.where(np.arange(a.size) % 9 == 0, 0, divisor)
        given = cases.given(a)
        for b, name in [(divisor, cases.constant(divisor)), (divisors, cases.given(divisors))]:
            with np.errstate(divide="ignore"):
                expected[cases.op("Mod", given, name)] = a % b
                expected[cases.op("Div", given, name)] = (a - np.fmod(a, b)) // b
    check_exactly(cpu, cases, expected)


def test_logic_on_bytes(cpu):
    a, b, c = randn(70, 131) > 0, randn(131) > 0, randn(70, 1) > 0
    cases = Cases()
    x, y, z = (cases.given(value) for value in (a, b, c))
    expected = {
        cases.op("Not", x): ~a,
        cases.op("Xor", cases.op("And", x, y), cases.op("Not", z)): (a & b) ^ ~c,
        cases.op("Or", y, z): b | c,
        cases.op("Equal", x, z): a == c,
        cases.op("Not", cases.op("Transpose", x)): ~a.T,
    }
    p, q = randn(70, 131).round(), randn(70, 1).round()
    p[::3, ::5] = np.nan
    first, second = cases.given(p), cases.given(q)
    expected[cases.op("IsNaN", first)] = np.isnan(p)
    expected[cases.op("Or", cases.op("Less", first, second), y)] = (p < q) | b
    expected[cases.op("GreaterOrEqual", first, second)] = p >= q
    expected[cases.op("Where", z, first, second)] = np.where(c, p, q)
    expected[cases.op("Mul", cases.op("Cast", y, to=1), second)] = b * q
    check_exactly(cpu, cases, expected)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_reductions_in_every_direction(cpu, dtype):
    cases, expected = Cases(opset=11), {}
    exact = {"ReduceSum": np.sum, "ReduceMin": np.min, "ReduceMax": np.max}
    for shape in [(3, 5, 2), (14, 15, 47), (2, 2, 4200)]:
        x = randint(-9999, 9999, *shape).astype(dtype)
        signs = np.where(x < 0, -1, 1).astype(dtype)
        given, factors = cases.given(x), cases.given(signs)
        for axes in [(0,), (1,), (2,), (0, 2), (0, 1, 2)]:
            for name, function in exact.items():
                value = function(x, axes, keepdims=True).astype(dtype)
                expected[cases.op(name, given, axes=axes)] = value
            product = signs.prod(axes, keepdims=True).astype(dtype)
            expected[cases.op("ReduceProd", factors, axes=axes)] = product
    check_exactly(cpu, cases, expected)
