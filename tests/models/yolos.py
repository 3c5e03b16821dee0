"""Ultralytics' own exports with dynamic axes, with and without their NMS, and seeded weights."""

import os
from functools import partial

from cases import Case
from detectors import picture


def write(layout, nms, path):
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    import exporting
    import torch
    import ultralytics

    torch.manual_seed(0)
    detector = ultralytics.YOLO(f"{layout}.yaml")
    exporting.measure_batch_statistics(detector.model, torch.from_numpy(picture(4, 96, 96, 0.3)))
    detector.model.pt_path = str(path.with_suffix(".pt"))  # the export goes beside it
    options = {"imgsz": 96, "dynamic": True, "simplify": False, "device": "cpu"}
    exported = detector.export(format="onnx", nms=nms, conf=1e-9, max_det=20, **options)
    os.replace(exported, path)


def pictures():
    return [{"images": picture(1, *size, 0.3)} for size in [(96, 96), (64, 160), (128, 96)]]


YOLOS = [
    Case("yolo11n", partial(write, "yolo11n", None), pictures),
    Case("yolo11n-nms", partial(write, "yolo11n", True), pictures),
    Case("yolo11n-seg-nms", partial(write, "yolo11n-seg", True), pictures),
    Case("yolo11n-obb-nms", partial(write, "yolo11n-obb", True), pictures),
    Case("yolo26n-pose-nms-free", partial(write, "yolo26n-pose", False), pictures),
]
