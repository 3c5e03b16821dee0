"""Measures how well the CPU back end uses a core, threads, FP16 weights and its first run."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import machine
import numpy as np
import onnx
import setting
from catalog import CASES
from metrics import MIB
from tables import Column, failures, page, pick, ratios, table
from workbench import CORES, Record, Workbench, attempt

PARTS = ["peak", "threads", "fp16", "start"]
VARIANT_FLAGS = {"avx512": "avx512f", "avx2": "avx2"}
PAIRS = 9
SCALING_RUNS = 20
SCALED_MODEL = "resnet50"
HALVED_MODELS = ["mobilenetv2", "resnet50", "vit_b16", "bert_base"]
STARTED_MODEL = "mobilenetv2"
# The convolutions around the timed one keep its tensors channels-last, as they are in a network.
KERNELS: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "matmul": (
        "(float[1024,1024] x) => (float[1024,1024] y) { y = MatMul(x, w) }",
        {"w": (1024, 1024)},
    ),
    "conv 3x3": (
        """(float[1,8,56,56] x) => (float[1,8,56,56] y) {
            wide = Conv(x, widen)
            mixed = Conv <pads = [1, 1, 1, 1]> (wide, w)
            y = Conv(mixed, narrow)
        }""",
        {"widen": (128, 8, 1, 1), "w": (128, 128, 3, 3), "narrow": (8, 128, 1, 1)},
    ),
}


def build_kernel(bench: Workbench, name: str) -> Path:
    text, shapes = KERNELS[name]
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> kernel {text}')
    for key, shape in shapes.items():
        weights = np.random.default_rng(0).standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, key))
    path, engine = bench.scratch / "kernel.onnx", bench.scratch / "kernel.engine"
    onnx.save(model, path)
    bench.thimble("build", path, "-o", engine, "--device=cpu")
    return engine


def build_model(bench: Workbench, name: str, precision: str = "fp32") -> Path:
    bench.export_if_missing(CASES[name])
    engine = bench.scratch / f"{precision}.engine"
    bench.build_engine(CASES[name], engine, ["--device=cpu", f"--precision={precision}"])
    return engine


def run_bench(
    bench: Workbench, engine: Path, threads: int, *flags: str, **variables: str
) -> Record:
    options = ["--json", "--duration=0.1", f"--threads={threads}", *flags]
    return json.loads(bench.call(bench.build / "thimble", "bench", engine, *options, **variables))


def measure_peak(bench: Workbench, kernel: str, variant: str) -> Record:
    """The peak drifts on a shared machine, so each time is paired with a peak taken just before."""
    engine = build_kernel(bench, kernel)
    pairs = []
    for _ in range(PAIRS):
        peak = float(bench.call(bench.build / "bench" / "fma_peak", variant))
        layers = run_bench(bench, engine, 1, "--layers", THIMBLE_CPU=variant)["layers"]
        layer = max(layers, key=lambda step: step["operations"])
        pairs.append((layer["operations"] / layer["ms"] / 1e6, peak))
    return {
        "gflops": statistics.median(rate for rate, _ in pairs),
        "share": statistics.median(rate / peak for rate, peak in pairs),
    }


def measure_threads(bench: Workbench) -> Record:
    engine = build_model(bench, SCALED_MODEL)
    counts = [2**power for power in range(CORES.bit_length())]
    runs = [[run_bench(bench, engine, n)["min_ms"] for n in counts] for _ in range(SCALING_RUNS)]
    return {"counts": counts, "ms": np.min(runs, axis=0).tolist()}


def measure_halves(bench: Workbench, name: str, threads: int) -> Record:
    engines = {precision: build_model(bench, name, precision) for precision in ("fp32", "fp16")}
    pairs = [
        [run_bench(bench, engine, threads)["median_ms"] for engine in engines.values()]
        for _ in range(PAIRS)
    ]
    record = {"slowdown": statistics.median(half / full for full, half in pairs)}
    for precision, engine in engines.items():
        record[precision] = bench.thimble("inspect", engine)["memory"]["weights"] / MIB
    return record


def measure_start(bench: Workbench, threads: int) -> Record:
    engine = build_model(bench, STARTED_MODEL)
    given = f"--input=x={CASES[STARTED_MODEL].input_file(bench.zoo)}"
    times = []
    for _ in range(PAIRS):
        start = time.perf_counter()
        bench.call(bench.build / "thimble", "run", engine, given, "--top=1", f"--threads={threads}")
        times.append(1e3 * (time.perf_counter() - start))
    steady = run_bench(bench, engine, threads)["median_ms"]
    return {"process_ms": statistics.median(times), "steady_ms": steady}


def measure(bench: Workbench, arguments: argparse.Namespace) -> Record:
    """By subject, and then by part."""
    jobs = [("threads", SCALED_MODEL, partial(measure_threads, bench))]
    jobs.append(("start", STARTED_MODEL, partial(measure_start, bench, arguments.threads)))
    for name in HALVED_MODELS:
        jobs.append(("fp16", name, partial(measure_halves, bench, name, arguments.threads)))
    for kernel in KERNELS:
        for variant in arguments.variants:
            job = partial(measure_peak, bench, kernel, variant)
            jobs.append(("peak", f"{kernel}, {variant}", job))
    subjects: Record = {}
    for part, subject, job in jobs:
        if part in arguments.parts:
            subjects.setdefault(subject, {})[part] = attempt(subject, job)
    return subjects


def sections(subjects: Record) -> list[str]:
    def measured(part: str) -> Record:
        return {
            name: parts
            for name, parts in subjects.items()
            if part in parts and "failure" not in parts[part]
        }

    found = []
    if kernels := measured("peak"):
        rates = Column("GFLOP/s", pick(kernels, "peak", "gflops"), ".0f")
        shares = Column("Share of the FMA peak", pick(kernels, "peak", "share"), ".0%")
        found.append(table("One thread", [Column("Kernel", list(kernels)), rates, shares]))
    for name, parts in measured("threads").items():
        times = parts["threads"]["ms"]
        counts = Column("Threads", parts["threads"]["counts"], "d")
        gains = Column("Speed-up", ratios([times[0]] * len(times), times), ".2f")
        found.append(table(f"Threads on {name}", [counts, Column("ms", times, ".1f"), gains]))
    if models := measured("fp16"):
        columns = [
            Column("Model", list(models)),
            Column("FP32 weights, MiB", pick(models, "fp16", "fp32"), ".1f"),
            Column("FP16 weights, MiB", pick(models, "fp16", "fp16"), ".1f"),
            Column("FP16 time / FP32 time", pick(models, "fp16", "slowdown"), ".2f"),
        ]
        found.append(table("FP16 weights", columns))
    for name, parts in measured("start").items():
        found.append(
            f"`thimble run` of {name} takes {parts['start']['process_ms']:.1f} ms from start to "
            f"exit; a steady run takes {parts['start']['steady_ms']:.1f} ms."
        )
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(device="cpu")
    variants = [name for name, flag in VARIANT_FLAGS.items() if machine.has_feature(flag)]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--variants", nargs="+", choices=variants, default=variants)
    arguments = setting.parse_with_shared_options(parser)
    with setting.open_workbench(arguments) as bench:
        report: Record = {"setting": setting.describe_device(bench, arguments)}
        report["models"] = measure(bench, arguments)
    text = page(report, sections(report["models"]))
    setting.publish(arguments.out / "cpu-efficiency", report, text)
    return 1 if failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
