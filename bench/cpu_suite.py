"""Times Thimble beside ONNX Runtime and OpenVINO, on the zoo and on two sets outside it."""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
from collections.abc import Iterator

import real_models
import setting
import tables
from catalog import CASES, ZOO
from gpu_peers import GpuPeers
from race import Race
from tables import Column
from workbench import Record, Workbench

PEERS = ["onnxruntime", "openvino"]
SETS = {
    "zoo": ZOO,
    "tuned": [
        *["minilm", "ppocr-detector", "silero-vad", "resnet18", "whisper-encoder", "piper"],
        *["mobilenetv3", "resnext50", "densenet121", "mobilevit", "edsr"],
    ],
    # Profiling one of these would spoil it as a test of whether speed carries over.
    "held out": [
        *["ppocr-recogniser", "magika", "detr", "t5-encoder", "wav2vec2", "kokoro"],
        *["shufflenetv2", "inception_v3", "segformer", "deepspeech", "xcit"],
    ],
}


def measure(bench: Workbench, arguments: argparse.Namespace) -> Iterator[tuple[str, Record]]:
    race = Race(
        bench,
        device="cpu",
        precision=arguments.precision,
        threads=arguments.threads,
        rounds=arguments.rounds,
        peers=PEERS,
        layers=False,
        tune=False,
        portable=False,
        gpu_peers=GpuPeers(bench, arguments.precision),
    )
    yield from race.run([CASES[name] for name in arguments.models if name in CASES])
    trained = [name for name in arguments.models if name not in CASES]
    yield from real_models.race_each(bench, trained, arguments)


def against(models: Record, peers: list[str]) -> list[float | None]:
    """Thimble's time over that of the fastest of these peers."""
    times = zip(*(tables.pick(models, peer, "ms") for peer in peers), strict=True)
    fastest = [min(filter(None, row), default=None) for row in times]
    return tables.ratios(tables.pick(models, "thimble", "ms"), fastest)


def time_table(title: str, models: Record) -> str:
    columns = [
        Column("Model", list(models)),
        Column("ms", tables.pick(models, "thimble", "ms"), ".3f", averaged=True),
    ]
    for peer in PEERS:
        columns.append(Column(f"/ {tables.TITLES[peer]}", against(models, [peer]), ".2f", True))
    columns.append(Column("/ the faster", against(models, PEERS), ".2f", averaged=True))
    return tables.table(title, columns)


def summary(groups: dict[str, Record]) -> str:
    counts, means, worst, worst_names = [], [], [], []
    for models in groups.values():
        ratios = list(filter(None, against(models, PEERS[:1])))
        counts.append(len(ratios))
        means.append(statistics.geometric_mean(ratios) if ratios else None)
        named = zip(against(models, PEERS), models, strict=True)
        ratio, name = max(((r, name) for r, name in named if r), default=(None, "-"))
        worst.append(ratio)
        worst_names.append(name)
    columns = [
        Column("Set", list(groups)),
        Column("Models", counts, "d"),
        Column("Geometric mean / ONNX Runtime", means, ".2f"),
        Column("Worst / the faster peer", worst, ".2f"),
        Column("Worst model", worst_names),
    ]
    return tables.table("Summary", columns)


def markdown(report: Record) -> str:
    sets = {**SETS, "tuned and held out": [*SETS["tuned"], *SETS["held out"]]}
    groups, details = {}, []
    for (threads, models), (title, names) in itertools.product(
        report["threads"].items(), sets.items()
    ):
        if group := {name: models[name] for name in names if name in models}:
            groups[f"{title}, {threads}"] = group
            details += [time_table(f"{title}, {threads}", group)] if title in SETS else []
    return tables.page(report, [summary(groups), *details])


def main() -> int:
    parser = real_models.make_parser(__doc__, [*itertools.chain(*SETS.values())], PEERS)
    arguments = setting.parse_with_shared_options(parser)
    with setting.open_workbench(arguments) as bench:
        machine = [setting.processor_name(), setting.program_version(bench)]
        report: Record = {"setting": machine, "threads": {}, "models": {}}
        for threads in sorted({1, arguments.threads}):
            arguments.threads = threads
            label = "1 thread" if threads == 1 else f"{threads} threads"
            models = report["threads"][label] = dict(measure(bench, arguments))
            report["models"] |= {f"{name}, {label}": models[name] for name in models}
    setting.publish(arguments.out / "cpu-suite", report, markdown(report))
    ours = [results["thimble"] for results in report["models"].values()]
    return 1 if any("failure" in record for record in ours) else 0


if __name__ == "__main__":
    sys.exit(main())
