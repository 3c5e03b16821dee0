"""The figures that need no GPU: planned activations, build times, and the runtime's size."""

from __future__ import annotations

import filecmp
import time
from collections.abc import Iterator, Sequence
from functools import partial

from catalog import Case
from metrics import MIB
from workbench import Record, Workbench, attempt, progress


def targets(architecture: str) -> dict[str, list[str]]:
    return {
        "cpu_fp32": ["--device", "cpu", "--precision", "fp32"],
        "cuda_fp32": ["--arch", architecture, "--precision", "fp32"],
        "cuda_fp16": ["--arch", architecture, "--precision", "fp16"],
    }


def measure_build(bench: Workbench, case: Case, options: Sequence[str]) -> Record:
    """Builds twice without a cache. The time is the second's, with the model in the page cache."""
    bench.export_if_missing(case)
    first, second = bench.scratch / "first.engine", bench.scratch / "second.engine"
    bench.build_engine(case, first, [*options, "--no-cache"])
    start = time.perf_counter()
    bench.build_engine(case, second, [*options, "--no-cache"])
    seconds = time.perf_counter() - start
    plan = bench.thimble("inspect", second, *case.shape_options(), "--threads", 2)
    return {
        "build_s": seconds,
        "same_bytes": filecmp.cmp(first, second, shallow=False),
        "steps": len(plan["steps"]),
        "activations_mib": plan["memory"]["activations"] / MIB,
        "memory": plan["memory"],
    }


def measure_models(
    bench: Workbench, cases: Sequence[Case], architecture: str
) -> Iterator[tuple[str, Record]]:
    for case in cases:
        results = {
            target: attempt(
                f"{target} of {case.name}", partial(measure_build, bench, case, options)
            )
            for target, options in targets(architecture).items()
        }
        progress(f"built {case.name}")
        yield case.name, results


def measure_runtime(bench: Workbench) -> Record:
    stripped = bench.scratch / "libthimble.so"
    bench.call("strip", "-o", stripped, bench.build / "libthimble.so")
    return {"stripped_bytes": stripped.stat().st_size}
