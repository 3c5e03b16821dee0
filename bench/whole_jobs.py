"""Times whole jobs: detectors with their ends, speech front ends and a quantised encoder.

On the CPU the peer is ONNX Runtime. On the GPU each detector is set against its own raw head.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import setting
import tables
from job_models import JOBS
from metrics import relative_error
from race import take_turns
from workbench import CORES, HERE, Record, Workbench, attempt, progress


def input_files(bench: Workbench, name: str) -> list[str]:
    return [f"{file.stem}={file}" for file in (bench.scratch / name / "inputs").iterdir()]


def run_options(bench: Workbench, name: str, threads: int) -> list[object]:
    inputs = [f"--input={given}" for given in input_files(bench, name)]
    return [bench.scratch / name / "engine", *inputs, f"--threads={threads}"]


def prepare(bench: Workbench, name: str, arguments: argparse.Namespace) -> Record:
    """The model is built as it is, with no profile."""
    model, folder = arguments.folder / f"{name}.onnx", bench.scratch / name
    if not model.with_suffix(".npz").exists():
        progress(f"exporting {name}")
        bench.call(sys.executable, HERE / "job_models.py", model.parent, name, OMP_NUM_THREADS="2")
    (folder / "inputs").mkdir(parents=True)
    for key, value in np.load(model.with_suffix(".npz")).items():
        np.save(folder / "inputs" / key, value)
    target = [f"--device={arguments.device}", f"--precision={arguments.precision}"]
    bench.thimble("build", model, "-o", folder / "engine", *target)
    options = run_options(bench, name, arguments.threads)
    run = bench.thimble("run", *options, "--output-dir", folder / "outputs")
    return {"model": model, "output": Path(run["outputs"][0]["file"])}


def time_thimble(bench: Workbench, name: str, threads: int) -> Record:
    report = bench.thimble("bench", *run_options(bench, name, threads))
    return {"ms": report["median_ms"]}


def time_onnxruntime(bench: Workbench, name: str, prepared: Record, threads: int) -> Record:
    """The values are compared in sorted order, since rounding may swap detections."""
    output = bench.scratch / "peer.npy"
    options = [prepared["model"], threads, output, *input_files(bench, name)]
    record = bench.peer("cpu_peer.py", "onnxruntime", *options)
    ours, theirs = (np.sort(np.load(file), axis=None) for file in (prepared["output"], output))
    return {**record, "error": relative_error(ours, theirs)}


def race(bench: Workbench, name: str, prepared: Record, arguments: argparse.Namespace) -> Record:
    if "failure" in prepared:
        return {"thimble": prepared}
    threads = arguments.threads
    contestants: dict[str, Callable[[], Record]] = {
        "thimble": partial(time_thimble, bench, name, threads)
    }
    if arguments.device == "cpu":
        contestants["onnxruntime"] = partial(time_onnxruntime, bench, name, prepared, threads)
    progress(f"timing {name}")
    return take_turns(contestants, arguments.rounds, name)


def markdown(report: Record, device: str) -> str:
    models = report["models"]
    ours = tables.pick(models, "thimble", "ms")
    columns = [tables.Column("Job", list(models)), tables.Column("Thimble ms", ours, ".3f")]
    if device == "cpu":
        theirs = tables.pick(models, "onnxruntime", "ms")
        columns += [
            tables.Column("ONNX Runtime ms", theirs, ".3f"),
            tables.Column("Thimble / ONNX Runtime", tables.ratios(ours, theirs), ".2f"),
            tables.Column("Difference", tables.pick(models, "onnxruntime", "error"), ".1e"),
        ]
    else:
        times = dict(zip(models, ours, strict=True))
        heads = {name: f"{name.partition('-')[0]}-raw" for name in models}
        raw = [None if head == name else times.get(head) for name, head in heads.items()]
        columns.append(tables.Column("Over the raw head, ms", tables.excess(ours, raw), ".3f"))
    return tables.page(report, [tables.table("Whole jobs", columns)])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], required=True)
    add("--models", nargs="+", choices=list(JOBS), default=list(JOBS), metavar="NAME")
    arguments = setting.parse_with_shared_options(parser)
    arguments.folder = arguments.zoo / "jobs"
    return arguments


def main() -> int:
    arguments = parse_arguments()
    with setting.open_workbench(arguments) as bench:
        with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
            jobs = {
                name: pool.submit(attempt, name, partial(prepare, bench, name, arguments))
                for name in arguments.models
            }
        report: Record = {
            "setting": setting.describe_device(bench, arguments),
            "models": {
                name: race(bench, name, job.result(), arguments) for name, job in jobs.items()
            },
        }
    text = markdown(report, arguments.device)
    setting.publish(arguments.out / f"whole-jobs-{arguments.device}", report, text)
    return 1 if tables.failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
