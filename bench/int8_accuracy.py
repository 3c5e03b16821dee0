"""Measures how well 8-bit engines of trained models agree with FP32, on the CPU.

It needs `tests/models/fetch.py minilm resnet18`, and scikit-image for its photographs. Nothing that
is measured was used for calibration.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import setting
import skimage.data
import tables
from huggingface_hub import hf_hub_download
from metrics import relative_error
from PIL import Image
from tokenizers import Tokenizer
from workbench import HERE, Record, Workbench

Feed = Mapping[str, np.ndarray]

METHODS = {"percentile": "Percentile", "minmax": "MinMax", "entropy": "Entropy"}

CALIBRATION_PHOTOGRAPHS = ["astronaut.png", "coffee.png", "motorcycle_left.png", "grass.png"]
TEST_PHOTOGRAPHS = ["chelsea.png", "rocket.jpg", "camera.png", "coins.png", "ihc.png", "brick.png"]
CROPS = 8  # of each photograph
SIDE = 224
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

# Written by a language model. Every other one is for calibration.
SENTENCES = [
    "The ferry leaves at dawn if the fog has lifted.",
    "Whisk the eggs with sugar until the mixture turns pale.",
    "Interest rates rose for the third time this year.",
    "My laptop will not wake from sleep.",
    "Octopuses can squeeze through any gap wider than their beak.",
    "She scored twice in the last ten minutes, and the crowd ran onto the pitch.",
    "How do I cancel my subscription?",
    "The treaty ended a war that had lasted thirty years.",
    "Take one tablet twice a day after meals.",
    "A binary search halves the interval at every step.",
    "Thanks!",
    "The film was far too long, though the music almost saved it.",
    "Heavy snow is expected above 900 metres from Friday evening.",
    "Tenants must give two months' notice in writing before leaving the property.",
    "Where is the nearest pharmacy?",
    "Light from the sun takes about eight minutes to reach us.",
    "He planted tomatoes, beans and a row of sunflowers along the fence.",
    "Error 404: the page that you asked for was not found.",
    "The museum is closed on Mondays and on public holidays.",
    "Nobody told me that the meeting had been moved, so I sat alone in the room for an hour.",
    "Bees dance to show the hive where the flowers are.",
    "Our revenue grew by 12% while costs stayed flat.",
    "Turn left at the second traffic light.",
    "I love this song.",
]


class Result(NamedTuple):
    values: np.ndarray
    int8_layers: int | None = None  # those that multiply bytes by bytes


def run_engine(bench: Workbench, model: Path, feed: Feed, *options: object) -> Result:
    engine = bench.scratch / "model.engine"
    bench.thimble("build", model, "-o", engine, "--device=cpu", *options)
    given = []
    for name, values in feed.items():
        np.save(bench.scratch / f"{name}.npy", values)
        given.append(f"--input={name}={bench.scratch / name}.npy")
    run = bench.thimble("run", engine, *given, f"--output-dir={bench.scratch}")
    shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in feed.items()]
    steps = bench.thimble("inspect", engine, *shapes)["steps"]
    kernels = [step["kernel"] for step in steps]
    layers = sum("int8" in kernel and "int8 weights" not in kernel for kernel in kernels)
    return Result(np.load(run["outputs"][0]["file"]), layers)


def run_onnxruntime(model: Path, feed: Feed) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Without VNNI its faster kernels saturate, which is not an error of its quantisation.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, dict(feed))[0]


# ---- ResNet-18 ----


def crops_of(names: Sequence[str]) -> np.ndarray:
    """Seeded squares, from half of a photograph's shorter side to all of it."""
    generator = np.random.default_rng(0)
    crops = []
    for name in names:
        photograph = Image.open(Path(skimage.data.data_dir) / name).convert("RGB")
        for _ in range(CROPS):
            side = int(min(photograph.size) * generator.uniform(0.5, 1))
            left, top = (int(generator.integers(size - side + 1)) for size in photograph.size)
            square = photograph.crop((left, top, left + side, top + side))
            crops.append(np.asarray(square.resize((SIDE, SIDE)), np.float32) / 255)
    return ((np.stack(crops) - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2).copy()


def measure_resnet(bench: Workbench, model: Path) -> Record:
    samples = bench.scratch / "photographs"
    samples.mkdir()
    for number, crop in enumerate(crops_of(CALIBRATION_PHOTOGRAPHS)):
        np.save(samples / f"{number:02}.npy", crop[None])
    feed = {"x": crops_of(TEST_PHOTOGRAPHS)}

    logits = {"Thimble, 8-bit weights": run_engine(bench, model, feed, "--weights=int8")}
    for ours, theirs in METHODS.items():
        options = ["--precision=int8", f"--calibrate={samples}", f"--calibration-method={ours}"]
        logits[f"Thimble, {ours}"] = run_engine(bench, model, feed, *options)
        quantized = bench.scratch / "quantized.onnx"
        bench.call(sys.executable, HERE / "ort_quantize.py", model, quantized, samples, theirs)
        logits[f"ONNX Runtime, {ours}"] = Result(run_onnxruntime(quantized, feed))
    expected = run_onnxruntime(model, feed)
    return {
        name: {
            "error": relative_error(values, expected),
            "same_class": float(np.mean(values.argmax(1) == expected.argmax(1))),
            "layers": layers,
        }
        for name, (values, layers) in sorted(logits.items())
    }


# ---- MiniLM ----


def tokenize(tokenizer: Tokenizer, sentences: Sequence[str]) -> Feed:
    encodings = tokenizer.encode_batch(list(sentences))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(encoding, field) for encoding in encodings], np.int64)
        for name, field in fields.items()
    }


