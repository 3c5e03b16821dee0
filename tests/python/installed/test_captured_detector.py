"""A detector that ends as torchvision's do, with its NMS in an If, inside the caller's graph."""

import numpy as np
import onnx
import thimble
from onnx.reference import ReferenceEvaluator
from small_models import parse, randn
from test_device_arrays import Interfaced

CELLS = 16
DETECTOR = parse(
    """(float[1, 3, 8, 8] x) => (float[k, 4] found, int64 count) {
        head = Conv<strides = [2, 2]>(x, weights)
        columns = Reshape(head, by_cell)
        cells = Transpose(columns)
        corners, extents, logits = Split<axis = 1>(cells, parts)
        sides = Exp(extents)
        ends = Add(corners, sides)
        boxes = Concat<axis = 1>(corners, ends)
        scores = Squeeze(logits, second)
        is_likely = Greater(scores, threshold)
        places = NonZero(is_likely)
        likely = Squeeze(places, first)
        candidates = Gather(boxes, likely)
        ratings = Gather(scores, likely)
        size = Size(candidates)
        is_empty = Equal(size, zero)
        keep = If(is_empty) <
            then_branch = none () => (int64[0] nothing) { nothing = ConstantOfShape<
                value = int64[1] {0}>(first) },
            else_branch = some () => (int64[k] kept) {
                batch = Unsqueeze(candidates, first)
                classes = Unsqueeze(ratings, both)
                picks = NonMaxSuppression(batch, classes, most, overlap)
                kept = Gather<axis = 1>(picks, two)
            }
        >
        found = Gather(candidates, keep)
        count = Size(keep)
    }""",
    weights=0.3 * randn(5, 3, 2, 2, seed=1),
    by_cell=np.array([5, CELLS]),
    parts=np.array([2, 2, 1]),
    first=np.array([0]),
    second=np.array([1]),
    both=np.array([0, 1]),
    zero=np.array(0),
    two=np.array(2),
    most=np.array([2**63 - 1]),
    threshold=np.float32(0.1),
    overlap=np.float32([0.1]),
)


def test_a_detector_with_a_branch_around_its_nms_can_be_captured(tmp_path, driver):
    path = tmp_path / "detector.engine"
    thimble.build(DETECTOR, path, device="cuda", isolate=False)
    reference = ReferenceEvaluator(onnx.load_from_string(DETECTOR))
    stream = driver.stream()
    x, found, count = (driver.allocate(1024) for _ in range(3))
    picture = Interfaced(x, (1, 3, 8, 8))
    out = {"found": Interfaced(found, (CELLS, 4)), "count": Interfaced(count, (), typestr="<i8")}
    whole = thimble.DeviceArray.from_numpy(np.zeros((CELLS, 4), "f4"))
    counts = []
    with thimble.load(path) as engine:
        driver.write(x, randn(1, 3, 8, 8), stream)
        engine.run(picture, out={"count": out["count"], "found": whole}, stream=stream)
        launch = driver.capture(stream, lambda: engine.run(picture, out=out, stream=stream))
        for pixels in (randn(1, 3, 8, 8, seed=2), np.zeros((1, 3, 8, 8), "f4"), randn(1, 3, 8, 8)):
            driver.write(x, pixels, stream)
            launch()
            expected, _ = reference.run(None, {"x": pixels})
            counts.append(int(driver.read(count, (), "int64", stream=stream)))
            boxes = driver.read(found, (CELLS, 4), stream=stream)[: counts[-1]]
            np.testing.assert_allclose(boxes, expected, rtol=1e-5, atol=1e-5)
    assert counts[0] > 1
    assert counts[1] == 0
