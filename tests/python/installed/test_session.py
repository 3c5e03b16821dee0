"""thimble.onnxruntime, beside the real one."""

import os
import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import small_models
import thimble
import thimble.onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as real_errors
from small_models import LAYER, check_layer, parse, randn

CPU = ["CPUExecutionProvider"]


@pytest.fixture(autouse=True)
def build_in_this_process(monkeypatch):
    """It saves time, and test_building.py covers the other way."""
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: False)


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


def test_a_session_answers_as_onnx_runtimes_does(tmp_path):
    model = onnx.load_from_string(LAYER)
    model.producer_name, model.model_version, model.doc_string = "tests", 300, "a layer"
    onnx.helper.set_model_props(model, {"names": "{0: 'héron'}", "stride": "32"})
    path = str(tmp_path / "model.onnx")
    onnx.save(model, path)
    ours, real = (module.InferenceSession(path, providers=CPU) for module in (ort, onnxruntime))
    os.remove(path)

    assert described(ours.get_inputs()) == described(real.get_inputs())
    assert described(ours.get_outputs()) == described(real.get_outputs())
    assert ours.get_providers() == real.get_providers()
    for name in ("_model_path", "_model_bytes", "_providers", "_provider_options"):
        assert getattr(ours, name) == getattr(real, name)
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(real.get_modelmeta(), name)
    feed = {"x": randn(3, 8)}
    for names in (None, [], ["total", "y"], ["total"]):
        actual, expected = ours.run(names, feed), real.run(names, feed)
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5)
    with pytest.raises(ValueError, match='no output "z"'):
        ours.run(["z"], feed)


def test_metadata_may_hold_a_vocabulary():
    model = onnx.load_from_string(small_models.LAYER)
    properties = {"tokens": "\u2581word 1\n" * 200_000, "": ""}
    onnx.helper.set_model_props(model, properties)
    session = ort.InferenceSession(model.SerializeToString(), providers=CPU)
    assert session.get_modelmeta().custom_metadata_map == properties


def test_values_that_decide_shapes_may_change_between_runs():
    session = ort.InferenceSession(small_models.SUM_OVER_AXES, providers=CPU)
    assert described(session.get_outputs()) == [("y", "tensor(float)", ["n"])]
    axes = np.array([0])
    for axis, seed in [(0, 0), (0, 1), (1, 2), (0, 3)]:
        axes[0], x = axis, randn(2, 3, seed=seed)
        [y] = session.run(None, {"x": x, "axes": axes})
        np.testing.assert_allclose(y, x.sum(axis), atol=1e-6)


def test_a_model_that_needs_fixed_shapes_gets_them_from_each_run():
    session = ort.InferenceSession(small_models.NEEDS_FIXED_SHAPES, providers=CPU)
    for x in (np.array([[2], [0]]), np.array([[2, 1], [0, 2], [1, 1]])):
        [y] = session.run(None, {"x": x})
        np.testing.assert_array_equal(y, small_models.TABLE[tuple(x.T)])


def test_an_input_may_be_empty_as_a_decoders_first_past_is():
    model = parse(
        "(float[n, t] past, float[n, 1] x) => (float[n, u] y) { y = Concat<axis = 1>(past, x) }"
    )
    session = ort.InferenceSession(model, providers=CPU)
    past = np.zeros((2, 0), np.float32)
    for step in range(3):
        [past] = session.run(None, {"past": past, "x": np.full((2, 1), step, np.float32)})
    assert past.tolist() == [[0, 1, 2]] * 2


