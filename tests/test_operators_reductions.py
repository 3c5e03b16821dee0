"""Reductions, normalisations, matrix products, losses and transforms."""

import itertools

import numpy as np
import onnx
import pytest
from harness import randn, single
from operator_cases import Cases, specification

INF = float("inf")
NAN = float("nan")
REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]


@pytest.mark.parametrize("opset", [11, 18])
def test_reductions(device, opset):
    cases = Cases(opset=opset)
    x = cases.input("n", 3, "w")
    operands = dict.fromkeys(REDUCTIONS, x) | {"LogSum": cases.step("Exp", x)}
    for (name, operand), axes, keepdims in itertools.product(
        operands.items(), (None, [-1], [1], [0, 2]), (0, 1)
    ):
        if opset == 18:
            cases.add(f"Reduce{name}", operand, axes, keepdims=keepdims)
        else:
            cases.add(f"Reduce{name}", operand, axes=axes, keepdims=keepdims)
    cases.check(device, n=[1, 2], w=[4, 1])


def test_reductions_at_their_edges(device):
    cases = Cases(opset=20)
    values = randn(2, 3)
    x = cases.given(values)
    cases.add("ReduceSum", x, noop_with_empty_axes=1, expect=values)
    cases.add("ReduceL1", x, np.zeros(0, np.int64), noop_with_empty_axes=1, expect=np.abs(values))
    cases.add("ReduceSum", cases.given(2.5), expect=2.5)
    extremes = cases.given([[1000.0, 1000.0], [-INF, -INF], [INF, 0.0]])
    cases.add("ReduceLogSumExp", extremes, [1], keepdims=0, expect=[1000.693147, -INF, INF])
    cases.add("ReduceMax", cases.input(0, dtype=np.int32), expect=np.int32([-(2**31)]))
    cases.add("ReduceMin", cases.input(0, dtype=bool), expect=[True])
    cases.add("ReduceMax", cases.input(0), expect=[-INF])
    cases.add("ReduceProd", cases.input(0), expect=[1.0])
    cases.add("ReduceSum", cases.given([2**53, 1, 2]), expect=[2**53 + 3])
    cases.add("ReduceMean", cases.given(np.int32([-7, -2])), expect=np.int32([-4]))
    cases.add("ArgMax", cases.given([1.0, NAN, 3.0, NAN]), expect=[1])
    cases.check(device)


def test_positions_and_running_totals(device):
    cases = Cases()
    with_ties = cases.input("n", 9, dtype=np.int32, low=0, high=3)
    for x, axis, flag in itertools.product((cases.input("n", 9), with_ties), (0, -1), (0, 1)):
        cases.add("ArgMax", x, axis=axis, keepdims=flag, select_last_index=flag)
        cases.add("ArgMin", x, axis=axis, keepdims=1 - flag, select_last_index=flag)
        cases.add("TopK", x, [3], outputs=2, axis=axis, largest=flag)
        for exclusive in (0, 1):
            cases.add("CumSum", x, axis, reverse=flag, exclusive=exclusive)
    cases.check(device, n=[3, 20])


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_has_the_meaning_of_its_opset(device, opset):
    cases = Cases(opset=opset)
    x = cases.step("Add", cases.input(2, "n", 5), 200.0)
    for operator, axis in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), (None, 0, 1, -1)):
        cases.add(operator, x, axis=axis)
    cases.check(device, n=[1, 7])


def test_normalizations(device):
    cases = Cases(opset=21)
    x = cases.input("n", 6, "h", 5)
    scale, bias = randn(6), randn(6)
    cases.add("InstanceNormalization", x, scale, bias)
    cases.add("InstanceNormalization", x, cases.input(6), cases.input(6), epsilon=0.3)
    cases.add("BatchNormalization", x, scale, bias, randn(6), np.abs(randn(6)), epsilon=0.1)
    cases.add("GroupNormalization", x, scale, bias, num_groups=2, epsilon=0.01)
    cases.add("LayerNormalization", x, randn(5), randn(5))
    cases.add("LayerNormalization", x, cases.input("h", 5), outputs=3, axis=-2, epsilon=0.2)
    cases.add("LayerNormalization", x, randn(6, 1, 5), randn(5), axis=1)
    cases.add("MeanVarianceNormalization", x)
    cases.add("MeanVarianceNormalization", x, axes=[1, 3])
    cases.add("LpNormalization", x)
    cases.add("LpNormalization", x, axis=1, p=1)
    cases.add("LRN", x, size=3, alpha=0.5, beta=0.6, bias=2.0)
    cases.check(device, n=[1, 3], h=[4, 2])


