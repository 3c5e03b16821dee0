"""Entries for the operators that move, choose or sample elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from .cases import (
    ROWS,
    SIDE,
    Case,
    Constant,
    Sizes,
    add,
    add_ops,
    below,
    boxes,
    image,
    ints,
    nms,
    node,
    normal,
    op,
    real,
    rng,
    rows,
    uniform,
    unpooled,
    weights,
    with_plain,
)

HALF_SIDE = Sizes(7, 80, power=2)
PICTURE = Sizes(64, 720, power=2)
POINTS = Sizes(1000, 100000)

add_ops("Identity Shape Size Trilu", ROWS, lambda n: [rows(n)])
add_ops("Flatten", SIDE, lambda n: [image(n)])
add_ops("Reshape", ROWS, lambda n: [rows(n), ints(-1, 12, 64)])
add_ops("Squeeze Unsqueeze", SIDE, lambda n: [image(n), ints(0)])
add_ops("Expand", ROWS, lambda n: [normal(n, 1, 64), ints(1, 12, 64)])
add_ops("Tile", ROWS, lambda n: [normal(n, 96), ints(2, 4)])
add_ops("DepthToSpace", SIDE, lambda n: [image(n)], blocksize=2, mode="CRD")
add_ops("SpaceToDepth", HALF_SIDE, lambda n: [image(2 * n)], blocksize=2)
add_ops("Transpose", SIDE, lambda n: [image(n)], perm=[0, 2, 3, 1])
add_ops("Transpose/heads", ROWS, lambda n: [normal(1, n, 12, 64)], perm=[0, 2, 1, 3])
add_ops("Transpose/to_planes", PICTURE, lambda n: [normal(1, n, n, 3)], perm=[0, 3, 1, 2])
add_ops("CenterCropPad", SIDE, lambda n: [image(n), ints(48)], axes=[1])
add_ops("Concat", SIDE, lambda n: [image(n, 32), image(n, 32)], axis=1)
add_ops("Concat/short_rows", POINTS, lambda n: [normal(n, 4), normal(n, 1), normal(n, 1)], axis=1)
add_ops("Pad", SIDE, lambda n: [image(n), ints(0, 0, 1, 1, 0, 0, 1, 1)])
add_ops("Pad/reflect", SIDE, lambda n: [image(n), ints(0, 0, 3, 3, 0, 0, 3, 3)], mode="reflect")
add_ops("Slice", ROWS, lambda n: [rows(n), ints(128), ints(640), ints(1)])
add_ops(
    "Slice/strided", SIDE, lambda n: [image(n), ints(0, 1), ints(999, 999), ints(2, 3), ints(2, 2)]
)
add(
    "thimble.StridedSlice",
    ROWS,
    lambda n: with_plain(
        op("thimble.StridedSlice", [rows(n), ints(128), ints(512), ints(1), None, ints(1)]),
        "y0 = Slice(x0, x1, end, x5)",
        end=np.array([640]),
    ),
)
add(
    "thimble.Assert",
    ROWS,
    lambda n: with_plain(
        op("thimble.Assert", [rows(n), Constant(np.array(True))], message="holds"),
        "y0 = Identity(x0)",
    ),
)
add_ops("Split", ROWS, lambda n: [rows(n)], outputs=3, axis=1, num_outputs=3)

add_ops("Gather", ROWS, lambda n: [weights(4000, 768), below(4000, n)])
add_ops("Gather/columns", ROWS, lambda n: [rows(n), below(768, 256)], axis=1)
add_ops("GatherElements", ROWS, lambda n: [rows(n), below(768, n, 256)], axis=1)
add_ops("GatherND", POINTS, lambda n: [normal(128, 128, 16), below(128, n, 2)])
add_ops("ReverseSequence", ROWS, lambda n: [normal(n, 8, 96), below(n, 8) + 1])


def scattered(n: int) -> list[np.ndarray]:
    return [
        rows(n),
        rng.permuted(np.tile(np.arange(768), (n, 1)), axis=1)[:, :64].copy(),
        normal(n, 64),
    ]


def col2im(n: int) -> Case:
    size = node("Shape", ["like"], ["size"])
    fold = node("Col2Im", ["x", "size", "block"], ["y"], pads=[1] * 4)
    return Case([size, fold], {"x": normal(1, 72, n * n), "like": normal(n, n)}, {"block": [3, 3]})


add_ops("Scatter", ROWS, scattered, opset=9, axis=1)
add_ops("ScatterElements", ROWS, scattered, axis=1)
add_ops(
    "ScatterElements/add",
    Sizes(100, 5000),
    lambda n: [normal(n, 64), below(n, 4 * n, 1).repeat(64, 1), normal(4 * n, 64)],
    reduction="add",
)
add_ops("ScatterND", ROWS, lambda n: [rows(4 * n), rng.permutation(4 * n)[:n, None], rows(n)])
add_ops(
    "TensorScatter",
    ROWS,
    lambda n: [normal(1, 12, n, 64), normal(1, 12, 1, 64), below(n, 1)],
    opset=24,
)
add("MaxUnpool", HALF_SIDE, lambda n: unpooled(image(2 * n, 16)))
add("Col2Im", SIDE, col2im)

add_ops("TopK", Sizes(1000, 672000), lambda n: [normal(1, n), ints(100)], outputs=2)
add_ops("TopK/rows", ROWS, lambda n: [rows(n), ints(5)], outputs=2)
add_ops("NonZero", ROWS, lambda n: [uniform(n, 768) < 0.05])
add_ops("Compress", POINTS, lambda n: [normal(n, 6), uniform(n) < 0.1], axis=0)
add_ops("Unique", POINTS, lambda n: [below(n // 10, n)])
add_ops("Unique/inverse", POINTS, lambda n: [below(n // 10, n)], outputs=4)
add("NonMaxSuppression", Sizes(300, 25200), lambda n: nms(n, 4, 100, 0.25))


def doubled(n: int) -> list[Any]:
    return [image(n), None, real([1, 1, 2, 2])]


def halved(n: int) -> list[Any]:
    return [image(n, 3), None, real([1, 1, 0.5, 0.5])]


def affine_grid(n: int) -> Case:
    nodes = [node("Shape", ["like"], ["size"]), node("AffineGrid", ["theta", "size"], ["y"])]
    return Case(nodes, {"theta": normal(1, 2, 3), "like": image(n, 1)})


def roi_align(n: int) -> Case:
    inputs = [image(100, 256), boxes(n), np.zeros(n, np.int64)]
    cells: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return op("RoiAlign", inputs, spatial_scale=0.125, **cells)


add_ops(
    "Resize", HALF_SIDE, doubled, nearest_mode="floor", coordinate_transformation_mode="asymmetric"
)
add_ops("Resize/linear", HALF_SIDE, doubled, mode="linear")
add_ops("Resize/cubic", HALF_SIDE, doubled, mode="cubic")
add_ops("Resize/antialias", Sizes(32, 360, 2), lambda n: halved(2 * n), mode="linear", antialias=1)
add_ops("Upsample", HALF_SIDE, lambda n: [image(n), real([1, 1, 2, 2])], opset=9)
add("AffineGrid", PICTURE, affine_grid)
add_ops("GridSample", SIDE, lambda n: [image(n, 32), uniform(1, n, n, 2) * 2 - 1])
add("RoiAlign", Sizes(4, 100), roi_align)
add_ops(
    "RoiAlign/adaptive",
    Sizes(4, 100),
    lambda n: [image(100, 256), boxes(n), np.zeros(n, np.int64)],
    output_height=7,
    output_width=7,
    spatial_scale=0.125,
)
add_ops(
    "MaxRoiPool",
    Sizes(4, 100),
    lambda n: [image(50, 256), np.pad(boxes(n), [(0, 0), (1, 0)])],
    pooled_shape=[7, 7],
    spatial_scale=0.0625,
)
add_ops(
    "DeformConv",
    Sizes(14, 64, power=2),
    lambda n: [image(n), weights(64, 64, 3, 3), image(n, 18)],
    pads=[1] * 4,
)
