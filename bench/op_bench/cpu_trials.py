"""Times Thimble and ONNX Runtime in turn, on the core that this process is held to."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import thimble
from thimble import _abi

from .cases import Case
from .catalog import ENTRIES
from .trials import BoundEngine, Record, Trial, build, difference, expected_outputs, open_session

ROUNDS = 5
TURN_SECONDS = 0.002
PATIENCE_SECONDS = 0.3


def _turn_ms(run: Callable[[], None]) -> float:
    """The first run may find the other program's data in the caches, so the best one counts."""
    times: list[float] = []
    total = 0.0
    while total < TURN_SECONDS or (len(times) < 2 and total < 10 * TURN_SECONDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return 1e3 * min(times)


def _race(runs: dict[str, Callable[[], None]]) -> Record:
    rounds: list[Record] = []
    deadline = time.perf_counter() + PATIENCE_SECONDS
    while not rounds or (len(rounds) < ROUNDS and time.perf_counter() < deadline):
        rounds.append({key: _turn_ms(run) for key, run in runs.items()})
    return {key: statistics.median(each[key] for each in rounds) for key in runs}


def _bind_session(session: onnxruntime.InferenceSession, case: Case) -> Callable[[], None]:
    binding = session.io_binding()
    for name, x in case.inputs.items():
        binding.bind_cpu_input(name, x)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return lambda: session.run_with_iobinding(binding)


def _measure(trial: Trial, case: Case, shapes: str, path: Path) -> Record:
    model = trial.model(case, shapes)
    build(model, path, "cpu")
    engine = BoundEngine(path, case, [x.ctypes.data for x in case.inputs.values()], _abi.HOST)
    path.unlink()
    buffers = [np.empty(capacity, np.uint8) for capacity in engine.capacities]
    engine.bind_outputs([buffer.ctypes.data for buffer in buffers])
    engine.run()
    session = open_session(trial.model(case.for_peers(), shapes))
    error = difference(case, engine.results(buffers), expected_outputs(case, session))
    peer = {"peer_ms": _bind_session(session, case)} if session else {}
    return {**_race({"ms": engine.run, **peer}), "error": error}


def measure(trial: Trial, stem: Path) -> dict[str, Record]:
    case = ENTRIES[trial.name].make(trial.size)
    records = {}
    for shapes in trial.shapes:
        try:
            records[shapes] = _measure(trial, case, shapes, stem)
        except thimble.Error as error:
            records[shapes] = {"error": str(error)}
    return records
