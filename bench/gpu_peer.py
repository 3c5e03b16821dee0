"""Measures one GPU peer on one zoo model and prints a line of JSON.

    python gpu_peer.py NAME cudnn|compiled [fp16|fp32]

cudnn:    PyTorch on cuDNN and cuBLAS, BatchNorm folded, channels-last, autotuned.
compiled: the same through torch.compile with frozen weights, which fuses layers.

Both are replayed as a CUDA graph. Latency is the median of 200 replays timed with CUDA events,
inputs already on the device. Device memory is the growth of what NVML reports for the whole GPU,
so run it on one that is otherwise idle.
"""

from __future__ import annotations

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
    if x.ndim == 4:
        convolves = any(isinstance(module, nn.Conv2d) for module in model.modules())
        layout = torch.channels_last if convolves else torch.contiguous_format
        model.to(memory_format=layout)  # type: ignore[call-overload]
        x = x.to(dtype).contiguous(memory_format=layout)
    return model, x


def compile_frozen(model: nn.Module) -> Callable[[Tensor], Tensor]:
    from torch._inductor import config

    config.freezing = True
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


@torch.no_grad()
def measure(case: Case, peer: str, precision: str) -> dict[str, object]:
    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    idle_bytes = pynvml.nvmlDeviceGetMemoryInfo(card).used
    model, x = zoo.build(case)
    expected = model(x)
    fold_batch_norms(model)
    torch.backends.cudnn.benchmark = True
    if precision == "fp32":
        torch.backends.cudnn.allow_tf32 = False  # as in Thimble, FP32 means FP32

    start = time.perf_counter()
    model, x = move_to_gpu(model, x, torch.float16 if precision == "fp16" else torch.float32)
    graph, y = capture(compile_frozen(model) if peer == "compiled" else model, x)
    load_seconds = time.perf_counter() - start
    return {
        "version": f"PyTorch {torch.__version__}",
        "ms": median_replay_ms(graph),
        "load_ms": 1e3 * load_seconds,
        "device_mib": (pynvml.nvmlDeviceGetMemoryInfo(card).used - idle_bytes) / MIB,
        "host_mib": process_mib("VmRSS"),
        "error": relative_error(y.float().cpu().numpy(), expected.numpy()),
    }


def main() -> None:
    if len(sys.argv) not in (3, 4) or sys.argv[2] not in ("cudnn", "compiled"):
        sys.exit(__doc__)
    precision = sys.argv[3] if sys.argv[3:] else "fp16"
    print(json.dumps(measure(CASES[sys.argv[1]], sys.argv[2], precision)))


if __name__ == "__main__":
    main()
