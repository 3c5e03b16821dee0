"""The kernel for a few rows, and the GEMM that reads the same weights for more."""

import numpy as np
import pytest
from blocks_support import BlockCases
from cuda_support import HALF_TOLERANCE, count, families_compiled, kernels_of, pose_as
from harness import assert_close, make_model, randn


def check(cuda, cases, *options, rows=(), tolerance=None):
    """With `rows`, the first axis of every input is dynamic. Returns the kernels."""
    ports = {n: (x.dtype, ["rows", *x.shape[1:]]) if rows else x for n, x in cases.inputs.items()}
    model = make_model(cases.nodes, ports, cases.outputs, cases.constants, cases.opset)
    engine = cuda.build(model, "--precision", cases.precision, *options)
    tolerance = tolerance or (2 * HALF_TOLERANCE if cases.precision == "fp16" else None)
    for size in rows or [None]:
        if size:
            cases.inputs = {
                n: randn(size, *x.shape[1:], dtype=x.dtype) for n, x in cases.inputs.items()
            }
        actual = cuda.run(engine, cases.inputs)
        for name, value in cases.expected().items():
            assert_close(actual[name], value, tolerance, f"{name} with {size} rows")
    return kernels_of(cuda, engine)


def test_every_kind_of_weight(cuda):
    pose_as(cuda, 90)
    cases = BlockCases("fp32")
    cases.output(cases.linear(cases.input(3, 1100), 1100, 61))
    cases.output(cases.n_bits(cases.input(1, 100), 100, 21, block=16, zeros="packed", bias=True))
    cases.output(cases.n_bits(cases.input(2, 2, 320), 320, 70, bits=8, block=64, zeros="float"))
    cases.output(cases.n_bits(cases.input(1, 9000), 9000, 5, block=128))
    assert count(check(cuda, cases), "gemv") == 4


def test_codes_meet_integers_only_where_the_input_may_be_rounded(cuda):
    cases = BlockCases("fp32")
    rounds = {"accuracy_level": 4}
    for depth, block, zeros, size in [
        (2080, 32, None, 1),
        (2100, 16, "packed", 1e-20),
        (8200, 128, "float", 1e20),
    ]:
        x = cases.input(2, depth)
        cases.inputs[x][0, :64], cases.inputs[x][0, 99] = 0, 100
        cases.inputs[x] *= size
        cases.output(cases.n_bits(x, depth, 37, block=block, zeros=zeros, **rounds))
    cases.output(cases.n_bits(cases.rms_norm(cases.input(3, 2304), 2304), 2304, 50, **rounds))
    cases.output(cases.n_bits(cases.input(1, 2080), 2080, 37))
    assert count(check(cuda, cases, tolerance=5e-4), "dp2a") == 4


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rounding_the_input_hides_no_overflow(cuda, value):
    cases = BlockCases("fp32")
    x = cases.input(2, 2080)
    cases.inputs[x][1, 7] = value
    cases.output(cases.n_bits(x, 2080, 9, accuracy_level=4))
    [y] = cuda.run(cases.build(cuda), cases.inputs).values()
    assert np.isfinite(y[0]).all()
    assert not np.isfinite(y[1]).any()


def test_teams_of_short_columns_share_warps(cuda):
    cases = BlockCases("fp16")
    for depth in (32, 160, 576, 1152):
        cases.output(cases.n_bits(cases.input(2, depth), depth, 3001))
    cases.output(cases.feed_forward(cases.input(1, 328), 328, 400, cases.linear))
    assert count(check(cuda, cases), "gemv") == 6


def test_a_layer_norm_joins_8_bit_weights(cuda):
    cases = BlockCases("fp16")
    parameters = cases.constant(randn(264)), cases.constant(randn(264))
    x = cases.op("LayerNormalization", cases.input(2, 264), *parameters)
    cases.output(cases.op("Relu", cases.linear(x, 264, 300)))
    [kernel] = check(cuda, cases, "--weights", "int8", tolerance=0.1)
    assert "norm + gemv" in kernel
    assert "int8 weights" in kernel


@pytest.mark.parametrize("weights", ["halves", "codes"])
def test_a_gated_layer_is_two_launches_and_takes_any_rows(cuda, weights):
    cases = BlockCases("fp16")
    layer = cases.linear if weights == "halves" else cases.n_bits
    cases.output(cases.feed_forward(cases.input(1, 256), 256, 288, layer))
    kernels = check(cuda, cases, "--profile", "x0=1x256:1x256:40x256", rows=(1, 4, 5, 40))
    assert count(kernels, "gemv") == 2
    assert count(kernels, "norm + gated gemv") == 1
    stored = cuda.inspect(sorted(cuda.folder.glob("*.engine"))[0])["memory"]["weights"]
    assert stored < 3 * 256 * 288 * (2.1 if weights == "halves" else 0.62)


def test_the_most_that_a_thread_holds_needs_no_stack(thimble):
    thimble.environment.pop("THIMBLE_NVRTC", None)
    cases = BlockCases("fp16")
    for depth in (4096, 8192):
        parameters = cases.constant(randn(depth)), cases.constant(randn(depth))
        x = cases.op("LayerNormalization", cases.input(3, depth), *parameters)
        gate, up = (cases.n_bits(x, depth, 256, zeros="float") for _ in range(2))
        cases.output(cases.op("Mul", cases.op("Sigmoid", gate), up))
    x = cases.rms_norm(cases.input(3, 8192), 8192)
    cases.output(cases.n_bits(x, 8192, 256, bits=8, zeros="float"))
    cases.output(cases.n_bits(cases.input(3, 49152), 49152, 8, bits=8, zeros="float"))
    assert "gemv" in families_compiled(thimble, cases, "--arch", "sm_87")[0]


@pytest.mark.parametrize(
    ("architecture", "precision"), [(53, "fp16"), (87, "fp16"), (90, "fp16"), (87, "fp32")]
)
def test_codes_are_unpacked_on_their_way_to_a_gemm(cuda, architecture, precision):
    pose_as(cuda, architecture)
    cases = BlockCases(precision)
    x = cases.input(20, 104)
    cases.output(cases.n_bits(x, 104, 21, block=16, zeros="packed", bias=True))
    cases.output(cases.n_bits(x, 104, 40, bits=8, block=64, zeros="float"))
    cases.output(cases.n_bits(cases.input(70, 1320), 1320, 130))
    tolerance = 0.03 if architecture == 53 else None  # it sums in halves
    assert count(check(cuda, cases, tolerance=tolerance), "weights in blocks") == 3
