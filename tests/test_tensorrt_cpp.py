"""C++ programs that were written for TensorRT, compiled against Thimble's headers."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, REAL_GPU, ROOT, assert_close, make_model, node, parse, randn, reference

SOURCES = ROOT / "tests/tensorrt_cpp"
COMPILER = [os.environ.get("CXX", "c++"), "-Wall", "-Wextra", "-Wshadow", "-Werror"]
COMPILER += [f"-I{ROOT}/include", f"-I{ROOT}/integrations/tensorrt/include"]
SANITIZED = "THIMBLE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()


def cuda_runtime():
    """The real one, if there is a GPU to use it on."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    if REAL_GPU and (toolkit / "include/cuda_runtime_api.h").exists():
        libraries = toolkit / "lib64"
        return [
            f"-isystem{toolkit}/include",
            f"-L{libraries}",
            f"-Wl,-rpath,{libraries}",
            "-lcudart",
        ]
    return [f"-I{SOURCES}/standin", "-ldl"]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorrt_cpp")

    @functools.cache
    def compile_program(name, *flags):
        flags += (f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lthimble-builder", "-lthimble")
        flags += ("-fsanitize=address,undefined",) if SANITIZED else ()
        command = [*COMPILER, SOURCES / f"{name}.cpp", "-o", folder / name, *flags]
        subprocess.run([*command, *cuda_runtime()], check=True)
        return folder / name

    return compile_program


@pytest.mark.parametrize(
    "program",
    [("style_8", "-std=c++11", "-DTHIMBLE_TENSORRT_MAJOR=8"), ("style_10", "-std=c++17")],
    ids=["8", "10"],
)
def test_a_typical_program_needs_only_recompiling(cuda, compiled, program):
    model = parse("(float[n,8] x) => (y) { h = MatMul(x, w) y = Tanh(h) }", w=randn(8, 5))
    x = randn(3, 8)
    x.tofile(cuda.folder / "x.bin")
    cuda.command(cuda.save(model), "x.bin", "y.bin", program=compiled(*program))
    y = np.fromfile(cuda.folder / "y.bin", np.float32).reshape(3, 5)
    assert_close(y, reference(model, {"x": x})["y"], tolerance=5e-3)


def test_the_less_usual_calls_and_the_refusals(cuda, cpu, compiled):
    """One test, so that one worker compiles the program."""
    identity = np.eye(4, dtype=np.float32)
    usual = parse("(float[n,4] x) => (y) { h = Softmax(x) y = MatMul(h, w) }", w=identity)
    files = dict.fromkeys(["profiles", "memory", "listeners", "refusals", "int8"], cuda.save(usual))
    files["data_dependence"] = cuda.save(parse("(float[4] x) => (y) { y = NonZero(x) }"))
    files["shape_tensors"] = cuda.save(
        parse("(float[4] x, int64[1] times) => (y) { y = Tile(x, times) }")
    )
    files["parser_errors"] = cuda.save(
        make_model([node("Softmax", "x", "y", name="odd", axis=4)], {"x": [1]})
    )
    files["fixed_shapes"] = cuda.save(
        parse("(int64[n,depth] x) => (y) { y = GatherND(table, x) }", table=randn(3, 3))
    )
    files["cpu_engine"] = cpu.build(usual)
    files["timing_cache"] = cuda.save(
        parse("(float[32,32] x) => (y) { y = MatMul(x, w) }", w=randn(32, 32))
    )
    files["failed_runs"] = cuda.save(
        parse("(int32[1] x) => (y) { y = Gather(table, x) }", table=np.float32([0.25, 1, 2, 3]))
    )
    program = compiled("behaviours", "-std=c++14")
    for case, file in files.items():
        cuda.command(case, file, program=program)

    warnings = cuda.command("serialized", files["memory"], program=program).stderr.splitlines()
    assert [line.split(" has no effect")[0] for line in warnings] == [
        "WEIGHT_STREAMING",
        "SPARSE_WEIGHTS",
    ]
    plan = (cuda.folder / "plan").read_bytes()
    entries = Path(cuda.environment["THIMBLE_CACHE"]).rglob("*.engine")
    damaged = [entry for entry in entries if entry.read_bytes() == plan]
    assert damaged
    for entry in damaged:
        replacement = cuda.new_path(".engine")
        replacement.write_bytes(plan[:-1] + bytes([plan[-1] ^ 1]))
        shutil.move(replacement, entry)
    cuda.command("serialized", files["memory"], program=program)
    assert (cuda.folder / "plan").read_bytes() == plan


def test_a_program_that_only_runs_needs_only_the_runtime_library(tmp_path):
    source = """
        #include <NvInfer.h>
        struct Quiet : nvinfer1::ILogger { void log(Severity, const char *) noexcept override {} };
        int main() {
            Quiet logger;
            auto engine = nvinfer1::createInferRuntime(logger)->deserializeCudaEngine("", 0);
            return engine && engine->createExecutionContext()->enqueueV3(nullptr);
        }
    """
    command = [*COMPILER, "-xc++", "-", "-o", tmp_path / "program", f"-L{BUILD}", "-lthimble"]
    command += ["-fsanitize=address,undefined"] if SANITIZED else []
    subprocess.run(command, input=source, text=True, check=True)


def test_a_program_builds_layer_by_layer(cpu, compiled):
    """It needs no GPU, and so gets engines for the CPU."""
    model = parse("(float[2,4] x) => (y) { h = MatMul(x, w) y = Sigmoid(h) }", w=randn(4, 4))
    program = compiled("layers", "-std=c++11", "-DTHIMBLE_TENSORRT_MAJOR=8")
    cpu.environment.update(CUDA_VISIBLE_DEVICES="", THIMBLE_STANDIN_DEVICES="0")
    cpu.command(cpu.save(model), program=program)
