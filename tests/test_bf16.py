"""`--precision bf16`: 16 bits for models whose values pass FP16's range."""

import ml_dtypes
import numpy as np
import pytest
from cpu_support import Cases
from cuda_support import count, kernels_of, pose_as
from harness import REAL_GPU, parse, randn, reference, relative_error

ERROR = 2**-6  # a few roundings to 8 bits
LARGE = 1e6


def large(cases, *shape):
    return cases.given(randn(*shape, scale=LARGE))


def layer(cases, x, depth, columns):
    return cases.op("MatMul", x, cases.constant(randn(depth, columns, scale=depth**-0.5)))


def check(device, cases, *options, error=ERROR):
    engine = device.build(cases.model(), "--precision", "bf16", *options)
    assert device.inspect(engine)["precision"] == "bf16"
    actual = device.run(engine, cases.inputs)
    for name, expected in reference(cases.model(), cases.inputs).items():
        assert relative_error(actual[name], expected) < error, name
    return kernels_of(device, engine)


def test_layers_whose_values_overflow_fp16(device):
    cases = Cases(opset=23)
    picture = cases.conv(large(cases, 1, 3, 20, 20), 3, 16, 3, 3)
    cases.output(cases.conv(cases.op("Relu", picture), 16, 16, 3, 3))
    cases.output(layer(cases, layer(cases, large(cases, 1, 256), 256, 256), 256, 256))
    values = layer(cases, large(cases, 1, 1, 40, 64), 64, 64)
    keys = cases.input(1, 1, 40, 64)
    for queries in (1, 20):
        cases.output(cases.op("Attention", cases.input(1, 2, queries, 64), keys, values))
    weights = [cases.constant(randn(1, 64, 64, scale=0.1)) for _ in "wr"]
    cases.output(cases.op("RNN", cases.input(3, 1, 64), *weights, hidden_size=64))
    kernels = check(device, cases)
    if device.name == "cuda":
        assert count(kernels, "fp32") == 0
        assert count(kernels, "attention in tiles") == count(kernels, "for few queries") == 1


@pytest.mark.parametrize(
    ("architecture", "weights", "error"),
    [(90, None, ERROR), (87, "int8", 0.02), (87, "int4", 0.15)],
)
def test_each_kind_of_gemm(cuda, architecture, weights, error):
    pose_as(cuda, architecture)
    cases = Cases()
    cases.output(layer(cases, large(cases, 130, 128), 128, 128))
    kernels = check(cuda, cases, *(["--weights", weights] if weights else []), error=error)
    assert count(kernels, f"{weights} weights" if weights else "mma tiles") == 1


def test_integers_beyond_256_stay_exact(cuda):
    model = parse(
        "(int16[64] x) => (y, z) { f = Cast<to=1>(x)  y = Softsign(f)  z = CumSum(f, axis) }",
        axis=0,
    )
    cuda.check(model, {"x": np.arange(250, 314, dtype=np.int16)}, "--precision", "bf16")


def test_a_model_in_bfloat16_has_it_where_the_gpu_does(cuda):
    weights = randn(64, 64).astype(ml_dtypes.bfloat16)
    model = parse("(bfloat16[32,64] x) => (y) { y = MatMul(x, w) }", w=weights)
    for options, precision in [([], "bf16"), (["--device", "cpu"], "fp32")]:
        assert cuda.inspect(cuda.build(model, *options))["precision"] == precision


@pytest.mark.skipif(REAL_GPU, reason="its NVRTC may lack the architecture")
def test_an_older_gpu_is_refused(cuda):
    model = parse("(float[8] x) => (y) { y = Relu(x) }")
    options = ["--precision", "bf16", "--arch", "sm_75,sm_87"]
    cuda.refuse_build(model, *options, saying=["sm_75 has no BF16", "--precision fp16"])
