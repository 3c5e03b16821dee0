"""Compares Thimble's 8-bit engines with its float ones, and on the CPU with ONNX Runtime."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cpu_peers
import numpy as np
import setting
import tables
from catalog import CASES, ZOO, Case
from metrics import MIB, relative_error
from race import take_turns
from workbench import CORES, HERE, Record, Workbench, attempt, progress

CPU_MODELS = ["mobilenetv2", "resnet50", "vit_b16", "bert_base"]
# ONNX Runtime's manual recommends quantising these as they run.
TRANSFORMERS = ["vit_b16", "bert_base", "swin_tiny", "whisper_encoder"]
SAMPLE_VARIATIONS = 2
MOST_SAMPLE_BATCH = 2
TIMED_SECONDS = 0.3

TITLES = {
    "float": "Float",
    "weights": "8-bit weights",
    "int8": "INT8",
    "quantized": "Quantised file",
    "onnxruntime": "ONNX Runtime",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--models", nargs="+", choices=list(CASES), metavar="NAME", help="default: 4, or the zoo")
    add("--variants", nargs="+", choices=list(TITLES)[1:-1], help="beside the float engine")
    add("--layers", action="store_true", help="add a table of each engine's steps")
    arguments = setting.parse_with_shared_options(parser)
    on_cpu = arguments.device == "cpu"
    arguments.models = arguments.models or (CPU_MODELS if on_cpu else ZOO)
    chosen = arguments.variants or ["weights", "int8", *(["quantized"] if on_cpu else [])]
    arguments.variants = ["float", *chosen]
    return arguments


@dataclass(frozen=True)
class Trial:
    """One model, built in each variant."""

    bench: Workbench
    arguments: argparse.Namespace
    case: Case

    def path(self, suffix: str) -> Path:
        return self.bench.scratch / f"{self.case.name}.{suffix}"

    def write_samples(self) -> None:
        """The zoo's input, and the same values in other orders."""
        values = np.load(self.case.input_file(self.bench.zoo))
        if 0 in self.case.dynamic:
            values = values[:MOST_SAMPLE_BATCH]
        generator = np.random.default_rng(0)
        self.path("samples").mkdir()
        for number in range(1 + SAMPLE_VARIATIONS):
            np.save(self.path("samples") / f"{number}.npy", values)
            values = generator.permutation(values.ravel()).reshape(values.shape)

    def quantize_with_onnxruntime(self) -> Path:
        samples = [] if self.case.name in TRANSFORMERS else [self.path("samples")]
        model, result = self.case.model_file(self.bench.zoo), self.path("quantized.onnx")
        self.bench.call(sys.executable, HERE / "ort_quantize.py", model, result, *samples)
        return result

    def build(self, variant: str) -> Record:
        model, engine = self.case.model_file(self.bench.zoo), self.path(f"{variant}.engine")
        floats = f"--precision={self.arguments.precision}"
        options = {
            "float": [floats],
            "weights": [floats, "--weights=int8"],
            "int8": ["--precision=int8", f"--calibrate={self.path('samples')}"],
            "quantized": ["--precision=int8"],
        }[variant]
        if variant == "quantized":
            model = self.quantize_with_onnxruntime()
        options += [f"--device={self.arguments.device}", *self.case.profile_options()]
        self.bench.thimble("build", model, "-o", engine, *options)

        plan = self.bench.thimble("inspect", engine, *self.case.shape_options())
        outputs = self.path(f"{variant}.outputs")
        run = self.bench.thimble("run", engine, self.given_input(), "--output-dir", outputs)
        expected = np.load(self.case.output_file(self.bench.zoo))
        return {
            "weights_mib": plan["memory"]["weights"] / MIB,
            "activations_mib": plan["memory"]["activations"] / MIB,
            "steps": len(plan["steps"]),
            "error": relative_error(np.load(run["outputs"][0]["file"]), expected),
        }

    def given_input(self) -> str:
        return f"--input=x={self.case.input_file(self.bench.zoo)}"

    def time_engine(self, variant: str, built: Record) -> Record:
        if "failure" in built:
            return built
        options = [self.given_input(), f"--duration={TIMED_SECONDS}"]
        options += [f"--threads={self.arguments.threads}"] * (self.arguments.device == "cpu")
        options += ["--layers"] * self.arguments.layers
        timing = self.bench.thimble("bench", self.path(f"{variant}.engine"), *options)
        return {**built, "ms": timing["median_ms"], "layers": timing.get("layers") or []}

    def time_onnxruntime(self) -> Record:
        inputs = {"x": self.case.input_file(self.bench.zoo)}
        expected = self.case.output_file(self.bench.zoo)
        model, threads = self.path("quantized.onnx"), self.arguments.threads
        return cpu_peers.measure(self.bench, "onnxruntime", model, inputs, expected, threads)

    def time(self, built: Record) -> Record:
        contestants: dict[str, Callable[[], Record]] = {
            variant: partial(self.time_engine, variant, record) for variant, record in built.items()
        }
        if "quantized" in built and self.arguments.device == "cpu":
            contestants["onnxruntime"] = self.time_onnxruntime
        progress(f"timing {self.case.name}")
        return take_turns(contestants, self.arguments.rounds, self.case.name)


