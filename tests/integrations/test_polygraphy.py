"""NVIDIA's Polygraphy, unchanged, as a client of thimble.tensorrt. It runs on a real GPU too."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import small_models
import thimble.tensorrt
from small_models import check_layer, parse, randn

thimble.tensorrt.install()

from polygraphy.backend import trt as backend  # noqa: E402
from polygraphy.exception import PolygraphyException  # noqa: E402

REAL_GPU = os.environ.get("THIMBLE_TEST_GPU") == "1"
PROFILES = [
    backend.Profile().add("x", (1, 8), (4, 8), (8, 8)),
    backend.Profile().add("x", (9, 8), (16, 8), (64, 8)),
]


@pytest.fixture(scope="module")
def cuda_runtime_folders(tmp_path_factory):
    if REAL_GPU:
        pattern = "nvidia/*/lib/libcudart.so*"
        return [found.parent for folder in sys.path for found in Path(folder).glob(pattern)]
    folder = tmp_path_factory.mktemp("cudart")
    source = Path(__file__).with_name("cuda_runtime.c")
    standin = Path(os.environ["THIMBLE_BUILD"], "standin/libcuda.so.1")
    command = ["cc", "-shared", "-fPIC", source, standin, "-o", folder / "libcudart.so"]
    subprocess.run(command, check=True)
    return [folder]


@pytest.fixture(autouse=True)
def cuda_runtime(cuda_runtime_folders, driver, monkeypatch):
    """Polygraphy searches this variable itself. `driver` makes a context current, like cudart."""
    folders = [os.environ.get("LD_LIBRARY_PATH"), *map(str, cuda_runtime_folders)]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(filter(None, folders)))


@contextlib.contextmanager
def running(engine, **options):
    """The runner never frees its output buffers, which the stand-in would report as a leak."""
    with backend.TrtRunner(engine, **options) as runner:
        yield runner
        for buffer in runner.output_allocator.buffers.values():
            buffer.free()


@pytest.fixture(scope="module")
def engine_path(model):
    network = backend.NetworkFromOnnxPath(str(model))
    config = backend.CreateConfig(fp16=True, profiles=PROFILES)
    path = model.with_name("polygraphy.engine")
    backend.save_engine(backend.EngineFromNetwork(network, config), str(path))
    return str(path)


def test_its_runner_runs_each_profile_of_an_engine_that_it_built(engine_path):
    with running(backend.EngineFromPath(engine_path)) as runner:
        assert list(runner.get_input_metadata(use_numpy_dtypes=False)["x"].shape) == [-1, 8]
        for profile, rows in [(0, 3), (0, 8), (1, 40)]:
            runner.set_profile(profile)
            check_layer(runner.infer({"x": randn(rows, 8)}), randn(rows, 8), 5e-3)
        with pytest.raises(PolygraphyException, match="failed to set shape"):
            runner.infer({"x": randn(3, 8)})


@pytest.mark.parametrize("strategy", ["profile", "runtime"])
def test_it_may_own_the_activations(strategy):
    model = parse("(float[16, 16] x) => (float[16, 16] y) { a = MatMul(x, x) y = MatMul(a, x) }")
    engine = backend.EngineFromNetwork(backend.NetworkFromOnnxBytes(model))
    x = np.full((16, 16), 2, np.float32)
    with running(engine, allocation_strategy=strategy) as runner:
        np.testing.assert_array_equal(runner.infer({"x": x})["y"], x @ x @ x)


def test_it_gets_an_output_that_depends_on_the_data():
    engine = backend.EngineFromNetwork(backend.NetworkFromOnnxBytes(small_models.NONZERO))
    with running(engine) as runner:
        assert runner.infer({"x": np.float32([0, 1, 0, 2, 3, 0])})["y"].tolist() == [[1, 3, 4]]


def test_its_calibrator_makes_an_int8_engine():
    x = randn(16, 64)
    calibrator = backend.Calibrator([{"x": x}], BaseClass=thimble.tensorrt.IInt8MinMaxCalibrator)
    config = backend.CreateConfig(int8=True, calibrator=calibrator)
    engine = backend.EngineFromNetwork(backend.NetworkFromOnnxBytes(small_models.WIDE), config)
    with running(engine) as runner:
        small_models.check_wide_in_8_bits(runner.infer({"x": x})["y"], x)


def test_it_reports_a_model_that_does_not_parse():
    with pytest.raises(PolygraphyException, match="Could not parse"):
        backend.network_from_onnx_bytes(small_models.UNKNOWN_OPERATOR)
