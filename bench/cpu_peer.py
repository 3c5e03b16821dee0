"""Measures ONNX Runtime's CPU provider on one exported zoo model and prints a line of JSON.

    python cpu_peer.py ZOO_DIR NAME [THREADS]

Memory is the growth of the peak resident set from just before the model is loaded, so the
interpreter and the library itself are not charged to the peer.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from catalog import CASES, Case
from metrics import process_mib, relative_error

# The same as `thimble bench`.
WARM_UP_RUNS = 2
LEAST_RUNS = 5
LEAST_SECONDS = 1


def measure(zoo: Path, case: Case, threads: int) -> dict[str, object]:
    idle_mib = process_mib("VmRSS")
    feed = {"x": np.load(case.input_file(zoo))}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    start = time.perf_counter()
    runner = onnxruntime.InferenceSession(
        case.model_file(zoo), options, providers=["CPUExecutionProvider"]
    )
    load_seconds = time.perf_counter() - start

    for _ in range(WARM_UP_RUNS):
        runner.run(None, feed)
    times: list[float] = []
    end = time.perf_counter() + LEAST_SECONDS
    while len(times) < LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        runner.run(None, feed)
        times.append(time.perf_counter() - start)
    host_mib = process_mib("VmHWM") - idle_mib

    return {
        "version": f"ONNX Runtime {onnxruntime.__version__}",
        "ms": 1e3 * statistics.median(times),
        "load_ms": 1e3 * load_seconds,
        "host_mib": host_mib,
        "error": relative_error(runner.run(None, feed)[0], np.load(case.output_file(zoo))),
    }


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    threads = int(sys.argv[3]) if sys.argv[3:] else 2
    print(json.dumps(measure(Path(sys.argv[1]), CASES[sys.argv[2]], threads)))


if __name__ == "__main__":
    main()
