"""Measures loading, dynamic shapes and tuning. README.md has the method."""

from __future__ import annotations

import argparse
import filecmp
import json
import sys
import time
from functools import partial
from pathlib import Path

import setting
from catalog import CASES, Case
from tables import Column, excess, failures, page, pick, ratios, table
from workbench import Record, Workbench, attempt

MODELS = ["resnet50", "unet", "resnet50_b32", "bert_base"]
TUNED_MODEL = "resnet50"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--models", nargs="+", choices=list(CASES), default=MODELS, metavar="NAME")
    return setting.parse_with_shared_options(parser)


def median_ms(bench: Workbench, engine: Path) -> float:
    return bench.thimble("bench", engine, "--duration=0.5")["median_ms"]


def measure_shapes(bench: Workbench, case: Case, target: list[str]) -> Record:
    bench.export_if_missing(case)
    engine = bench.scratch / "model.engine"
    bench.build_engine(case, engine, target)
    host_times = bench.build / "bench" / "host_times"
    if not case.dynamic:
        return json.loads(bench.call(host_times, engine))
    axis = max(case.dynamic)
    record = json.loads(bench.call(host_times, engine, axis, case.shape[axis] // 2))
    record["dynamic_ms"] = median_ms(bench, engine)
    bench.thimble("build", case.model_file(bench.zoo), "-o", engine, *target, *case.shape_options())
    record["fixed_ms"] = median_ms(bench, engine)
    return record


def measure_tuning(bench: Workbench, case: Case, target: list[str]) -> Record:
    tuned, repeated = bench.scratch / "tuned.engine", bench.scratch / "repeated.engine"
    options = [*target, "--timing-cache", str(bench.scratch / "timings")]
    start = time.perf_counter()
    bench.build_engine(case, tuned, [*options, "--tune", "--no-cache"])
    seconds = time.perf_counter() - start
    bench.build_engine(case, repeated, options)
    return {"seconds": seconds, "same_bytes": filecmp.cmp(tuned, repeated, shallow=False)}


def shapes_table(models: Record) -> str:
    times = partial(pick, models, "shapes")
    steady = times("steady_ms")
    columns = [
        Column("Model", list(models)),
        Column("Load and first result", times("first_result_ms"), ".1f"),
        Column("Fixed", times("fixed_ms"), ".3f"),
        Column("Dynamic", times("dynamic_ms"), ".3f"),
        Column("Dynamic / fixed", ratios(times("dynamic_ms"), times("fixed_ms")), ".2f"),
        Column("Change of shape", excess(times("changed_ms"), steady), ".2f"),
        Column("if reserved", excess(times("changed_reserved_ms"), steady), ".2f"),
    ]
    return table("Loading and dynamic shapes (ms)", columns)


def markdown(report: Record) -> str:
    sections = [shapes_table(report["models"])]
    tuning = report["models"].get(TUNED_MODEL, {}).get("tuning", {})
    if "seconds" in tuning:
        same = "the same" if tuning["same_bytes"] else "DIFFERENT"
        sections.append(
            f"Tuning {TUNED_MODEL} with no cache takes {tuning['seconds']:.0f} s. "
            f"A build from its timing cache gives {same} bytes."
        )
    return page(report, sections)


def main() -> int:
    arguments = parse_arguments()
    target = ["--device", arguments.device, "--precision", arguments.precision]
    with setting.open_workbench(arguments) as bench:
        report: Record = {"setting": setting.describe_device(bench, arguments), "models": {}}
        for name in arguments.models:
            parts = {"shapes": measure_shapes}
            if name == TUNED_MODEL and arguments.device == "cuda":
                parts["tuning"] = measure_tuning
            report["models"][name] = {
                part: attempt(name, partial(measure, bench, CASES[name], target))
                for part, measure in parts.items()
            }
    stem = arguments.out / f"agility-{arguments.device}-{arguments.precision}"
    setting.publish(stem, report, markdown(report))
    return 1 if failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
