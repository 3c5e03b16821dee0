"""The kernels of scatters, Fourier transforms and recurrent layers, through the real compiler."""

import numpy as np
import pytest
from cuda_support import GpuCases, families_compiled
from harness import randint, randn


@pytest.mark.parametrize("architecture", [53, 90])
def test_nvrtc_compiles_them_with_no_stack(thimble, architecture):
    thimble.environment.pop("THIMBLE_NVRTC", None)
    cases = GpuCases(opset=18)
    for reduction in ("none", "add", "mul", "max"):
        operands = cases.input(90, 9), cases.given(randint(0, 90, 40, 1)), cases.input(40, 9)
        cases.output(cases.op("ScatterND", *operands, reduction=reduction))
    for dtype in (np.float32, np.float64):
        cases.output(cases.op("DFT", cases.given(randn(2, 4400, 2, dtype=dtype))))
    for operator, gates, units, batch in [("LSTM", 4, 256, 1), ("GRU", 3, 64, 900)]:
        weights = [cases.constant(randn(1, gates * units, size)) for size in (8, units)]
        cases.output(cases.op(operator, cases.input(5, batch, 8), *weights, hidden_size=units))
    families, _ = families_compiled(thimble, cases, f"--arch=sm_{architecture}")
    assert families >= {"scatter", "fourier", "recurrence"}
