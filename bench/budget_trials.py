"""Builds engines under memory budgets, and measures what the budgets cost."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import machine
import numpy as np
from catalog import CASES, Case
from metrics import MIB, relative_error
from race import middle_round
from workbench import CORES, Record, Workbench, attempt, progress

SWEEP_POINTS = 6  # between the smallest budget and none


@dataclass(frozen=True)
class Variant:
    """A model at its benchmark shape, under a budget: bytes, "min" or None."""

    model: str
    budget: int | str | None = None

    @property
    def case(self) -> Case:
        return CASES[self.model]

    def __str__(self) -> str:
        if isinstance(self.budget, int):
            return f"{self.model} in {self.budget / MIB:.3g} MiB"
        return f"{self.model} in the least memory" if self.budget else self.model


def in_parallel(jobs: Sequence[tuple[str, Callable[[], Record]]]) -> list[Record]:
    with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
        return list(pool.map(lambda job: attempt(*job), jobs))


@dataclass(frozen=True)
class Trials:
    bench: Workbench
    device: str
    precision: str
    threads: int
    rounds: int
    prepared: dict[Variant, Record] = field(default_factory=dict)

    def export(self, models: Iterable[str]) -> None:
        def export_one(model: str) -> Record:
            self.bench.export_if_missing(CASES[model], threads=2)
            return {}

        in_parallel([(model, partial(export_one, model)) for model in models])

    def prepare(self, variants: Iterable[Variant]) -> None:
        """Builds each, and runs it once for its error and resident set. None of this is timed."""
        new = [variant for variant in dict.fromkeys(variants) if variant not in self.prepared]
        records = in_parallel([(str(variant), partial(self._prepare, variant)) for variant in new])
        self.prepared.update(zip(new, records, strict=True))

    def time(self, variants: Sequence[Variant]) -> list[Record]:
        """They take turns, so that a slow minute on the machine falls on all of them."""
        built = [variant for variant in variants if "failure" not in self.prepared[variant]]
        rounds: dict[Variant, list[Record]] = {variant: [] for variant in built}
        for _ in range(self.rounds):
            for variant, records in rounds.items():
                records.append(attempt(str(variant), partial(self._time, variant)))
        timed = {variant: middle_round(records) for variant, records in rounds.items()}
        progress(f"timed {', '.join(map(str, built)) or 'nothing'}")
        return [{**self.prepared[variant], **timed.get(variant, {})} for variant in variants]

    def time_cold(self, variant: Variant) -> Record:
        """Loading and running, with the engine's file in the page cache and out of it."""
        engine = self._path(variant, ".engine")
        library, x = self.bench.build / "libthimble.so", variant.case.input_file(self.bench.zoo)
        record = self.bench.peer("cold_runs.py", library, engine, x, self.threads)
        if machine.drop_from_page_cache(engine) > 0:
            record["cold_load_ms"] = self._run(variant)["load_ms"]
        return {**record, "warm_load_ms": self._run(variant)["load_ms"]}

    def sweep(self, model: str) -> list[Variant]:
        """Budgets in equal ratios, once the two ends are prepared."""
        ends = [Variant(model, "min"), Variant(model)]
        if any("failure" in self.prepared[end] for end in ends):
            return ends
        least, most = (self.prepared[end]["memory"]["total"] for end in ends)
        if least >= most:
            return ends
        budgets = np.geomspace(least, most, SWEEP_POINTS + 2)[1:-1]
        return [ends[0], *(Variant(model, int(budget)) for budget in budgets), ends[1]]

    def compare_profiles(self, model: str, large: str, small: str) -> Record:
        """The memory at the small shape, of an engine for both shapes and of one for it alone."""
        record = {"model": model, "large": large, "small": small}
        for name, shapes in [("both", [large, small]), ("alone", [small])]:
            engine = self.bench.scratch / f"profiles-{name}.engine"
            profiles = [f"--profile=x={shape}:{shape}:{shape}" for shape in shapes]
            self.bench.thimble(*self._build_words(CASES[model], engine), *profiles)
            record[name] = self._inspect(engine, "--shape", f"x={small}")["memory"]
        return record

    def measure_builder(self, variant: Variant) -> Record:
        engine = self.bench.scratch / "builder.engine"
        words = [*self._build_words(variant.case, engine), *self._choices(variant), "--no-cache"]
        program = self.bench.build / "thimble"
        peak = machine.peak_resident_bytes([program, *words], self.bench.timeout_seconds)
        engine.unlink()
        model_file = variant.case.model_file(self.bench.zoo)
        return {"name": str(variant), "peak": peak, "model_bytes": model_file.stat().st_size}

    def _path(self, variant: Variant, suffix: str) -> Path:
        return self.bench.scratch / f"{variant.model}-{variant.budget}{suffix}"

    def _build_words(self, case: Case, engine: Path) -> list[object]:
        target = ["--device", self.device, "--precision", self.precision, "--threads", self.threads]
        return ["build", case.model_file(self.bench.zoo), "-o", engine, *target]

    def _choices(self, variant: Variant) -> list[str]:
        # A budget holds at every allowed shape, so the engine allows only the one that is measured.
        budget = [f"--budget={variant.budget}"] if variant.budget else []
        return [*variant.case.shape_options(), *budget]

    def _inspect(self, engine: Path, *options: str) -> Record:
        return self.bench.thimble("inspect", engine, "--threads", self.threads, *options)

    def _use(self, command: str, variant: Variant, *options: object) -> Record:
        given = ["--input", f"x={variant.case.input_file(self.bench.zoo)}"]
        engine = self._path(variant, ".engine")
        return self.bench.thimble(command, engine, *given, "--threads", self.threads, *options)

    def _run(self, variant: Variant) -> Record:
        return self._use("run", variant, "--output-dir", self._path(variant, ".outputs"))

    def _prepare(self, variant: Variant) -> Record:
        engine = self._path(variant, ".engine")
        self.bench.thimble(*self._build_words(variant.case, engine), *self._choices(variant))
        plan = self._inspect(engine)
        run = self._run(variant)
        expected = np.load(variant.case.output_file(self.bench.zoo))
        error = relative_error(np.load(run["outputs"][0]["file"]), expected)
        progress(f"built {variant}: {plan['memory']['total'] / MIB:.1f} MiB, error {error:.2g}")
        return {
            "memory": plan["memory"],
            "streamed_bytes": plan["memory"]["streamed"],
            "allocated": run["memory"]["allocated"],
            "resident": run["memory"]["process_host_peak"],
            "error": error,
        }

    def _time(self, variant: Variant) -> Record:
        report = self._use("bench", variant)
        return {"ms": report["median_ms"], "process_device": report["memory"]["process_device"]}
