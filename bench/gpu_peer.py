"""Measures one GPU peer on one zoo model and prints a line of JSON.

    python gpu_peer.py NAME cudnn|compiled [fp16|fp32] [--wait idle|compiled | --compile-only]

cudnn:    PyTorch on cuDNN and cuBLAS, BatchNorm folded, channels-last, autotuned.
compiled: the same through torch.compile with frozen weights, which fuses layers.

Both are replayed as a CUDA graph. Latency is the median of 200 replays timed with CUDA events,
inputs already on the device. Device memory is the growth of what NVML reports for the whole GPU,
so run it on one that is otherwise idle. A peer that waits compiled has no such figure.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import pynvml
import torch
import zoo
from catalog import Case, find_case
from gpu_peers import READY
from metrics import MIB, process_mib, relative_error
from torch import Tensor, nn

WARM_UP_REPLAYS = 50
TIMED_REPLAYS = 200


def fold_batch_norms(module: nn.Module) -> None:
    for (name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
            setattr(module, name, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, nn.Identity())
    for child in module.children():
        fold_batch_norms(child)


def move_to_gpu(model: nn.Module, x: Tensor, dtype: torch.dtype) -> tuple[nn.Module, Tensor]:
    model, x = model.to(dtype).cuda(), x.cuda()
    if x.is_floating_point():
        x = x.to(dtype)
    if x.ndim == 4:
        convolves = any(isinstance(module, nn.Conv2d) for module in model.modules())
        layout = torch.channels_last if convolves else torch.contiguous_format
        model.to(memory_format=layout)  # type: ignore[call-overload]
        x = x.contiguous(memory_format=layout)
    return model, x


def compile_frozen(model: nn.Module, compiled: Callable[[], None]) -> Callable[[Tensor], Tensor]:
    """Calls `compiled` once there is code, before the first run times its variants."""
    from torch._inductor import config

    def inductor(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
        forward = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        compiled()
        return forward

    config.freezing = True
    # Compiled code is cached, but not the choices timed while other compilers shared the GPU.
    config.autotune_local_cache = False
    return torch.compile(model, backend=inductor, dynamic=False)


def capture(forward: Callable[[Tensor], Tensor], x: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward(x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        y = forward(x)
    return graph, y


def median_replay_ms(graph: torch.cuda.CUDAGraph) -> float:
    events = []
    for _ in range(WARM_UP_REPLAYS + TIMED_REPLAYS):
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        begin.record()
        graph.replay()
        end.record()
        events.append((begin, end))
    torch.cuda.synchronize()
    return statistics.median(begin.elapsed_time(end) for begin, end in events[WARM_UP_REPLAYS:])


def load(
    model: nn.Module, x: Tensor, peer: str, precision: str, compiled: Callable[[], None]
) -> tuple[torch.cuda.CUDAGraph, Tensor, object]:
    """Returns the graph, its output, and what must stay alive for it to be replayed."""
    fold_batch_norms(model)
    torch.backends.cudnn.benchmark = True
    if precision == "fp32":
        torch.backends.cudnn.allow_tf32 = False  # as in Thimble, FP32 means FP32
    model, x = move_to_gpu(model, x, torch.float16 if precision == "fp16" else torch.float32)
    if peer == "cudnn":
        compiled()
    forward = compile_frozen(model, compiled) if peer == "compiled" else model
    return *capture(forward, x), (forward, x)


def load_libraries() -> None:
    """cuDNN and cuBLAS take seconds to start, which need not be part of a peer's turn."""
    ones = torch.ones(8, 8, 1, 1, dtype=torch.float16, device="cuda")
    nn.functional.conv2d(ones, ones)
    nn.functional.linear(ones[..., 0, 0], ones[..., 0, 0])


@cache  # a model may be compiled as several graphs
def wait_for_turn() -> None:
    print(READY, flush=True)
    if not sys.stdin.readline():
        os._exit(1)  # nobody wants the result, and torch.compile might catch an exception


def measure(case: Case, peer: str, precision: str, wait: str | None) -> dict[str, object]:
    model, x = zoo.build(case)
    expected = model(x)
    if wait == "idle":
        wait_for_turn()
    elif wait:
        load_libraries()

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    idle_bytes = pynvml.nvmlDeviceGetMemoryInfo(card).used
    start = time.perf_counter()
    graph, y, _buffers = load(model, x, peer, precision, wait_for_turn if wait else lambda: None)
    load_seconds = time.perf_counter() - start
    result: dict[str, object] = {
        "version": f"PyTorch {torch.__version__}",
        "ms": median_replay_ms(graph),
        "error": relative_error(y.float().cpu().numpy(), expected.numpy()),
    }
    if wait != "compiled":
        result["load_ms"] = 1e3 * load_seconds
        result["device_mib"] = (pynvml.nvmlDeviceGetMemoryInfo(card).used - idle_bytes) / MIB
        result["host_mib"] = process_mib("VmRSS")
    return result


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=find_case)
    add("peer", choices=["cudnn", "compiled"])
    add("precision", choices=["fp16", "fp32"], nargs="?", default="fp16")
    add(
        "--wait",
        choices=["idle", "compiled"],
        help="wait for a line of input: before touching the GPU, or before timing anything on it",
    )
    add("--compile-only", action="store_true", help="fill torch.compile's cache, and time nothing")
    arguments = parser.parse_args()
    if arguments.compile_only:
        model, x = zoo.build(arguments.model)
        load(model, x, arguments.peer, arguments.precision, lambda: None)
    else:
        result = measure(arguments.model, arguments.peer, arguments.precision, arguments.wait)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
