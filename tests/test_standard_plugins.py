"""TensorRT's and MMDeploy's plugins, against their documentation written out in NumPy."""

import numpy as np
import pytest
from harness import assert_close, randint, randn, single
from operator_cases import Cases

BATCH, BOXES, CLASSES = 2, 40, 3


def scene(count=BOXES, sets=1):
    """Whole coordinates, so that IoUs meet the threshold. No scores tie."""
    corners = randint(0, 12, BATCH, count, sets, 2)
    boxes = np.concatenate([corners, corners + randint(2, 7, BATCH, count, sets, 2)], 3)
    order = np.argsort(randn(BATCH * count * CLASSES))
    return boxes.astype("f"), (order / order.size).astype("f").reshape(BATCH, count, CLASSES)


def overlap(a, b, extra):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + extra
    common = np.prod(np.maximum(sides, 0))
    return common / (np.prod(a[2:] - a[:2] + extra) + np.prod(b[2:] - b[:2] + extra) - common)


def detect(boxes, scores, kept, passes, suppresses, **options):
    """Rows of corners, score, class and box for each picture, best first, and then zeros."""
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    table, counts = np.zeros((len(scores), kept, 7), "f"), []
    for picture, rows in enumerate(table):
        found, seen = [], np.zeros(scores.shape[2])
        for place in np.argsort(-scores[picture], axis=None):
            box, label = divmod(place, scores.shape[2])
            corners, score = boxes[picture, box, label], scores[picture, box, label]
            seen[label] += 1
            rivals = [row for row in found if options.get("agnostic") or row[5] == label]
            overlaps = (overlap(corners, row[:4], options.get("extra", 0)) for row in rivals)
            is_in = label != options.get("background") and seen[label] <= options.get("top", 1e9)
            if is_in and passes(score) and not any(map(suppresses, overlaps)):
                found.append(np.float32([*corners, score, label, box]))
        counts.append([min(len(found), kept)])
        for row, values in zip(rows, found, strict=False):
            row[:] = values
    return np.int32(counts), table


def efficient(boxes, scores, kept=30, least=0.5, **options):
    counts, table = detect(
        boxes, scores, kept, lambda s: s >= least, lambda o: o >= 0.25, **options
    )
    return [counts, table[..., :4], table[..., 4], table[..., 5].astype(np.int32)]


def expect(cases, operator, operands, expected, **fields):
    names = cases.add(operator, *operands, outputs=len(expected), **fields)
    cases.expected.update(zip(names, expected, strict=True))


FIELDS = {"iou_threshold": 0.25, "score_threshold": 0.5, "max_output_boxes": 30}


def test_efficient_nms_serves_any_number_of_boxes(device):
    ports = {"boxes": ["b", "n", 4], "scores": ["b", "n", CLASSES]}
    model = single("TRT.EfficientNMS_TRT", ports, outputs="n b s c", plugin_version="1", **FIELDS)
    engine = device.build(model)
    assert not any("read size" in step["kernel"] for step in device.inspect(engine)["steps"])
    for count in (1, 4, 200):
        boxes, scores = scene(count)
        scores[1] *= count > 1
        inputs = {"boxes": boxes[:, :, 0], "scores": scores}
        expected = dict(zip("nbsc", efficient(boxes, scores), strict=True))
        device.check(model, inputs, engine=engine, expected=expected)


def test_the_options_of_efficient_nms(cpu):
    cases = Cases()
    for sets in (1, CLASSES):
        boxes, scores = scene(sets=sets)
        operands = cases.given(boxes), cases.given(scores)
        for agnostic in (0, 1):
            expected = efficient(boxes, scores, background=1, agnostic=agnostic)
            fields = {"background_class": [1], "class_agnostic": agnostic}
            expect(cases, "EfficientNMS_TRT", operands, expected, **FIELDS, **fields)

    boxes, scores = scene()
    logits, shifts, anchors = 4 * scores - 1, randn(BATCH, BOXES, 4, scale=0.2), boxes[:1, :, 0]
    centres = shifts[..., :2] * anchors[..., 2:] + anchors[..., :2]
    halves = np.exp(shifts[..., 2:]) * anchors[..., 2:] / 2
    decoded = np.concatenate([centres - halves, centres + halves], 2)[:, :, None]
    expected = efficient(decoded, 1 / (1 + np.exp(-logits)))
    operands = cases.given(shifts), cases.given(logits), anchors
    expect(
        cases, "EfficientNMS_TRT", operands, expected, box_coding=1, score_activation=1, **FIELDS
    )
    expected = efficient(boxes + anchors[:, :, None], scores)
    operands = cases.given(boxes), cases.given(scores), anchors
    expect(cases, "EfficientNMS_TRT", operands, expected, **FIELDS)
    cases.check(cpu, verifies=True)