def embeddings(states: np.ndarray, feed: Feed) -> np.ndarray:
    """The mean over a sentence's tokens, at unit length."""
    sums = (states * feed["attention_mask"][..., None]).sum(1, dtype=np.float64)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def measure_minilm(bench: Workbench, model: Path) -> Record:
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.enable_padding()
    samples = bench.scratch / "sentences"
    for number, sentence in enumerate(SENTENCES[::2]):
        (samples / str(number)).mkdir(parents=True)
        for name, values in tokenize(tokenizer, [sentence]).items():
            np.save(samples / str(number) / f"{name}.npy", values)
    feed = tokenize(tokenizer, SENTENCES[1::2])

    variants = {"Thimble, 8-bit weights": ["--weights=int8"]}
    for method in METHODS:
        options = ["--precision=int8", f"--calibrate={samples}", f"--calibration-method={method}"]
        variants[f"Thimble, {method}"] = options
    expected = embeddings(run_onnxruntime(model, feed), feed)
    results = {}
    for name, options in variants.items():
        states, layers = run_engine(bench, model, feed, *options)
        cosines = (embeddings(states, feed) * expected).sum(1)
        results[name] = {
            "least": float(cosines.min()),
            "mean": float(cosines.mean()),
            "layers": layers,
        }
    return results


# ---- The report ----


def table(title: str, rows: Record, columns: Mapping[str, tuple[str, str]]) -> str:
    figures = [
        tables.Column(name, [row[key] for row in rows.values()], style)
        for key, (name, style) in columns.items()
    ]
    layers = tables.Column("Layers in INT8", [row["layers"] for row in rows.values()], "d")
    return tables.table(title, [tables.Column("Engine", list(rows)), *figures, layers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(device="cpu")
    folder = os.environ.get("THIMBLE_MODELS", HERE.parent / "build/models")
    parser.add_argument("--folder", type=Path, default=folder, help="that fetch.py has filled")
    arguments = setting.parse_with_shared_options(parser)
    with setting.open_workbench(arguments) as bench:
        report: Record = {
            "setting": [setting.processor_name(), setting.program_version(bench)],
            "minilm": measure_minilm(bench, arguments.folder / "minilm.onnx"),
            "resnet18": measure_resnet(bench, arguments.folder / "resnet18.onnx"),
        }
    cosines = {"least": ("Least cosine", ".4f"), "mean": ("Mean cosine", ".4f")}
    errors = {"error": ("Error in the logits", ".4f"), "same_class": ("Same top class", ".0%")}
    parts = [
        "; ".join([*report["setting"], f"ONNX Runtime {onnxruntime.__version__}"]),
        table("all-MiniLM-L6-v2 against FP32", report["minilm"], cosines),
        table("ResNet-18 against FP32", report["resnet18"], errors),
    ]
    setting.publish(arguments.out / "int8-accuracy", report, "\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
