"""Times Thimble and its peers on one device."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cpu_peers
import numpy as np
from catalog import Case
from gpu_peers import GpuPeers
from metrics import MIB, relative_error
from workbench import CORES, Record, Workbench, attempt, progress


def _mib(size: int | None) -> float | None:
    return None if size is None else size / MIB


def middle_round(rounds: Sequence[Record]) -> Record:
    failures = [record for record in rounds if "failure" in record]
    if failures:
        return failures[0]
    times = [record["ms"] for record in rounds]
    return {**rounds[times.index(statistics.median_low(times))], "rounds_ms": times}


def take_turns(contestants: Mapping[str, Callable[[], Record]], count: int, model: str) -> Record:
    """So that a slow minute on the machine falls on all of them. Each keeps its middle round."""
    rounds: dict[str, list[Record]] = {name: [] for name in contestants}
    for _ in range(count):
        for name, measure in contestants.items():
            rounds[name].append(attempt(f"{name} on {model}", measure))
    return {name: middle_round(records) for name, records in rounds.items()}


def build_and_check(
    bench: Workbench, case: Case, engine: Path, options: Sequence[str], threads: int = 1
) -> Record:
    bench.build_engine(case, engine, options)
    plan = bench.thimble("inspect", engine, *case.shape_options(), "--threads", threads)
    outputs = engine.with_suffix(".outputs")
    given = ["--input", f"x={case.input_file(bench.zoo)}", "--threads", threads]
    run = bench.thimble("run", engine, *given, "--output-dir", outputs)
    expected = np.load(case.output_file(bench.zoo))
    error = relative_error(np.load(run["outputs"][0]["file"]), expected)
    steps = plan["steps"]
    progress(f"built {engine.stem}: {len(steps)} steps, error {error:.2g}")
    return {
        "error": error,
        "steps": len(steps),
        "launches": sum(step["runs"] or 0 for step in steps),
        "moved_bytes": sum(step["least_bytes"] or 0 for step in steps),
        "memory": plan["memory"],
        "io_mib": (case.input_file(bench.zoo).stat().st_size + expected.nbytes) / MIB,
    }


def report_times(case: Case, results: Record) -> None:
    times = [f"{name} {r['ms']:.3f} ms" for name, r in results.items() if "ms" in r]
    progress(f"timed {case.name}: {', '.join(times) or 'nothing'}")


@dataclass(frozen=True)
class Race:
    bench: Workbench
    device: str
    precision: str
    threads: int
    rounds: int
    peers: Sequence[str]
    layers: bool
    tune: bool
    portable: bool
    gpu_peers: GpuPeers

    def run(self, cases: Sequence[Case]) -> Iterator[tuple[str, Record]]:
        """Yields each model's results by contestant.

        Whatever is not timed comes first, in parallel. Then one program runs at a time.
        """
        workers = max(1, min(len(cases), CORES // 2))
        with ThreadPoolExecutor(workers) as pool:
            jobs = [
                pool.submit(attempt, case.name, partial(self._prepare, case, CORES // workers))
                for case in cases
            ]
            if self.device == "cuda":
                self.gpu_peers.prepare(cases, self.peers)
        for case, job in zip(cases, jobs, strict=True):
            prepared = job.result()
            if self.tune and "failure" not in prepared:
                # Tuning times kernels, so it too needs the GPU to itself.
                prepared = attempt(case.name, partial(self._build_and_check, case, "--tune"))
            yield case.name, self._time(case, prepared)

    def _engine(self, case: Case) -> Path:
        return self.bench.scratch / f"{case.name}.engine"

    def _run_options(self, case: Case) -> list[object]:
        return ["--input", f"x={case.input_file(self.bench.zoo)}", "--threads", self.threads]

    def _prepare(self, case: Case, export_threads: int) -> Record:
        self.bench.export_if_missing(case, export_threads)
        return self._build_and_check(case)

    def _build_and_check(self, case: Case, *options: str) -> Record:
        target = ["--device", self.device, "--precision", self.precision]
        target += ["--portable"] if self.portable else []
        engine = self._engine(case)
        return build_and_check(self.bench, case, engine, [*target, *options], self.threads)

    def _time_thimble(self, case: Case) -> Record:
        times_steps = self.layers or self.device == "cuda"
        options = self._run_options(case) + (["--layers"] if times_steps else [])
        report = self.bench.thimble("bench", self._engine(case), *options)
        memory = report["memory"]
        floors = [layer["floor_ms"] for layer in report.get("layers", [])]
        return {
            "ms": report["median_ms"],
            "p99_ms": report["p99_ms"],
            "end_to_end_ms": report["end_to_end_ms"],
            "floor_ms": sum(floors) if floors and None not in floors else None,
            "load_ms": report["load_ms"],
            "predicted_mib": _mib(memory["predicted"]),
            "allocated_mib": _mib(memory["allocated"]),
            "host_mib": _mib(memory["process_host_peak"]),
            "device_mib": _mib(memory["process_device"]),
            "device_peak_mib": _mib(memory["process_device_peak"]),
            "device_scope": memory["process_device_scope"],
            "layers": report["layers"] if self.layers else None,
        }

    def _time_peer(self, case: Case, peer: str) -> Record:
        if self.device == "cpu":
            zoo = self.bench.zoo
            files = (case.model_file(zoo), {"x": case.input_file(zoo)}, case.output_file(zoo))
            return cpu_peers.measure(self.bench, peer, *files, self.threads)
        return self.gpu_peers.measure(case, peer)

    def _time(self, case: Case, prepared: Record) -> Record:
        contestants: dict[str, Callable[[], Record]] = {}
        if "failure" not in prepared:
            contestants["thimble"] = partial(self._time_thimble, case)
        for peer in self.peers:
            contestants[peer] = partial(self._time_peer, case, peer)
        results = take_turns(contestants, self.rounds, case.name)
        results["thimble"] = {**prepared, **results.get("thimble", {})}
        self._engine(case).unlink(missing_ok=True)
        report_times(case, results)
        return results