def test_efficient_nms_lists_rows_as_onnx_does(device):
    cases = Cases()
    boxes, scores = scene(5)
    operands = cases.given(boxes[:, :, 0]), cases.given(scores)
    counts, table = detect(boxes, scores, 12, lambda s: s >= 0.5, lambda o: o >= 0.25)
    rows = [[b, *row[5:]] for b in range(BATCH) for row in table[b, : counts[b, 0]]]
    rows += rows[-1:] * (BATCH * 12 - len(rows))
    fields = {"iou_threshold": 0.25, "max_output_boxes_per_class": 12}
    for least, expected in ((0.5, np.int32(rows)), (2.0, np.full((24, 3), -1, np.int32))):
        fields["score_threshold"] = least
        cases.add("EfficientNMS_ONNX_TRT", *operands, expect=expected, **fields)
    cases.check(device)


def batched(boxes, scores, **options):
    counts, table = detect(boxes, scores, 25, lambda s: s > 0.5, lambda o: o > 0.25, **options)
    table[np.arange(25) >= counts, 5:] = -1
    return counts, table


def test_batched_nms_looks_at_each_classes_best_boxes(device):
    boxes, scores = scene(sets=CLASSES)
    counts, table = batched(boxes, scores, top=9, background=0, extra=1)
    fields = {"topK": 9, "keepTopK": 25, "scoreThreshold": 0.5, "iouThreshold": 0.25}
    fields |= {"backgroundLabelId": 0, "isNormalized": 0, "shareLocation": 0, "numClasses": CLASSES}
    inputs = {"boxes": boxes[..., [2, 1, 0, 3]], "scores": scores[..., None]}
    model = single("BatchedNMSDynamic_TRT", inputs, outputs="n b s c", **fields)
    expected = {"n": counts, "b": table[..., [2, 1, 0, 3]], "s": table[..., 4], "c": table[..., 5]}
    engine = device.build(model)
    device.check(model, inputs, engine=engine, expected=expected)
    device.verify(model, engine, inputs)


def test_the_other_forms_of_batched_nms(cpu):
    cases = Cases()
    boxes, scores = scene()
    boxes = boxes / 8 - 0.5
    operands = cases.given(boxes), cases.given(scores)
    counts, table = batched(boxes, scores)
    expected = [counts[:, 0], table[..., :4].clip(0, 1), table[..., 4], table[..., 5]]
    fields = {"topK": 99, "keepTopK": 25, "scoreThreshold": 0.5, "iouThreshold": 0.25}
    expect(cases, "BatchedNMS_TRT", operands, expected, **fields)
    expected = [table[..., :5], *(table[..., k].astype(np.int32) for k in (5, 6))]
    fields = {"topk": -1, "keep_topk": 25, "score_threshold": 0.5, "iou_threshold": 0.25}
    fields |= {"is_normalized": 0, "clip_boxes": 0, "return_index": 1}
    expect(cases, "mmdeploy.TRTBatchedNMS", operands, expected, **fields)
    cases.check(cpu)


