"""Entries for TensorRT's and MMDeploy's plugins. The peers run what an export without them has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .cases import (
    SIDE,
    Case,
    Constant,
    Sizes,
    add,
    below,
    boxes,
    image,
    normal,
    op,
    rng,
    uniform,
    weights,
    with_plain,
)
from .layers import per_channel

KEPT = 100
# One picture, in which more than KEPT boxes are left.
DETECTIONS = """
    flat = Reshape(x0, as_boxes)  by_class = Transpose<perm=[0,2,1]>(x1)
    picks = NonMaxSuppression(flat, by_class, kept, overlap, least)
    found = GatherND(by_class, picks)  best, places = TopK(found, kept)
    picked = Gather(picks, places)  rows = Reshape(places, as_row)  chosen = Gather(picks, rows)
    numbers = Gather<axis=2>(chosen, two)  labels = Gather<axis=2>(chosen, one)
    first = Gather(flat, zero)  corners = Gather(first, numbers)  scores = Reshape(best, as_row)
"""


def add_plugin(
    name: str, sizes: Sizes, inputs: Callable[[int], Any], plain: str, **fields: Any
) -> None:
    add(name, sizes, lambda n: with_plain(op(name, inputs(n), opset=21, **fields), plain))


def add_detector(name: str, outputs: list[str], count: Any, **fields: Any) -> None:
    def make(n: int) -> Case:
        scores = uniform(1, n, 80) * 0.2
        scores.flat[rng.choice(scores.size, 300, replace=False)] = rng.permutation(300) / 500 + 0.3
        shape = (1, n, 4) if name.startswith("Efficient") else (1, n, 1, 4)
        case = op(name, [boxes(n).reshape(shape) / 800, scores], len(outputs), **fields)
        plain = " ".join(f"y{k} = {formula}" for k, formula in enumerate(outputs))
        limits = {"kept": [KEPT], "overlap": np.float32(0.5), "least": np.float32(0.25)}
        shapes = {"as_boxes": [1, -1, 4], "as_row": [1, -1], "as_column": [1, -1, 1]}
        numbers = {"zero": 0, "one": 1, "two": 2, "count": np.int32(count)}
        widened = "column = Reshape(best, as_column)"
        return with_plain(case, f"{DETECTIONS} {widened} {plain}", **limits, **shapes, **numbers)

    add(name, Sizes(840, 25200), make)


USUAL = ["Identity(count)", "Identity(corners)", "Identity(scores)"]
BATCHED = {"keepTopK": KEPT, "topK": 1000, "scoreThreshold": 0.25, "iouThreshold": 0.5}
THRESHOLDS = {"score_threshold": 0.25, "iou_threshold": 0.5}
add_detector("EfficientNMS_TRT", [*USUAL, "Cast<to=6>(labels)"], [[KEPT]], **THRESHOLDS)
add_detector("EfficientNMS_ONNX_TRT", ["Cast<to=6>(picked)"], 0, **THRESHOLDS)
add_detector("BatchedNMS_TRT", [*USUAL, "Cast<to=1>(labels)"], [KEPT], **BATCHED)
add_detector("BatchedNMSDynamic_TRT", [*USUAL, "Cast<to=1>(labels)"], [[KEPT]], **BATCHED)
add_detector(
    "TRTBatchedNMS",
    ["Concat<axis=2>(corners, column)", "Cast<to=6>(labels)"],
    0,
    keep_topk=KEPT,
    **THRESHOLDS,
)


def deformable_attention(name: str, n: int) -> Case:
    """As in RT-DETR's decoder, with three levels of 8 heads."""
    sides = np.array([80, 40, 20])
    starts = np.cumsum([0, *sides**2])
    levels = [Constant(np.stack([sides, sides], 1), np.int32), Constant(starts[:-1], np.int32)]
    inputs: list[Any] = [
        normal(1, starts[-1], 8, 32),
        *levels,
        uniform(1, n, 8, 3, 4, 2),
        uniform(1, n, 8, 3, 4),
    ]
    plain = """
        planes = Transpose<perm=[0,2,3,1]>(x0)  v0, v1, v2 = Split<axis=3>(planes, areas)
        spread = Mul(x3, two)  centred = Sub(spread, one)
        by_level = Transpose<perm=[3,0,2,1,4,5]>(centred)
        g0, g1, g2 = Split<num_outputs=3>(by_level)
    """
    for k in range(3):
        plain += f"""
            p{k} = Reshape(v{k}, side{k})  h{k} = Reshape(g{k}, as_grid)
            s{k} = GridSample(p{k}, h{k})
        """
    plain += """
        samples = Concat<axis=3>(s0, s1, s2)  by_head = Transpose<perm=[0,2,1,3,4]>(x4)
        shares = Reshape(by_head, as_shares)  terms = Mul(samples, shares)
        sums = ReduceSum(terms, last)  by_query = Transpose<perm=[3,2,0,1]>(sums)
        y0 = Reshape(by_query, result)
    """
    constants: dict[str, Any] = {f"side{k}": [8, 32, side, side] for k, side in enumerate(sides)}
    constants |= {"areas": sides**2, "one": np.float32(1), "two": np.float32(2), "last": [3]}
    constants |= {"as_grid": [8, -1, 4, 2], "as_shares": [8, 1, -1, 12]}
    constants["result"] = [1, -1, 256] if name.startswith("MMCV") else [1, -1, 8, 32]
    return with_plain(op(name, inputs), plain, **constants)


