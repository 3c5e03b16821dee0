"""Programs that import onnxruntime, and get Thimble."""

import subprocess
import sys

import pytest
import small_models

PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, sys
import numpy as np
import onnxruntime.capi.onnxruntime_pybind11_state as state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.transformers.io_binding_helper import TypeHelper
import onnxruntime

def which():
    return onnxruntime.__name__

if __name__ == "__main__":
    assert InferenceSession is onnxruntime.InferenceSession
    assert state.OrtValue is onnxruntime.OrtValue
    assert importlib.util.find_spec("onnxruntime")
    for name in ("onnxruntime", "onnxruntime-gpu"):
        assert importlib.metadata.version(name) == onnxruntime.__version__
    assert TypeHelper.ort_type_to_numpy_type("tensor(float)") is np.float32
    session = InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    [y] = session.run(["y"], {"x": np.ones((2, 8), np.float32)})
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(which(), pool.apply(which), len(y))
"""


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_a_program_and_its_workers_need_no_onnx_runtime(tmp_path):
    import numpy
    import thimble

    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "model.onnx").write_bytes(small_models.LAYER)
    # With -S, these are all the packages that there are.
    for package in (numpy, thimble):
        (tmp_path / package.__name__).symlink_to(package.__path__[0])
    result = run_python("-S", "-m", "thimble.onnxruntime", "program.py", "model.onnx", cwd=tmp_path)
    assert (result.stderr, result.stdout) == ("", "thimble.onnxruntime thimble.onnxruntime 2\n")


def test_a_module_is_run_and_gets_the_real_packages_tools(tmp_path):
    (tmp_path / "module.py").write_text(
        "import sys, onnxruntime, onnxruntime.quantization as tools\n"
        "print(onnxruntime.__name__, tools.QuantType.QInt8.name, sys.argv[1:])"
    )
    result = run_python("-m", "thimble.onnxruntime", "-m", "module", "-x", cwd=tmp_path)
    assert result.stdout == "thimble.onnxruntime QInt8 ['-x']\n", result.stderr


def test_installing_too_late_is_an_error():
    import onnxruntime  # noqa: F401
    import thimble.onnxruntime

    with pytest.raises(ImportError, match="imported already"):
        thimble.onnxruntime.install()
