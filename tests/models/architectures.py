"""Families of torchvision and timm with seeded weights, so nothing is downloaded.

Where a family lets its depth be chosen it is shallow, which keeps every kind of block.
"""

from functools import partial

from cases import Case, noise_of_shapes

EXPORTERS = ("torchscript", "dynamo")
ANY_SIZE = [(2, 3, 64, 64), (1, 3, 96, 64), (3, 3, 75, 101)]
FIXED_SIZE = [(2, 3, 64, 64), (1, 3, 64, 64), (3, 3, 64, 64)]
CLASSES = 100


def from_timm(name, **options):
    import timm

    return timm.create_model(name, num_classes=CLASSES, **options)


def from_torchvision(name, **options):
    import torchvision

    return torchvision.models.get_model(name, weights=None, num_classes=CLASSES, **options)


def densenet():
    from torchvision.models import DenseNet

    return DenseNet(growth_rate=12, block_config=(2, 6, 3), num_classes=CLASSES)


def shufflenet():
    from torchvision.models import ShuffleNetV2

    return ShuffleNetV2([2, 3, 2], [24, 48, 96, 192, 256], num_classes=CLASSES)


def swin():
    from torchvision.models import SwinTransformer

    return SwinTransformer([4, 4], 32, [2, 2], [2, 4], [7, 7], num_classes=CLASSES)


def poolformer():
    from timm.models.metaformer import MetaFormer

    return MetaFormer(depths=(1, 1, 1, 1), dims=(32, 64, 96, 128), num_classes=CLASSES)


def lraspp():
    from exporting import Outputs

    network = from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None)
    return Outputs(network, lambda result: result["out"])


FAMILIES = {
    "squeezenet": (partial(from_torchvision, "squeezenet1_1"), ANY_SIZE),
    "shufflenet": (shufflenet, ANY_SIZE),
    "densenet": (densenet, ANY_SIZE),
    "swin": (swin, FIXED_SIZE),
    "lraspp": (lraspp, ANY_SIZE),
    "vit": (partial(from_timm, "vit_tiny_patch16_224", img_size=64, depth=2), FIXED_SIZE),
    "convnextv2": (partial(from_timm, "convnextv2_atto", depths=(1, 1, 1, 1)), ANY_SIZE),
    "efficientnet": (partial(from_timm, "test_efficientnet", pad_type="same"), ANY_SIZE),
    "nfnet": (partial(from_timm, "test_nfnet"), ANY_SIZE),
    "poolformer": (poolformer, ANY_SIZE),
    "edgenext": (partial(from_timm, "edgenext_xx_small", depths=(1, 2, 2, 2)), FIXED_SIZE),
    "mobilevit": (partial(from_timm, "mobilevit_xxs"), FIXED_SIZE),
}


def shapes_of(family, exporter):
    # The newer exporter takes many minutes over "same" padding at symbolic sizes.
    return FIXED_SIZE if (family, exporter) == ("efficientnet", "dynamo") else FAMILIES[family][1]


def write(family, exporter, path):
    import exporting
    import torch

    make, shapes = FAMILIES[family][0], shapes_of(family, exporter)
    example = torch.zeros(shapes[0])
    axes = (0, 2, 3) if shapes is ANY_SIZE else (0,)
    exporting.export(exporting.seeded(make, example), example, path, exporter, axes)


ARCHITECTURES = [
    Case(
        f"{family}-{exporter}",
        partial(write, family, exporter),
        noise_of_shapes(*shapes_of(family, exporter)),
    )
    for exporter in EXPORTERS
    for family in FAMILIES
]
