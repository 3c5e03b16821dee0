"""Turns the results of under_load.py into Markdown."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import tables
from catalog import LOAD_BATCH, MATMULS
from metrics import MIB
from tables import Column, pick, ratios
from workbench import Record


def times(title: str, models: Record, contestant: str) -> Column:
    return Column(title, pick(models, contestant, "ms"), ".3f")


def ratio(title: str, models: Record, top: str, bottom: str) -> Column:
    return Column(title, ratios(pick(models, top, "ms"), pick(models, bottom, "ms")), ".2f", True)


def errors(models: Record, contestant: str) -> Column:
    return Column("Error", pick(models, contestant, "error"), ".1e")


def moved(title: str, models: Record, contestant: str, batch: int) -> Column:
    sizes = pick(models, contestant, "moved_bytes")
    return Column(title, ratios(sizes, [1e6 * batch] * len(models)), ".0f")


def beside_compiled(batch: int, models: Record) -> list[Column]:
    memories = [results["default"].get("memory", {}) for results in models.values()]
    activations = ratios([memory.get("activations") for memory in memories], [MIB] * len(models))
    return [
        times("Compiled, ms", models, "compiled"),
        times("Default, ms", models, "default"),
        times("Portable, ms", models, "portable"),
        times("sm_80, ms", models, "ampere"),
        ratio("Default / compiled", models, "default", "compiled"),
        ratio("Portable / compiled", models, "portable", "compiled"),
        ratio("sm_80 / compiled", models, "ampere", "compiled"),
        Column("Launches", pick(models, "default", "launches"), "d"),
        moved("Moved, MB", models, "default", batch),
        Column("Activations, MiB", activations, ".1f"),
        errors(models, "default"),
    ]


def matmul_rates(models: Record) -> list[Column]:
    work = [2e-9 * math.prod(MATMULS[name]) for name in models]
    titles = {"cudnn": "cuBLAS", "default": "Default", "portable": "Portable"}
    return [
        *(Column(titles[n], ratios(work, pick(models, n, "ms")), ".0f") for n in titles),
        ratio("Default / cuBLAS", models, "cudnn", "default"),
        errors(models, "default"),
    ]


def int8_times(models: Record) -> list[Column]:
    return [
        times("Float, ms", models, "default"),
        times("INT8, ms", models, "int8"),
        ratio("INT8 / float", models, "int8", "default"),
        errors(models, "int8"),
    ]


def slice_times(models: Record) -> list[Column]:
    return [
        times("For the whole GPU, ms", models, "whole"),
        times("For an Orin Nano, ms", models, "orin"),
        ratio("Orin / whole", models, "orin", "whole"),
        moved("Whole: moved, MB", models, "whole", 1),
        moved("Orin: moved, MB", models, "orin", 1),
        errors(models, "orin"),
    ]


def tuning_times(models: Record) -> list[Column]:
    return [
        times("Untuned, ms", models, "untuned"),
        times("Tuned, ms", models, "tuned"),
        ratio("Untuned / tuned", models, "untuned", "tuned"),
    ]


TABLES: dict[str, tuple[str, Callable[[Record], list[Column]]]] = {
    "load": (f"Batch {LOAD_BATCH}", partial(beside_compiled, LOAD_BATCH)),
    "others": (f"Batch {LOAD_BATCH}: other models", partial(beside_compiled, LOAD_BATCH)),
    "samnet": (f"Batch {LOAD_BATCH}: many small layers", partial(beside_compiled, LOAD_BATCH)),
    "latency": ("Batch 1", partial(beside_compiled, 1)),
    "matmuls": ("Matmuls, in TFLOP/s", matmul_rates),
    "int8": (f"INT8 at batch {LOAD_BATCH}", int8_times),
    "slice": ("Engines on a slice of the GPU, at batch 1", slice_times),
    "tuning": ("The cost model's tiles on that slice", tuning_times),
}


def by_row(report: Record) -> Record:
    """The report as tables.py takes one."""
    parts = report["parts"].items()
    rows = {f"{part}, {model}": row for part, models in parts for model, row in models.items()}
    return {"setting": report["setting"], "models": rows}


def markdown(report: Record) -> str:
    sections = []
    for part, models in report["parts"].items():
        title, make_columns = TABLES[part]
        columns = [c for c in make_columns(models) if any(v is not None for v in c.values)]
        sections.append(tables.table(title, [Column("Model", list(models)), *columns]))
    return tables.page(by_row(report), sections)
