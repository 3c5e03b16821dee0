"""The execution provider, inside the real ONNX Runtime. test_onnxruntime.py runs this file."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from harness import BUILD, assert_close, make_model, node, parse, randn, reference, relative_error

PROVIDER = "ThimbleExecutionProvider"
ort.register_execution_provider_library(PROVIDER, str(BUILD / "libthimble-onnxruntime.so"))


def open_session(device, model, log_level=2, **options):
    session = ort.SessionOptions()
    session.intra_op_num_threads = 1
    session.log_severity_level = log_level
    session.enable_profiling = True
    session.profile_file_prefix = str(device.new_path())
    devices = [found for found in ort.get_ep_devices() if found.ep_name == PROVIDER]
    options = {key: str(value) for key, value in {"device": device.name, **options}.items()}
    session.add_provider_for_devices(devices, options)
    return ort.InferenceSession(model.SerializeToString(), session, enable_fallback=False)


def check(session, model, inputs):
    expected = reference(model, inputs)
    for name, value in zip(expected, session.run(None, inputs), strict=True):
        assert_close(value, expected[name], name=name)


def placement(session):
    """The number of engines that have run, and the operators that ONNX Runtime ran itself."""
    events = json.loads(Path(session.end_profiling()).read_text())
    kernels = {event["name"]: event["args"] for event in events if "provider" in event["args"]}
    others = [kernel["op_name"] for kernel in kernels.values() if kernel["provider"] != PROVIDER]
    return len(kernels) - len(others), sorted(others)


def foreign(source, result):
    """One of ONNX Runtime's own operators that Thimble lacks."""
    return node("com.microsoft.SampleOp", source, result)


def split_network(shape=("n", 4, 12, 12)):
    """The skip connection would make a cycle if all that Thimble supports were one group."""
    nodes = [
        node("Conv", "x w", "first", pads=[1] * 4),
        node("LeakyRelu", "first", "skip", alpha=0.3),
        foreign("skip", "middle"),
        node("Conv", "middle v", "second", auto_pad="SAME_UPPER"),
        node("Add", "second skip", "y"),
    ]
    constants = {"w": randn(48, 4, 3, 3, scale=0.2), "v": randn(48, 48, 3, 3, scale=0.05)}
    return make_model(nodes, {"x": list(shape)}, "y skip", constants)


def profile(low, typical, high):
    keys = [f"trt_profile_{point}_shapes" for point in ("min", "opt", "max")]
    return dict(zip(keys, (low, typical, high), strict=True))


# ---- Partitioning ----


def test_a_model_is_split_around_what_thimble_lacks(device):
    model = split_network()
    session = open_session(device, model)
    for batch in (1, 2, 2, 2):
        check(session, model, {"x": randn(batch, 4, 12, 12)})
    assert placement(session) == (2, ["SampleOp"])


def test_weights_are_prepared_in_the_engine_that_reads_them(cpu):
    nodes = [
        node("DequantizeLinear", "bytes scale", "w"),
        foreign("x", "first"),
        node("Neg", "first", "second"),
        foreign("second", "third"),
        node("Mul", "third w", "y"),
    ]
    constants = {"bytes": np.int8([1, -2, 3]), "scale": 0.5}
    model = make_model(nodes, {"x": [3]}, "y", constants)
    cache = cpu.new_path()
    check(open_session(cpu, model, trt_engine_cache_path=cache), model, {"x": randn(3)})
    assert [len(cpu.inspect(path)["inputs"]) for path in cache.rglob("*.engine")] == [1, 1]


def test_a_node_that_fails_the_check_is_left(device):
    text = """(float[2,3] x, int64 axis) => (float[2,3] y) {
        positive = Relu(x)  sums = CumSum(positive, axis)  y = Softmax(sums) }"""
    model = parse(text)
    session = open_session(device, model)
    for axis in (0, 1):
        check(session, model, {"x": randn(2, 3), "axis": np.array(axis, np.int64)})
    assert placement(session) == (2, ["CumSum"])


def test_each_engine_takes_the_bounds_that_are_about_its_sizes(cpu):
    text = """(float[2,3] x, int64[2] times) => (float[a,b] y, int64[2] z) {
        y = Tile(x, times)  reals = Cast<to = 1>(times)
        middle = com.microsoft.SampleOp(reals)  whole = Cast<to = 7>(middle)
        z = Add(whole, times) }"""
    model = parse(text)
    ranges = profile("times:1x1", "times:2x2", "times:4x4")
    bounds = {"bounds": "times[0]=4,times[1]=4"}
    for options in ({}, {"budget": "min", **ranges}, {"budget": "min", **bounds}):
        session = open_session(cpu, model, **options)
        for times in ([1, 2], [4, 3]):
            check(session, model, {"x": randn(2, 3), "times": np.int64(times)})
        assert placement(session) == (2, ["SampleOp"])


