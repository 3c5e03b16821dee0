"""Convolution, pooling, resizing and sampling."""

import itertools

import numpy as np
import pytest
from harness import randn
from operator_cases import Cases, specification

AUTO_PADS = ("VALID", "SAME_UPPER", "SAME_LOWER")
TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def test_conv(device):
    cases = Cases()
    x = cases.input("n", 4, "h", "w")
    for group, strides, dilations in itertools.product(
        (1, 2, 4), ([1, 1], [2, 3]), ([1, 1], [2, 1])
    ):
        weights = randn(8, 4 // group, 3, 2)
        geometry = {"group": group, "strides": strides, "dilations": dilations}
        cases.add("Conv", x, weights, randn(8), pads=[1, 0, 2, 3], **geometry)
    for auto_pad, strides in itertools.product(AUTO_PADS, ([1, 1], [2, 3])):
        cases.add(
            "Conv", x, randn(3, 4, 4, 2), auto_pad=auto_pad, strides=strides, kernel_shape=[4, 2]
        )
    cases.add("Conv", x, cases.input(5, 4, 1, 1), cases.input(5))
    cases.add("Conv", cases.input("n", 2, "w"), randn(3, 2, 3), strides=[2], pads=[2, 1])
    cases.add("Conv", cases.input(1, 2, 4, "h", 3), randn(3, 2, 2, 3, 2), strides=[1, 2, 1])
    cases.add("Conv", cases.input(1, "channels", 3, 3), randn(2, 3, 1, 1))
    cases.check(device, n=[1, 2], h=[5, 8], w=[9, 4], channels=[3, 3])


def test_conv_transpose(device):
    cases = Cases()
    x = cases.input("n", 4, "h", "w")
    for group, strides, dilations, pads in itertools.product(
        (1, 2), ([1, 1], [2, 2], [3, 4]), ([1, 1], [2, 3]), ([0] * 4, [2, 1, 0, 1])
    ):
        geometry = {"group": group, "strides": strides, "dilations": dilations, "pads": pads}
        cases.add("ConvTranspose", x, randn(4, 3, 3, 2), randn(3 * group), **geometry)
    weights = randn(4, 2, 3, 4)
    cases.add("ConvTranspose", x, weights, strides=[2, 3], output_padding=[1, 2], pads=[1, 1, 1, 1])
    cases.add("ConvTranspose", x, randn(4, 2, 1, 1), pads=[1, 0, 0, 1])
    for auto_pad in AUTO_PADS:
        cases.add("ConvTranspose", x, weights, strides=[2, 3], auto_pad=auto_pad)
    fixed = cases.input(1, 4, 3, 3)
    for output_shape in ([7, 10], [6, 9], [8, 11]):
        cases.add("ConvTranspose", fixed, weights, strides=[2, 3], output_shape=output_shape)
    cases.add("ConvTranspose", x, cases.input(4, 1, 2, 2), cases.input(4), strides=[2, 2], group=4)
    cases.add("ConvTranspose", cases.input("n", 2, "w"), randn(2, 3, 5), strides=[2], pads=[3, 1])
    cases.add(
        "ConvTranspose", cases.input(1, 2, 2, "h", 3), randn(2, 3, 2, 3, 2), strides=[2, 1, 2]
    )
    cases.check(device, n=[1, 2], h=[3, 4], w=[5, 3])


def test_pooling(device):
    cases = Cases(opset=19)
    x = cases.input("n", 3, "h", "w")
    for strides, dilations, pads, ceil_mode in itertools.product(
        ([1, 1], [2, 3]), ([1, 1], [2, 1]), ([0] * 4, [1, 0, 2, 1]), (0, 1)
    ):
        window = {"kernel_shape": [3, 2], "strides": strides, "dilations": dilations}
        window |= {"pads": pads, "ceil_mode": ceil_mode}
        cases.add("MaxPool", x, **window)
        cases.add("LpPool", x, p=3, **window)
        for count_include_pad in (0, 1):
            cases.add("AveragePool", x, count_include_pad=count_include_pad, **window)
    for auto_pad in AUTO_PADS:
        window = {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": auto_pad}
        cases.add("MaxPool", x, **window)
        cases.add("AveragePool", x, **window)
        cases.add("AveragePool", x, count_include_pad=1, **window)
    for operator in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        cases.add(operator, x)
    for other in (cases.input(2, 2, "w"), cases.input(1, 2, 3, "h", 4)):
        cases.add("GlobalAveragePool", other)
    cases.add("AveragePool", cases.input(2, 2, "w"), kernel_shape=[3], pads=[1, 1])
    cases.add("MaxPool", cases.input(1, 2, 3, "h", 4), kernel_shape=[2, 2, 2], strides=[1, 2, 2])
    cases.check(device, n=[1, 2, 1], h=[5, 8, 6], w=[9, 4, 5])


def test_max_pool_positions(device):
    cases = Cases()
    window = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 0, 1]}
    with_ties = cases.input(2, 3, "h", 6, dtype=np.int8, low=-3, high=0)
    for x, storage_order in itertools.product((cases.input(2, 3, "h", 6), with_ties), (0, 1)):
        cases.add("MaxPool", x, outputs=2, storage_order=storage_order, **window)
    cases.check(device, h=[3, 6])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(device, mode):
    cases = Cases(opset=19, oracle=specification)
    x = cases.input(1, 2, "h", "w")
    variants = {
        "nearest": [{"nearest_mode": rounding} for rounding in ROUNDINGS],
        "linear": [{}, {"antialias": 1}],
        "cubic": [{}, {"antialias": 1}, {"cubic_coeff_a": -0.5, "exclude_outside": 1}],
    }[mode]
    for variant, transform in itertools.product(variants, (*TRANSFORMS, "align_corners")):
        options = {"mode": mode, "coordinate_transformation_mode": transform, **variant}
        cases.add("Resize", x, None, [1.0, 1.0, 2.0, 4.0], **options)
        cases.add("Resize", x, None, None, [1, 2, 2, 16], **options)
        if transform != "align_corners":
            cases.add("Resize", x, None, [0.5, 1.25], axes=[3, 2], **options)
    for policy in ("not_larger", "not_smaller"):
        cases.add(
            "Resize", x, None, None, [6, 6], axes=[2, 3], keep_aspect_ratio_policy=policy, mode=mode
        )
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    for region in ([0.11, 0.23, 0.87, 1.31], cases.given([-0.21, 0.0, 0.53, 0.93])):
        cases.add("Resize", x, region, None, [4, 5], axes=[2, 3], mode=mode, **crop)
    cases.check(device, h=[4, 8], w=[8, 4])


