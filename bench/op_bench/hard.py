"""The set "hard": operators beyond convolution, at the sizes that known models give them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .cases import (
    Case,
    Constant,
    add,
    below,
    ints,
    nms,
    node,
    normal,
    op,
    real,
    recurrent,
    rng,
    uniform,
    unpooled,
)
from .layers import window


def top(k: int, *shape: int) -> Case:
    return op("TopK", [normal(*shape), ints(k)], outputs=2)


def scatter_rows(count: int, rows: int, width: int) -> Case:
    where = rng.permutation(rows)[:count, None]
    return op("ScatterND", [normal(rows, width), where, normal(count, width)])


def slice_assignment() -> Case:
    where = np.moveaxis(np.indices((1, 3, 40, 40, 2)), 0, -1)
    return op("ScatterND", [normal(1, 3, 40, 40, 85), Constant(where), normal(1, 3, 40, 40, 2)])


def scatter_edges() -> Case:
    inputs = [normal(2708, 64), below(2708, 10556, 1).repeat(64, 1), normal(10556, 64)]
    return op("ScatterElements", inputs, reduction="add")


def scatter_penalty() -> Case:
    inputs = [normal(1, 151936), rng.permutation(151936)[None, :512], normal(1, 512)]
    return op("ScatterElements", inputs, axis=1)


def roi_align() -> Case:
    corner = uniform(300, 2) * 500
    boxes = np.concatenate([corner, corner + uniform(300, 2) * 300], 1)
    cells: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    inputs = [normal(1, 256, 100, 100), boxes, np.zeros(300, np.int64)]
    return op("RoiAlign", inputs, spatial_scale=0.125, **cells)


def enlarge(x: np.ndarray, scale: int, **attributes: Any) -> Case:
    return op("Resize", [x, None, real([1, 1, scale, scale])], **attributes)


def pyramid_pooling() -> Case:
    nodes = [
        node("Conv", ["x", "w"], ["c"]),
        *(node("MaxPool", ["c"], [f"p{k}"], **window(k)) for k in (5, 9, 13)),
        node("Concat", ["c", "p5", "p9", "p13"], ["k"], axis=1),
        node("Conv", ["k", "v"], ["y"]),
    ]
    filters = {"w": normal(512, 512, 1, 1), "v": normal(512, 2048, 1, 1)}
    return Case(nodes, {"x": normal(1, 512, 20, 20)}, filters)


M2 = 2000000
MAKERS: dict[str, Callable[[], Case]] = {
    "topk_1_of_256x1000": lambda: top(1, 256, 1000),
    "topk_300_of_8400": lambda: top(300, 1, 8400),
    "topk_5_of_256x1000": lambda: top(5, 256, 1000),
    "topk_50_of_vocabulary_152k": lambda: top(50, 1, 151936),
    "topk_300_of_8400x80": lambda: top(300, 1, 672000),
    "topk_knn_20_of_1024x1024": lambda: top(20, 1, 1024, 1024),
    "sort_100k": lambda: top(100000, 100000),
    "nms_8400x1": lambda: nms(8400, 1, 300, 0.25),
    "nms_8400x80": lambda: nms(8400, 80, 100, 0.25),
    "nms_100k": lambda: nms(100000, 1, 300, 0.25),
    "nms_5000_no_limit_as_torchvision": lambda: nms(5000, 1, 2**63 - 1, 0),
    "nonzero_1024x1024": lambda: op("NonZero", [uniform(1024, 1024) < 0.01]),
    "compress_100k_rows": lambda: op(
        "Compress", [normal(100000, 6), uniform(100000) < 0.01], axis=0
    ),
    "cumsum_480k": lambda: op("CumSum", [uniform(1, 480000), Constant(1)]),
    "cumsum_integral_image": lambda: op("CumSum", [uniform(1, 3, 720, 1280), Constant(2)]),
    "cumsum_int64_positions": lambda: op("CumSum", [np.ones((32, 512), np.int64), Constant(1)]),
    "unique_100k": lambda: op("Unique", [below(5000, 100000)]),
    "scatternd_pillars_12000": lambda: scatter_rows(12000, 214272, 64),
    "scatternd_1000_rows_of_8400": lambda: scatter_rows(1000, 8400, 85),
    "scatternd_constant_slice_assignment": slice_assignment,
    "scatter_add_gnn_cora": scatter_edges,
    "scatter_penalty_512_of_152k": scatter_penalty,
    "maxunpool_enet": lambda: unpooled(normal(1, 16, 64, 64)),
    "lstm_500_steps_256": lambda: recurrent("LSTM", 500, 1, 256),
    "gru_4000_steps_64": lambda: recurrent("GRU", 4000, 1, 64, linear_before_reset=1),
    "stft_whisper_400": lambda: op(
        "STFT", [normal(1, 480000, 1), Constant(160), real(uniform(400))]
    ),
    "dft_64x1024": lambda: op("DFT", [normal(64, 1024, 2)]),
    "gridsample_warp_720p": lambda: op(
        "GridSample", [normal(1, 3, 720, 1280), uniform(1, 720, 1280, 2) * 2 - 1]
    ),
    "roialign_300": roi_align,
    "resize_nearest_2x": lambda: enlarge(
        normal(1, 64, 160, 160),
        2,
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    ),
    "resize_linear_logits_8x": lambda: enlarge(normal(1, 19, 64, 128), 8, mode="linear"),
    "einsum_three_operands": lambda: op(
        "Einsum",
        [normal(128, 128), normal(32, 128, 128), normal(128, 128)],
        equation="bi,oij,bj->bo",
    ),
    "conv3d": lambda: op(
        "Conv", [normal(1, 32, 32, 48, 48), real(normal(32, 32, 3, 3, 3))], **window(3, 1, 3)
    ),
    "convtranspose_4x4_stride_2": lambda: op(
        "ConvTranspose", [normal(1, 128, 64, 64), real(normal(128, 64, 4, 4))], **window(4, 2)
    ),
    "where_2m": lambda: op("Where", [normal(M2) > 0, normal(M2), normal(M2)]),
    "spp_of_yolov4": pyramid_pooling,
    "maxpool_13x13": lambda: op("MaxPool", [normal(1, 512, 20, 20)], **window(13)),
    "maxpool_keypoints_9x9": lambda: op("MaxPool", [normal(1, 1, 480, 640)], **window(9)),
    "argmax_segmentation": lambda: op("ArgMax", [normal(1, 19, 512, 1024)], axis=1),
    "argmax_vocabulary": lambda: op("ArgMax", [normal(32, 151936)], axis=1),
    "transpose_to_nhwc_uint8": lambda: op(
        "Transpose", [below(255, 1, 3, 1080, 1920, dtype=np.uint8)], perm=[0, 2, 3, 1]
    ),
    "gather_elements": lambda: op(
        "GatherElements", [normal(12, 256, 512), below(512, 12, 256, 256)], axis=2
    ),
    "int64_add": lambda: op("Add", [below(99, M2), below(99, M2)]),
    "int64_div": lambda: op("Div", [below(9999, M2), Constant(80)]),
    "int32_matmul": lambda: op("MatMul", [below(9, 256, 256, dtype=np.int32) for _ in "ab"]),
    "matmul_integer_768": lambda: op(
        "MatMulInteger",
        [below(255, 128, 768, dtype=np.uint8), Constant(below(127, 768, 768) - 63, np.int8)],
    ),
    "float64_matmul": lambda: op(
        "MatMul", [normal(256, 512).astype(float), Constant(normal(512, 512), float)]
    ),
    "matmul_batch_of_3x3": lambda: op("MatMul", [normal(100000, 3, 3), normal(100000, 3, 1)]),
    "sin_2m": lambda: op("Sin", [normal(M2)]),
    "pow_gamma": lambda: op("Pow", [uniform(M2), real(2.2)]),
}
for name, maker in MAKERS.items():
    add(f"hard/{name}", None, maker)
