"""Measures what memory budgets cost, and whether they hold. README.md has the method."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import budget_tables
import setting
from budget_trials import Trials, Variant
from catalog import CASES, ZOO
from metrics import MIB
from workbench import Record, attempt


@dataclass(frozen=True)
class Goal:
    budget_mib: int
    slowdown: float | None = None


GOALS = {
    "cpu": {
        "unet": Goal(36, 1.3),
        "style": Goal(14, 1.5),
        "resnet50": Goal(12, 1.5),
        "resnet50_b32": Goal(136, 1.2),
        "bert_base": Goal(12, 1.6),
    },
    "cuda": {
        "unet": Goal(28, 2.5),
        "style": Goal(9, 2.5),
        "resnet50": Goal(12),
        "resnet50_b32": Goal(100, 1.7),
        "bert_base": Goal(12),
    },
}
SWEPT_MODEL = "unet"
PROFILE_SHAPES = ("1x1x896x896", "1x1x768x768")
LARGEST_MODEL = "bert_base"
PARTS = ["goals", "resident", "sweep", "profiles", "builder"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=list(GOALS), default="cpu")
    add("--models", nargs="+", choices=list(CASES), default=ZOO, metavar="NAME")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    return setting.parse_with_shared_options(parser)


def chosen_models(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """The models of each part."""
    wanted = {
        "goals": list(GOALS[arguments.device]),
        "resident": list(CASES) if arguments.device == "cpu" else [],
        "sweep": [SWEPT_MODEL],
        "profiles": [SWEPT_MODEL],
        "builder": [LARGEST_MODEL],
    }
    return {
        part: [model for model in models if model in arguments.models and part in arguments.parts]
        for part, models in wanted.items()
    }


def pair(model: str, device: str) -> list[Variant]:
    """Without a budget, and with its goal's or else the smallest."""
    goal = GOALS[device].get(model)
    return [Variant(model), Variant(model, goal.budget_mib * MIB if goal else "min")]


def measure_goal(trials: Trials, model: str, report: Record) -> None:
    goal, variants = GOALS[trials.device][model], pair(model, trials.device)
    free, capped = trials.time(variants)
    report.setdefault("goals", {})[model] = {
        "budget_mib": goal.budget_mib,
        "slowdown_goal": goal.slowdown,
        "free": free,
        "capped": capped,
    }
    if capped.get("streamed_bytes"):
        cold = attempt(model, partial(trials.time_cold, variants[1]))
        report.setdefault("cold", {})[model] = cold


def measure(trials: Trials, models: dict[str, list[str]], report: Record) -> Iterator[None]:
    """Fills in the report, and yields whenever it has grown."""
    device = trials.device
    trials.export({model for names in models.values() for model in names})
    paired = [v for model in models["goals"] + models["resident"] for v in pair(model, device)]
    ends = [Variant(model, budget) for model in models["sweep"] for budget in ("min", None)]
    trials.prepare(ends + paired)

    for model in models["resident"]:
        free, capped = (trials.prepared[variant] for variant in pair(model, device))
        report.setdefault("resident", {})[model] = {"free": free, "capped": capped}
    for model in models["goals"]:
        measure_goal(trials, model, report)
        yield
    for model in models["sweep"]:
        variants = trials.sweep(model)
        trials.prepare(variants)
        timed = zip(variants, trials.time(variants), strict=True)
        points = [{"budget": variant.budget, **record} for variant, record in timed]
        report["sweep"] = {"model": model, "points": points}
        yield
    for model in models["profiles"]:
        compare = partial(trials.compare_profiles, model, *PROFILE_SHAPES)
        report["profiles"] = attempt("two profiles", compare)
    for model in models["builder"]:
        builds = [partial(trials.measure_builder, variant) for variant in pair(model, device)]
        report["builder"] = [attempt("the builder's memory", build) for build in builds]
    yield


def main() -> int:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    stem = arguments.out / f"budgets-{arguments.device}-{arguments.precision}"
    with setting.open_workbench(arguments) as bench:
        report = {"setting": setting.describe_device(bench, arguments), "device": arguments.device}
        trials = Trials(
            bench, arguments.device, arguments.precision, arguments.threads, arguments.rounds
        )
        for _ in measure(trials, chosen_models(arguments), report):
            stem.with_suffix(".json").write_text(json.dumps(report, indent=1) + "\n")
            stem.with_suffix(".md").write_text(budget_tables.markdown(report))
            if "sweep" in report and (picture := budget_tables.sweep_plot(report)):
                stem.with_suffix(".svg").write_text(picture)
    print(budget_tables.markdown(report), end="")
    return 1 if any(budget_tables.failures(report)) else 0


if __name__ == "__main__":
    sys.exit(main())
