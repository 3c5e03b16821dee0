"""Measures one CPU peer on one model in FP32, and prints a line of JSON.

    python cpu_peer.py PEER MODEL THREADS OUTPUT.npy NAME=INPUT.npy...

It saves the model's first output. For ncnn, MODEL is the .param file that pnnx made. Memory is the
growth of the peak resident set from just before the model is loaded, so the interpreter and the
library itself are not charged to the peer.
"""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np
from metrics import process_mib

# The same as `thimble bench`.
WARM_UP_RUNS = 2
LEAST_RUNS = 5
LEAST_SECONDS = 1

Feed = dict[str, np.ndarray]
Run = Callable[[], np.ndarray]


def load_onnxruntime(library: ModuleType, model: Path, feed: Feed, threads: int) -> Run:
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    runner = library.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: runner.run(None, feed)[0]


def load_openvino(library: ModuleType, model: Path, feed: Feed, threads: int) -> Run:
    core = library.Core()
    network = core.read_model(model)
    network.reshape({name: list(value.shape) for name, value in feed.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than it is given
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def load_ncnn(library: ModuleType, model: Path, feed: Feed, threads: int) -> Run:
    network = library.Net()
    network.opt.num_threads = threads
    for shortcut in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(network.opt, f"use_{shortcut}", False)
    if network.load_param(str(model)) or network.load_model(str(model.with_suffix(".bin"))):
        sys.exit("ncnn cannot load what pnnx made of this model")
    arrays = [x.astype(np.int32) if x.dtype == np.int64 else x for x in feed.values()]
    inputs = [library.Mat(array, batch_index=0).clone() for array in arrays]

    def run() -> np.ndarray:
        with network.create_extractor() as extractor:
            for index, matrix in enumerate(inputs):
                extractor.input(f"in{index}", matrix)
            status, output = extractor.extract("out0")
            if status != 0:
                sys.exit("ncnn cannot run what pnnx made of this model")
            return output.numpy(batch_index=0).copy()

    return run


PEERS = {
    "onnxruntime": ("ONNX Runtime", load_onnxruntime),
    "openvino": ("OpenVINO", load_openvino),
    "ncnn": ("ncnn", load_ncnn),
}


def median_ms(run: Run) -> float:
    for _ in range(WARM_UP_RUNS):
        run()
    times: list[float] = []
    end = time.perf_counter() + LEAST_SECONDS
    while len(times) < LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    if len(sys.argv) < 6 or sys.argv[1] not in PEERS:
        sys.exit(__doc__)
    peer, model, threads, output_file, *inputs = sys.argv[1:]
    title, load = PEERS[peer]
    library = importlib.import_module(peer)
    idle_mib = process_mib("VmRSS")
    feed = {name: np.load(file) for name, file in (given.split("=", 1) for given in inputs)}
    start = time.perf_counter()
    run = load(library, Path(model), feed, int(threads))
    record = {
        "version": f"{title} {library.__version__.partition('-')[0]}",
        "load_ms": 1e3 * (time.perf_counter() - start),
        "ms": median_ms(run),
        "host_mib": process_mib("VmHWM") - idle_mib,
    }
    np.save(output_file, run())
    print(json.dumps(record))


if __name__ == "__main__":
    main()
