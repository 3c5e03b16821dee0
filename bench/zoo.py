"""Exports the benchmark models, built from seeded weights so that no download is needed.

    python zoo.py OUT_DIR [NAME...]

writes, for each model, NAME.onnx, NAME.in.x.npy and NAME.out.y.npy (PyTorch, float32).
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networks
import numpy as np
import torch
from catalog import MATMULS, ZOO, Case, find_case
from torch import Tensor, nn


def torchvision_model(name: str) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name)


def timm_model(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def ultralytics_model(name: str) -> nn.Module:
    """With the raw head alone as its result, as it is exported."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel(f"{name}.yaml", verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    return model


MAKERS: dict[str, Callable[[], nn.Module]] = {
    "instnorm": lambda: nn.InstanceNorm2d(3, affine=True),
    "style": networks.style,
    "samnet": networks.Saliency,
    "unet": networks.UNet,
    "mobilenetv2": lambda: torchvision_model("mobilenet_v2"),
    "detector": networks.Detector,
    "resnet50": lambda: torchvision_model("resnet50"),
    "vit_b16": lambda: timm_model("vit_base_patch16_224"),
    "bert_base": networks.Bert,
    "efficientnet_b0": lambda: torchvision_model("efficientnet_b0"),
    "convnext_tiny": lambda: timm_model("convnext_tiny"),
    "deeplabv3": networks.DeepLab,
    "swin_tiny": lambda: timm_model("swin_tiny_patch4_window7_224"),
    "whisper_encoder": networks.WhisperEncoder,
    "mobilenetv3": lambda: torchvision_model("mobilenet_v3_large"),
    "resnext50": lambda: torchvision_model("resnext50_32x4d"),
    "densenet121": lambda: torchvision_model("densenet121"),
    "mobilevit": lambda: timm_model("mobilevit_xs"),
    "edsr": networks.edsr,
    "shufflenetv2": lambda: torchvision_model("shufflenet_v2_x1_0"),
    "inception_v3": lambda: timm_model("inception_v3"),
    "segformer": networks.SegFormer,
    "deepspeech": networks.DeepSpeech,
    "xcit": lambda: timm_model("xcit_tiny_12_p16_224"),
    "yolo11n": lambda: ultralytics_model("yolo11n"),
    "regnet_y_1_6gf": lambda: torchvision_model("regnet_y_1_6gf"),
    **{name: partial(nn.Linear, k, n, bias=False) for name, (_, k, n) in MATMULS.items()},
}


def sample(case: Case, batch: int | None = None) -> Tensor:
    shape = (batch or case.shape[0], *case.shape[1:])
    return torch.randint(1000, 30000, shape) if case.takes_tokens else torch.randn(shape)


def calibrate(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    assert norm.running_var is not None
    assert norm.running_mean is not None
    power = inputs[0].square().mean((0, 2, 3))
    norm.running_var.copy_(power + power.mean())
    norm.running_mean.copy_(0.1 * inputs[0].mean((0, 2, 3)))


@torch.no_grad()
def randomise(model: nn.Module, example: Tensor) -> None:
    """Default initialisation would make a poor test: equal tensors get merged by the exporter, and
    a deep network's output forgets its input. So every vector is perturbed, and BatchNorm gets
    statistics from data, with a floor on the variance that keeps rounding errors from growing.
    """
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.05 * torch.randn_like(parameter))
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    model.eval()
    if norms:
        model(example)
    for hook in hooks:
        hook.remove()


def build(case: Case) -> tuple[nn.Module, Tensor]:
    """Returns the model and an input."""
    torch.manual_seed(0)
    model = MAKERS[case.network or case.name]()
    randomise(model, sample(case, batch=1))
    return model, sample(case)


@torch.no_grad()
def export(case: Case, folder: Path) -> None:
    """The model appears last and all at once, so its presence means that the export is whole."""
    model, x = build(case)
    np.save(case.input_file(folder), x.numpy())
    np.save(case.output_file(folder), model(x).numpy())
    axes = {index: axis.name for index, axis in case.dynamic.items()}
    unfinished = case.model_file(folder).with_suffix(".partial")
    torch.onnx.export(
        model,
        (x,),
        unfinished,
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": axes} if axes else None,
        opset_version=17,
        dynamo=False,
    )
    unfinished.replace(case.model_file(folder))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or ZOO:
        export(find_case(name), folder)
        print(name, flush=True)


if __name__ == "__main__":
    main()
