"""The results as Markdown, with the worst first."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence

from .catalog import ENTRIES
from .trials import Record

MOST_RATIO = 1.5
MOST_GROWTH = 15


def _table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in rows]
    head = f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|\n"
    return f"\n## {title}\n\n{head}{''.join(lines)}" if lines else ""


def _label(record: Record) -> list[str]:
    return [record["name"], record["size"], record["shapes"]]


def _in_one_line(message: str) -> str:
    return " ".join(message.split())[:200]


def _microseconds(record: Record, prefix: str = "") -> str:
    return f"{1e3 * record[prefix + 'ms']:.1f}{' (waits)' if record.get(prefix + 'waits') else ''}"


def _means(raced: list[Record]) -> Iterable[Sequence[object]]:
    groups: dict[str, list[float]] = {"all": [record["ratio"] for record in raced]}
    for record in raced:
        is_hard = record["name"].startswith("hard/")
        key = "hard" if is_hard else f"{record['size']}, {record['shapes']}"
        groups.setdefault(key, []).append(record["ratio"])
    for key, ratios in sorted(groups.items()):
        if ratios:
            mean, over = statistics.geometric_mean(ratios), sum(r > MOST_RATIO for r in ratios)
            yield key, len(ratios), f"{mean:.2f}", f"{max(ratios):.2f}", over


def add_ratios(records: list[Record]) -> None:
    """Gives records their "ratio" to the peer, and their "growth" from a tenth of the size."""
    tenths = {record["name"]: record for record in records if record["size"] == "tenth"}
    for record in records:
        if "ms" in record and "peer_ms" in record:
            record["ratio"] = record["ms"] / record["peer_ms"]
        sizes, tenth = ENTRIES[record["name"]].sizes, tenths.get(record["name"])
        if sizes and tenth and (record["size"], record["shapes"]) == ("large", "fixed"):
            rounding = 10 / (sizes.large / sizes.tenth) ** sizes.power
            for side in ("", "peer_"):
                if f"{side}ms" in record and f"{side}ms" in tenth:
                    record[f"{side}growth"] = rounding * record[f"{side}ms"] / tenth[f"{side}ms"]


def to_markdown(records: list[Record], setting: str, peer: str) -> str:
    timed = [record for record in records if "ms" in record and record["size"] != "tenth"]
    raced = sorted((r for r in timed if "ratio" in r), key=lambda r: -r["ratio"])
    grown = sorted((r for r in timed if "growth" in r), key=lambda r: -r["growth"])
    heads = ["Entry", "Size", "Shapes"]
    sections = [
        f"# Operators\n\n{setting}\n",
        _table(
            f"Thimble's time over {peer}'s",
            ["Cases", "Count", "Geometric mean", "Worst", f"Above {MOST_RATIO}"],
            _means(raced),
        ),
        _table(
            "Failures",
            [*heads, "Why"],
            ([*_label(r), _in_one_line(r["error"])] for r in records if r["error"]),
        ),
        _table(
            "Each case",
            [*heads, "Thimble, µs", f"{peer}, µs", "Ratio"],
            (
                [*_label(r), _microseconds(r), _microseconds(r, "peer_"), f"{r['ratio']:.2f}"]
                for r in raced
            ),
        ),
        _table(
            f"What {peer} lacks",
            [*heads, "Thimble, µs", "Its error, if any"],
            (
                [*_label(r), _microseconds(r), _in_one_line(r.get("peer_error", ""))]
                for r in timed
                if "ratio" not in r
            ),
        ),
        _table(
            f"The time of ten times the size (goal: at most {MOST_GROWTH} times)",
            ["Entry", "Thimble", peer],
            (
                [r["name"], *(f"{r[k]:.1f}" if k in r else "" for k in ("growth", "peer_growth"))]
                for r in grown
            ),
        ),
    ]
    return "".join(sections)
