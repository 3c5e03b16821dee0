"""Operators that move elements: shapes, slices, padding, gathers and scatters."""

import itertools

import numpy as np
import pytest
from harness import randint, randn, single
from operator_cases import Cases, specification

LARGEST = 2**63 - 1


def dimension(cases, x, axis):
    """As a vector of one element."""
    return cases.step("Gather", cases.step("Shape", x), [axis])


def test_reshape_flatten_and_squeeze(device):
    cases = Cases()
    x = cases.input("n", 6, "w")
    for shape in ([-1], [0, 2, 3, -1], [0, -1], [3, -1, 2], [0, 0, 0, 1]):
        cases.add("Reshape", x, shape)
    swapped = cases.step("Concat", dimension(cases, x, 2), [-1], dimension(cases, x, 0), axis=0)
    cases.add("Reshape", x, swapped)
    cases.add("Reshape", x, swapped, allowzero=1)
    for axis in range(-3, 4):
        cases.add("Flatten", x, axis=axis)
    cases.add("Squeeze", cases.add("Unsqueeze", x, [-1, 0, 2]), [2, -1])
    cases.add("Squeeze", cases.input(1, 3, 1, 2))
    cases.add("Reshape", cases.input(1, 1), np.zeros(0, np.int64))
    for permutation in itertools.permutations(range(3)):
        cases.add("Transpose", x, perm=permutation)
    cases.add("Transpose", x)
    cases.check(device, n=[1, 2, 5], w=[4, 1, 7])


def test_axes_as_attributes_in_old_opsets(cpu):
    cases = Cases(opset=9)
    x = cases.input(4, 1, "n")
    cases.add("Squeeze", x, axes=[1])
    cases.add("Unsqueeze", x, axes=[0, 4])
    cases.add("Slice", x, starts=[1, -3], ends=[3, 1000], axes=[0, 2])
    cases.add("Slice", x, starts=[2], ends=[-1])
    cases.add("Split", x, outputs=2, split=[1, 3])
    cases.add("Split", x, outputs=2)
    cases.add("Pad", x, pads=[1, 0, 2, 0, 1, 1], value=2.5)
    cases.add("Pad", x, pads=[1, 0, 1, 2, 0, 1], mode="reflect")
    cases.check(cpu, n=[2, 6])


def test_shapes_stay_symbolic(device):
    cases = Cases()
    x = cases.input("n", 3, "w")
    shape = cases.add("Shape", x)
    for bounds in ({"start": 1}, {"end": -1}, {"start": -9, "end": 9}, {"start": 2, "end": 1}):
        cases.add("Shape", x, **bounds)
    cases.add("Size", x)
    backwards = cases.step("Slice", shape, [-1], [-LARGEST], [0], [-1])
    cases.add("Reshape", x, backwards)
    cases.add("ConstantOfShape", backwards)
    cases.add("ConstantOfShape", shape, value=np.int32([7]))
    # This is how PyTorch writes expand(-1, ...).
    wanted = cases.step("Concat", dimension(cases, x, 0), [-1, -1], axis=0)
    wanted = cases.step("Where", cases.step("Equal", wanted, -1), [1, 1, 1], wanted)
    cases.add("Expand", randn(1, 2, 5), wanted)
    cases.add("Expand", x, [2, 1, 1, 1])
    cases.add("Expand", cases.input(3, 1), shape)
    cases.add("Tile", x, [2, 1, 3])
    width = cases.step("Gather", shape, 2)
    cases.add("Range", 1, width, 2)
    cases.add("Range", width, -2, -3)
    cases.add("Range", 0.0, cases.step("Cast", width, to=1), 0.5)
    cases.add("EyeLike", cases.step("Flatten", x, axis=2), k=1, dtype=7)
    cases.check(device, n=[1, 4], w=[6, 1])


def test_constants(cpu):
    cases = Cases()
    cases.add("Constant", value=randn(9, 10))
    cases.add("Constant", value_int=-(2**40))
    cases.add("Constant", value_ints=list(range(-40, 40)))
    cases.add("Constant", value_float=1.5)
    cases.add("Constant", value_floats=[0.25, -3.0])
    for axis in (0, 1, -1):
        cases.add(
            "OneHot", cases.input(2, 3, dtype=np.int64, low=-6, high=6), 5, [2.0, 3.0], axis=axis
        )
    cases.check(cpu)


def test_slice_with_every_kind_of_bound(device):
    bounds = [-LARGEST - 1, -7, -2, 0, 1, 4, LARGEST]
    cases = Cases(oracle=specification)
    x = cases.input(2, "n")
    for start, end, step in itertools.product(bounds[2:], bounds, [1, 3, -1, -2]):
        cases.add("Slice", x, [start], [end], [-1], [step])
    cases.add("Slice", x, np.int32([1, 1]), np.int32([2, 2**31 - 1]))
    cases.add("Slice", x, [0], [LARGEST], [1], [LARGEST])
    cases.add("Slice", randn(9, 2), [0], dimension(cases, x, 1))
    cases.check(device, n=[2, 3, 12])


