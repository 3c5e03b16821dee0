"""Turns the results of compare.py into Markdown and a plot."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import plot
from catalog import CASES, OTHERS, ZOO
from workbench import Record

TITLES = {
    "thimble": "Thimble",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "cudnn": "cuDNN",
    "compiled": "Compiled",
}


@dataclass(frozen=True)
class Column:
    title: str
    values: Sequence[float | str | None]
    style: str = ""
    averaged: bool = False

    def cells(self) -> list[str]:
        return ["-" if value is None else format(value, self.style) for value in self.values]

    def mean_cell(self) -> str:
        """A mean of fewer models says so, since it cannot be compared with a full one."""
        numbers = [value for value in self.values if isinstance(value, (int, float))]
        if not self.averaged or not numbers:
            return ""
        partial = f" ({len(numbers)} models)" if len(numbers) < len(self.values) else ""
        return format(statistics.geometric_mean(numbers), self.style) + partial


def table(title: str, columns: Sequence[Column]) -> str:
    cells = [[column.title, *column.cells()] for column in columns]
    if any(column.averaged for column in columns):
        cells[0].append("geometric mean")
        for column, texts in zip(columns[1:], cells[1:], strict=True):
            texts.append(column.mean_cell())
    for column, texts in zip(columns, cells, strict=True):
        width = max(3, *map(len, texts))
        texts[:] = [text.rjust(width) if column.style else text.ljust(width) for text in texts]
        texts.insert(1, "-" * (width - 1) + (":" if column.style else "-"))
    rows = [f"| {' | '.join(row)} |" for row in zip(*cells, strict=True)]
    return "\n".join([f"### {title}", "", *rows])


def pick(models: Record, contestant: str, key: str) -> list[float | None]:
    return [results.get(contestant, {}).get(key) for results in models.values()]


def ratios(tops: Sequence[float | None], bottoms: Sequence[float | None]) -> list[float | None]:
    return [a / b if a is not None and b else None for a, b in zip(tops, bottoms, strict=True)]


def excess(totals: Sequence[float | None], parts: Sequence[float | None]) -> list[float | None]:
    pairs = zip(totals, parts, strict=True)
    return [None if total is None or part is None else total - part for total, part in pairs]


def peers_in(models: Record) -> list[str]:
    present = {name for results in models.values() for name in results}
    return [name for name in TITLES if name in present and name != "thimble"]


def time_table(title: str, models: Record) -> str:
    ours = pick(models, "thimble", "ms")
    columns = [Column("Model", list(models)), Column("Thimble ms", ours, ".3f", averaged=True)]
    for peer in peers_in(models):
        theirs = pick(models, peer, "ms")
        columns.append(Column(f"{TITLES[peer]} ms", theirs, ".3f", averaged=True))
        columns.append(
            Column(f"Thimble / {TITLES[peer]}", ratios(ours, theirs), ".2f", averaged=True)
        )
    for name in ["thimble", *peers_in(models)]:
        columns.append(Column(f"{TITLES[name]} error", pick(models, name, "error"), ".1e"))
    return table(f"{title}, and error against PyTorch FP32", columns)


def memory_table(models: Record, device: str) -> str:
    total = pick(models, "thimble", "predicted_mib")
    host = pick(models, "thimble", "host_mib")
    columns = [
        Column("Model", list(models)),
        Column("Predicted", total, ".1f"),
        Column("Allocated", pick(models, "thimble", "allocated_mib"), ".1f"),
        Column("Host peak", host, ".1f"),
    ]
    if device == "cuda":
        on_device = pick(models, "thimble", "device_mib")
        columns += [
            Column("less I/O", excess(host, pick(models, "thimble", "io_mib")), ".1f"),
            Column("Device", on_device, ".0f"),
            Column("less predicted", excess(on_device, total), ".0f"),
            Column("Device peak", pick(models, "thimble", "device_peak_mib"), ".0f"),
        ]
    for peer in peers_in(models):
        columns.append(Column(f"{TITLES[peer]} host", pick(models, peer, "host_mib"), ".0f"))
        if device == "cuda":
            theirs = pick(models, peer, "device_mib")
            columns.append(Column(f"{TITLES[peer]} device", theirs, ".0f"))
    return table("Memory (MiB)", columns)


def floor_table(models: Record) -> str:
    times, floors = pick(models, "thimble", "ms"), pick(models, "thimble", "floor_ms")
    return table(
        "Distance from the floor, and time with the copies",
        [
            Column("Model", list(models)),
            Column("Steps", pick(models, "thimble", "steps"), "d"),
            Column("ms", times, ".3f"),
            Column("Floor ms", floors, ".4f"),
            Column("ms / floor", ratios(times, floors), ".1f"),
            Column("Host to host ms", pick(models, "thimble", "end_to_end_ms"), ".3f"),
        ],
    )


def layer_table(name: str, layers: Sequence[Record]) -> str:
    times = [layer["ms"] for layer in layers]
    return table(
        f"Steps of {name}",
        [
            Column("Step", list(range(len(layers))), "d"),
            Column("ms", times, ".4f"),
            Column("Share", ratios(times, [sum(times)] * len(times)), ".1%"),
            Column("Floor", [layer["floor_ms"] for layer in layers], ".4f"),
            Column("Kernel", [layer["kernel"] for layer in layers]),
            Column("Name", [layer["name"] for layer in layers]),
        ],
    )


def race_tables(models: Record, device: str) -> list[str]:
    sections = []
    for title, names in [("Time", ZOO), ("Time outside the zoo", OTHERS)]:
        if group := {name: results for name, results in models.items() if name in names}:
            sections.append(time_table(title, group))
    sections.append(memory_table(models, device))
    if device == "cuda":
        sections.append(floor_table(models))
    for name, results in models.items():
        if results["thimble"].get("layers"):
            sections.append(layer_table(name, results["thimble"]["layers"]))
    return sections


def latency_plot(report: Record) -> str | None:
    """Each program's time against the memory of its process, host and device together."""
    all_series = []
    for contestant, title in TITLES.items():
        points = []
        for model, results in report["models"].items():
            record = results.get(contestant, {})
            memory = (record.get("host_mib") or 0) + (record.get("device_mib") or 0)
            if memory > 0 and record.get("ms"):
                label = model if contestant == "thimble" else ""
                points.append(plot.Point(memory, record["ms"], label, group=model))
        if points:
            all_series.append(plot.Series(title, points))
    if not all_series:
        return None
    scope = "host and device" if report["mode"] == "cuda" else "peak resident set"
    title = "; ".join(report["setting"][:2])
    return plot.svg(title, f"process memory (MiB, {scope})", "median time (ms)", all_series)


