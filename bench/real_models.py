"""Times Thimble beside ONNX Runtime on the trained models of `make test-models`, on the CPU."""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cpu_peers
import numpy as np
import setting
import tables
from metrics import MIB
from race import take_turns
from workbench import HERE, Record, Workbench, attempt, progress

GENERATOR = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return GENERATOR.standard_normal(shape, np.float32)


def tokens(*shape: int) -> np.ndarray:
    return GENERATOR.integers(1000, 30000, shape)


# At the sizes of everyday use. The tests' own are small.
INPUTS: dict[str, Callable[[], dict[str, np.ndarray]]] = {
    "minilm": lambda: {
        "input_ids": tokens(1, 128),
        "attention_mask": np.ones((1, 128), np.int64),
        "token_type_ids": np.zeros((1, 128), np.int64),
    },
    "ppocr-detector": lambda: {"x": noise(1, 3, 640, 640)},
    "ppocr-recogniser": lambda: {"x": noise(1, 3, 48, 320)},
    "silero-vad": lambda: {
        "input": noise(1, 576) / 10,
        "state": noise(2, 1, 128) / 10,
        "sr": np.array(16000),
    },
    "magika": lambda: {"bytes": (tokens(1, 2048) % 256).astype(np.int32)},
    "resnet18": lambda: {"x": noise(1, 3, 224, 224)},
    "detr": lambda: {"x": noise(1, 3, 480, 640)},
    "whisper-encoder": lambda: {"x": noise(1, 80, 3000)},
    "t5-encoder": lambda: {"x": tokens(1, 64)},
    # Each of these is about five seconds of speech. The voice's noise is turned off.
    "wav2vec2": lambda: {"x": noise(1, 80000)},
    "piper": lambda: {
        "input": (14 + tokens(1, 161) % 24) * (np.arange(161) % 2),
        "input_lengths": np.array([161]),
        "scales": np.array([0, 1, 0], np.float32),
    },
    "kokoro": lambda: {
        "input_ids": np.pad(43 + tokens(1, 60) % 26, [(0, 0), (1, 1)]),
        "style": noise(1, 256) / 10,
        "speed": np.ones(1, np.float32),
    },
}
# Their samples are alike in no two runtimes. tests/models/test_speaking.py compares spectra.
MAGNIFY_ROUNDING = {"kokoro"}


def make_parser(description: str, models: list[str], peers: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.set_defaults(device="cpu", peers=peers)
    folder = os.environ.get("THIMBLE_MODELS", HERE.parent / "build/models")
    add = parser.add_argument
    add("--folder", type=Path, default=folder, help="that tests/models/fetch.py has filled")
    add("--models", nargs="+", choices=models, default=models, metavar="NAME")
    return parser


def time_thimble(bench: Workbench, engine: Path, options: list[str]) -> Record:
    report = bench.thimble("bench", engine, *options)
    return {"ms": report["median_ms"], "host_mib": report["memory"]["process_host_peak"] / MIB}


def race(bench: Workbench, name: str, arguments: argparse.Namespace) -> Record:
    """All get the model as it is, with its dynamic axes and no profile."""
    model, engine = arguments.folder / f"{name}.onnx", bench.scratch / "model.engine"
    inputs = {}
    for key, value in INPUTS[name]().items():
        inputs[key] = bench.scratch / f"{key}.npy"
        np.save(inputs[key], value)
    given = [f"--input={key}={file}" for key, file in inputs.items()]
    given.append(f"--threads={arguments.threads}")
    bench.thimble("build", model, "-o", engine, "--device=cpu")
    run = bench.thimble("run", engine, *given, "--output-dir", bench.scratch)
    ours = Path(run["outputs"][0]["file"])
    limit = math.inf if name in MAGNIFY_ROUNDING else cpu_peers.LARGEST_ERROR
    contestants: dict[str, Callable[[], Record]] = {
        "thimble": partial(time_thimble, bench, engine, given)
    }
    for peer in arguments.peers:
        contestants[peer] = partial(
            cpu_peers.measure, bench, peer, model, inputs, ours, arguments.threads, limit
        )
    progress(f"timing {name}")
    return take_turns(contestants, arguments.rounds, name)


def race_each(
    bench: Workbench, names: list[str], arguments: argparse.Namespace
) -> Iterator[tuple[str, Record]]:
    for name in names:
        results = attempt(name, partial(race, bench, name, arguments))
        yield name, {"thimble": results} if "failure" in results else results


def markdown(report: Record) -> str:
    models = report["models"]
    ours, theirs = (tables.pick(models, name, "ms") for name in ("thimble", "onnxruntime"))
    columns = [
        tables.Column("Model", list(models)),
        tables.Column("Thimble ms", ours, ".3f", averaged=True),
        tables.Column("ONNX Runtime ms", theirs, ".3f", averaged=True),
        tables.Column("Thimble / ONNX Runtime", tables.ratios(ours, theirs), ".2f", averaged=True),
        tables.Column("Thimble MiB", tables.pick(models, "thimble", "host_mib"), ".0f"),
        tables.Column("ONNX Runtime MiB", tables.pick(models, "onnxruntime", "host_mib"), ".0f"),
        tables.Column("Difference", tables.pick(models, "onnxruntime", "error"), ".1e"),
    ]
    return tables.page(report, [tables.table("Trained models", columns)])


def main() -> int:
    arguments = setting.parse_with_shared_options(
        make_parser(__doc__, list(INPUTS), ["onnxruntime"])
    )
    with setting.open_workbench(arguments) as bench:
        report: Record = {"setting": setting.describe_device(bench, arguments), "models": {}}
        report["models"].update(race_each(bench, arguments.models, arguments))
    setting.publish(arguments.out / "real-models", report, markdown(report))
    return 1 if tables.failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