def measure(bench: Workbench, arguments: argparse.Namespace) -> Record:
    """Builds in parallel, and then times one program at a time."""
    trials = [Trial(bench, arguments, CASES[name]) for name in arguments.models]
    for trial in trials:
        bench.export_if_missing(trial.case)
        trial.write_samples()
    with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
        jobs = {
            (trial.case.name, variant): pool.submit(
                attempt, f"{variant} {trial.case.name}", partial(trial.build, variant)
            )
            for variant in reversed(arguments.variants)  # the slowest first
            for trial in trials
        }
    results = {}
    for trial in trials:
        built = {variant: jobs[trial.case.name, variant].result() for variant in arguments.variants}
        results[trial.case.name] = trial.time(built)
    return results


def comparison(title: str, models: Record, key: str, style: str, with_shares: bool = True) -> str:
    floats = tables.pick(models, "float", key)
    columns = [tables.Column("Model", list(models))]
    for variant, name in TITLES.items():
        values = tables.pick(models, variant, key)
        if any(value is not None for value in values):
            columns.append(tables.Column(name, values, style))
            if with_shares and variant != "float":
                columns.append(tables.Column("/ float", tables.ratios(values, floats), ".3f"))
    return tables.table(title, columns)


def layer_table(title: str, layers: list[Record]) -> str:
    columns = [
        tables.Column("Step", [layer["name"] for layer in layers]),
        tables.Column("Kernel", [layer["kernel"] for layer in layers]),
        tables.Column("ms", [layer["ms"] for layer in layers], ".4f"),
    ]
    return tables.table(title, columns)


def markdown(report: Record) -> str:
    models = report["models"]
    parts = [
        comparison("Latency (ms)", models, "ms", ".3f"),
        comparison("Resident weights (MiB)", models, "weights_mib", ".1f"),
        comparison("Activations (MiB)", models, "activations_mib", ".1f"),
        comparison("Steps", models, "steps", "d", with_shares=False),
        comparison("Error against PyTorch FP32", models, "error", ".1e", with_shares=False),
    ]
    for name, results in models.items():
        for variant, record in results.items():
            if record.get("layers"):
                parts.append(layer_table(f"{name}: {TITLES[variant]}", record["layers"]))
    return tables.page(report, parts)


def main() -> int:
    arguments = parse_arguments()
    with setting.open_workbench(arguments) as bench:
        report = {
            "setting": setting.describe_device(bench, arguments),
            "models": measure(bench, arguments),
        }
    setting.publish(arguments.out / f"int8-{arguments.device}", report, markdown(report))
    return 1 if tables.failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
