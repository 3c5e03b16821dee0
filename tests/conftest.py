"""Fixtures that give each test the program, set to one device.

THIMBLE_BUILD names the build folder. CUDA means the stand-in driver and compiler, unless
THIMBLE_TEST_GPU=1 selects the real GPU. `pytest -m cpu` or `-m cuda` picks one device's tests.
"""

import os
import subprocess
import zlib

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu: runs on the CPU back end")
    config.addinivalue_line("markers", "cuda: runs on the CUDA back end")
    config.addinivalue_line("markers", "standin: needs the stand-in driver, not a real GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for name in ("cpu", "cuda"):
            if name in item.fixturenames:
                item.add_marker(name)
        if harness.REAL_GPU and item.get_closest_marker("standin"):
            item.add_marker(pytest.mark.skip(reason="needs the stand-in driver"))


@pytest.fixture(autouse=True)
def repeatable_data(request):
    harness.seed(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def program_cache(tmp_path_factory):
    """New for each test run and shared by its workers, so that a kernel compiles once."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture
def thimble(tmp_path, program_cache):
    return harness.Thimble(tmp_path, program_cache)


@pytest.fixture
def cpu(tmp_path, program_cache):
    return harness.Thimble(tmp_path, program_cache, "cpu")


@pytest.fixture
def cuda(tmp_path, program_cache):
    return harness.Thimble(tmp_path, program_cache, "cuda")


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.cpu),
        pytest.param("cuda", marks=pytest.mark.cuda),
    ]
)
def device(request, tmp_path, program_cache):
    """Runs the test on each back end; `device.name` says which."""
    return harness.Thimble(tmp_path, program_cache, request.param)


@pytest.fixture
def fake_nvml(cuda):
    """Its GPU has 527 MiB in use while a context starts, and then 263."""
    folder = cuda.folder / "nvml"
    folder.mkdir()
    source, library = harness.ROOT / "tests/fake_nvml.c", folder / "libnvidia-ml.so.1"
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library], check=True)
    cuda.environment["LD_LIBRARY_PATH"] = f"{folder}:{cuda.environment['LD_LIBRARY_PATH']}"
