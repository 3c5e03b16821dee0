"""Builds the zoo for each generation of GPU, and runs its PTX on this one. See README.md."""

from __future__ import annotations

import argparse
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import setting
from catalog import CASES, ZOO, Case
from metrics import relative_error
from tables import Column, failures, page, pick, table
from workbench import CORES, MeasurementError, Record, Workbench, attempt

BOARDS = ["nano", "tx2", "gtx-1060", "xavier-nx", "rtx-2070", "rtx-3060", "orin-nano"]
TIMED_ARCHITECTURES = ["sm_53", "sm_61", "sm_72", "sm_75", "sm_87"]


def engine_of(bench: Workbench, case: Case, target: str) -> Path:
    return bench.scratch / f"{case.name}-{target}.engine"


def build(bench: Workbench, case: Case, target: str, precision: str) -> None:
    """The builder warns of a kernel that spills or has a stack."""
    words = [bench.build / "thimble", "build", case.model_file(bench.zoo)]
    words += ["-o", engine_of(bench, case, target)]
    options = [f"--arch={target}", f"--precision={precision}", *case.profile_options()]
    command = [str(word) for word in (*words, *options)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0 or "stack" in result.stderr:
        raise MeasurementError(result.stderr[-600:])


def check(bench: Workbench, case: Case, target: str, precision: str, runs: bool) -> Record:
    build(bench, case, target, precision)
    engine = engine_of(bench, case, target)
    record: Record = {"steps": len(bench.thimble("inspect", engine)["steps"])}
    if runs:
        outputs = engine.with_suffix(".outputs")
        given = f"--input=x={case.input_file(bench.zoo)}"
        bench.thimble("run", engine, given, "--output-dir", outputs)
        expected = np.load(case.output_file(bench.zoo))
        record["error"] = relative_error(np.load(outputs / "y.npy"), expected)
    else:
        engine.unlink()
    return record


def time_engine(bench: Workbench, case: Case, target: str) -> Record:
    engine = engine_of(bench, case, target)
    return {"ms": bench.thimble("bench", engine, "--duration=0.1")["median_ms"]}


def measure(bench: Workbench, arguments: argparse.Namespace, timed: list[str]) -> Record:
    cases = [CASES[name] for name in arguments.models]
    for case in cases:
        bench.export_if_missing(case)
    pairs = list(itertools.product(cases, timed or BOARDS))
    with ThreadPoolExecutor(CORES) as pool:
        records = pool.map(
            lambda pair: attempt(
                f"{pair[0].name} for {pair[1]}",
                partial(check, bench, pair[0], pair[1], arguments.precision, bool(timed)),
            ),
            pairs,
        )
    models: Record = {case.name: {} for case in cases}
    for (case, target), record in zip(pairs, records, strict=True):
        if target in timed and "failure" not in record:
            record |= attempt(case.name, partial(time_engine, bench, case, target))
        models[case.name][target] = record
    return models


def section(title: str, models: Record, targets: list[str], key: str, style: str) -> str:
    columns = [Column(name, pick(models, name, key), style, key == "ms") for name in targets]
    return table(title, [Column("Model", list(models)), *columns])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(device="cuda")
    parser.add_argument("--models", nargs="+", choices=list(CASES), default=ZOO, metavar="NAME")
    parser.add_argument(
        "--offline", action="store_true", help="only build, for boards; needs no GPU"
    )
    arguments = setting.parse_with_shared_options(parser)
    # So that the driver compiles each piece of PTX only once.
    os.environ["CUDA_CACHE_MAXSIZE"] = str(2**32 - 1)
    with setting.open_workbench(arguments) as bench:
        timed = []
        if not arguments.offline:
            multiprocessors = bench.thimble("doctor")["gpus"][0]["multiprocessors"]
            timed = [f"{name}:{multiprocessors}" for name in TIMED_ARCHITECTURES]
        report: Record = {"setting": setting.describe_device(bench, arguments)}
        models = report["models"] = measure(bench, arguments, timed)
    if timed:
        sections = [
            section("Error", models, timed, "error", ".1e"),
            section("Time (ms), with tiles for this GPU", models, timed, "ms", ".3f"),
        ]
    else:
        sections = [section("Steps, none with a stack", models, BOARDS, "steps", "d")]
    setting.publish(
        arguments.out / f"generations-{arguments.precision}", report, page(report, sections)
    )
    return 1 if failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