@pytest.mark.parametrize(
    "shape", [(2, 3, 7), (1, 3, 4, 5), (2, 3, 2, 3, 4), (1, 3, 2, 2, 2, 2, 2, 2)]
)
def test_instance_normalization_of_any_rank(cpu, shape):
    model = single("InstanceNormalization", {"x": None}, {"scale": randn(3), "bias": randn(3)})
    cpu.check(model, {"x": randn(*shape)})


def test_variance_survives_a_large_mean(device):
    values = (1000 + randn(2, 64)).astype(np.float32)
    wide = values.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    cases = Cases()
    cases.add("LayerNormalization", cases.given(values), [1.0], expect=np.float32(expected))
    # Floats near 1000 are 6e-5 apart, and the mean is one of them.
    cases.check(device, tolerance=5e-4)


def test_normalizations_of_other_opsets(cpu):
    old = Cases(opset=7)
    parameters = [randn(3, 4), randn(3, 4), randn(3, 4), np.abs(randn(3, 4))]
    old.add("BatchNormalization", old.input(2, 3, 4), *parameters, spatial=0)
    old.check(cpu)

    values = randn(2, 4, 3)
    groups = values.reshape(2, 2, 6)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = (unit * np.float32([[2], [3]]) + np.float32([[4], [5]])).reshape(values.shape)
    by_group = Cases(opset=18)
    x = by_group.given(values)
    by_group.add("GroupNormalization", x, [2.0, 3.0], [4.0, 5.0], num_groups=2, expect=expected)
    by_group.check(cpu)

    new = Cases(opset=23)
    new.add("RMSNormalization", new.input(2, "n", 5), randn(5), epsilon=0.1)
    new.add("RMSNormalization", new.input("n", 3, 5), randn(3, 5), axis=1)
    new.check(cpu, n=[1, 4])


def test_matmul(device):
    cases = Cases()
    shapes = [
        (("n", 5), (5, 3)),
        ((2, "n", 5), (5, 3)),
        (("n", 5), (2, 5, 3)),
        (("p", 1, 4, "n"), ("q", 3, "n", 2)),
        (("n",), (2, "n", 3)),
        ((2, 3, "n"), ("n",)),
        (("n",), ("n",)),
    ]
    for left, right in shapes:
        cases.add("MatMul", cases.input(*left), cases.input(*right))
    cases.add("MatMul", cases.input(2, "n", 9), randn(9, 11))
    cases.add("MatMul", randn(11, 9), cases.input(2, 9, "n"))
    for dtype in (np.int32, np.int64, np.float64):
        cases.add("MatMul", cases.input(3, "n", dtype=dtype), cases.input("n", 2, dtype=dtype))
    cases.check(device, n=[1, 6], p=[2, 1], q=[1, 2])


def test_gemm(device):
    cases = Cases()
    for flip_a, flip_b in itertools.product((0, 1), repeat=2):
        a = cases.input(5, "m") if flip_a else cases.input("m", 5)
        b = randn(3, 5) if flip_b else randn(5, 3)
        for c in (None, randn(), randn(3), cases.input("m", 1), cases.input("m", 3)):
            cases.add("Gemm", a, b, c, transA=flip_a, transB=flip_b, alpha=0.5, beta=-2.0)
    cases.add("Gemm", cases.input("m", 5), cases.input(5, 3), [NAN], beta=0.0)
    cases.check(device, m=[1, 4])


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs a newer onnx package")
def test_gemm_of_any_rank(device):
    any_rank = Cases(opset=29, oracle=specification)
    any_rank.add("Gemm", any_rank.input(5), randn(5, 3), randn(3), transA=1)
    any_rank.add("Gemm", any_rank.input(2, 5, 4), randn(3, 5), randn(4, 1), transA=1, transB=1)
    any_rank.check(device)


def test_einsum_and_det(device):
    cases = Cases(oracle=specification)
    equations = {
        "bhqd,bhkd->bhqk": [(2, 3, "n", 4), (2, 3, 5, 4)],
        "abcd, dce -> eab": [("n", 2, 3, 4), (4, 3, 5)],
        "...ij,...jk": [(2, 1, 3, 4), ("n", 4, 2)],
        "ij,jk,kl->li": [(2, "n"), ("n", 3), (3, 4)],
        "i,j->ji": [("n",), (3,)],
        "ij,k->k": [(2, 3), ("n",)],
        "bii->bi": [("n", 3, 3)],
        "ii": [(4, 4)],
        "bA": [(2, "n")],
    }
    for equation, shapes in equations.items():
        cases.add("Einsum", *(cases.input(*shape) for shape in shapes), equation=equation)
    for size in (1, 2, 5):
        cases.add("Det", cases.input("n", size, size))
    cases.add("Det", cases.given([[0.0, 1.0], [0.0, 2.0]]), expect=0.0)
    cases.check(device, n=[1, 3])


