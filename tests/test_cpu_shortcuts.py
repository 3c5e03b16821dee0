"""The CPU's quicker ways to multiply: paired terms in FP32, and 16-bit arithmetic."""

import ml_dtypes
import numpy as np
from cpu_support import Cases, variants
from harness import assert_close, randn, reference, relative_error

SAME = {"pads": [1, 1, 1, 1]}
PAIRING = {"avx2zen", "avx512zen"}
ROUNDING = {"amx", "avx512zen", "neonbf16"}
HALVING = {"neonbf16", "neonfp16"}


def matmul(cases, x, weights):
    return cases.output(cases.op("MatMul", cases.given(x), cases.constant(weights)))


def unpaired(variant):
    """The variant whose other kernels it shares."""
    return {"avx2zen": "avx2", "avx512zen": "avx512vnni"}[variant]


def test_paired_terms_around_tiles_and_chunks(cpu):
    cases = Cases()
    for rows, depth, columns in [(24, 128, 256), (67, 196, 261), (29, 420, 280), (130, 132, 273)]:
        matmul(cases, randn(rows, depth), randn(depth, columns))
    x = cases.image(2, 136, 5, 11)
    y = cases.op("Add", cases.conv(x, 136, 272, 1, 1), cases.image(2, 272, 5, 11))
    cases.output_image(cases.op("Relu", y))
    cases.output(cases.op("Tanh", cases.conv(x, 136, 258, 1, 1, strides=[2, 1])))
    cases.output_image(
        cases.conv(cases.image(1, 272, 9, 11), 272, 512, 1, 1, group=2, strides=[2, 2])
    )
    cases.check(cpu)


def test_paired_terms_keep_each_rows_own_accuracy(cpu):
    x = np.abs(randn(45, 400)) * np.logspace(-25, 25, 45, dtype=np.float32)[:, None]
    x[:, 7] *= 100
    x[20] = 0
    x[22, :208] = 0
    weights = randn(400, 264, scale=0.02) * np.linspace(0.3, 3, 264, dtype=np.float32)
    cases = Cases()
    y = matmul(cases, x, weights)
    exact = x.astype(np.float64) @ weights
    results = cases.run(cpu)
    for variant, outputs in results.items():
        assert not outputs[y][20].any()
        for row in np.flatnonzero(x.any(axis=1)):
            assert relative_error(outputs[y][row], exact[row]) < 1e-6, (variant, row)
        if variant in PAIRING:
            assert outputs[y].tobytes() != results[unpaired(variant)][y].tobytes()


def test_infinities_spoil_only_the_sums_that_have_them(cpu):
    x, weights = randn(30, 200), randn(200, 256)
    x[3, 4], x[8, 199], x[9, 1] = np.inf, -np.inf, np.nan
    cases = Cases()
    matmul(cases, x, weights)
    weights = weights.copy()
    weights[101, 77] = np.inf
    matmul(cases, randn(30, 200), weights)
    cases.check(cpu)


def test_weights_that_are_not_alike_are_never_paired(cpu):
    cases = Cases()
    x = randn(32, 128)
    matmul(cases, x, np.round(randn(128, 256, scale=20)))
    matmul(cases, x, randn(128, 256) * (randn(128, 256) > 0))
    matmul(cases, x, randn(128, 256) * np.exp(randn(128, 256, scale=4)))
    for place, factor in [(np.s_[:, 5], 1e-3), (np.s_[9], 1e-3), (np.s_[101, 77], 1e9)]:
        weights = randn(128, 256)
        weights[place] *= factor
        matmul(cases, x, weights)
    results = cases.run(cpu)
    for variant in PAIRING & set(variants()):
        for name, value in results[variant].items():
            assert value.tobytes() == results[unpaired(variant)][name].tobytes(), name


def as_bfloat16(values):
    return values.astype(ml_dtypes.bfloat16).astype(np.float32)


def test_bf16_sums_rounded_operands_in_fp32(cpu):
    cases = Cases()
    for rows, depth, columns in [(24, 32, 16), (67, 197, 133), (270, 1200, 40), (33, 49, 17)]:
        matmul(cases, randn(rows, depth), randn(depth, columns))
    x = cases.image(2, 71, 6, 11)
    y = cases.op(
        "Add", cases.conv(x, 71, 48, 3, 3, strides=[1, 2], **SAME), cases.image(2, 48, 6, 6)
    )
    cases.output_image(cases.op("Relu", y))
    cases.output(cases.conv(cases.input(1, 3, 20, 22), 3, 24, 7, 7, strides=[2, 2], pads=[3] * 4))
    cases.output(cases.op("Tanh", cases.conv(cases.image(1, 40, 9, 14), 40, 36, 5, 5, group=2)))
    far = {"dilations": [9, 9], "pads": [9] * 4, "strides": [1, 2]}
    cases.output_image(cases.conv(cases.image(1, 130, 7, 8), 130, 16, 3, 3, **far))
    for name, value in cases.constants.items():
        cases.constants[name] = as_bfloat16(value).astype(np.float16).astype(np.float32)

    plain = reference(cases.model(), cases.inputs)
    residual = list(cases.inputs)[5]
    rounded_inputs = {k: v if k == residual else as_bfloat16(v) for k, v in cases.inputs.items()}
    rounded = reference(cases.model(), rounded_inputs)
    for variant, outputs in cases.run(cpu, "--precision", "bf16").items():
        if variant == "neonfp16":
            continue  # its sums are those of an FP16 engine
        for name, value in (rounded if variant in ROUNDING else plain).items():
            assert_close(outputs[name], value, name=f"{name} with {variant}")


def test_fp16_sums_keep_the_range_of_fp32(cpu):
    cases = Cases()
    for rows, depth, columns, size in [(24, 128, 32, 1), (67, 212, 133, 1e-3), (30, 600, 21, 3e3)]:
        x = randn(rows, depth) * np.logspace(-25, 25, rows, dtype=np.float32)[:, None]
        x[1], x[2] = 0, np.abs(x[2]).max()
        weights = randn(depth, columns, scale=size)
        weights[:, 3] = np.abs(weights).max()
        matmul(cases, x, weights.astype(np.float16).astype(np.float32))
    joined = cases.op("Concat", cases.image(1, 40, 9, 12), cases.image(1, 60, 9, 12), axis=1)
    weights = randn(50, 100, 1, 1).astype(np.float16).astype(np.float32)
    cases.output(cases.op("Conv", joined, cases.constant(weights), strides=[2, 2]))
    expected = reference(cases.model(), cases.inputs)
    for variant, outputs in cases.run(cpu, "--precision", "fp16").items():
        least, most = (1e-4, 2e-3) if variant in HALVING else (0, 2e-6)
        for name, value in expected.items():
            rows = zip(outputs[name], value, strict=True)
            errors = [relative_error(row, wanted) for row, wanted in rows if wanted.any()]
            assert least <= np.median(errors) <= max(errors) < most, (variant, name)


def test_bf16_leaves_a_named_layer_in_fp32(cpu):
    cases = Cases()
    y = matmul(cases, randn(40, 64), randn(64, 32))
    cases.check(cpu, "--precision", "bf16", "--keep-fp32", y)
