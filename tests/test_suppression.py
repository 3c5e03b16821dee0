"""NonMaxSuppression, whose picks must be exactly ONNX Runtime's."""

import numpy as np
from harness import parse, randint, randn, single

NMS = "NonMaxSuppression"


def scene(batches, classes, count, spread):
    """Whole coordinates and few scores, so that IoUs meet the threshold and scores tie."""
    corners = randint(0, spread, batches, count, 2)
    boxes = np.concatenate([corners, corners + randint(-12, 13, batches, count, 2)], 2)
    scores = randint(-50, 50, batches, classes, count) / 50
    return {"boxes": boxes.astype("f4"), "scores": scores.astype("f4")}


def test_no_limit_in_sparse_and_crowded_scenes(device):
    shapes = {"boxes": [1, "n", 4], "scores": [1, 1, "n"]}
    model = single(NMS, shapes, {"most": [2**63 - 1], "iou": [0.25]})
    engine = device.build(model)
    for count, spread in [(1, 5), (512, 40), (513, 900), (1500, 6), (2300, 60)]:
        device.check(model, scene(1, 1, count, spread), engine=engine)
    # Each box overlaps only the next, so every pick waits for the one before.
    left = np.arange(600, dtype="f4")
    boxes = np.stack([left * 0, left, left * 0 + 1, left + 2], 1)
    picks = device.check(model, {"boxes": boxes[None], "scores": -left[None, None]}, engine=engine)
    assert picks["y"][:, 2].tolist() == list(range(0, 600, 2))


def test_limits_and_thresholds_as_inputs(device):
    shapes = {"boxes": ["b", "n", 4], "scores": ["b", "c", "n"]}
    shapes |= {"most": (np.int64, [1]), "iou": [1], "least": [1]}
    model = single(NMS, shapes, center_point_box=1)
    engine = device.build(model)
    for size, most, iou, least in [
        ((2, 3, 700, 50), 400, 0.5, -0.9),
        ((1, 2, 700, 20), 9, 0.0, 0.5),
        ((3, 2, 30, 9), 99, 1.0, 0.9),
        ((1, 2, 30, 9), 0, 0.5, 0),
        ((1, 2, 30, 9), 5, 0.5, 1),
    ]:
        limits = {"most": [most], "iou": np.float32([iou]), "least": np.float32([least])}
        device.check(model, scene(*size) | limits, engine=engine)


def test_threads_share_classes(cpu):
    inputs = scene(2, 40, 3000, 200)
    cpu.check(single(NMS, inputs, {"most": [50], "iou": [0.3]}), inputs, "--threads=3")


def test_boxes_and_scores_that_are_not_finite(device):
    inputs = scene(1, 2, 90, 9)
    inputs["boxes"].flat[randint(0, 360, 30)] = [np.nan, np.inf, -np.inf] * 10
    inputs["scores"].flat[randint(0, 180, 30)] = [np.nan, np.inf, -np.inf] * 10
    device.check(single(NMS, inputs, {"most": [90], "iou": [0.1], "least": [-2.0]}), inputs)


def test_constant_boxes_are_picked_while_building(cpu):
    model = parse(
        f"""(float[60] x) => (y) {{
            picks = {NMS}(boxes, scores, most, iou)
            y = Gather(x, picks)
        }}""",
        **scene(2, 2, 60, 9),
        most=[25],
        iou=[0.25],
    )
    cpu.check(model)
    assert cpu.kernels(model) == ["map"]


def test_a_detector_never_waits_for_the_host(cuda):
    model = parse(
        f"""(float[900,4] all_boxes, float[900] all_scores) => (y) {{
            keep = Greater(all_scores, least)
            passed = NonZero(keep)
            kept = Gather(all_boxes, passed)
            scores = Gather(all_scores, passed)
            lists = Unsqueeze(scores, first)
            picks = {NMS}(kept, lists, most, iou)
            places = Gather<axis=1>(picks, two)
            y = Gather<axis=1>(kept, places)
        }}""",
        least=0.0,
        first=[0],
        most=[2**63 - 1],
        iou=[0.4],
        two=2,
    )
    engine = cuda.build(model)
    kernels = [step["kernel"] for step in cuda.inspect(engine)["steps"]]
    assert "read size" not in kernels
    assert not any("reduce" in kernel for kernel in kernels)  # picks need no check
    for shift in (1, -2, -9):
        inputs = {"all_boxes": randn(900, 4), "all_scores": randn(900) + np.float32(shift)}
        cuda.check(model, inputs, engine=engine)