def test_resize_at_odd_sizes(device):
    cases = Cases(opset=13)
    x = cases.input(1, 2, "h", "w")
    doubled = cases.step("Mul", cases.step("Shape", x), [1, 1, 2, 3])
    like_other = cases.step("Shape", cases.input(1, 2, "p", "q"))
    for mode, sizes in itertools.product(("linear", "cubic"), (doubled, like_other)):
        for transform in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
            cases.add(
                "Resize", x, None, None, sizes, mode=mode, coordinate_transformation_mode=transform
            )
    legacy = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    cases.add("Resize", x, None, None, doubled, **legacy)
    cases.add("Resize", x, None, [1.0, 1.0, 3.0, 2.0])
    cases.add("Resize", x, None, [1.0, 1.0, 0.7, 0.6], **legacy)
    cases.add(
        "Resize", cases.input(1, 1, 3, "h", "w"), None, [1.0, 1.0, 2.0, 1.5, 2.0], mode="linear"
    )
    cases.add(
        "Resize", cases.input(1, 1, "h", 3, dtype=np.uint8, low=0), None, [1.0, 1.0, 2.0, 2.0]
    )
    cases.check(device, h=[3, 10], w=[7, 5], p=[7, 1], q=[4, 9])


@pytest.mark.parametrize("opset", [7, 9, 10])
def test_upsample_and_the_first_resize(cpu, opset):
    cases = Cases(opset=opset)
    x = cases.input(1, 2, "h", 4)
    scales = [1.0, 1.0, 2.0, 1.5]
    for mode in ("nearest", "linear"):
        if opset == 7:
            cases.add("Upsample", x, scales=scales, mode=mode)
            continue
        operator = "Upsample" if opset == 9 else "Resize"
        cases.add(operator, x, scales, mode=mode)
        shape = cases.step("Cast", cases.step("Shape", x), to=1)
        cases.add(operator, x, cases.step("Div", [1.0, 2.0, 8.0, 8.0], shape), mode=mode)
        if opset == 10:
            cases.add("Resize", x, [1.0, 1.0, 1.5, 0.6], mode=mode)
    cases.check(cpu, h=[2, 4])


def test_aligned_corners_are_those_of_the_rounded_size(cpu):
    cases = Cases()
    for mode, scale in itertools.product(["linear", "cubic"], [0.5, 0.6, 1.7]):
        options = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        cases.add("Resize", cases.input(2, "n"), None, [1.0, scale], **options)
    cases.check(cpu, n=[3, 7, 8])


def test_grid_sample(device):
    cases = Cases(opset=20)
    image, grid = cases.input(2, 2, "h", 5), cases.input(2, 3, 4, 2)
    for mode, padding_mode, align_corners in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        cases.add("GridSample", image, grid, **options)
    cases.add("GridSample", cases.input(1, 2, 3, "h", 4), cases.input(1, 2, 2, 3, 3))
    for align_corners in (0, 1):
        cases.add("AffineGrid", cases.input(2, 2, 3), [2, 1, 3, 4], align_corners=align_corners)
        cases.add("AffineGrid", cases.input(2, 3, 4), [2, 1, 2, 3, 4], align_corners=align_corners)
    identity = cases.given(np.eye(2, 3, dtype=np.float32)[None])
    one_row = [[[[-1.0, 0.0], [1.0, 0.0]]]]
    cases.add("AffineGrid", identity, [1, 1, 1, 2], align_corners=1, expect=one_row)
    cases.check(device, h=[2, 6])


def test_regions_and_deformed_windows(device):
    cases = Cases(opset=19)
    image = cases.input(2, 4, "h", 7)
    regions = cases.given([[0.3, 1.1, 9.4, 7.7], [-5.2, 2.1, 3.3, 30.4], [4.1, 4.2, 4.4, 4.5]])
    for mode, transform in itertools.product(("avg", "max"), ("half_pixel", "output_half_pixel")):
        options = {"mode": mode, "coordinate_transformation_mode": transform, "spatial_scale": 0.5}
        options |= {"output_height": 2, "output_width": 3, "sampling_ratio": 2}
        cases.add("RoiAlign", image, regions, cases.given([1, 0, 1]), **options)
    offsets, mask = cases.input(2, 24, "h", 3), cases.input(2, 12, "h", 3)
    options = {"group": 2, "offset_group": 2, "pads": [1, 0, 1, 0], "strides": [1, 2]}
    cases.add("DeformConv", image, randn(6, 2, 3, 2), offsets, randn(6), mask, **options)
    cases.check(device, h=[4, 6])
