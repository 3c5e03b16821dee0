"""RoiAlign with as many samples as each box needs, and MaxRoiPool."""

import numpy as np
from harness import randint, randn, relative_error, single
from operator_cases import Cases


def wild_boxes(count):
    """Inside, across the edges, outside, empty and reversed; some on whole pixels."""
    corners = randn(count, 2, scale=9) + 6
    boxes = np.concatenate([corners, corners + np.abs(randn(count, 2, scale=12))], 1)
    boxes[::3] = np.round(boxes[::3])
    boxes[:4] = [[2, 2, 2, 2], [9, 9, 3, 3], [-70, -90, 200, 120], [-60, 3, -40, 9]]
    return boxes


def test_regions_of_every_kind(device):
    cases = Cases()
    x, boxes, pictures = cases.input(2, 19, "h", 11), wild_boxes(30), randint(0, 2, 30)
    regions = [x, cases.given(boxes), cases.given(pictures)]
    cells = {"output_height": 2, "output_width": 4, "spatial_scale": 0.5}
    cases.add("RoiAlign", *regions, **cells)
    old = {"coordinate_transformation_mode": "output_half_pixel"}
    cases.add("RoiAlign", *regions, mode="max", **old, **cells)
    with_pictures = cases.given(np.concatenate([pictures[:, None].astype("f"), boxes], 1))
    cases.add("MaxRoiPool", x, with_pictures, pooled_shape=[3, 2], spatial_scale=0.5)
    cases.check(device, verifies=True, h=[1, 9])


def test_a_huge_box_takes_no_longer_and_a_wrong_picture_fails(cpu):
    ports = {"x": [1, 1, 4, 4], "boxes": ["n", 4], "pictures": (np.int64, ["n"])}
    engine = cpu.build(single("RoiAlign", ports))
    boxes = np.float32(
        [[0, 0, 1e9, 1e9], [-1e30, 0, 1e30, 3], [np.nan, 0, 3, 3], [0, 0, np.inf, 3]]
    )
    inputs = {"x": np.ones((1, 1, 4, 4), "f"), "boxes": boxes, "pictures": [0] * 4}
    assert np.abs(cpu.run(engine, inputs)["y"]).max() < 1e-15
    cpu.refuse_run(engine, inputs | {"pictures": [0, 7, 0, 0]}, saying="index 7")


def test_regions_in_fp16(cuda):
    boxes = np.float32([[0, 0, 21, 14], [1, 1, 8, 8]])
    inputs = {"x": randn(1, 8, 20, 24), "boxes": boxes, "pictures": np.int64([0, 0])}
    model = single("RoiAlign", inputs, output_height=7, output_width=7)
    expected = cuda.check(model, inputs)["y"]
    assert relative_error(cuda.run(model, inputs, "--precision", "fp16")["y"], expected) < 1e-3
