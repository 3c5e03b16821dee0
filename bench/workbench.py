"""Runs the programs that the benchmark needs, each in a process of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from catalog import Case

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))

Record = dict[str, Any]


class MeasurementError(Exception):
    pass


def attempt(label: str, measure: Callable[[], Record]) -> Record:
    """A failure becomes a record, so that one model cannot stop the rest."""
    try:
        return measure()
    except (MeasurementError, OSError, ValueError) as error:
        progress(f"{label} failed: {error}")
        return {"failure": str(error)}


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Workbench:
    build: Path
    zoo: Path
    scratch: Path
    timeout_seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)

    def call(self, *words: object, **variables: str) -> str:
        try:
            result = subprocess.run(
                [str(word) for word in words],
                env={**os.environ, **self.variables, **variables},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self.timeout_seconds,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise MeasurementError(f"no result in {error.timeout:.0f} s") from None
        if result.returncode != 0:
            message = result.stderr.strip()[-600:]
            raise MeasurementError(f"exit status {result.returncode}: {message}")
        return result.stdout

    def thimble(self, *arguments: object) -> Record:
        return json.loads(self.call(self.build / "thimble", *arguments, "--json"))

    def peer(self, script: str, *arguments: object) -> Record:
        return json.loads(self.call(sys.executable, HERE / script, *arguments).splitlines()[-1])

    def export_if_missing(self, case: Case, threads: int = CORES) -> None:
        if not case.model_file(self.zoo).exists():
            progress(f"exporting {case.name}")
            script = HERE / "zoo.py"
            self.call(sys.executable, script, self.zoo, case.name, OMP_NUM_THREADS=str(threads))

    def build_engine(self, case: Case, engine: Path, options: Sequence[str]) -> Record:
        model = case.model_file(self.zoo)
        return self.thimble("build", model, "-o", engine, *options, *case.profile_options())