def test_plugins_that_are_standard_operators(device):
    cases = Cases(opset=21)
    step = cases.step

    def add(name, operands, plain, **fields):
        cases.add(name, *operands, expect=cases.value_of(plain), **fields)

    x, gain, shift = cases.given(randn(2, 4, 6, 5)), randn(4), randn(4)
    norm = step("InstanceNormalization", x, gain, shift, epsilon=0.1)
    add("mmdeploy.TRTInstanceNormalization", [x, gain, shift], norm, epsilon=0.1)
    fields = {"scales": gain.tolist(), "bias": shift, "epsilon": 0.1, "relu": 1, "alpha": 0.2}
    add("InstanceNormalization_TRT", [x], step("LeakyRelu", norm, alpha=0.2), **fields)
    norm = step("GroupNormalization", x, gain, shift, num_groups=2, epsilon=0.1)
    add("GroupNormalizationPlugin", [x, gain, shift], norm, num_groups=2, eps=0.1)

    grid = cases.given(randn(2, 3, 3, 2))
    plain = step("GridSample", x, grid, mode="nearest", padding_mode="border", align_corners=1)
    add(
        "mmcv.grid_sampler", [x, grid], plain, interpolation_mode=1, padding_mode=1, align_corners=1
    )
    regions, cells = (
        [x, cases.given([[0.5, 1, 9, 7]]), [1]],
        {"output_height": 2, "spatial_scale": 0.5},
    )
    add("ROIAlign_TRT", regions, step("RoiAlign", *regions, **cells), **cells)
    old = {
        "mode": "max",
        "coordinate_transformation_mode": "output_half_pixel",
        "sampling_ratio": 2,
    }
    fields = {"mode": 0, "coordinate_transformation_mode": 0, "sampling_ratio": 2}
    add("ROIAlign_TRT", regions, step("RoiAlign", *regions, **old), **fields)

    offsets, mask, weights = randn(2, 36, 3, 3), randn(2, 18, 3, 3), randn(4, 2, 3, 3)
    window = {"strides": [2, 1], "pads": [1, 0, 1, 0], "group": 2, "offset_group": 2}
    plain = step("DeformConv", x, weights, offsets, shift, mask, **window)
    operands, window = [x, offsets, mask, weights, shift], {"stride": [2, 1], "padding": [1, 0]}
    add("ModulatedDeformConv2d", operands, plain, group=2, deformable_group=2, **window)
    add("mmdeploy.MMCVModulatedDeformConv2d", operands, plain, groups=2, deform_groups=2, **window)

    table, rows = randn(2, 5, 3), np.int32([[4, 0], [1, 1]])
    cases.add("mmdeploy.GatherTopk", cases.given(table), rows, expect=table[[[0], [1]], rows])
    anchors = randn(2, 4)
    priors = [
        a + np.float32([3 * x, 8 * y] * 2) for y in range(2) for x in range(3) for a in anchors
    ]
    operands = anchors, cases.given(randn(2)), cases.given(randn(3))
    cases.add(
        "mmdeploy.GridPriorsTRT", *operands, stride_h=8, stride_w=3, expect=np.float32(priors)
    )
    cases.check(device)


@pytest.mark.parametrize(
    "name", ["MultiscaleDeformableAttnPlugin_TRT", "mmdeploy.MMCVMultiScaleDeformableAttention"]
)
def test_deformable_attention(device, name):
    shapes, starts = np.int32([[4, 5], [2, 3]]), np.int32([0, 20])
    values, weights = randn(2, 26, 3, 8), randn(2, 7, 3, 2, 4)
    locations = 0.5 + randn(*weights.shape, 2, scale=0.4)
    expected = np.zeros((2, 7, 3, 8), "f")
    for level, (height, width) in enumerate(shapes):
        y, x = np.mgrid[:height, :width].reshape(2, -1) + 0.5
        at = locations[:, :, :, level, :, :, None]
        down, across = np.abs(at[..., 1, :] * height - y), np.abs(at[..., 0, :] * width - x)
        shares = np.maximum(1 - down, 0) * np.maximum(1 - across, 0)
        pixels = values[:, starts[level] :][:, : height * width]
        expected += np.einsum("bqhp,bqhps,bshd->bqhd", weights[:, :, :, level], shares, pixels)
    inputs = {"v": values, "shapes": shapes, "starts": starts, "at": locations, "w": weights}
    actual = device.run(single(name, inputs), inputs)["y"]
    assert_close(actual, expected.reshape(2, 7, 24) if "MMCV" in name else expected)
