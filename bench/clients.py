"""Times ONNX Runtime's Python clients on thimble.onnxruntime and on the real one. See README.md."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from client_jobs import JOBS

RUNTIMES = ("thimble", "onnxruntime")
FIGURES = {"ms": "Job, ms", "mib": "Peak above idle, MiB", "start_ms": "Warm start, ms"}


def measure(runtime: str, job: str, arguments: argparse.Namespace) -> dict[str, float]:
    script = Path(__file__).with_name("client_jobs.py")
    command = [sys.executable, str(script), runtime, job, str(arguments.threads)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print("| |" + "".join(f" {title} | ONNX Runtime | Ratio |" for title in FIGURES.values()))
    print("|---|" + "--:|" * 3 * len(FIGURES))
    for job in arguments.jobs:
        measure("thimble", job, arguments)  # fills the cache
        rounds = [
            {runtime: measure(runtime, job, arguments) for runtime in RUNTIMES}
            for _ in range(arguments.rounds)
        ]
        cells = []
        for figure in FIGURES:
            ours, real = (
                statistics.median(each[runtime][figure] for each in rounds) for runtime in RUNTIMES
            )
            cells += [f"{ours:,.1f}", f"{real:,.1f}", f"{ours / real:.2f}"]
        print(f"| {job} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
