"""Products of integers, of doubles and of tiny matrices, and the order of an Einsum's."""

import numpy as np
import pytest
from cpu_support import Cases, variants
from harness import parse, randint, randn, single


def operand(dtype, *shape):
    if np.dtype(dtype).kind == "f":
        return randn(*shape, dtype=dtype)
    return randint(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_wide_types_around_the_tiles(device, dtype):
    model = single("MatMul", {"a": (dtype, [2, "m", "k"]), "b": (dtype, [2, "k", "n"])})
    engine = device.build(model)
    for m, k, n in [(1, 1, 1), (7, 300, 3), (37, 131, 70), (200, 9, 33)]:
        a, b = operand(dtype, 2, m, k), operand(dtype, 2, k, n)
        device.check(model, {"a": a, "b": b}, engine=engine, expected={"y": a @ b}, tolerance=1e-12)


@pytest.mark.parametrize("variant", variants())
def test_wide_types_with_each_instruction_set(cpu, variant):
    cpu.environment["THIMBLE_CPU"] = variant
    for dtype in (np.float64, np.uint32, np.int64):
        a, b = operand(dtype, 3, 13, 140), operand(dtype, 140, 75)
        model = single("MatMul", {"a": a}, {"b": b})
        cpu.check(model, {"a": a}, expected={"y": a @ b}, tolerance=1e-12)


def test_doubles_through_a_transpose_and_an_epilogue(device):
    a, b, c = (operand(np.float64, *shape) for shape in [(40, 33), (20, 40), (20,)])
    model = single("Gemm", {"a": a}, {"b": b, "c": c}, transA=1, transB=1, alpha=0.5)
    device.check(model, {"a": a}, expected={"y": 0.5 * a.T @ b.T + c}, tolerance=1e-12)


def test_narrow_operands_of_a_wide_sum_do_not_wrap(device):
    model = parse(
        """(int32[16, 16] a) => (y) {
            wide = Cast<to = 7>(a)
            y = MatMul(wide, wide)
        }"""
    )
    a = operand(np.int32, 16, 16)
    device.check(model, {"a": a}, expected={"y": a.astype(np.int64) @ a.astype(np.int64)})


def test_batches_of_tiny_matrices_and_of_columns(device):
    cases = Cases()
    for m, k, n in [(3, 3, 1), (4, 4, 4), (16, 9, 11), (5, 70, 1)]:
        cases.output(cases.op("MatMul", cases.input(60, m, k), cases.input(60, k, n)))
    cases.output(cases.op("MatMul", cases.input(9, 1, 4, 4), cases.input(1, 7, 4, 4)))
    device.check(cases.model(), cases.inputs)


def extreme_bytes(*shape):
    """So large that their sums are far beyond the integers that a float holds."""
    return randint(250, 256, *shape, dtype=np.uint8)


@pytest.mark.parametrize("weights", ["int8", "uint8", "computed"])
def test_long_sums_of_bytes_are_exact(device, weights):
    a, b = extreme_bytes(9, 1100), extreme_bytes(1100, 17)
    b = (b - 128).astype(np.int8) if weights == "int8" else b
    zeros = {"a_zero": np.uint8(3), "b_zero": np.array(weights != "int8", b.dtype)}
    inputs = {"a": a, "b": b} if weights == "computed" else {"a": a}
    model = single("MatMulInteger", inputs, zeros if "b" in inputs else {"b": b, **zeros})
    y = (a.astype(np.int32) - 3) @ (b.astype(np.int32) - zeros["b_zero"])
    for precision in ("fp32", "fp16"):
        device.check(model, inputs, f"--precision={precision}", expected={"y": y})


def test_long_convolutions_of_bytes_are_exact(device):
    x, zero = extreme_bytes(1, 70, 6, 6), np.array(2, np.uint8)
    constants = {"w": extreme_bytes(16, 70, 3, 3), "zero": zero}
    device.check(single("ConvInteger", {"x": x}, constants, pads=[1] * 4), {"x": x})


def test_quantised_attention_of_any_length(device):
    model = parse(
        """(uint8[2, m, k] a, uint8[2, k, 32] b) => (y) {
            y = QLinearMatMul(a, step, zero, b, step, zero, coarse, zero)
        }""",
        step=np.float32(0.0625),
        coarse=np.float32(4),
        zero=np.uint8(120),
    )
    a, b = (randint(0, 256, *shape, dtype=np.uint8) for shape in [(2, 19, 45), (2, 45, 32)])
    device.check(model, {"a": a, "b": b})


def test_an_einsum_starts_with_its_smallest_product(cpu):
    inputs = {"a": [1000, 8], "b": [8, 1000], "c": [1000]}
    model = single("Einsum", inputs, equation="ij,jk,k->i")
    cpu.check(model)
    assert cpu.inspect(cpu.build(model), "--threads=1")["memory"]["activations"] < 1_000_000


@pytest.mark.parametrize("pads", [[1, 1, 1, 1], [0, 2, 1, 0]])
def test_a_transposed_convolution_to_a_picture(device, pads):
    x = randn(2, 16, 7, 9)
    x[0, 3, 2, 4] = np.inf
    constants = {"w": randn(16, 3, 3, 3), "b": randn(3)}
    geometry = {"strides": [2, 2], "pads": pads, "output_padding": [1, 1]}
    model = single("ConvTranspose", {"x": [2, 16, "h", "w"]}, constants, **geometry)
    assert not np.isnan(device.check(model, {"x": x})["y"]).any()
    assert len(device.kernels(model)) == 2


@pytest.mark.parametrize(("dtype", "side"), [(np.float32, 9), (np.float64, "n")])
def test_determinants(device, dtype, side):
    model = single("Det", {"x": (dtype, [4, side, side])})
    engine = device.build(model)
    for n in [1, 5, 70] if side == "n" else [side]:
        x = randn(4, n, n, dtype=dtype)
        x[1, :, n // 2] = 0
        device.check(model, {"x": x}, engine=engine, expected={"y": np.linalg.det(x)})


@pytest.mark.parametrize("shape", [[24], [24, 1], [2, 3, 24, 4], [24, 9]])
def test_tall_weights_on_the_left(device, shape):
    text = f"(float{shape} x) => (y) {{ h = MatMul(w, x) y = Relu(h) }}"
    device.check(parse(text, w=randn(70, 24)))


def test_a_table_on_the_left_of_its_logits_is_stored_once(device):
    table = randn(3000, 16)
    model = parse(
        """(int64[1,n] ids) => (y) {
            x = Gather(table, ids) t = Transpose<perm=[0,2,1]>(x)
            h = MatMul(table, t) y = Transpose<perm=[0,2,1]>(h) }""",
        table=table,
    )
    engine = device.build(model, "--profile=ids=1x1:1x1:1x9")
    for count in (1, 9):
        device.check(model, {"ids": randint(0, 3000, 1, count)}, engine=engine)
    assert device.inspect(engine)["memory"]["weights"] < 1.1 * table.nbytes
