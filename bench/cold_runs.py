"""Times runs of a loaded engine whose file is not in the page cache, and prints a line of JSON.

    python cold_runs.py LIBTHIMBLE ENGINE INPUT.npy THREADS

The program cannot show this: loading checks the whole file, which brings it into the cache.
"""

from __future__ import annotations

import ctypes
import json
import statistics
import sys
import time
from pathlib import Path

import machine
import numpy as np

RUNS = 3
ELEMENT_TYPES = {"float32": 1, "int64": 7}
MAX_RANK = 8


class Error(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 4096))


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int), ("dims", ctypes.c_int64 * MAX_RANK))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("shape", Shape),
        ("location", ctypes.c_int),
        ("data", ctypes.c_void_p),
    )


class ContextOptions(ctypes.Structure):
    _fields_ = (("threads", ctypes.c_int), ("defaults", ctypes.c_char * 252))


def measure(library: ctypes.CDLL, path: Path, x: np.ndarray, threads: int) -> dict[str, float]:
    def call(name: str, *arguments: object) -> None:
        error = Error()
        if library[f"thimble_{name}"](*arguments, ctypes.byref(error)) != 0:
            sys.exit(error.message.decode(errors="replace"))

    def run_ms() -> float:
        start = time.perf_counter()
        call("context_run", context, None)
        return 1e3 * (time.perf_counter() - start)

    engine, context = ctypes.c_void_p(), ctypes.c_void_p()
    call("engine_load", bytes(path), None, ctypes.byref(engine))
    call("context_create", engine, ctypes.byref(ContextOptions(threads)), ctypes.byref(context))
    tensor = Tensor(ELEMENT_TYPES[x.dtype.name], Shape(x.ndim, x.shape), 0, x.ctypes.data)
    call("context_set_input", context, 0, ctypes.byref(tensor))
    run_ms()
    result = {"warm_run_ms": statistics.median(run_ms() for _ in range(RUNS))}
    cold = [run_ms() for _ in range(RUNS) if machine.drop_from_page_cache(path) > 0]
    if len(cold) == RUNS:
        result["cold_run_ms"] = statistics.median(cold)
    library.thimble_context_destroy(context)
    library.thimble_engine_destroy(engine)
    return result


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    library, engine, x, threads = sys.argv[1:]
    print(json.dumps(measure(ctypes.CDLL(library), Path(engine), np.load(x), int(threads))))


if __name__ == "__main__":
    main()
