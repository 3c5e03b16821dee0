"""Times Thimble and PyTorch on the GPU, each as a CUDA graph unless it waits on the host."""

from __future__ import annotations

import functools
import math
import pickle
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import thimble
import torch
from thimble import _abi

from .cases import Case
from .torch_peer import translate
from .trials import BoundEngine, Record, Trial, difference

ROUNDS = 5
ROUND_MS = 0.5
MOST_REPEATS = 10
SLOW_MS = 20


def warm_up() -> None:
    """Also loads the libraries that PyTorch opens on first use."""
    torch.backends.cudnn.allow_tf32 = False  # as in Thimble, FP32 means FP32
    warnings.simplefilter("ignore")
    torch.cuda.set_stream(torch.cuda.Stream())
    x = torch.ones(1, 8, 8, 8, device="cuda")
    torch.det(torch.fft.fft(x @ x).real * torch.conv2d(x, x))
    torch.cuda.synchronize()


def _elapsed_ms(run: Callable[[], object], rounds: int) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(rounds + 1)]
    events[0].record()
    for event in events[1:]:
        run()
        event.record()
    events[-1].synchronize()
    return statistics.median(events[k].elapsed_time(events[k + 1]) for k in range(rounds))


def _device_ms(run: Callable[[], object], can_capture: bool) -> float:
    """A graph holds several runs, so that the cost of its own launch counts for little."""
    once = _elapsed_ms(run, 1)
    if once > SLOW_MS:
        return once
    if not can_capture:
        return _elapsed_ms(run, ROUNDS)
    repeats = min(MOST_REPEATS, math.ceil(4 * ROUND_MS / once))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for _ in range(repeats):
            run()
    finally:
        graph.capture_end()
    graph.replay()
    return _elapsed_ms(graph.replay, ROUNDS) / repeats


def _waits_on_host(run: Callable[[], object]) -> bool:
    torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def _time_peer(case: Case, inputs: dict[str, torch.Tensor]) -> Record:
    try:
        run = translate(case.for_peers(), inputs, "cuda")
        run()
    except NotImplementedError:
        return {}
    # These wait, or allocate, inside libraries where PyTorch does not notice.
    is_opaque = any(node.op_type in ("Det", "Unique") for node in case.nodes)
    waits = is_opaque or _waits_on_host(run)
    return {"peer_ms": _device_ms(run, not waits), "peer_waits": waits}


def _time_engine(
    path: Path, case: Case, inputs: dict[str, torch.Tensor], expected: list[np.ndarray]
) -> Record:
    engine = BoundEngine(path, case, [x.data_ptr() for x in inputs.values()], _abi.DEVICE)
    buffers = [torch.zeros(size, dtype=torch.uint8, device="cuda") for size in engine.capacities]
    engine.bind_outputs([buffer.data_ptr() for buffer in buffers])
    torch.cuda.synchronize()
    engine.run()
    error = difference(case, engine.results([buffer.cpu().numpy() for buffer in buffers]), expected)
    run = functools.partial(engine.run, torch.cuda.current_stream().cuda_stream)
    try:
        return {"ms": _device_ms(run, can_capture=True), "error": error}
    except thimble.Error:
        return {"ms": _device_ms(run, can_capture=False), "error": error, "waits": True}


def measure(trial: Trial, stem: Path) -> dict[str, Record]:
    with stem.open("rb") as file:
        case, expected, refusals = pickle.load(file)
    stem.unlink()
    inputs = {name: torch.from_numpy(x).cuda() for name, x in case.inputs.items()}
    try:
        peer = _time_peer(case, inputs)
    except RuntimeError as error:
        peer = {"peer_error": str(error)}
    return {
        shapes: {**peer, "error": refusals[shapes]}
        if shapes in refusals
        else {**peer, **_time_engine(stem.with_suffix(f".{shapes}"), case, inputs, expected)}
        for shapes in trial.shapes
    }