def test_an_input_may_be_empty_beside_one_that_decides_shapes():
    model = parse(
        "(float[n, 3] x, int64[1] axes) => (float[m] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    )
    session = ort.InferenceSession(model, providers=CPU)
    for rows in (2, 0, 1):
        [y] = session.run(None, {"x": np.ones((rows, 3), np.float32), "axes": np.array([0])})
        assert y.tolist() == [rows] * 3


def test_an_unsupported_model_fails_at_once():
    with pytest.raises(thimble.UnsupportedError, match="Mystery"):
        ort.InferenceSession(small_models.UNKNOWN_OPERATOR, providers=CPU)


def test_the_gpu_providers_options_apply(caplog):
    options = {
        "trt_profile_min_shapes": "x:1x8",
        "trt_profile_opt_shapes": "x:4x8",
        "trt_profile_max_shapes": "x:64x8",
        "trt_engine_cache_enable": True,
        "trt_min_subgraph_size": 5,
    }
    providers = ["CoreMLExecutionProvider", ("TensorrtExecutionProvider", options), *CPU]
    session = ort.InferenceSession(LAYER, providers=providers)
    assert session.get_providers() == ["TensorrtExecutionProvider", *CPU]
    assert "CoreMLExecutionProvider is not available" in caplog.text
    assert "no effect in Thimble: trt_min_subgraph_size\n" in caplog.text
    check_layer(dict(zip(["y", "total"], session.run(None, {"x": randn(3, 8)}))), randn(3, 8))
    with pytest.raises(thimble.ShapeError):
        session.run(None, {"x": randn(65, 8)})
    with pytest.raises(thimble.OverCapError):
        session.set_providers([providers[1]], [{"gpu_mem_limit": 16}])


def test_the_options_of_a_camera_or_photo_server_are_taken_quietly(caplog):
    cuda = {
        "device_id": "0",
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv_algo_search": "HEURISTIC",
        "use_ep_level_unified_stream": True,
        "enable_cuda_graph": True,
    }
    providers, settings = ort.get_available_providers()[1:], ort.SessionOptions()
    settings.inter_op_num_threads, settings.execution_mode = 2, ort.ExecutionMode.ORT_PARALLEL
    options = [cuda, {"enable_cpu_mem_arena": False}]
    session = ort.InferenceSession(LAYER, settings, providers, options)
    assert caplog.text == ""
    assert session.get_providers() == ["CUDAExecutionProvider", *CPU]
    assert session.get_provider_options()["CUDAExecutionProvider"]["device_id"] == "0"
    check_layer(dict(zip(["y", "total"], session.run(None, {"x": randn(3, 8)}))), randn(3, 8))


def test_a_variable_turns_fp16_on(monkeypatch):
    model = parse(
        "(float[1, 16] x) => (float[1, 16] y) { y = MatMul(x, w) }", w=np.eye(16, dtype="f")
    )
    monkeypatch.setenv("ORT_TENSORRT_FP16_ENABLE", "1")
    x = randn(1, 16)
    [y] = ort.InferenceSession(model).run(None, {"x": x})
    np.testing.assert_array_equal(y, x.astype(np.float16))


def test_int8_takes_a_table_in_tensorrts_format(tmp_path):
    x, table = randn(16, 64), tmp_path / "table"
    thimble.load(
        small_models.WIDE,
        device="cpu",
        precision="int8",
        samples=[{"x": x}],
        calibration_cache=table,
    )
    providers = ["TensorrtExecutionProvider"]
    options = {"trt_int8_enable": True, "trt_int8_calibration_table_name": str(table)}
    with pytest.raises(NotImplementedError, match="own format"):
        ort.InferenceSession(small_models.WIDE, None, providers, [options])
    options["trt_int8_use_native_calibration_table"] = True
    session = ort.InferenceSession(small_models.WIDE, None, providers, [options])
    small_models.check_wide_in_8_bits(session.run(None, {"x": x})[0], x)


def test_session_options_apply_or_are_noted_or_are_refused(caplog):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 2)
    hints = {"arena_extend_strategy": "kSameAsRequested", "enable_cpu_mem_arena": False}
    session = ort.InferenceSession(LAYER, options, CPU, [hints], disabled_optimizers=["Fusion"])
    assert caplog.text == ""
    assert session.get_inputs()[0].shape == [2, 8]
    with pytest.raises(thimble.ShapeError):
        session.run(None, {"x": randn(3, 8)})
    options.enable_profiling = True
    assert ort.InferenceSession(LAYER, options, CPU).end_profiling() == ""
    assert "enable_profiling; no file is written" in caplog.text
    options.add_session_config_entry("thimble.budget", "16")
    with pytest.raises(thimble.OverCapError):
        ort.InferenceSession(LAYER, options, CPU)
    with pytest.raises(NotImplementedError, match="trt_dla_enable"):
        ort.InferenceSession(LAYER, None, ["TensorrtExecutionProvider"], [{"trt_dla_enable": True}])


