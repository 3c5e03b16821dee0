"""Writes the model of a whole job, as its makers export it, and an input for it.

    python job_models.py FOLDER NAME

FOLDER gets NAME.onnx and NAME.npz. Detectors have seeded random weights.
"""

from __future__ import annotations

import importlib.resources
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Feed = dict[str, np.ndarray]
SAMPLE_RATE = 16000


def picture(side: int) -> np.ndarray:
    return np.random.default_rng(0).random((1, 3, side, side), np.float32)


def ultralytics_model(
    layout: str, path: Path, nms: bool | None = None, candidates: int | None = None
) -> Feed:
    """nms=None gives the raw head, and False the NMS-free one. `candidates` sets the threshold."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    import torch
    import ultralytics
    from zoo import randomise

    torch.manual_seed(0)
    kind = ultralytics.RTDETR if layout.startswith("rtdetr") else ultralytics.YOLO
    detector = kind(f"{layout}.yaml")
    images = picture(640)
    randomise(detector.model, torch.from_numpy(images))
    threshold = 1e-12
    if candidates:
        with torch.no_grad():
            scores = detector.model(torch.from_numpy(images))[0][0, 4:].amax(0)
        threshold = float(scores.topk(candidates + 1).values[-2:].mean())
    detector.model.pt_path = str(path.with_suffix(".pt"))  # the export goes beside it
    detector.export(format="onnx", imgsz=640, nms=nms, conf=threshold, simplify=False, device="cpu")
    return {"images": images}


def faster_rcnn(path: Path) -> Feed:
    import torch
    from torchvision.models.detection import fasterrcnn_resnet50_fpn
    from zoo import randomise

    torch.manual_seed(0)
    # Untrained, each of the 91 classes scores about 1 / 91.
    detector = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, box_score_thresh=0.012)
    images = picture(800)
    randomise(detector, torch.from_numpy(images))
    torch.onnx.export(
        detector,
        (torch.from_numpy(images),),
        str(path),
        input_names=["images"],
        dynamo=False,
        opset_version=17,
    )
    return {"images": images}


def speech_front_end(name: str, path: Path) -> Feed:
    """From ten seconds of sound to its features."""
    with importlib.resources.as_file(importlib.resources.files("onnx_asr")) as package:
        shutil.copyfile(package / f"preprocessors/data/{name}.onnx", path)
    sound = np.random.default_rng(0).standard_normal((1, 10 * SAMPLE_RATE), np.float32) / 10
    return {"waveforms": sound, "waveforms_lens": np.array([sound.size])}


def quantised_minilm(path: Path) -> Feed:
    """Every matmul is a QLinearMatMul, also attention's, whose operands are both computed."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import quantization

    feed = {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, 128)),
        "attention_mask": np.ones((1, 128), np.int64),
        "token_type_ids": np.zeros((1, 128), np.int64),
    }

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([feed])

        def get_next(self) -> Feed | None:
            return next(self.feeds, None)

    plain = path.with_suffix(".plain.onnx")
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), plain)
    quantization.quantize_static(
        plain,
        path,
        Samples(),
        quant_format=quantization.QuantFormat.QOperator,
        op_types_to_quantize=["MatMul", "Gather"],
        activation_type=quantization.QuantType.QUInt8,
    )
    plain.unlink()
    return feed


FRONT_ENDS = ["whisper80", "nemo128", "kaldi", "gigaam_v3", "wespeaker", "resample_16_8"]

JOBS: dict[str, Callable[[Path], Feed]] = {
    "yolo11n-raw": partial(ultralytics_model, "yolo11n"),
    "yolo11n-nms-200": partial(ultralytics_model, "yolo11n", nms=True, candidates=200),
    "yolo11n-nms-8400": partial(ultralytics_model, "yolo11n", nms=True),
    "yolo26n-raw": partial(ultralytics_model, "yolo26n"),
    "yolo26n-nms-free": partial(ultralytics_model, "yolo26n", nms=False),
    "rt-detr": partial(ultralytics_model, "rtdetr-l"),
    "faster-rcnn": faster_rcnn,
    **{f"asr-{name}": partial(speech_front_end, name) for name in FRONT_ENDS},
    "minilm-qoperator": quantised_minilm,
}


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[2] not in JOBS:
        sys.exit(__doc__)
    folder, name = Path(sys.argv[1]), sys.argv[2]
    folder.mkdir(parents=True, exist_ok=True)
    feed: dict[str, Any] = JOBS[name](folder / f"{name}.onnx")
    np.savez(folder / f"{name}.npz", **feed)


if __name__ == "__main__":
    main()
