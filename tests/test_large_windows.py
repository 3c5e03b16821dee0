"""Pooling that is split by axis, and the CPU's kernel for it."""

import numpy as np
import pytest
from cpu_support import Cases
from harness import parse, randn, single

WINDOWS = [
    ((2, 5, 14, 14), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 3, 20, 23), {"kernel_shape": [13, 13], "pads": [6, 6, 6, 6]}),
    ((1, 2, 31, 70), {"kernel_shape": [9, 5], "strides": [2, 3], "pads": [4, 0, 1, 3]}),
    ((1, 2, 30, 30), {"kernel_shape": [4, 11], "dilations": [3, 2], "pads": [2, 5, 0, 0]}),
    ((1, 2, 26, 27), {"kernel_shape": [10, 10], "strides": [3, 3], "ceil_mode": 1}),
    ((1, 1, 9, 4000), {"kernel_shape": [3, 31], "pads": [1, 15, 1, 15]}),
    ((2, 21, 9, 14), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 700, 6, 19), {"kernel_shape": [5, 3], "dilations": [1, 2], "pads": [2, 2, 2, 0]}),
    ((1, 8, 11, 11), {"kernel_shape": [4, 4], "strides": [3, 3], "ceil_mode": 1}),
    ((2, 3, 5000), {"kernel_shape": [101], "strides": [7], "pads": [50, 20]}),
    ((1, 2, 12, 12, 12), {"kernel_shape": [9, 9, 9], "pads": [4] * 6}),
]


def test_windows_over_planes_and_over_channels(cpu):
    cases = Cases(opset=19)
    for shape, window in WINDOWS:
        for x in (cases.input(*shape), cases.image(*shape)):
            cases.output(cases.op("MaxPool", x, **window))
            cases.output(cases.op("AveragePool", x, **window))
            cases.output(cases.op("AveragePool", x, count_include_pad=1, **window))
    cases.check(cpu)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
def test_dynamic_planes(device, operator):
    window = {"kernel_shape": [9, 11], "strides": [2, 1], "pads": [4, 5, 4, 5]}
    model = single(operator, {"x": ["n", 2, "h", "w"]}, **window)
    engine = device.build(model)
    for shape in [(1, 2, 1, 1), (2, 2, 17, 40)]:
        device.check(model, {"x": randn(*shape)}, engine=engine)


@pytest.mark.parametrize("view", ["Flatten", "Transpose<perm=[3,0,2,1]>"])
@pytest.mark.parametrize("shape", ["n,4,12,13", "n,4,h,w"])
def test_pooling_keeps_its_kernel_before_a_view(cpu, view, shape):
    model = parse(
        f"""(float[{shape}] x) => (y) {{
            pooled = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
            y = {view}(pooled)
        }}"""
    )
    assert "pooling" in cpu.kernels(model)
    cpu.check(model, {"x": randn(2, 4, 12, 13)})


def test_peaks_of_a_heat_map(cpu):
    model = parse(
        """(float[1, 1, 40, 50] x) => (y) {
            greatest = MaxPool<kernel_shape = [9, 9], pads = [4, 4, 4, 4]>(x)
            y = Equal(x, greatest)
        }"""
    )
    cpu.check(model)
    assert cpu.kernels(model).count("pooling") == 2


def test_nan_and_infinity_reach_only_their_windows(device):
    x = randn(1, 1, 30, 30)
    x[0, 0, 3, 4], x[0, 0, 25, 26] = np.nan, np.inf
    windows = np.lib.stride_tricks.sliding_window_view(x, (9, 9), (2, 3))
    for operator, fold in [("MaxPool", np.max), ("AveragePool", np.mean)]:
        model = single(operator, {"x": x}, kernel_shape=[9, 9])
        device.check(model, {"x": x}, expected={"y": fold(windows, (4, 5))})