def test_split_and_concat(device):
    cases = Cases(opset=18)
    x = cases.input("n", 7)
    cases.add("Split", x, [2, 0, 5], outputs=3, axis=-1)
    cases.add("Split", x, outputs=3, axis=1, num_outputs=3)
    cases.add("Split", x, outputs=2, num_outputs=2)
    cases.add("Concat", x, cases.input("m", 7), randn(2, 7), x, axis=0)
    cases.add("Concat", x, cases.input("n", 1), cases.input("n", 0), axis=-1)
    cases.check(device, n=[2, 5], m=[3, 1])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(device, mode):
    cases = Cases(opset=19)
    x = cases.input(3, "h", "w")
    for pads in ([0, 1, 2, 0, 2, 1], [1, 0, 0, 1, 0, 3], [0, -1, 2, 0, 1, -1], [0] * 6):
        cases.add("Pad", x, pads, mode=mode)
    cases.add("Pad", x, [1, 2], 1.5, [-1], mode=mode)
    cases.add("Pad", x, [1, 2, 0, 1], cases.given(-4.0), [2, 0], mode=mode)
    cases.add("Pad", cases.input(5, dtype=np.int32), [2, 2], np.int32(7), mode=mode)
    short = randn(3)
    cases.add("Pad", cases.given(short), [7, 8], mode=mode, expect=np.pad(short, (7, 8), mode))
    cases.check(device, h=[4, 7], w=[5, 4])


def test_blocks_triangles_and_crops(device):
    cases = Cases(opset=28, oracle=specification)
    x = cases.input(2, 8, "h", 6)
    for mode in ("DCR", "CRD"):
        cases.add("DepthToSpace", x, blocksize=2, mode=mode)
        cases.add("SpaceToDepth", x, blocksize=2, mode=mode)
    for upper, diagonal in itertools.product((0, 1), (None, -1, cases.given(2))):
        cases.add("Trilu", x, diagonal, upper=upper)
    cases.add("CenterCropPad", x, [5, 3], axes=[2, -1])
    cases.check(device, h=[2, 8])


def test_empty_tensors(device):
    cases = Cases()
    empty = cases.input(2, 0, 3)
    cases.add("Reshape", empty, [0, 5], allowzero=1)
    cases.add("Transpose", empty)
    cases.add("Relu", empty)
    cases.add("Concat", empty, cases.input(2, 4, 3), axis=1)
    cases.add("Pad", empty, [0, 1, 0, 0, 1, 0], 3.0)
    cases.add("Gather", cases.input(4, 3), np.zeros(0, np.int64))
    cases.add("ReduceSum", empty, [1])
    cases.add("MatMul", cases.input(2, 0), cases.input(0, 3))
    cases.add("Softmax", empty, axis=1)
    cases.check(device)


def test_gathers(device):
    cases = Cases()
    x = cases.input("n", 4, 5)
    indices = cases.input(2, "m", dtype=np.int64, low=-3, high=3)
    for axis in (0, 1, -1):
        cases.add("Gather", x, indices, axis=axis)
        cases.add("Gather", x, -1, axis=axis)
        cases.add("Gather", x, np.int32([2, 0, -2]), axis=axis)
        picks = cases.input(3, 2, 5, dtype=np.int32, low=-3, high=3)
        cases.add("GatherElements", x, picks, axis=axis)
    cases.add("Gather", randn(90, 3), indices)
    for length in (1, 2, 3):
        cases.add("GatherND", x, cases.input("m", 2, length, dtype=np.int64, low=-3, high=3))
    cases.add("GatherND", x, cases.input("n", 2, 1, dtype=np.int64, low=-4, high=4), batch_dims=1)
    cases.add("Compress", x, [False, True, True], axis=1)
    lengths = cases.input("n", dtype=np.int64, low=1, high=5)
    cases.add("ReverseSequence", x, lengths, batch_axis=0, time_axis=1)
    cases.check(device, n=[3, 6], m=[1, 4])


@pytest.mark.parametrize("operator", ["Gather", "GatherElements", "GatherND", "ScatterElements"])
def test_an_index_out_of_range_touches_no_other_memory(device, operator):
    indices = np.array([2, 3, -4, LARGEST, -LARGEST - 1, 2**32])
    inputs = {"x": randn(3), "i": indices[:, None] if operator == "GatherND" else indices}
    inputs |= {"v": randn(6)} if operator == "ScatterElements" else {}
    device.refuse_run(single(operator, inputs), inputs, saying="out of range")


def test_a_constant_index_is_checked_against_the_shape(cpu):
    model = single("Gather", {"x": ["n"]}, {"index": -3})
    engine = cpu.build(model)
    cpu.check(model, {"x": randn(3)}, engine=engine)
    cpu.refuse_run(engine, {"x": randn(2)}, saying="index")


def test_scatters(device):
    cases = Cases(opset=18)
    x = cases.input("n", 4, 3)
    for reduction in ("none", "add", "mul", "max", "min"):
        for axis in (0, -2):
            indices = cases.input(2, 3, 2, dtype=np.int64, low=-3, high=3)
            cases.add(
                "ScatterElements", x, indices, cases.input(2, 3, 2), axis=axis, reduction=reduction
            )
        rows = cases.input(2, 3, 2, dtype=np.int64, low=0, high=3)
        cases.add("ScatterND", x, rows, cases.input(2, 3, 3), reduction=reduction)
    cases.add("ScatterND", x, [[-1, 0, 2], [1, 1, 1]], cases.input(2))
    cases.check(device, n=[3, 5])


def test_windows_put_back(device):
    cases = Cases(opset=24, oracle=specification)
    columns = cases.input(2, 12, 12)
    cases.add("Col2Im", columns, [4, 6], [2, 3])
    cases.add(
        "Col2Im", columns, [5, 7], [2, 3], strides=[2, 1], pads=[1, 0, 1, 1], dilations=[1, 2]
    )
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    cases.add(
        "MaxUnpool", *cases.step("MaxPool", cases.input(1, 1, 4, 6), outputs=2, **window), **window
    )
    cache, update = cases.input(2, 3, 5, 4), cases.input(2, 3, 2, 4)
    cases.add("TensorScatter", cache, update)
    cases.add("TensorScatter", cache, update, cases.given(randint(0, 4, 2)))
    cases.add("TensorScatter", cache, update, cases.given([4, 6]), mode="circular")
    cases.check(device)