def test_a_node_that_needs_fixed_shapes_is_left_unless_the_profile_fixes_them(cpu):
    model = parse(
        """(float[2,3] x, int64[axes] size) => (y) {
            n = Neg(x)  y = Reshape(n, size)
        }"""
    )
    for options, others in [({}, ["Reshape"]), (profile(*["size:3"] * 3), [])]:
        session = open_session(cpu, model, **options)
        check(session, model, {"x": randn(2, 3), "size": np.int64([3, 1, 2])})
        assert placement(session) == (1, others)


def test_sizes_may_depend_on_the_data_and_be_empty(device):
    text = """(float[n] x) => (y, z) {
        positive = Greater(x, zero)  y = NonZero(positive)
        kept = Compress(x, positive)  rounded = Floor(kept)  z = Neg(rounded) }"""
    model = parse(text, zero=0.0)
    session = open_session(device, model, trt_op_types_to_exclude="Erf, Floor")
    for x in ([1.5, -1, 2.5], [-1, -2]):
        check(session, model, {"x": np.float32(x)})
    assert placement(session) == (2, ["Floor"])


def test_each_kind_of_attribute_and_inputs_that_are_left_out(cpu):
    nodes = [
        node("Shape", "x", "shape"),
        node("ConstantOfShape", "shape", "fill", value=np.float32([2.5])),
        node("Clip", ["x", "", "limit"], "clipped"),
        node("Add", "clipped fill", "sum"),
        node(
            "RNN", "sum w r", ["", "y"], hidden_size=3, activations=["Elu"], activation_alpha=[0.4]
        ),
    ]
    constants = {"w": randn(1, 3, 4), "r": randn(1, 3, 3), "limit": 0.5}
    model = make_model(nodes, {"x": [2, "n", 4]}, "y", constants)
    session = open_session(cpu, model)
    check(session, model, {"x": randn(2, 5, 4)})
    assert placement(session) == (1, [])


def test_strings_and_unknown_ranks_stay_with_onnx_runtime(cpu):
    nodes = [
        node("Cast", "words", "numbers", to=1),
        node("Neg", "numbers", "y"),
        node("Abs", "anything", "z"),
    ]
    model = make_model(nodes, {"words": (np.object_, [2]), "anything": None}, "y z")
    session = open_session(cpu, model)
    check(session, model, {"words": np.array(["1.5", "2"], object), "anything": randn(2, 3)})
    assert placement(session) == (1, ["Abs", "Cast"])


def test_the_body_of_a_loop_is_an_engine(cpu):
    text = """(float[3] x, float[3] step, int64 rounds) => (float[3] y) {
        y = Loop(rounds, , x) <body = body (int64 i, bool go, float[3] v) => (bool on, float[3] w) {
            on = Identity(go)  scaled = Mul(v, factor)  w = Add(scaled, step) }> }"""
    model = parse(text, factor=randn(3))
    session = open_session(cpu, model)
    check(session, model, {"x": randn(3), "step": randn(3), "rounds": np.array(4)})
    engines, others = placement(session)
    assert engines == 1
    assert set(others) <= {"Loop", "Identity"}


def test_small_groups_can_be_left(cpu):
    nodes = [node("Abs", "x", "a"), foreign("a", "b"), node("Neg", "b", "c"), node("Exp", "c", "y")]
    model = make_model(nodes, {"x": [3]})
    session = open_session(cpu, model, trt_min_subgraph_size=2)
    check(session, model, {"x": randn(3)})
    assert placement(session) == (1, ["Abs", "SampleOp"])


def test_threads_may_share_a_session(device):
    model = split_network(("n", 4, 4, 4))
    session = open_session(device, model)
    inputs = [{"x": randn(1 + index % 3, 4, 4, 4)} for index in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda given: check(session, model, given), inputs))


# ---- Options ----


def test_fp16_comes_from_the_option_or_else_the_variable(device, monkeypatch):
    model = parse("(float[4,96] x) => (y) { y = MatMul(x, w) }", w=randn(96, 64))
    inputs = {"x": randn(4, 96)}

    def error(**options):
        actual = open_session(device, model, **options).run(None, inputs)[0]
        return relative_error(actual, reference(model, inputs)["y"])

    assert 1e-5 < error(trt_fp16_enable=True) < 2e-3
    monkeypatch.setenv("ORT_TENSORRT_FP16_ENABLE", "1")
    assert 1e-5 < error() < 2e-3
    assert error(trt_fp16_enable=False) < 1e-6


