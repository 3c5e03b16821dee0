"""What the benchmark knows about its models without loading PyTorch."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class Axis:
    """A dynamic axis, and the sizes that the engine's profile allows on it."""

    name: str
    least: int
    most: int


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, ...]
    live_set_mib: float | None = None  # README.md defines it
    dynamic: dict[int, Axis] = field(default_factory=dict)
    takes_tokens: bool = False
    network: str | None = None  # its name in zoo.py, where that is not its own

    def model_file(self, zoo: Path) -> Path:
        return zoo / f"{self.name}.onnx"

    def input_file(self, zoo: Path) -> Path:
        return zoo / f"{self.name}.in.x.npy"

    def output_file(self, zoo: Path) -> Path:
        return zoo / f"{self.name}.out.y.npy"

    def shape_options(self) -> list[str]:
        return ["--shape", f"x={_dims(self.shape)}"]

    def profile_options(self) -> list[str]:
        """A dynamic model stays dynamic, with kernels chosen for the benchmark's shape."""
        if not self.dynamic:
            return []
        least, most = list(self.shape), list(self.shape)
        for index, axis in self.dynamic.items():
            least[index], most[index] = axis.least, axis.most
        return ["--profile", f"x={_dims(least)}:{_dims(self.shape)}:{_dims(most)}"]


def _dims(shape: tuple[int, ...] | list[int]) -> str:
    return "x".join(map(str, shape))


CASES = {
    case.name: case
    for case in (
        Case("instnorm", (1, 3, 256, 256), 0.0),
        Case("style", (1, 3, 256, 256), 32.3),
        Case("samnet", (1, 3, 336, 336), 17.2),
        Case(
            "unet",
            (1, 1, 896, 896),
            147.0,
            {2: Axis("height", 16, 1024), 3: Axis("width", 16, 1024)},
        ),
        Case("mobilenetv2", (1, 3, 224, 224), 5.7),
        Case("detector", (1, 3, 640, 640), 12.5),
        Case("resnet50", (1, 3, 224, 224), 6.9),
        Case(
            "resnet50_b32", (32, 3, 224, 224), 220.5, {0: Axis("batch", 1, 64)}, network="resnet50"
        ),
        Case("vit_b16", (1, 3, 224, 224), 5.2),
        Case(
            "bert_base",
            (1, 128),
            3.4,
            {0: Axis("batch", 1, 8), 1: Axis("tokens", 1, 512)},
            takes_tokens=True,
        ),
    )
}
ZOO = list(CASES)

# Architectures outside the zoo, to show whether its results carry over.
CASES |= {
    case.name: case
    for case in (
        Case("efficientnet_b0", (1, 3, 224, 224)),
        Case("convnext_tiny", (1, 3, 224, 224)),
        Case("deeplabv3", (1, 3, 512, 512)),
        Case("swin_tiny", (1, 3, 224, 224)),
        Case("whisper_encoder", (1, 80, 3000)),
    )
}
OTHERS = [name for name in CASES if name not in ZOO]

# With the trained models, these make up cpu_suite.py.
_SIDES = {2: Axis("height", 32, 1024), 3: Axis("width", 32, 1024)}
CASES |= {
    case.name: case
    for case in (
        Case("mobilenetv3", (1, 3, 224, 224)),
        Case("resnext50", (1, 3, 200, 264), dynamic=_SIDES),
        Case("densenet121", (1, 3, 224, 224)),
        Case("mobilevit", (1, 3, 256, 256)),
        Case("edsr", (1, 3, 67, 93), dynamic=_SIDES),
        Case("shufflenetv2", (5, 3, 224, 224), dynamic={0: Axis("batch", 1, 16)}),
        Case("inception_v3", (1, 3, 299, 299)),
        Case("segformer", (1, 3, 270, 362), dynamic=_SIDES),
        Case("deepspeech", (1, 1, 80, 503), dynamic={3: Axis("frames", 16, 3000)}),
        Case("xcit", (1, 3, 224, 224)),
    )
}

# under_load.py has these too.
LOAD_BATCH = 16
MATMULS = {"matmul_4096x4096x4096": (4096, 4096, 4096), "matmul_3152x768x3072": (3152, 768, 3072)}
CASES |= {name: Case(name, (rows, depth)) for name, (rows, depth, _) in MATMULS.items()}
CASES |= {
    case.name: case
    for case in (Case("yolo11n", (1, 3, 640, 640)), Case("regnet_y_1_6gf", (1, 3, 224, 224)))
}


def find_case(name: str) -> Case:
    """NAME@16 is that model at a batch of 16, with every size fixed."""
    model, _, batch = name.partition("@")
    case = CASES[model]
    if not batch:
        return case
    shape = (int(batch), *case.shape[1:])
    return replace(case, name=name, shape=shape, dynamic={}, network=case.network or model)
