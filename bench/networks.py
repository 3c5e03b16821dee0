"""The benchmark's architectures, apart from those that torchvision and timm provide."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv_bn(
    cin: int,
    cout: int,
    k: int = 1,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    act: type[nn.Module] = nn.ReLU,
) -> nn.Module:
    conv = nn.Conv2d(cin, cout, k, stride, dilation * (k // 2), dilation, groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout), act())


def separable(cin: int, cout: int, k: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(conv_bn(cin, cin, k, stride, dilation, cin), conv_bn(cin, cout))


def stretch(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear", align_corners=True)


class Skip(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def style() -> nn.Module:
    """Johnson et al.'s style-transfer network: InstanceNorm throughout, 3.4 MB in FP16."""

    def stage(cin: int, cout: int, k: int, stride: int = 1) -> list[nn.Module]:
        return [
            nn.ReflectionPad2d(k // 2),
            nn.Conv2d(cin, cout, k, stride),
            nn.InstanceNorm2d(cout, affine=True),
            nn.ReLU(),
        ]

    return nn.Sequential(
        *stage(3, 32, 9),
        *stage(32, 64, 3, 2),
        *stage(64, 128, 3, 2),
        *[Skip(*stage(128, 128, 3), *stage(128, 128, 3)[:-1]) for _ in range(5)],
        nn.Upsample(scale_factor=2),
        *stage(128, 64, 3),
        nn.Upsample(scale_factor=2),
        *stage(64, 32, 3),
        *stage(32, 3, 9)[:2],
    )


class UNet(nn.Module):
    """A one-channel U-Net, whose memory is nearly all activations."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128, 256)) -> None:
        super().__init__()

        def twice(cin: int, cout: int) -> nn.Module:
            return nn.Sequential(conv_bn(cin, cout, 3), conv_bn(cout, cout, 3))

        self.down = nn.ModuleList(twice(a, b) for a, b in pairwise((1, *widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(twice(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(F.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for grow, level in zip(self.grow, self.up, strict=True):
            x = level(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class ScaleAttention(nn.Module):
    """Dilated branches mixed by a softmax over (channel score x spatial score)."""

    def __init__(self, width: int, scales: int) -> None:
        super().__init__()
        thin = width // 4
        self.stem = separable(width, width)
        self.scales = nn.ModuleList(separable(width, width, dilation=d + 1) for d in range(scales))
        self.by_channel = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            conv_bn(width, width),
            nn.Conv2d(width, (scales + 1) * width, 1, bias=False),
        )
        self.by_pixel = nn.Sequential(
            conv_bn(width, thin),
            separable(thin, thin, dilation=2),
            separable(thin, thin, dilation=4),
            nn.Conv2d(thin, 1, 1, bias=False),
        )
        self.mix = conv_bn(width, width, act=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        stem = self.stem(x)
        views = [scale(stem) for scale in self.scales] + [stem]
        total = sum(views[1:], views[0])
        score = (
            self.by_channel(total).view(-1, len(views), x.shape[1], 1, 1)
            * self.by_pixel(total)[:, None]
        )
        weights = score.softmax(1)
        weighted = [view * weights[:, i] for i, view in enumerate(views)]
        return x + self.mix(sum(weighted[1:], weighted[0]))


class Saliency(nn.Module):
    """SAMNet's architecture (Liu et al., 2021): 1.3 M weights in several hundred small layers."""

    # width, blocks, scales
    STAGES = ((16, 1, 3), (32, 1, 3), (64, 3, 3), (96, 6, 3), (128, 3, 2))
    # width in, width out, kernel, dilation
    DECODER = ((128, 96, 3, 1), (96, 64, 3, 2), (64, 32, 5, 2), (32, 16, 5, 2), (16, 16, 5, 2))
    BINS = (1, 2, 3, 6)

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        cin = 3
        for width, blocks, scales in self.STAGES:
            entry = conv_bn(cin, width, 3, 2) if cin == 3 else separable(cin, width, stride=2)
            self.stages.append(
                nn.Sequential(entry, *[ScaleAttention(width, scales) for _ in range(blocks)])
            )
            cin = width
        self.bins = nn.ModuleList(conv_bn(128, 32) for _ in self.BINS)
        self.context = conv_bn(256, 128)
        self.lateral = nn.ModuleList(conv_bn(a, a, act=nn.Identity) for a, *_ in self.DECODER)
        self.decode = nn.ModuleList(separable(a, b, k, dilation=d) for a, b, k, d in self.DECODER)
        self.heads = nn.ModuleList(nn.Conv2d(b, 1, 1) for _, b, *_ in self.DECODER)

    def forward(self, x: Tensor) -> Tensor:
        levels = [x]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        top = levels[-1]
        side = 11  # of the top level, at 336 x 336
        pooled = [
            stretch(conv(F.avg_pool2d(top, side - (n - 1) * (side // n), side // n)), top)
            for n, conv in zip(self.BINS, self.bins, strict=True)
        ]
        y = self.context(torch.cat([top, *pooled], 1))
        maps: list[Tensor] = []
        for level, lateral, decode, head in zip(
            levels[:0:-1], self.lateral, self.decode, self.heads, strict=True
        ):
            y = decode(lateral(level) + (stretch(y, level) if maps else y))
            maps.append(stretch(head(y).sigmoid(), x))
        return torch.cat(maps[::-1], 1)


class CrossStage(nn.Module):
    def __init__(self, cin: int, cout: int, depth: int, skip: bool) -> None:
        super().__init__()
        half = cout // 2
        self.enter = conv_bn(cin, cout, act=nn.SiLU)
        self.blocks = nn.ModuleList(
            (Skip if skip else nn.Sequential)(
                *[conv_bn(half, half, 3, act=nn.SiLU) for _ in range(2)]
            )
            for _ in range(depth)
        )
        self.leave = conv_bn((2 + depth) * half, cout, act=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        y = self.enter(x)
        parts = list(y.split(y.shape[1] // 2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """A one-stage detector with YOLOv8n's layer sizes: splits, concats, SiLU, box distributions."""

    distance: Tensor

    def __init__(self) -> None:
        super().__init__()

        def conv(cin: int, cout: int, k: int = 3, stride: int = 1) -> nn.Module:
            return conv_bn(cin, cout, k, stride, act=nn.SiLU)

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(
                conv(width // 2, width, 3, 2), CrossStage(width, width, depth, True)
            )

        def head(cin: int, width: int) -> nn.Module:
            return nn.Sequential(conv(cin, width), conv(width, width), nn.Conv2d(width, width, 1))

        self.p3 = nn.Sequential(conv(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.p4, self.p5 = stage(128, 2), nn.Sequential(stage(256, 1), conv(256, 128, 1))
        self.pooled = conv(512, 256, 1)
        self.neck = nn.ModuleList(
            CrossStage(a, b, 1, False) for a, b in ((384, 128), (192, 64), (192, 128), (384, 256))
        )
        self.shrink = nn.ModuleList(conv(w, w, 3, 2) for w in (64, 128))
        self.boxes = nn.ModuleList(head(w, 64) for w in (64, 128, 256))
        self.classes = nn.ModuleList(head(w, 80) for w in (64, 128, 256))
        self.register_buffer("distance", torch.arange(16.0).view(1, 1, 16, 1) / 16)

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        pools = [self.p5(p4)]
        for _ in range(3):
            pools.append(F.max_pool2d(pools[-1], 5, 1, 2))
        p5 = self.pooled(torch.cat(pools, 1))
        p4 = self.neck[0](torch.cat([F.interpolate(p5, scale_factor=2), p4], 1))
        p3 = self.neck[1](torch.cat([F.interpolate(p4, scale_factor=2), p3], 1))
        p4 = self.neck[2](torch.cat([self.shrink[0](p3), p4], 1))
        p5 = self.neck[3](torch.cat([self.shrink[1](p4), p5], 1))
        boxes, classes = (
            torch.cat([h(p).flatten(2) for h, p in zip(heads, (p3, p4, p5), strict=True)], 2)
            for heads in (self.boxes, self.classes)
        )
        boxes = (boxes.view(x.shape[0], 4, 16, -1).softmax(2) * self.distance).sum(2)
        return torch.cat([boxes, classes.sigmoid()], 1)


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from transformers import BertConfig, BertModel

        self.bert = BertModel(BertConfig(), add_pooling_layer=False)

    def forward(self, ids: Tensor) -> Tensor:
        return self.bert(input_ids=ids).last_hidden_state


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from torchvision.models.segmentation import deeplabv3_resnet50

        self.network = deeplabv3_resnet50(weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)["out"]


class WhisperEncoder(nn.Module):
    """The default configuration is that of the smallest Whisper."""

    def __init__(self) -> None:
        super().__init__()
        from transformers.models.whisper import WhisperConfig, modeling_whisper

        self.encoder = modeling_whisper.WhisperEncoder(WhisperConfig())

    def forward(self, spectrogram: Tensor) -> Tensor:
        return self.encoder(spectrogram).last_hidden_state


def edsr(width: int = 64, depth: int = 16) -> nn.Module:
    """The baseline of Lim et al.'s super-resolution network, which doubles each side."""

    def conv(cin: int = width, cout: int = width) -> nn.Module:
        return nn.Conv2d(cin, cout, 3, padding=1)

    blocks = [Skip(conv(), nn.ReLU(), conv()) for _ in range(depth)]
    return nn.Sequential(
        conv(cin=3), Skip(*blocks, conv()), conv(cout=4 * width), nn.PixelShuffle(2), conv(cout=3)
    )


class SegFormer(nn.Module):
    """The default configuration is that of B0."""

    def __init__(self) -> None:
        super().__init__()
        from transformers import SegformerConfig, SegformerForSemanticSegmentation

        self.network = SegformerForSemanticSegmentation(SegformerConfig(num_labels=19))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x).logits


class DeepSpeech(nn.Module):
    """A small Deep Speech 2: convolutions over 80 mel bands, and then GRUs in both directions."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv2d(1, 32, (21, 11), 2, (10, 5)),
            nn.Hardtanh(0, 20),
            nn.Conv2d(32, 32, (11, 11), (2, 1), 5),
            nn.Hardtanh(0, 20),
        )
        self.layers = nn.GRU(32 * 20, width, 3, bidirectional=True)
        self.letters = nn.Linear(2 * width, 29)

    def forward(self, x: Tensor) -> Tensor:
        frames = self.front(x).flatten(1, 2).permute(2, 0, 1)
        return self.letters(self.layers(frames)[0])
