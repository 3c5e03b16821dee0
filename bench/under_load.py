"""Thimble on a GPU that is kept busy, as a Jetson's always is. README.md has the method."""

from __future__ import annotations

import argparse
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import load_tables
import setting
import tables
from catalog import LOAD_BATCH, MATMULS, Case, find_case
from gpu_peers import GpuPeers
from race import build_and_check, report_times, take_turns
from workbench import CORES, Record, Workbench, attempt

SLICE = 8
TIMED_SECONDS = 0.15
PEERS = ["compiled", "cudnn"]


@dataclass(frozen=True)
class Part:
    models: list[str]
    contestants: list[str]
    batch: int | None = None

    def cases(self, chosen: list[str] | None) -> Iterator[tuple[str, Case]]:
        for model in self.models:
            if chosen is None or model in chosen:
                yield model, find_case(f"{model}@{self.batch}" if self.batch else model)


NETWORKS = [
    "style",
    "mobilenetv2",
    "efficientnet_b0",
    "detector",
    "resnet50",
    "vit_b16",
    "bert_base",
]
LATENCY = ["style", "unet", "mobilenetv2", "detector", "resnet50", "vit_b16", "bert_base"]
ON_A_SLICE = ["mobilenetv2", "detector", "resnet50"]
BESIDE_COMPILED = ["default", "portable", "compiled"]
PARTS = {
    "load": Part(NETWORKS, [*BESIDE_COMPILED, "ampere"], LOAD_BATCH),
    "latency": Part(LATENCY, ["default", "compiled"], 1),
    "others": Part(["yolo11n", "convnext_tiny", "regnet_y_1_6gf"], BESIDE_COMPILED, LOAD_BATCH),
    "matmuls": Part(list(MATMULS), ["default", "portable", "cudnn"]),
    "int8": Part(["resnet50", "detector"], ["default", "int8"], LOAD_BATCH),
    "samnet": Part(["samnet"], ["default"], LOAD_BATCH),
    "slice": Part(ON_A_SLICE, ["whole", "orin"], 1),
    "tuning": Part(ON_A_SLICE, ["untuned", "tuned"], 1),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS), help="in this order")
    add("--models", nargs="+", metavar="NAME", help="only these, of each part's")
    add("--no-peers", action="store_true", help="time Thimble alone")
    add("--multiprocessors", type=setting.positive, default=132, help="this GPU's (default: 132)")
    parser.set_defaults(device="cuda")
    return setting.parse_with_shared_options(parser)


class Contest:
    """Parts that want the same engine share it, and its time."""

    def __init__(self, bench: Workbench, arguments: argparse.Namespace) -> None:
        self.bench = bench
        self.arguments = arguments
        self.peers = GpuPeers(bench, arguments.precision)
        self.built: dict[tuple[str, str], Future[Record]] = {}
        self.timed: dict[tuple[str, str], Record] = {}

    def _engine(self, case: Case, variant: str) -> Path:
        return self.bench.scratch / f"{case.name}.{variant}.engine"

    def _options(self, case: Case, variant: str) -> list[str]:
        options = ["--device=cuda", f"--precision={self.arguments.precision}"]
        if variant == "int8":
            samples = self.bench.scratch / f"{case.name}.samples"
            samples.mkdir()
            shutil.copy(case.input_file(self.bench.zoo), samples / "0.npy")
            return [options[0], "--precision=int8", f"--calibrate={samples}"]
        if case.name in MATMULS and self.arguments.precision == "fp16":
            options += ["--io-type=x=float16", "--io-type=y=float16"]  # as cuBLAS has them
        ampere = [f"--arch=sm_80:{self.arguments.multiprocessors}"]
        more = {
            "default": [],
            "portable": ["--portable"],
            "ampere": ampere,
            "whole": ampere,
            "orin": ["--arch=orin-nano"],
            "untuned": ["--portable"],
            "tuned": ["--portable", "--tune"],
        }
        return [*options, *more[variant]]

    def _bench_for(self, variant: str) -> Workbench:
        if variant not in (*PARTS["slice"].contestants, *PARTS["tuning"].contestants):
            return self.bench
        library = self.bench.build / "bench/libslice.so"
        variables = {"LD_PRELOAD": str(library), "SLICE_MULTIPROCESSORS": str(SLICE)}
        return replace(self.bench, variables=variables)

    def _build(self, case: Case, variant: str, export: Future[None] | None = None) -> Record:
        if export:
            export.result()
        engine, options = self._engine(case, variant), self._options(case, variant)
        return build_and_check(self._bench_for(variant), case, engine, options)

    def prepare(self, wanted: list[tuple[Case, str]]) -> None:
        """Does in parallel all that is not timed."""
        engines = [(case, name) for case, name in wanted if name not in PEERS]
        with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
            cases = {case.name: case for case, _ in engines}
            exports = {
                name: pool.submit(self.bench.export_if_missing, case, 2)
                for name, case in cases.items()
            }
            for case, variant in engines:
                if variant != "tuned" and (case.name, variant) not in self.built:
                    build = partial(self._build, case, variant, exports[case.name])
                    self.built[case.name, variant] = pool.submit(attempt, case.name, build)
            self.peers.prepare_for_time_only(
                [(case.name, name) for case, name in wanted if name in PEERS]
            )

    def _time_engine(self, case: Case, variant: str) -> Record:
        # Tuning times kernels, so it needs the GPU to itself.
        job = self.built.get((case.name, variant))
        built = job.result() if job else self._build(case, variant)
        if "failure" in built:
            return built
        options = [f"--input=x={case.input_file(self.bench.zoo)}", f"--duration={TIMED_SECONDS}"]
        report = self._bench_for(variant).thimble("bench", self._engine(case, variant), *options)
        return {**built, "ms": report["median_ms"]}

    def time(self, case: Case, contestants: list[str]) -> Record:
        measures = {
            name: partial(self.peers.measure if name in PEERS else self._time_engine, case, name)
            for name in contestants
            if (case.name, name) not in self.timed
        }
        for name, record in take_turns(measures, self.arguments.rounds, case.name).items():
            self.timed[case.name, name] = record
        results = {name: self.timed[case.name, name] for name in contestants}
        report_times(case, results)
        return results


def main() -> int:
    arguments = parse_arguments()
    rows = [
        (
            part,
            model,
            case,
            [n for n in PARTS[part].contestants if n not in PEERS or not arguments.no_peers],
        )
        for part in dict.fromkeys(arguments.parts)
        for model, case in PARTS[part].cases(arguments.models)
    ]
    with setting.open_workbench(arguments) as bench:
        report: Record = {"setting": setting.describe_device(bench, arguments), "parts": {}}
        contest = Contest(bench, arguments)
        contest.prepare([(case, name) for _, _, case, names in rows for name in names])
        stem = arguments.out / "under-load"
        for part, model, case, names in rows:
            report["parts"].setdefault(part, {})[model] = contest.time(case, names)
            setting.save(stem, report, load_tables.markdown(report))
    setting.publish(stem, report, load_tables.markdown(report))
    return 1 if tables.failures(load_tables.by_row(report)) else 0


if __name__ == "__main__":
    sys.exit(main())
