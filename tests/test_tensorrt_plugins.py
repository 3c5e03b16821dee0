"""Plugins in TensorRT's form, from tests/tensorrt_cpp/plugins.cpp, as nodes and as layers."""

import json
import subprocess

import numpy as np
from harness import BUILD, REAL_GPU, assert_close, node, randn, relative_error
from test_plugins import with_plugins
from test_tensorrt_cpp import COMPILER, SANITIZED, SOURCES, cuda_runtime
from test_trtexec import run_on, trtexec


def scale(kind, x, y, gain=2.0, drift=0.0, **attributes):
    return node(kind, x, y, settings=[gain, drift], unknown="is passed over", **attributes)


def every_kind(cuda, library):
    nodes = [
        node("Relu", "x", "a"),
        scale("Plain", "a", "b"),
        scale("test.Extended", "b", "c", 3.0),
        node("Neg", "c", "d"),
        scale("WithFormats", "d", "e", 0.5, plugin_version="1"),
        scale("Dynamic", "e", "f", 4.0, drift=100.0),
        node("Neg", "f", "y"),
    ]
    model = with_plugins(nodes, {"x": ["n", 3]})
    engine = cuda.build(model, f"--plugin={library}", "--profile=x=1x3:2x3:9x3", "--precision=fp16")
    assert 2**20 < cuda.inspect(engine)["memory"]["activations"] < 2**20 + 4096
    cuda.refuse_run(engine, {"x": randn(1, 3)}, saying="needs the plugin Plain/1")
    x = randn(9, 3)
    y = 12 * np.maximum(x, 0).ravel()
    assert_close(cuda.run(engine, {"x": x}, f"--plugin={library}")["y"], y, 2e-3)

    # An instance is called in every run, between the graphs that hold the other steps.
    cuda.environment["THIMBLE_STANDIN_REPORT"] = "report.json"
    options = [f"--loadEngine={engine}", f"--staticPlugins={library}", "--shapes=x:5x3"]
    drift = y[:15] - run_on(cuda, {"x": x[:5]}, *options, "--iterations=4")["y"]
    runs = round(drift[0] / 100)
    assert runs >= 3
    np.testing.assert_allclose(drift, 100 * runs, atol=0.5)
    if not REAL_GPU:
        assert json.loads((cuda.folder / "report.json").read_text())["graph_launches"] == 3 * runs
    del cuda.environment["THIMBLE_STANDIN_REPORT"]
    trtexec(cuda, *options, "--infStreams=2", "--dumpProfile")


def sizes_from_data_and_from_shape_inputs(cuda, library):
    attributes = {"plugin_namespace": "space", "tensorrt_plugin_shape_input_indices": [0]}
    places = node(
        "Places", "n x", "p count tactic size high", number=5 << 32, name="at", **attributes
    )
    nodes = [node("Shape", "x", "n"), places, node("Neg", "p", "y")]
    model = with_plugins(nodes, {"x": ["length"]}, "y count tactic size high")
    x = np.float32([0, 1, 0, 0, -2, 3])
    half = ["--precision=fp16"]
    for options, size in [([], 4), (half, 2), ([*half, "--keep-fp32=at"], 4)]:
        engine = cuda.build(model, f"--plugin={library}", "--profile=x=1:4:8", *options)
        outputs = cuda.run(engine, {"x": x}, f"--plugin={library}")
        assert [each.tolist() for each in outputs.values()] == [
            [[-1, -4, -5]] * 2, 3, [12] * 6, [size] * 6, [5] * 6
        ]  # fmt: skip


def calibration_calls_them_on_the_gpu(cuda, library):
    nodes = [scale("Plain", "x", "h", 50.0), node("MatMul", "h w", "y")]
    x, w = randn(16, 32), randn(32, 32)
    model = with_plugins(nodes, {"x": x}, constants={"w": w})
    samples = cuda.folder / "samples"
    samples.mkdir()
    np.save(samples / "0.npy", x)
    options = ["--precision=int8", f"--calibrate={samples}", "--calibration-cache=scales"]
    engine = cuda.build(model, f"--plugin={library}", *options)
    scales = dict(
        line.split(": ") for line in (cuda.folder / "scales").read_text().splitlines()[1:]
    )
    largest = 127 * np.frombuffer(bytes.fromhex(scales["h"]), ">f4")[0]
    assert abs(largest / np.abs(50 * x).max() - 1) < 0.05
    y = cuda.run(engine, {"x": x}, f"--plugin={library}")["y"]
    assert relative_error(y, 50 * x @ w) < 0.03


def failures(cuda, library):
    given = f"--plugin={library}"
    for only, shape, options, saying in [
        (scale("Plain", "x", "y", plugin_version="3"), [1, 2], [], "not supported"),
        (scale("WithFormats", "x", "y", plugin_version="2"), [1, 2], [], "kLINEAR"),
        (scale("Plain", "x", "y"), [1, "w"], [], "axes that are dynamic"),
        (scale("Dynamic", "x", "y"), ["n", 2], [], "needs a bound"),
        (scale("Plain", "x", "y z"), [1, 2], [], "2 outputs, and the plugin 1"),
        (node("Plain", "x", "y"), [1, 2], [], "gave no plugin"),
        (scale("Plain", "x", "y"), [1, 2], ["--device", "cpu"], "has no CPU function"),
    ]:
        cuda.refuse_build(with_plugins([only], {"x": shape}), given, *options, saying=saying)
    failing = with_plugins([scale("Plain", "x", "y", 0.0)], {"x": [1, 2]})
    cuda.refuse_run(failing, {"x": randn(1, 2)}, given, saying="its enqueue returned 7")


def compiled(folder, name, *flags):
    command = [*COMPILER, "-std=c++11", SOURCES / f"{name}.cpp", "-o", folder / name, *flags]
    command += [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lthimble", *cuda_runtime()]
    subprocess.run(command + ["-fsanitize=address,undefined"] * SANITIZED, check=True)
    return folder / name


def test_a_library_works_after_a_recompile(cuda):
    """One test, so that one worker compiles the library."""
    library = compiled(cuda.folder, "plugins", "-shared", "-fPIC")
    every_kind(cuda, library)
    sizes_from_data_and_from_shape_inputs(cuda, library)
    calibration_calls_them_on_the_gpu(cuda, library)
    failures(cuda, library)
    cuda.command(library, program=compiled(cuda.folder, "plugin_layers", "-lthimble-builder"))