MISTAKES = {
    "no file": lambda open_: open_("no such model.onnx"),
    "no model": lambda open_: open_(b"\xff" * 20),
    "type": lambda open_: open_(LAYER).run(None, {"x": np.ones((2, 8))}),
    "shape": lambda open_: open_(LAYER).run(None, {"x": randn(2, 7)}),
    "rank": lambda open_: open_(LAYER).run(None, {"x": randn(8)}),
    "input": lambda open_: open_(LAYER).run(None, {"x": randn(2, 8), "z": randn(1)}),
    "output": lambda open_: open_(LAYER).run(["z"], {"x": randn(2, 8)}),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_raises_what_onnx_runtime_does_and_what_thimble_does(mistake):
    with pytest.raises(Exception, match="ONNXRuntimeError") as real:
        mistake(lambda model: onnxruntime.InferenceSession(model, providers=CPU))
    assert real.type is getattr(real_errors, real.type.__name__)
    expected = getattr(ort.capi.onnxruntime_pybind11_state, real.type.__name__)
    with pytest.raises(expected) as ours:
        mistake(lambda model: ort.InferenceSession(model, providers=CPU))
    assert isinstance(ours.value, thimble.Error)
    sent = pickle.loads(pickle.dumps(ours.value))
    assert (type(sent), str(sent)) == (ours.type, str(ours.value))


def test_optional_inputs_and_initializers_may_be_fed():
    model = parse(
        """(optional(float[2]) bias, float[2] x, float[2] scale) => (float[2] y, bool has) {
        y = Mul(x, scale)
        has = OptionalHasElement(bias) }""",
        scale=np.array([2, 3], np.float32),
    )
    ours, real = (module.InferenceSession(model, providers=CPU) for module in (ort, onnxruntime))
    for call in ("get_inputs", "get_overridable_initializers"):
        assert described(getattr(ours, call)()) == described(getattr(real, call)())
    x = randn(2)
    for more in ({}, {"scale": x}, {"bias": x}, {}):
        for pair in zip(ours.run(None, {"x": x, **more}), real.run(None, {"x": x, **more})):
            np.testing.assert_array_equal(*pair)


def test_any_array_or_list_is_taken():
    session = ort.InferenceSession(LAYER, providers=CPU)
    x = randn(3, 8)
    unaligned = np.frombuffer(bytearray(b"." + x.tobytes()), np.float32, offset=1)
    read_only = np.frombuffer(x.tobytes(), np.float32)
    for given in (x.T.copy().T, unaligned.reshape(3, 8), read_only.reshape(3, 8), x.tolist(), x):
        check_layer(dict(zip(["y", "total"], session.run(None, {"x": given}))), x)


@pytest.mark.parametrize(
    ("graph", "shapes"),
    [
        ("(float[n] x, float[n] z) => (float[m] y) { y = Concat<axis = 0>(x, z) }", [[3], [5]]),
        ("(float[n, n] x, float[1] z) => (float[n, n] y) { y = Add(x, z) }", [[3, 4], [1]]),
        ("(float[n, 4] x, float[n, 4] z) => (float[?, b] y) { y = Add(x, z) }", [[3, 4], [1, 4]]),
    ],
)
def test_axes_of_one_name_may_differ(graph, shapes):
    ours, real = (each.InferenceSession(parse(graph), providers=CPU) for each in (ort, onnxruntime))
    assert described(ours.get_outputs()) == described(real.get_outputs())
    feed = {"x": randn(*shapes[0]), "z": randn(*shapes[1])}
    np.testing.assert_array_equal(ours.run(None, feed)[0], real.run(None, feed)[0])
    with pytest.raises(thimble.ShapeError):
        ours.run(None, {**feed, "z": randn(2, 2, 2)})


def test_a_scalar_may_be_fed_with_axes():
    model = parse("(float[2] x, float gain) => (float[2] y) { y = Mul(x, gain) }")
    x = randn(2)
    for module in (ort, onnxruntime):
        session = module.InferenceSession(model, providers=CPU)
        for gain in (np.array(2, np.float32), np.array([2], np.float32), [2.0]):
            np.testing.assert_array_equal(session.run(None, {"x": x, "gain": gain})[0], 2 * x)


ENDLESS = parse(
    """(int64 count, float[1] x) => (float[1] y) {
    y = Loop<body = body(int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Sin(a) }>(count, , x) }"""
)


def test_terminate_ends_a_run_that_has_begun():
    session, options = ort.InferenceSession(ENDLESS, providers=CPU), ort.RunOptions()
    feed = {"count": np.array(2**60), "x": randn(1)}
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
        session.run(None, feed, options)
    options.terminate = False
    [y] = session.run(None, {**feed, "count": np.array(1)}, options)
    np.testing.assert_allclose(y, np.sin(feed["x"]), rtol=1e-5)


def test_a_run_may_ask_for_its_memory_to_be_freed():
    model = parse(
        "(float[n, 64] x) => (float[n, 64] y) { z = MatMul(x, w) y = MatMul(z, w) }",
        w=np.eye(64, dtype="f"),
    )
    session, options = ort.InferenceSession(model, providers=CPU), ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    x, held = randn(500, 64), []
    for given in (None, options, None):
        np.testing.assert_array_equal(session.run(None, {"x": x}, given)[0], x)
        held.append(session._engines._general.engine.memory_use().host)
    assert held[1] + x.nbytes <= held[0] == held[2]


def test_threads_share_a_session():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(LAYER, options, CPU)

    def check(seed):
        x = randn(1 + seed % 5, 8, seed=seed)
        check_layer(dict(zip(["y", "total"], session.run(None, {"x": x}))), x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(200)))


def test_an_asynchronous_run_calls_back():
    session, answers = ort.InferenceSession(LAYER, providers=CPU), queue.Queue()
    session.run_async(None, {"x": randn(2, 8)}, lambda *answer: answers.put(answer), "mine")
    outputs, *rest = answers.get(timeout=60)
    check_layer(dict(zip(["y", "total"], outputs)), randn(2, 8))
    assert rest == ["mine", ""]
    session.run_async(None, {}, lambda *answer: answers.put(answer), None)
    assert "missing" in answers.get(timeout=60)[2]


def test_a_cached_engine_starts_no_process(monkeypatch):
    ort.InferenceSession(LAYER, providers=CPU)
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: True)
    monkeypatch.setattr(thimble._loading, "build_in_child", None)
    ort.InferenceSession(LAYER, providers=CPU)
    with pytest.raises(TypeError, match="not callable"):
        ort.InferenceSession(parse("(float[77] x) => (float[77] y) { y = Neg(x) }"), providers=CPU)
