"""The registry, as a Python program fills it with a library of its own."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import thimble
import thimble.tensorrt as trt
from small_models import parse, randn

ROOT = Path(__file__).resolve().parents[3]


def test_a_library_that_the_program_loads_joins_the_registry(tmp_path, driver):
    library, sources = tmp_path / "libplugins.so", ROOT / "tests/tensorrt_cpp"
    folders = [ROOT / "include", ROOT / "integrations/tensorrt/include", sources / "standin"]
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", sources / "plugins.cpp"]
    command += [Path(thimble.__file__).with_name("lib") / "libthimble.so.0", "-ldl", "-o", library]
    subprocess.run(command + [f"-I{folder}" for folder in folders], check=True)
    registry = trt.get_plugin_registry()
    assert registry.get_plugin_creator("Plain", "1") is None
    ctypes.CDLL(library)
    assert {"Plain", "EfficientNMS_TRT"} <= {each.name for each in registry.plugin_creator_list}
    assert registry.load_library(library)
    assert isinstance(registry.get_creator("Places", "1", "space"), trt.IPluginCreatorV3One)

    logger = trt.Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(1)
    model = parse("(float[2, 3] x) => (float[2, 3] h) { h = Plain<settings = [2.0, 0.0]>(x) }")
    assert trt.OnnxParser(network, logger).parse(model)
    creator = registry.get_plugin_creator("Dynamic", "1")
    [declared] = creator.field_names
    field = trt.PluginField(declared.name, np.float32([5, 0]), declared.type)
    h = network.get_output(0)
    layer = network.add_plugin_v2(
        [h], creator.create_plugin("", trt.PluginFieldCollection([field]))
    )
    assert layer.get_output(0).shape == (6,)
    network.unmark_output(h)
    network.mark_output(layer.get_output(0))
    engine = builder.build_engine(network, builder.create_builder_config())
    x, y = randn(2, 3), driver.allocate(24)
    assert engine.create_execution_context().execute_v2([driver.upload(x), y])
    np.testing.assert_allclose(driver.read(y, 6), 10 * x.ravel(), rtol=1e-6)


def test_a_plugin_in_python_is_refused():
    with pytest.raises(NotImplementedError, match="cannot be written in Python"):
        type("Mine", (trt.IPluginV3,), {})
