"""What the scripts share: their options, the machine that they ran on, and saving a report."""

from __future__ import annotations

import argparse
import json
import platform
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench import HERE, Record, Workbench


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_with_shared_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """The parser already has --device."""
    add = parser.add_argument
    add("--precision", choices=["fp32", "fp16"], help="default: fp32 on the CPU, fp16 on CUDA")
    add("--threads", type=positive, default=2, help="on the CPU (default: 2)")
    add("--rounds", type=positive, help="default: 3 on the CPU, 1 on CUDA")
    add("--build", type=Path, default=HERE.parent / "build", help="the folder that has thimble")
    add("--zoo", type=Path, help="where the models are, or go (default: BUILD/zoo)")
    add("--out", type=Path, help="where the results go (default: BUILD/bench)")
    add("--timeout", type=positive, default=600, help="seconds for any one program (default: 600)")
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    arguments.precision = arguments.precision or ("fp32" if on_cpu else "fp16")
    arguments.rounds = arguments.rounds or (3 if on_cpu else 1)
    arguments.zoo = arguments.zoo or arguments.build / "zoo"
    arguments.out = arguments.out or arguments.build / "bench"
    if not (arguments.build / "thimble").exists():
        parser.error(f"there is no {arguments.build / 'thimble'}; run `make` first")
    return arguments


@contextmanager
def open_workbench(arguments: argparse.Namespace) -> Iterator[Workbench]:
    with tempfile.TemporaryDirectory(prefix="thimble-bench-") as scratch:
        yield Workbench(arguments.build.resolve(), arguments.zoo, Path(scratch), arguments.timeout)


def save(stem: Path, report: Record, text: str) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".json").write_text(json.dumps(report, indent=1) + "\n")
    stem.with_suffix(".md").write_text(text)


def publish(stem: Path, report: Record, text: str) -> None:
    save(stem, report, text)
    print(text, end="")


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def gpu_name() -> str:
    query = ["--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.check_output(["nvidia-smi", *query], text=True)
        return answer.strip().replace(", ", ", driver ")
    except (subprocess.CalledProcessError, OSError):
        return "a GPU that nvidia-smi cannot name"


def program_version(bench: Workbench) -> str:
    return bench.call(bench.build / "thimble", "--version").strip()


def describe_device(bench: Workbench, arguments: argparse.Namespace) -> list[str]:
    on_cpu = arguments.device == "cpu"
    device = f"{processor_name()}, {arguments.threads} threads" if on_cpu else gpu_name()
    return [device, arguments.precision.upper(), program_version(bench)]
