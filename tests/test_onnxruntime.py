"""Runs onnxruntime_provider.py in a process that has the stand-in GPU and the sanitizers."""

import re
import sys
from pathlib import Path

import onnxruntime
import pytest
from harness import BUILD, ROOT

LIBRARY = BUILD / "libthimble-onnxruntime.so"
VERSION = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])

pytestmark = [
    pytest.mark.skipif(not LIBRARY.exists(), reason="see scripts/fetch-onnxruntime-headers.sh"),
    pytest.mark.skipif(VERSION < (1, 23), reason="plugins need ONNX Runtime 1.23"),
]


def test_the_provider_in_onnx_runtime(device):
    linked = device.command(LIBRARY, program=Path("ldd")).stdout
    if sanitizer := re.search(r"libasan\S* => (\S+)", linked):
        # It must be the first library, and must find the C++ library's exceptions when it starts.
        device.environment["LD_PRELOAD"] = f"{sanitizer[1]} libstdc++.so.6"
        device.environment["ASAN_OPTIONS"] += ":detect_leaks=0"  # Python never frees everything
        # Its dlopen hides the search path that ONNX Runtime has for its own libraries.
        folders = [device.environment.get("LD_LIBRARY_PATH"), f"{onnxruntime.__path__[0]}/capi"]
        device.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    cases = ROOT / "tests/onnxruntime_provider.py"
    options = ["-q", "--tb=short", "-m", device.name, f"--basetemp={device.folder / 'cases'}"]
    device.environment.pop("PYTEST_XDIST_WORKER", None)
    device.command("-m", "pytest", cases, *options, program=Path(sys.executable))


def test_it_exports_only_its_entry_points(thimble):
    symbols = thimble.command("-D", "--defined-only", LIBRARY, program=Path("nm")).stdout
    assert re.findall(r" T (\w+)", symbols) == ["CreateEpFactories", "ReleaseEpFactory"]
