"""Prints Thimble beside its peers on the benchmark models. README.md has the method."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import offline
import setting
import tables
from catalog import CASES, OTHERS, ZOO
from gpu_peers import GpuPeers
from race import Race
from workbench import CORES, Record, Workbench, attempt

PEERS = {"cpu": ["onnxruntime", "openvino", "ncnn"], "cuda": ["cudnn", "compiled"]}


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
    add("--models", nargs="+", choices=list(CASES), default=ZOO, metavar="NAME")
    add("--others", action="store_true", help="add five architectures from outside the zoo")
    add("--peers", nargs="*", metavar="PEER", help="default: onnxruntime or cudnn; may be empty")
    add("--peers-from", type=Path, metavar="JSON", help="take other peers from an earlier result")
    add("--tune", action="store_true", help="build Thimble's CUDA engines with --tune")
    add("--portable", action="store_true", help="build them with --portable: mma, and no wgmma")
    add("--layers", action="store_true", help="add the time of every step")
    add("--arch", default="sm_90", help="the GPU that --offline builds for (default: sm_90)")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = setting.parse_with_shared_options(parser)
    if arguments.others:
        arguments.models = [*arguments.models, *OTHERS]
    known = PEERS[arguments.device]
    if arguments.peers is None:
        arguments.peers = [] if arguments.peers_from else known[:1]
    if not set(arguments.peers) <= set(known):
        parser.error(f"the peers on {arguments.device} are: {', '.join(known)}")
    if arguments.offline and arguments.peers_from:
        parser.error("--offline has no peers")
    if (arguments.tune or arguments.portable) and arguments.device != "cuda":
        parser.error("--tune and --portable need --device cuda")
    return arguments


def build_flags(arguments: argparse.Namespace) -> list[str]:
    return [flag for flag in ("tune", "portable") if getattr(arguments, flag)]


def describe_setting(bench: Workbench, arguments: argparse.Namespace) -> list[str]:
    if not arguments.offline:
        flags = [f"built with --{flag}" for flag in build_flags(arguments)]
        return [*setting.describe_device(bench, arguments), *flags]
    machine = f"{setting.processor_name()}, {CORES} cores"
    return [machine, f"GPU engines for {arguments.arch}", setting.program_version(bench)]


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
        tune=arguments.tune,
        portable=arguments.portable,
        gpu_peers=GpuPeers(bench, arguments.precision),
    )
    return race.run(cases)


def compare(bench: Workbench, arguments: argparse.Namespace) -> Record:
    report: Record = {"setting": describe_setting(bench, arguments), "models": {}}
    if arguments.offline:
        stem = "offline"
        report["mode"] = "offline"
        report["runtime"] = attempt("strip", lambda: offline.measure_runtime(bench))
    else:
        stem = "-".join([arguments.device, arguments.precision, *build_flags(arguments)])
        report["mode"] = arguments.device
        report["precision"] = arguments.precision
    borrowed = borrow_peers(arguments.peers_from, report) if arguments.peers_from else {}

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, results in measure(bench, arguments):
        report["models"][name] = {**borrowed.get(name, {}), **results}
        # Saved after each model, so that a run that is cut short keeps what it has measured.
        (arguments.out / f"{stem}.json").write_text(json.dumps(report, indent=1) + "\n")
        (arguments.out / f"{stem}.md").write_text(tables.markdown(report))
        if picture := tables.latency_plot(report):
            (arguments.out / f"{stem}.svg").write_text(picture)
    return report


def main() -> int:
    arguments = parse_arguments()
    with setting.open_workbench(arguments) as bench:
        report = compare(bench, arguments)
    print(tables.markdown(report), end="")
    return 1 if tables.failures(report) else 0


if __name__ == "__main__":
    sys.exit(main())