def test_engines_are_cached_by_content(cpu, monkeypatch):
    def engines():
        return {path.name: path.stat().st_ino for path in cpu.folder.rglob("*.engine")}

    model = split_network()
    monkeypatch.setenv("ORT_TENSORRT_CACHE_PATH", str(cpu.folder / "engines"))
    open_session(cpu, model, trt_engine_cache_enable=False)
    assert engines() == {}
    open_session(cpu, model, trt_engine_cache_enable=True)
    first = engines()
    check(open_session(cpu, model), model, {"x": randn(1, 4, 12, 12)})
    assert len(first) == 2
    assert engines() == first
    retrained = split_network()
    check(open_session(cpu, retrained), retrained, {"x": randn(1, 4, 12, 12)})
    assert len(engines()) == 4


def test_gpu_mem_limit_caps_the_sessions_engines(cuda):
    model = parse("(float[4,96] x) => (y) { y = MatMul(x, w) }", w=randn(96, 64))
    check(open_session(cuda, model, gpu_mem_limit=2**64 - 1), model, {"x": randn(4, 96)})
    with pytest.raises(Exception, match=r"Thimble: .*cap"):
        open_session(cuda, model, gpu_mem_limit=1024)


def test_profiles_bound_the_shapes(cpu):
    model = make_model([node("Relu", "x:0", "y")], {"x:0": ["n", 3]})
    session = open_session(cpu, model, **profile(*(f"x:0:{n}x3,x:0:{n + 8}x3" for n in (0, 1, 2))))
    for rows in (0, 2, 9):
        check(session, model, {"x:0": randn(rows, 3)})
    with pytest.raises(Exception, match=r"Thimble: .*profile"):
        session.run(None, {"x:0": randn(5, 3)})


def test_one_budget_covers_all_the_engines(device):
    model = split_network()
    shapes = profile("x:1x4x12x12", "x:1x4x12x12", "x:2x4x12x12")
    with pytest.raises(Exception, match=r"largest shape.*trt_profile"):
        open_session(device, model, budget="64MiB")
    with pytest.raises(Exception, match="cannot be met") as refusal:
        open_session(device, model, budget="1KiB", **shapes)
    least = int(re.search(r"need (\d+) bytes", str(refusal.value))[1])
    with pytest.raises(Exception, match="cannot be met"):
        open_session(device, model, budget=least - 1, **shapes)

    for budget in (least, least + 50_000):
        cache = device.new_path()
        session = open_session(device, model, budget=budget, trt_engine_cache_path=cache, **shapes)
        check(session, model, {"x": randn(2, 4, 12, 12)})
        # The two that were used last; the others only measured the smallest budgets.
        used = sorted(cache.rglob("*.engine"), key=lambda path: path.stat().st_atime_ns)[-2:]
        assert 0 < sum(device.inspect(path)["memory"]["total"] for path in used) <= budget


def test_the_log_has_notices_and_the_partition(cpu, capfd, monkeypatch):
    monkeypatch.setenv("ORT_TENSORRT_TIMING_CACHE_ENABLE", "1")
    open_session(cpu, split_network(), 1, trt_cuda_graph_enable=True, trt_dla_enable=False)
    log = capfd.readouterr().err
    assert "trt_cuda_graph_enable has no effect" in log
    assert "ORT_TENSORRT_TIMING_CACHE_ENABLE has no effect" in log
    assert re.search("leaving SampleOp .* lacks the operator", log)


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"trt_dla_enable": True}, "trt_dla_enable cannot be honoured"),
        ({"trt_fp16_enabled": True}, 'Did you mean "trt_fp16_enable"'),
        ({"trt_fp16_enable": "yes"}, "True, False"),
        ({"budget": "lots"}, "budget=lots: give a size"),
        ({"trt_max_workspace_size": 1}, "scratch"),
        ({"trt_profile_min_shapes": "x:1x4x12x12"}, "the same inputs"),
        (profile("x=1", "x=1", "x=1"), "write it as in"),
        (profile("z:1", "z:1", "z:1"), 'names "z"'),
        (profile("x:1x4", "x:1x4", "x:1x4"), "must fit its shape"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(cpu, options, saying):
    with pytest.raises(Exception, match=f"Thimble: .*{saying}"):
        open_session(cpu, split_network(), **options)


def test_int8_reads_a_native_calibration_table(device):
    nodes = [node("MatMul", "x w", "h"), foreign("h", "g"), node("Neg", "g", "y")]
    model = make_model(nodes, {"x": [2, 32]}, constants={"w": np.eye(32, dtype=np.float32)})
    (device.folder / "table").write_text("TRT-8600-EntropyCalibration2\nx: 3e800000\n")
    options = {
        "trt_int8_enable": True,
        "trt_int8_calibration_table_name": "table",
        "trt_engine_cache_path": device.folder,
    }
    session = open_session(device, model, **options, trt_int8_use_native_calibration_table=True)
    x = randn(2, 32)
    expected = reference(model, {"x": np.round(4 * x) / 4})["y"]
    assert_close(session.run(None, {"x": x})[0], expected)
    with pytest.raises(Exception, match="only in TensorRT's own format"):
        open_session(device, model, **options)