def grid_priors(n: int) -> Case:
    down, right = np.mgrid[:n, :n].astype("f") * 8
    case = op("GridPriorsTRT", [normal(9, 4), normal(n), normal(n)], stride_h=8, stride_w=8)
    shifts = np.stack([right, down, right, down], -1)[:, :, None]
    return with_plain(
        case, "s = Add(shifts, x0) y0 = Reshape(s, rows)", shifts=shifts, rows=[-1, 4]
    )


for kind in ("MultiscaleDeformableAttnPlugin_TRT", "MMCVMultiScaleDeformableAttention"):
    add(kind, Sizes(30, 3000), lambda n, kind=kind: deformable_attention(kind, n))
for kind in ("ModulatedDeformConv2d", "MMCVModulatedDeformConv2d"):
    add_plugin(
        kind,
        Sizes(14, 64, power=2),
        lambda n: [image(n), image(n, 18), image(n, 9), weights(64, 64, 3, 3)],
        'y0 = DeformConv<pads=[1,1,1,1]>(x0, x3, x1, "", x2)',
        padding=[1, 1],
    )
for kind in ("InstanceNormalization_TRT", "TRTInstanceNormalization"):
    add_plugin(
        kind,
        SIDE,
        lambda n: [image(n), *per_channel(2, 64)],
        "y0 = InstanceNormalization(x0, x1, x2)",
    )
add_plugin(
    "GroupNormalizationPlugin",
    SIDE,
    lambda n: [image(n), *per_channel(2, 64)],
    "y0 = GroupNormalization<num_groups=8>(x0, x1, x2)",
    num_groups=8,
)
add_plugin(
    "grid_sampler",
    SIDE,
    lambda n: [image(n, 32), uniform(1, n, n, 2) * 2 - 1],
    "y0 = GridSample(x0, x1)",
)
add_plugin(
    "ROIAlign_TRT",
    Sizes(4, 100),
    lambda n: [image(100, 256), boxes(n), np.zeros(n, np.int64)],
    "y0 = RoiAlign<output_height=7, output_width=7, spatial_scale=0.125>(x0, x1, x2)",
    output_height=7,
    output_width=7,
    spatial_scale=0.125,
)
add_plugin(
    "GatherTopk",
    Sizes(100, 5000),
    lambda n: [normal(1, 8400, 80), below(8400, 1, n)],
    "end = Constant<value_ints=[2]>() at = Unsqueeze(x1, end) y0 = GatherND<batch_dims=1>(x0, at)",
)
add("GridPriorsTRT", Sizes(14, 160, power=2, may_be_dynamic=False), grid_priors)
