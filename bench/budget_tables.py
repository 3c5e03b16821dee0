"""Turns the results of budgets.py into Markdown and a plot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import plot
from metrics import MIB
from tables import Column, excess, ratios, table
from workbench import Record

RESIDENT_ALLOWANCE_MIB = 6
PROFILE_ALLOWANCE = 0.02
BUILDER_ALLOWANCE_MIB = 256


def values(records: Iterable[Record], key: str) -> list[float | None]:
    return [record.get(key) for record in records]


def mebibytes(records: Iterable[Record], key: str) -> list[float | None]:
    return [size / MIB if isinstance(size, int) else None for size in values(records, key)]


def totals(records: Iterable[Record]) -> list[float | None]:
    return mebibytes([record.get("memory", {}) for record in records], "total")


def within(amounts: Sequence[float | None], limits: Sequence[float | None]) -> list[str | None]:
    over = excess(amounts, limits)
    return [None if by is None else "yes" if by <= 0 else "NO" for by in over]


def sides(pairs: Record) -> tuple[list[Record], list[Record]]:
    return [pair["free"] for pair in pairs.values()], [pair["capped"] for pair in pairs.values()]


def goal_table(pairs: Record, device: str) -> str:
    free, capped = sides(pairs)
    budgets = values(pairs.values(), "budget_mib")
    goals = values(pairs.values(), "slowdown_goal")
    slowdowns = ratios(values(capped, "ms"), values(free, "ms"))
    columns = [
        Column("Model", list(pairs)),
        Column("Unbudgeted MiB", totals(free), ".1f"),
        Column("Budget", budgets, "g"),
        Column("Total", totals(capped), ".1f"),
        Column("Fits", within(mebibytes(capped, "allocated"), budgets)),
        Column("Read per run", mebibytes(capped, "streamed_bytes"), ".1f"),
        Column("Unbudgeted ms", values(free, "ms"), ".3f"),
        Column("ms", values(capped, "ms"), ".3f"),
        Column("Slowdown", slowdowns, ".2f"),
        Column("Goal", goals, "g"),
        Column("Met", within(slowdowns, goals)),
        Column("Unbudgeted error", values(free, "error"), ".1e"),
        Column("Error", values(capped, "error"), ".1e"),
    ]
    if device == "cuda":
        columns.append(Column("Process host", mebibytes(capped, "resident"), ".0f"))
        columns.append(Column("Process device", mebibytes(capped, "process_device"), ".0f"))
    return table("What a budget costs", columns)


def cold_table(records: Record) -> str:
    columns = [Column("Model", list(records))]
    for key in ["warm_run_ms", "cold_run_ms", "warm_load_ms", "cold_load_ms"]:
        title = key.replace("_", " ").capitalize()
        columns.append(Column(title, values(records.values(), key), ".1f"))
    text = table("Streamed engines with a warm and a cold page cache", columns)
    if any("cold_run_ms" not in record for record in records.values()):
        text += "\n\nA file could not be dropped from the page cache. Set TMPDIR to a disk."
    return text


def resident_table(pairs: Record) -> str:
    columns = [Column("Model", list(pairs))]
    allowances = [RESIDENT_ALLOWANCE_MIB] * len(pairs)
    for title, records in zip(["Unbudgeted", "Budgeted"], sides(pairs), strict=True):
        above = excess(mebibytes(records, "resident"), totals(records))
        columns += [
            Column(f"{title} total", totals(records), ".1f"),
            Column("Resident", mebibytes(records, "resident"), ".1f"),
            Column("Above", above, "+.1f"),
            Column(f"Within {RESIDENT_ALLOWANCE_MIB}", within(above, allowances)),
        ]
    columns.append(Column("Budgeted error", values(sides(pairs)[1], "error"), ".1e"))
    return table("Peak resident set of `thimble run` (MiB)", columns)


def sweep_table(sweep: Record) -> str:
    points = sweep["points"]
    names = {None: "none", "min": "min"}
    budgets = [names.get(point["budget"]) or f"{point['budget'] / MIB:.1f}" for point in points]
    times = values(points, "ms")
    columns = [
        Column("Budget MiB", budgets),
        Column("Total", totals(points), ".1f"),
        Column("Read per run", mebibytes(points, "streamed_bytes"), ".1f"),
        Column("ms", times, ".3f"),
        Column("Slowdown", ratios(times, times[-1:] * len(times)), ".2f"),
        Column("Error", values(points, "error"), ".1e"),
    ]
    return table(f"Time against budget for {sweep['model']}", columns)


def sweep_plot(report: Record) -> str | None:
    points = [
        plot.Point(
            point["memory"]["total"] / MIB,
            point["ms"],
            {None: "no budget", "min": "--budget min"}.get(point["budget"], ""),
        )
        for point in report["sweep"]["points"]
        if "ms" in point
    ]
    if not points:
        return None
    series = plot.Series("; ".join(report["setting"][:2]), sorted(points, key=lambda p: p.x), True)
    title = f"{report['sweep']['model']}: time against memory budget"
    return plot.svg(title, "memory.total (MiB)", "median time (ms)", [series])


def profile_sentence(record: Record) -> str:
    both, alone = (record[name]["total"] - record[name]["code"] for name in ["both", "alone"])
    growth = both / alone - 1
    return (
        f"At {record['small']}, {record['model']} takes {both / MIB:.2f} MiB beside its code when "
        f"it also has a profile for {record['large']}, and {alone / MIB:.2f} MiB when it has not: "
        f"{growth:+.2%}. Within {PROFILE_ALLOWANCE:.0%}: "
        f"{within([growth], [PROFILE_ALLOWANCE])[0]}."
    )


def builder_table(builds: Sequence[Record]) -> str:
    peaks = mebibytes(builds, "peak")
    allowances = [BUILDER_ALLOWANCE_MIB] * len(builds)
    columns = [
        Column("Build", values(builds, "name")),
        Column("Model file", mebibytes(builds, "model_bytes"), ".0f"),
        Column("Peak", peaks, ".0f"),
        Column(f"Within {BUILDER_ALLOWANCE_MIB}", within(peaks, allowances)),
    ]
    return table("The builder's peak resident set, with its children and no cache (MiB)", columns)


def failures(part: object, label: str = "") -> Iterator[str]:
    if isinstance(part, dict) and "failure" in part:
        yield f"- {label.strip()}: {' '.join(part['failure'].split())}"
    elif isinstance(part, (dict, list)):
        for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
            yield from failures(inner, f"{label} {key}")


def markdown(report: Record) -> str:
    sections = ["; ".join(report["setting"]) + "."]
    if report.get("goals"):
        sections.append(goal_table(report["goals"], report["device"]))
    if report.get("cold"):
        sections.append(cold_table(report["cold"]))
    if report.get("resident"):
        sections.append(resident_table(report["resident"]))
    if "sweep" in report:
        sections.append(sweep_table(report["sweep"]))
    if "both" in report.get("profiles", {}):
        sections.append(f"### Two profiles\n\n{profile_sentence(report['profiles'])}")
    if "builder" in report:
        sections.append(builder_table(report["builder"]))
    failed = list(failures(report))
    if failed:
        sections.append("\n".join(["### Failures", "", *failed]))
    return "\n\n".join(sections) + "\n"
