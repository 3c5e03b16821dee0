"""Measures one GPU peer on one zoo model and prints a line of JSON.

    python gpu_peer.py NAME cudnn|compiled [fp16|fp32] [--wait | --compile-only]

cudnn:    PyTorch on cuDNN and cuBLAS, BatchNorm folded, channels-last, autotuned.
compiled: the same through torch.compile with frozen weights, which fuses layers.

Both are replayed as a CUDA graph. Latency is the median of 200 replays timed with CUDA events,
inputs already on the device. Device memory is the growth of what NVML reports for the whole GPU,
so run it on one that is otherwise idle.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise

import pynvml
import torch
import zoo
from catalog import CASES, Case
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


def compile_frozen(model: nn.Module) -> Callable[[Tensor], Tensor]:
    from torch._inductor import config

    config.freezing = True
    # Compiled code is cached, but not the choices timed while other compilers shared the GPU.
    config.autotune_local_cache = False
    return torch.compile(model, dynamic=False)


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
    model: nn.Module, x: Tensor, peer: str, precision: str
) -> tuple[torch.cuda.CUDAGraph, Tensor, object]:
    """Returns the graph, its output, and what must stay alive for it to be replayed."""
    fold_batch_norms(model)
    torch.backends.cudnn.benchmark = True
    if precision == "fp32":
        torch.backends.cudnn.allow_tf32 = False  # as in Thimble, FP32 means FP32
    model, x = move_to_gpu(model, x, torch.float16 if precision == "fp16" else torch.float32)
    forward = compile_frozen(model) if peer == "compiled" else model
    return *capture(forward, x), (forward, x)


def measure(case: Case, peer: str, precision: str, waits: bool) -> dict[str, object]:
    model, x = zoo.build(case)
    expected = model(x)
    if waits:
        print("ready", flush=True)
        if not sys.stdin.readline():
            sys.exit("nobody is waiting for the result")

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    idle_bytes = pynvml.nvmlDeviceGetMemoryInfo(card).used
    start = time.perf_counter()
    graph, y, _buffers = load(model, x, peer, precision)
    load_seconds = time.perf_counter() - start
    return {
        "version": f"PyTorch {torch.__version__}",
        "ms": median_replay_ms(graph),
        "load_ms": 1e3 * load_seconds,
        "device_mib": (pynvml.nvmlDeviceGetMemoryInfo(card).used - idle_bytes) / MIB,
        "host_mib": process_mib("VmRSS"),
        "error": relative_error(y.float().cpu().numpy(), expected.numpy()),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", choices=list(CASES))
    add("peer", choices=["cudnn", "compiled"])
    add("precision", choices=["fp16", "fp32"], nargs="?", default="fp16")
    add("--wait", action="store_true", help="wait for a line of input before touching the GPU")
    add("--compile-only", action="store_true", help="fill torch.compile's cache, and time nothing")
    arguments = parser.parse_args()
    case = CASES[arguments.model]
    if arguments.compile_only:
        model, x = zoo.build(case)
        load(model, x, arguments.peer, arguments.precision)
    else:
        print(json.dumps(measure(case, arguments.peer, arguments.precision, arguments.wait)))


if __name__ == "__main__":
    main()
