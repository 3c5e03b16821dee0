"""What ONNX Runtime's tools save gives its answers, with the same kernels as the plain model."""

import collections

import numpy as np
import pytest
from harness import reference, relative_error
from ort_tools import FUSED_HALVES, OPTIMIZED, PLAIN, QUANTIZED, sentences
from test_real_models import check, each

OUTPUT = "last_hidden_state"


@each(OPTIMIZED)
def test_fp32(device, case):
    check(device, case, "fp32")


@each([*OPTIMIZED, FUSED_HALVES])
def test_fp16(cuda, case):
    check(cuda, case, "fp16")


def test_halves_on_the_cpu(cpu):
    engine = cpu.build(FUSED_HALVES.path())
    for inputs in FUSED_HALVES.samples():
        expected = reference(FUSED_HALVES.path(), inputs)[OUTPUT]
        assert relative_error(cpu.run(engine, inputs)[OUTPUT], expected) < 5e-3


@each([*OPTIMIZED, FUSED_HALVES])
def test_the_layers_have_the_plain_models_kernels(cuda, case):
    def layers(path):
        kernels = cuda.kernels(path, "--precision", "fp16")
        first = next(i for i, kernel in enumerate(kernels) if kernel.startswith("matmul"))
        return collections.Counter(kernel.split(" (")[0] for kernel in kernels[first:])

    assert layers(case.path()) == layers(PLAIN.path())


@each(QUANTIZED)
def test_quantized(device, case):
    """One byte that rounds the other way changes the rest, by about the quantiser's own error.

    ONNX Runtime moves as far when a weight changes in its last bit. So only sentences that are
    short enough for no byte to be in doubt can be compared closely.
    """
    engine = device.build(case.path())
    if device.name == "cpu":
        assert sum("int8" in step["kernel"] for step in device.inspect(engine)["steps"]) >= 24

    def results(inputs):
        return device.run(engine, inputs)[OUTPUT], reference(case.path(), inputs)[OUTPUT]

    for inputs in case.samples():
        exact = reference(PLAIN.path(), inputs)[OUTPUT]
        ours, theirs = (relative_error(result, exact) for result in results(inputs))
        assert ours == pytest.approx(theirs, rel=0.3)
    short = sentences([(1, 3)])[0]
    words = (np.int64([[101, word, 102]]) for word in range(2000, 2020))
    assert any(relative_error(*results(short | {"input_ids": ids})) < 1e-4 for ids in words)
