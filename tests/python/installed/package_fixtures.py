"""A pytest plugin for tests of the installed package, which run on Python 3.8 too."""

import gc

import pytest
import small_models
import thimble
from driver import Driver


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "layer.onnx"
    path.write_bytes(small_models.LAYER)
    return path


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def engine_files(model):
    """Gives the file of the model's engine for a device."""

    def engine_file(device):
        path = model.with_name(f"{device}.engine")
        if not path.exists():
            thimble.build(model, path, device=device, profiles=small_models.PROFILES, isolate=False)
        return path

    return engine_file


@pytest.fixture
def engine(engine_files, device):
    with thimble.load(engine_files(device)) as loaded:
        yield loaded


@pytest.fixture
def cuda_engine(engine_files):
    with thimble.load(engine_files("cuda")) as loaded:
        yield loaded


@pytest.fixture
def driver():
    opened = Driver()
    yield opened
    gc.collect()
    opened.close()
