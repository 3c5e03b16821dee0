"""What TensorRT's C++ and Python APIs add to a run through the C API, on a GPU.

The model is one small kernel. Each figure is the median time that a run's calls take on the host,
with the addresses set anew in each run, as most programs do.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser
import thimble
import thimble.tensorrt as trt
from thimble._cuda import DEFAULT_STREAM, Gpu

ROOT = Path(__file__).resolve().parents[1]
MODEL = """<ir_version: 8, opset_import: ["": 17]>
one (float[1, 256] x) => (float[1, 256] y) { y = Relu(x) }"""


def time_compiled(engine: Path, runs: int) -> list[float]:
    libraries = Path(thimble.__file__).with_name("lib")
    program = engine.with_name("program")
    command = [os.environ.get("CXX", "c++"), "-O2", str(ROOT / "bench/layer_overhead.cpp")]
    command += [f"-I{ROOT}/include", f"-I{ROOT}/integrations/tensorrt/include", f"-o{program}"]
    subprocess.run([*command, libraries / "libthimble.so.0", f"-Wl,-rpath,{libraries}"], check=True)
    return list(map(float, subprocess.check_output([program, engine, str(runs)]).split()))


def time_python(path: Path, runs: int) -> list[float]:
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(path.read_bytes())
    context = engine and engine.create_execution_context()
    if not context:
        raise SystemExit("the engine did not load")
    gpu = Gpu(0)
    arrays = [thimble.DeviceArray.from_numpy(np.zeros(256, np.float32)) for _ in range(2)]
    x, y = (array.__cuda_array_interface__["data"][0] for array in arrays)

    def enqueue() -> bool:
        is_set = context.set_tensor_address("x", x) and context.set_tensor_address("y", y)
        return is_set and context.execute_async_v3(0)

    def median(call: Callable[[], bool]) -> float:
        times = []
        for _ in range(runs):
            start = time.perf_counter_ns()
            has_run = call()
            times.append((time.perf_counter_ns() - start) / 1000)
            gpu.wait_for_stream(DEFAULT_STREAM)
            if not has_run:
                raise SystemExit("a run failed")
        return statistics.median(times)

    return [median(enqueue), median(lambda: context.execute_v2([x, y]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        engine = Path(folder) / "one.engine"
        thimble.build(onnx.parser.parse_model(MODEL).SerializeToString(), engine, device="cuda")
        times = time_compiled(engine, runs) + time_python(engine, runs)
    print("| Microseconds | Queued | Waited for |\n|---|---|---|")
    for row, name in enumerate(["C API", "TensorRT's C++ API", "TensorRT's Python API"]):
        print(f"| {name} | {times[2 * row]:.1f} | {times[2 * row + 1]:.1f} |")


if __name__ == "__main__":
    main()