def test_losses(device):
    cases = Cases()
    scores, labels = cases.input("n", 4, 3), cases.input("n", 3, dtype=np.int64, low=0, high=4)
    for reduction, weights, ignore_index in itertools.product(
        ("none", "sum", "mean"), (None, np.abs(randn(4))), (None, 2)
    ):
        options = {"reduction": reduction, "ignore_index": ignore_index}
        cases.add("NegativeLogLikelihoodLoss", scores, labels, weights, **options)
        cases.add("SoftmaxCrossEntropyLoss", scores, labels, weights, outputs=2, **options)
    cases.check(device, n=[2, 5])


def test_signals(device):
    cases = Cases(opset=20, oracle=specification)
    real, both = cases.input(2, "n", 3, 1), cases.input(2, "n", 3, 2)
    for length in (None, 4, 9):
        cases.add("DFT", real, length, 1, onesided=1)
        cases.add("DFT", both, length, 1)
        cases.add("DFT", both, length, inverse=1)
        cases.add("DFT", both, length, 1, inverse=1, onesided=1)
    for operator, periodic in itertools.product(("Hann", "Hamming", "Blackman"), (0, 1)):
        cases.add(f"{operator}Window", 9, periodic=periodic)
    cases.add("STFT", cases.input(2, 20, 1), 3, cases.step("HannWindow", 8))
    cases.add("MelWeightMatrix", 6, 64, 8000, 100.0, 3900.0)
    cases.check(device, n=[4, 7])


def test_quantization(device):
    cases = Cases(opset=21)
    x = cases.input(2, 3, 8)
    bytes_in = cases.input(2, 3, 8, dtype=np.uint8, low=0, high=256)
    scales, zeros = np.float32([0.01, 0.02, 0.5]), np.uint8([0, 128, 250])
    blocks = np.abs(randn(2, 3, 3)) + np.float32(0.01)
    cases.add("QuantizeLinear", cases.given([-1.5, -0.5, 0.5, 1.5, 2.5, 999.0]), 1.0, np.int8(1))
    cases.add("QuantizeLinear", x, scales, zeros)
    cases.add("QuantizeLinear", x, blocks, axis=2, block_size=3, output_dtype=3)
    cases.add("DequantizeLinear", bytes_in, scales, zeros)
    cases.add("DequantizeLinear", bytes_in, blocks, axis=2, block_size=3)
    cases.add("DynamicQuantizeLinear", x, outputs=3)
    matrix = cases.input(8, 3, dtype=np.uint8, low=0, high=256)
    kernel = cases.input(3, 3, 2, dtype=np.uint8, low=0, high=256)
    zero = np.uint8(120)
    cases.add("MatMulInteger", bytes_in, matrix, zero, zeros)
    cases.add("ConvInteger", bytes_in, kernel, zero, zero, pads=[1, 1])
    cases.add("QLinearMatMul", bytes_in, 0.013, zero, matrix, scales, zeros, 1.7, zero)
    bias = np.int32([500, -900, 0])
    cases.add(
        "QLinearConv", bytes_in, 0.013, zero, kernel, scales, np.uint8([7] * 3), 1.7, zero, bias
    )
    cases.check(device)


def test_half_precision_operators_keep_their_statistics_wide(device):
    """The squares and sums of these values are far beyond float16."""
    values = (300 * randn(2, 3, 200) + 400).astype(np.float16)
    wide = values.astype(np.float64)
    unit = (wide - wide.mean(2, keepdims=True)) / wide.std(2, keepdims=True)
    power = np.sqrt(np.mean(wide**2, 2, keepdims=True))
    ones, zeros = np.ones(3, np.float16), np.zeros(3, np.float16)
    cases = Cases(opset=23)
    x = cases.given(values)
    cases.add("LayerNormalization", x, ones[:1], epsilon=1e-12, expect=np.float16(unit))
    cases.add("InstanceNormalization", x, ones, zeros, expect=np.float16(unit))
    cases.add("RMSNormalization", x, ones[:1], expect=np.float16(wide / power))
    cases.add("ReduceL2", x, [2], expect=np.float16(power * np.sqrt(200)))
    cases.add("GlobalAveragePool", x, expect=np.float16(wide.mean(2, keepdims=True)))
    cases.check(device)
