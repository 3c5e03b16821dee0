"""Prints Thimble beside its peers on the benchmark models. README.md has the method."""

from __future__ import annotations

import argparse
import json
import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import offline
import tables
from catalog import CASES
from race import Race
from workbench import CORES, HERE, MeasurementError, Record, Workbench, attempt

PEERS = {"cpu": ["onnxruntime"], "cuda": ["cudnn", "compiled"]}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--device", choices=list(PEERS), default="cpu")
    mode.add_argument(
        "--offline",
        action="store_true",
        help="run no model: measure planned activations, build times and the runtime's size",
    )
    add("--models", nargs="+", choices=list(CASES), default=list(CASES), metavar="NAME")
    add("--precision", choices=["fp32", "fp16"], help="default: fp32 on the CPU, fp16 on CUDA")
    add("--peers", nargs="*", metavar="PEER", help="default: onnxruntime or cudnn; may be empty")
    add("--peers-from", type=Path, metavar="JSON", help="take other peers from an earlier result")
    add("--threads", type=positive, default=2, help="on the CPU (default: 2)")
    add("--rounds", type=positive, help="default: 3 on the CPU, 1 on CUDA")
    add("--layers", action="store_true", help="add the time of every step")
    add("--arch", default="sm_90", help="the GPU that --offline builds for (default: sm_90)")
    add("--build", type=Path, default=HERE.parent / "build", help="the folder that has thimble")
    add("--zoo", type=Path, help="where the models are, or go (default: BUILD/zoo)")
    add("--out", type=Path, help="where the results go (default: BUILD/bench)")
    add("--timeout", type=positive, default=600, help="seconds for any one program (default: 600)")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    arguments.precision = arguments.precision or ("fp32" if on_cpu else "fp16")
    arguments.rounds = arguments.rounds or (3 if on_cpu else 1)
    arguments.zoo = arguments.zoo or arguments.build / "zoo"
    arguments.out = arguments.out or arguments.build / "bench"
    known = PEERS[arguments.device]
    if arguments.peers is None:
        arguments.peers = [] if arguments.peers_from else known[:1]
    if not set(arguments.peers) <= set(known):
        parser.error(f"the peers on {arguments.device} are: {', '.join(known)}")
    if arguments.offline and arguments.peers_from:
        parser.error("--offline has no peers")
    if not (arguments.build / "thimble").exists():
        parser.error(f"there is no {arguments.build / 'thimble'}; run `make` first")
    return arguments


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def gpu_name(bench: Workbench) -> str:
    query = ["--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return bench.call("nvidia-smi", *query).strip().replace(", ", ", driver ")
    except (MeasurementError, OSError):
        return "a GPU that nvidia-smi cannot name"


def describe_setting(bench: Workbench, arguments: argparse.Namespace) -> list[str]:
    if arguments.offline:
        setting = [f"{processor_name()}, {CORES} cores", f"GPU engines for {arguments.arch}"]
    elif arguments.device == "cpu":
        setting = [f"{processor_name()}, {arguments.threads} threads", arguments.precision.upper()]
    else:
        setting = [gpu_name(bench), arguments.precision.upper()]
    return [*setting, bench.call(bench.build / "thimble", "--version").strip()]


def borrow_peers(path: Path, report: Record) -> Record:
    earlier = json.loads(path.read_text())
    if (earlier["mode"], earlier["precision"]) != (report["mode"], report["precision"]):
        sys.exit(f"{path} was measured on another device or in another precision")
    report["setting"].append(f"peers from an earlier run on {earlier['setting'][0]}")
    return earlier["models"]


def measure(bench: Workbench, arguments: argparse.Namespace) -> Iterator[tuple[str, Record]]:
    cases = [CASES[name] for name in dict.fromkeys(arguments.models)]
    if arguments.offline:
        return offline.measure_models(bench, cases, arguments.arch)
    race = Race(
        bench,
        device=arguments.device,
        precision=arguments.precision,
        threads=arguments.threads,
        rounds=arguments.rounds,
        peers=arguments.peers,
        layers=arguments.layers,
    )
    return race.run(cases)


def compare(bench: Workbench, arguments: argparse.Namespace) -> Record:
    report: Record = {"setting": describe_setting(bench, arguments), "models": {}}
    if arguments.offline:
        stem = "offline"
        report["mode"] = "offline"
        report["runtime"] = attempt("strip", lambda: offline.measure_runtime(bench))
    else:
        stem = f"{arguments.device}-{arguments.precision}"
        report["mode"] = arguments.device
        report["precision"] = arguments.precision
    borrowed = borrow_peers(arguments.peers_from, report) if arguments.peers_from else {}

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, results in measure(bench, arguments):
        report["models"][name] = {**borrowed.get(name, {}), **results}
        # Saved after each model, so that a run that is cut short keeps what it has measured.
        (arguments.out / f"{stem}.json").write_text(json.dumps(report, indent=1) + "\n")
        (arguments.out / f"{stem}.md").write_text(tables.markdown(report))
    return report


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="thimble-bench-") as scratch:
        bench = Workbench(
            arguments.build.resolve(), arguments.zoo, Path(scratch), arguments.timeout
        )
        report = compare(bench, arguments)
    print(tables.markdown(report), end="")
    return 1 if tables.failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
