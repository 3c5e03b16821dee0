"""Element-wise operators at the ends of the floats' range, against NumPy in float64."""

import math

import numpy as np
import pytest
from cpu_support import Cases
from harness import single

LARGEST = float(np.finfo(np.float32).max)
SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)
MAGNITUDES = [0, 1e-45, 1e-40, SMALLEST_NORMAL, 1e-20, 1e-7, 0.5, 1, 1.5, 2.5, 17, 88, 89, 104]
MAGNITUDES += [2**23 + 1, 2**31, 1e13, 2e19, 3e38, LARGEST, math.inf]
VALUES = np.float32([*MAGNITUDES, *(-float(size) for size in MAGNITUDES), math.nan])

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hard_sigmoid(x, alpha):
    return np.clip(alpha * x + 0.5, 0, 1)


def elu(x, alpha=1):
    return np.where(x < 0, alpha * np.expm1(x), x)


SAME_NAME = "Abs Ceil Cos Cosh Exp Floor Log Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh"
UNARY = [(name, {}, getattr(np, name.lower())) for name in SAME_NAME.split()]
UNARY += [(f"A{name}", {}, getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan")]
UNARY += [(f"A{name}", {}, getattr(np, f"arc{name}")) for name in ("sinh", "cosh", "tanh")]
UNARY += [
    ("Neg", {}, np.negative),
    ("Erf", {}, erf),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
    ("ThresholdedRelu", {}, lambda x: np.where(x > 1, x, 0)),
    ("Shrink", {"bias": 0.5}, lambda x: np.where(np.abs(x) > 0.5, x - np.sign(x) / 2, 0)),
    ("Elu", {}, elu),
    ("Celu", {"alpha": 0.5}, lambda x: np.where(x < 0, np.expm1(2 * x) / 2, x)),
    ("Selu", {"alpha": 2.0, "gamma": 0.5}, lambda x: elu(x, 2) / 2),
    ("Sigmoid", {}, sigmoid),
    ("HardSigmoid", {}, lambda x: hard_sigmoid(x, 0.2)),
    ("HardSwish", {}, lambda x: x * hard_sigmoid(x, 1 / 6)),
    ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Gelu", {}, lambda x: x / 2 * (1 + erf(x / 2**0.5))),
    (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
]
BINARY = [
    ("Add", {}, np.add),
    ("Sub", {}, np.subtract),
    ("Mul", {}, np.multiply),
    ("Div", {}, np.divide),
    ("Pow", {}, np.power),
    ("Min", {}, np.minimum),
    ("Max", {}, np.maximum),
    ("Mod", {"fmod": 1}, np.fmod),
    ("PRelu", {}, lambda x, slope: np.where(x < 0, x * slope, x)),
]


def check(device, cases, expected):
    if device.name == "cpu":
        results = cases.run(device)
    else:
        results = {"cuda": device.run(cases.model(), cases.inputs)}
    for variant, actual in results.items():
        for name, value in expected.items():
            with np.errstate(over="ignore"):
                rounded = value.astype(np.float32)
            # These two may give 0 for a subnormal number.
            least = SMALLEST_NORMAL if name.startswith(("Sigmoid", "Mish")) else 3e-45
            label = f"{name} with {variant}"
            np.testing.assert_allclose(actual[name], rounded, 1e-5, least, err_msg=label)


def test_functions_of_one_float(device):
    cases = Cases(opset=20)
    x = cases.given(VALUES)
    with np.errstate(all="ignore"):
        expected = {
            cases.output(cases.op(name, x, **attributes)): function(VALUES.astype(np.float64))
            for name, attributes, function in UNARY
        }
    check(device, cases, expected)


def test_functions_of_two_floats(device):
    cases = Cases(opset=20)
    a, b = np.meshgrid(VALUES, VALUES)
    x, y = cases.given(a), cases.given(b)
    with np.errstate(all="ignore"):
        expected = {
            cases.output(cases.op(name, x, y, **attributes)): function(a.astype(np.float64), b)
            for name, attributes, function in BINARY
        }
    check(device, cases, expected)


@pytest.mark.parametrize("opset", [10, 11])
def test_only_the_early_clip_has_default_bounds(device, opset):
    model = single("Clip", {"x": VALUES}, opset=opset)
    expected = np.clip(VALUES, -LARGEST, LARGEST) if opset < 11 else VALUES
    np.testing.assert_array_equal(device.run(model, {"x": VALUES})["y"], expected)


@pytest.mark.parametrize("zero", [np.uint8(100), np.int8(5)])
def test_quantising_saturates_and_stores_nan_as_0(device, zero):
    x = np.tile(VALUES, 16)
    limits = np.iinfo(zero.dtype)
    expected = np.clip(np.nan_to_num(np.round(x) + float(zero)), limits.min, limits.max)
    model = single("QuantizeLinear", {"x": x}, {"scale": 1.0, "zero": zero})
    device.check(model, {"x": x}, expected={"y": expected.astype(zero.dtype)})
