"""From models to engines: options, the cache, and the builder's own process."""

import io
import logging
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import small_models
import thimble
from small_models import LAYER, PROFILES, check_layer, parse, randn

HERE = {"device": "cpu", "isolate": False}
BOTH_WAYS = pytest.mark.parametrize("isolate", [False, True])


def stages_of_load(model, **options):
    stages = []
    engine = thimble.load(model, progress=lambda stage, *_: stages.append(stage), **HERE, **options)
    check_layer(engine.run(randn(2, 8)), randn(2, 8))
    return stages


def test_the_package_is_an_installed_one():
    folder = Path(thimble.__file__).parent
    assert folder != Path(__file__).resolve().parents[3] / "python/thimble"
    assert (folder / "py.typed").exists()


def test_one_line_builds_and_runs_and_leaves_the_compiler_behind(model):
    program = f"""
import numpy, thimble
engine = thimble.load({str(model)!r}, precision="fp16", budget="64MiB", shapes={{"x": (2, 8)}})
totals = engine.run(numpy.ones((2, 8), "float32"), location="device")["total"]
print(engine.device, engine.precision, engine.budget, totals.numpy().tolist())
print([name in open("/proc/self/maps").read() for name in ("libthimble.", "libthimble-", "nvrtc")])
lent = totals.__dlpack__()  # this, like the engine, is still alive when Python exits
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert lines == [f"cuda:0 fp16 {64 << 20} [8.0, 8.0]", "[True, False, False]"]


def test_the_cache_goes_by_content_and_options(model, tmp_path):
    assert stages_of_load(model, cache=tmp_path)
    assert not stages_of_load(model, cache=tmp_path)
    assert stages_of_load(model, cache=tmp_path, profiles=PROFILES)
    assert stages_of_load(model, cache=False)


def test_a_damaged_cache_entry_is_built_again(model, tmp_path, caplog):
    stages_of_load(model, cache=tmp_path)
    [entry] = tmp_path.rglob("*.engine")
    content = entry.read_bytes()
    weight = small_models.WEIGHTS[0, 0].tobytes()
    assert weight in content
    entry.write_bytes(content.replace(weight, bytes(4)))
    assert stages_of_load(model, cache=tmp_path)
    assert "built again" in caplog.text
    assert entry.read_bytes() == content


@BOTH_WAYS
def test_an_entry_that_is_evicted_after_its_lookup_still_loads(isolate, model, tmp_path, caplog):
    def evict(record):
        if record.getMessage().startswith("found "):
            os.remove(record.getMessage()[len("found ") :])
        return True

    stages_of_load(model, cache=tmp_path)
    caplog.handler.addFilter(evict)
    with caplog.at_level(logging.DEBUG, "thimble"):
        engine = thimble.load(model, device="cpu", cache=tmp_path, isolate=isolate)
    caplog.handler.removeFilter(evict)
    assert not list(tmp_path.rglob("*.engine"))
    check_layer(engine.run(randn(2, 8)), randn(2, 8))


def test_engines_load_from_bytes_and_refuse_build_options(engine_files, device):
    content = engine_files(device).read_bytes()
    check_layer(thimble.load(content).run(randn(2, 8)), randn(2, 8))
    with pytest.raises(thimble.ArgumentError, match="precision cannot apply"):
        thimble.load(content, precision="fp16")
    with pytest.raises(thimble.ArgumentError, match=f"built for {device}"):
        thimble.load(content, device="cpu" if device == "cuda" else "cuda")
    with pytest.raises(thimble.EngineError):
        thimble.load(content[:-1])


def test_wrong_options_are_refused_and_destroy_nothing(model, tmp_path):
    path = tmp_path / "kept.engine"
    path.write_text("kept")
    for options, kind, phrase in [
        ({"precison": "fp16"}, thimble.ArgumentError, 'did you mean "precision"'),
        ({"precision": "fp17"}, thimble.ArgumentError, 'did you mean "fp16"'),
        ({"device": "gpu"}, thimble.ArgumentError, "cuda:N"),
        ({"budget": 0}, thimble.ArgumentError, "cannot be 0"),
        ({"budget": 100, "profiles": PROFILES}, thimble.OverCapError, "budget"),
        ({"threads": 2**32}, thimble.ArgumentError, "threads"),
        ({"shapes": {"x": (1, 9)}}, thimble.ShapeError, "1x9"),
        ({"shapes": {"x": (1.5, 8)}}, thimble.ArgumentError, "integers"),
        ({"shapes": {"x\0y": (1, 8)}}, thimble.ArgumentError, "no input"),
        ({"profiles": PROFILES[0]}, thimble.ArgumentError, "list of dicts"),
        ({"arch": "orin-mega"}, thimble.ArgumentError, "orin-nano"),
        ({"io_types": {"totl": "float16"}}, thimble.ArgumentError, 'did you mean "total"'),
        ({"io_types": {"x": "half"}}, thimble.ArgumentError, "no element type"),
        ({"io_types": {"x": "int32"}}, thimble.UnsupportedError, "any other float"),
        ({"io_types": {"y": "int32"}}, thimble.UnsupportedError, "only a float"),
        ({"cache": ""}, thimble.ArgumentError, "not a path"),
        ({"profiles": [{"x": 5}]}, thimble.ArgumentError, "list of dicts"),
        ({"arch": []}, thimble.ArgumentError, "empty"),
        ({"arch": 87}, thimble.ArgumentError, "a name"),
        ({"shapes": (1, 8)}, thimble.ArgumentError, "`shapes` must be a dict"),
        ({"tune": "false"}, thimble.ArgumentError, "True or False"),
        ({"samples": {"x": randn(1, 8)}}, thimble.ArgumentError, "list of dicts"),
        ({"samples": iter([])}, thimble.ArgumentError, "list of dicts"),
        ({"samples": []}, thimble.ArgumentError, "empty"),
        ({"plugins": ["absent.so"]}, thimble.FileError, "absent.so"),
    ]:
        with pytest.raises(kind, match=phrase):
            thimble.build(model, path, **{**HERE, **options})
    with pytest.raises(thimble.ArgumentError, match="replace an ONNX model"):
        thimble.build(model, model)
    with pytest.raises(OSError, match=r"absent\.onnx"):
        thimble.load(tmp_path / "absent.onnx", **HERE)
    with pytest.raises(thimble.ModelError):
        thimble.load(b"not a model", **HERE)
    assert (path.read_text(), model.read_bytes()) == ("kept", LAYER)


def test_wrong_arguments_for_loading_are_refused_at_once(engine_files):
    path = engine_files("cpu")
    for name, wrong in {"pool": "1MiB", "arena": "cpu", "allocator": 1, "threads": -1}.items():
        with pytest.raises(thimble.ArgumentError, match=name):
            thimble.Engine(path, **{name: wrong})
    with pytest.raises(thimble.ArgumentError, match="a path or bytes"):
        thimble.Engine(io.BytesIO(path.read_bytes()))
    with pytest.raises(thimble.ArgumentError, match="not an address"):
        thimble.Arena("cpu", address=-256, size=256)


def test_errors_name_the_node_or_the_input():
    with pytest.raises(thimble.UnsupportedError, match="Mystery"):
        thimble.load(small_models.UNKNOWN_OPERATOR, **HERE)
    with pytest.raises(thimble.ModelError, match="axis 4") as caught:
        thimble.load(small_models.INVALID_NODE, **HERE)
    assert caught.value.node == "y"
    with pytest.raises(thimble.NeedsPinError) as caught:
        thimble.load(small_models.SUM_OVER_AXES, device="cpu")
    assert caught.value.input == "axes"
    with pytest.raises(thimble.NeedsShapeError) as caught:
        thimble.load(small_models.NEEDS_FIXED_SHAPES, **HERE)
    assert caught.value.node == "y"
    engine = thimble.load(small_models.SUM_OVER_AXES, pins={"axes": [1]}, **HERE)
    assert engine.run([[1, 2, 3], [4, 5, 6]])["y"].tolist() == [6, 15]


@BOTH_WAYS
def test_an_exception_in_progress_ends_the_build(isolate, tmp_path):
    def interrupt(*_arguments):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thimble.build(LAYER, tmp_path / "a", device="cpu", progress=interrupt, isolate=isolate)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("answer", [False, np.False_])
def test_progress_can_cancel(answer, tmp_path):
    with pytest.raises(thimble.CancelledError):
        thimble.build(LAYER, tmp_path / "a", progress=lambda *_: answer, **HERE)


def test_a_default_timeout_for_sockets_does_not_cut_a_build_short():
    socket.setdefaulttimeout(1e-6)
    try:
        check_layer(thimble.load(LAYER, device="cpu").run(randn(2, 8)), randn(2, 8))
    finally:
        socket.setdefaulttimeout(None)


def test_the_death_of_the_builder_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(thimble._build_process, "_PROGRAM", "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(thimble.InternalError, match="signal 9"):
        thimble.build(LAYER, tmp_path / "a")


def test_samples_keep_large_values_out_of_fp16(caplog):
    model = parse("(float[16, 16] x) => (float[16, 16] y) { a = MatMul(x, x) y = MatMul(a, x) }")
    x = np.full((16, 16), 128, np.float32)
    with caplog.at_level(logging.DEBUG, "thimble"):
        engine = thimble.load(
            model, device="cuda", precision="fp16", samples=[{"x": x}], cache=False
        )
    np.testing.assert_array_equal(engine.run(x)["y"], x @ x @ x)
    assert "FP32" in caplog.text
    with pytest.raises(thimble.ArgumentError, match='sample 0 must be a dict that has input "x"'):
        thimble.load(model, device="cuda", precision="fp16", samples=[{}], isolate=False)


def test_int8_from_samples_or_their_cache_or_for_weights_alone(tmp_path):
    x = randn(16, 64)
    int8 = {"precision": "int8", "calibration_cache": tmp_path / "scales"}
    calibrating = {**int8, "samples": [{"x": x}], "calibration_method": "minmax"}
    for options in (calibrating, int8, {"weights_int8": True}):
        engine = thimble.load(small_models.WIDE, cache=False, **HERE, **options)
        small_models.check_wide_in_8_bits(engine.run(x)["y"], x)


def test_an_engine_takes_a_cameras_bytes():
    model = parse("(float[1, 3, 2, 4] x) => (float[1, 3, 2, 4] y) { y = Neg(x) }")
    camera = thimble.InputFormat("nhwc", mean=(1, 2, 3), scale=0.5, swap_red_and_blue=True)
    engine = thimble.load(model, input_formats={"x": camera}, **HERE)
    frame = np.arange(24, dtype=np.uint8).reshape(1, 2, 4, 3)
    expected = (frame[..., ::-1] - np.float32([1, 2, 3])) * -0.5
    np.testing.assert_array_equal(engine.run(frame)["y"], expected.transpose(0, 3, 1, 2))
    with pytest.raises(thimble.ArgumentError, match="1 or 3 values"):
        thimble.load(model, input_formats={"x": thimble.InputFormat("nhwc", (1, 2))}, **HERE)


def test_inputs_and_outputs_may_have_other_types_than_the_models():
    model = parse("(float[4] x, int64[2] at) => (float[2] y) { y = Gather(x, at) }")
    types = {"x": "float16", "at": np.int32, "y": np.dtype("float64")}
    engine = thimble.load(model, io_types=types, **HERE)
    y = engine.run(np.float16([1, 2.5, 3, 4]), np.int32([1, -1]))["y"]
    assert (y.dtype, y.tolist()) == (np.float64, [2.5, 4])


def test_a_plugin_adds_an_operator():
    library = Path(os.environ["THIMBLE_BUILD"], "examples/libmoving_median.so")
    model = parse(
        "(float[1, 5] x) => (float[1, 3] y) { y = com.example.MovingMedian<window = 3>(x) }",
        '"" : 17, "com.example" : 1',
    )
    engine = thimble.load(model, plugins=[library], **HERE)
    assert engine.run([[5, 1, 4, 9, 0]])["y"].tolist() == [[4, 4, 4]]


@pytest.mark.skipif(os.environ.get("THIMBLE_TEST_GPU") == "1", reason="needs the stand-in")
def test_python_outlives_a_crash_in_nvrtc(model, tmp_path, monkeypatch):
    monkeypatch.setenv("THIMBLE_STANDIN_NVRTC_CRASH", "0")
    with pytest.raises(thimble.CompilerError, match="crashed on kernel"):
        thimble.build(model, tmp_path / "m.engine", device="cuda", cache=tmp_path, isolate=False)


@pytest.mark.parametrize("isolate", [False, True])
def test_an_engine_never_replaces_external_weights(tmp_path, isolate):
    model, weights = tmp_path / "m.onnx", tmp_path / "m.data"
    external = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    onnx.save(onnx.load_from_string(LAYER), model, **external)
    before = weights.read_bytes()
    with pytest.raises(thimble.ArgumentError, match="replace the model's weights"):
        thimble.build(model, weights, device="cpu", isolate=isolate)
    assert weights.read_bytes() == before