def same_bytes_cell(results: Record) -> str | None:
    answers = [record.get("same_bytes") for record in results.values()]
    if False in answers:
        return "NO"
    return None if None in answers else "yes"


def offline_tables(models: Record) -> list[str]:
    targets = {"cpu_fp32": "CPU FP32", "cuda_fp32": "GPU FP32", "cuda_fp16": "GPU FP16"}
    live_sets = [CASES[name].live_set_mib for name in models]
    activations = [Column("Model", list(models)), Column("FP32 live set", live_sets, ".1f")]
    builds = [Column("Model", list(models))]
    for target, title in targets.items():
        planned = pick(models, target, "activations_mib")
        activations.append(Column(title, planned, ".1f"))
        activations.append(Column("/ live set", ratios(planned, live_sets), ".2f"))
        builds.append(Column(title, pick(models, target, "build_s"), ".1f"))
    slowdown = ratios(pick(models, "cuda_fp16", "build_s"), pick(models, "cuda_fp32", "build_s"))
    builds.append(Column("FP16 / FP32", slowdown, ".2f"))
    builds.append(Column("Same bytes twice", [same_bytes_cell(r) for r in models.values()]))
    return [table("Activations (MiB)", activations), table("Build time, no cache (s)", builds)]


def failures(report: Record) -> list[str]:
    records = {
        f"{model}, {contestant}": record
        for model, results in report["models"].items()
        for contestant, record in results.items()
    }
    records["the runtime library"] = report.get("runtime", {})
    return [
        f"- {label}: {' '.join(record['failure'].split())}"
        for label, record in records.items()
        if "failure" in record
    ]


def page(report: Record, sections: Sequence[str]) -> str:
    """The sections, between the setting and any failures."""
    models = report["models"].values()
    versions = {r["version"] for m in models for r in m.values() if "version" in r}
    parts = ["; ".join([*report["setting"], *sorted(versions)]) + ".", *sections]
    if failures(report):
        parts.append("\n".join(["### Failures", "", *failures(report)]))
    return "\n\n".join(parts) + "\n"


def markdown(report: Record) -> str:
    if report["mode"] != "offline":
        return page(report, race_tables(report["models"], report["mode"]))
    sections = offline_tables(report["models"])
    if "stripped_bytes" in report["runtime"]:
        kibibytes = report["runtime"]["stripped_bytes"] / 1024
        sections.append(f"The runtime library, stripped, is {kibibytes:.0f} KiB.")
    return page(report, sections)
