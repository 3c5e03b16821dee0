"""Installs the Python package from the build, and runs the tests in installed/ against that.

They get a process of their own, since Python has to start with the sanitizer's library, if the
build has one, and with the stand-in driver. scripts/test-wheel.sh does it with a real wheel.
"""

import os
import subprocess
import sys

import harness
import pytest
from harness import BUILD, ROOT

SANITIZED = "THIMBLE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()


def compiler_library(name):
    command = [os.environ.get("CC", "cc"), f"-print-file-name={name}"]
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.parametrize("part", ["not tensorrt", "tensorrt"])
def test_the_installed_package(part, tmp_path, program_cache):
    site = harness.install_python_package(tmp_path / "site")

    environment = harness.program_environment(program_cache)
    tests = ROOT / "tests/python/installed"
    environment.update(PYTHONPATH=f"{site}:{tests}", THIMBLE_BUILD=str(BUILD))
    if SANITIZED:
        # The sanitizer needs the C++ library from the start, to see exceptions in ONNX's modules.
        environment["LD_PRELOAD"] = " ".join(map(compiler_library, ["libasan.so", "libstdc++.so"]))
        environment["ASAN_OPTIONS"] += ":detect_leaks=0"  # Python never frees everything
    options = [
        "-k",
        part,
        "--noconftest",
        "-p",
        "package_fixtures",
        f"--basetemp={tmp_path / 'runs'}",
    ]
    # Without capture, a report from a sanitizer or the stand-in survives the abort.
    options += ["--capture=sys", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", tests, *options], cwd=tmp_path, env=environment
    )
    assert result.returncode == 0
