"""What a model under test is, and the folder that keeps the models between runs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("THIMBLE_MODELS", ROOT / "build/models")).resolve()

Inputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[Path], None]  # downloads or exports the model to that file
    samples: Callable[[], Sequence[Inputs]]  # one engine has to run them all

    def path(self):
        path = FOLDER / f"{self.name}.onnx"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(f".{os.getpid()}.part")
            self.write(unfinished)
            unfinished.rename(path)
        return path


def noise(*shape, scale=1.0):
    """The same for the same shape."""
    return (scale * np.random.default_rng(shape).standard_normal(shape)).astype(np.float32)


def noise_of_shapes(*shapes, name="x"):
    return lambda: [{name: noise(*shape)} for shape in shapes]
