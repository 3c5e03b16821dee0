"""Programs in the styles of TensorRT 8 and 10."""

import gc
import json
import os
import subprocess
import sys
from ctypes import c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
import small_models
import thimble
import thimble.tensorrt as trt
from networks import EXPLICIT_BATCH, Recorder
from small_models import LAYER, WEIGHTS, check_layer, parse, randn

CHAIN = parse("(float[16, 16] x) => (float[16, 16] y) { a = MatMul(x, x) y = MatMul(a, x) }")


@pytest.fixture
def logger():
    return Recorder()


@pytest.fixture(autouse=True)
def build_in_this_process(monkeypatch):
    """It saves time, and the test of `python -m` covers the other way."""
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: False)


@pytest.fixture
def engine(engine_files, logger):
    return trt.Runtime(logger).deserialize_cuda_engine(engine_files("cuda").read_bytes())


def start(logger, model=LAYER, *ranges):
    builder = trt.Builder(logger)
    network = builder.create_network(EXPLICIT_BATCH)
    assert trt.OnnxParser(network, logger).parse(model)
    config = builder.create_builder_config()
    for shapes in ranges:
        profile = builder.create_optimization_profile()
        profile.set_shape("x", *shapes)
        config.add_optimization_profile(profile)
    return builder, network, config


def run_by_name(context, driver, x, stream=0):
    assert context.set_input_shape("x", x.shape)
    assert context.set_tensor_address("x", driver.upload(x, stream))
    names = [name for name in context.engine if name != "x"]
    for name in names:
        context.set_tensor_address(name, driver.allocate(context.get_max_output_size(name)))
    assert context.execute_async_v3(stream_handle=stream)
    return read_outputs(context, driver, stream)


def read_outputs(context, driver, stream):
    return {
        name: driver.read(
            context.get_tensor_address(name),
            context.get_tensor_shape(name),
            trt.nptype(context.engine.get_tensor_dtype(name)),
            stream,
        )
        for name in context.engine
        if context.engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT
    }


def test_a_program_for_10(logger, driver, model, tmp_path):
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    assert trt.OnnxParser(network, logger).parse_from_file(str(model))
    assert [network.get_input(0).shape, network.get_output(1).shape] == [(-1, 8), (-1,)]
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 2**64 - 1)
    network.get_input(0).allowed_formats = 0b11  # row-major, or another
    if builder.platform_has_fast_fp16:
        config.set_flag(trt.BuilderFlag.FP16)
    config.set_timing_cache(config.create_timing_cache(b""), ignore_mismatch=False)
    profile = builder.create_optimization_profile()
    profile.set_shape("x", min=(1, 8), opt=(4, 8), max=(64, 8))
    config.add_optimization_profile(profile)
    (tmp_path / "plan").write_bytes(builder.build_serialized_network(network, config))
    assert thimble.Engine(tmp_path / "plan", plan_only=True).precision == "fp16"

    engine = trt.Runtime(logger).deserialize_cuda_engine((tmp_path / "plan").read_bytes())
    assert [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)] == ["x", "y", "total"]
    assert engine.get_tensor_profile_shape("x", 0) == [(1, 8), (4, 8), (64, 8)]
    assert trt.nptype(engine.get_tensor_dtype("y")) is np.float32
    assert bytes(engine.serialize()) == (tmp_path / "plan").read_bytes()
    context = engine.create_execution_context()
    assert context.get_tensor_shape("y") == (-1, 4)
    for rows, stream in [(3, driver.stream()), (64, 0)]:
        check_layer(run_by_name(context, driver, randn(rows, 8), stream), randn(rows, 8), 5e-3)
    assert logger.lines == []


def test_a_program_for_8(logger, driver):
    builder, network, config = start(logger)
    with builder, network, config:
        builder.max_batch_size = 1
        config.max_workspace_size = 1 << 28
        network.get_input(0).shape = [3, 8]
        engine = builder.build_engine(network, config)

    stream = driver.stream()
    bindings, outputs = [], []
    for binding in engine:
        shape, dtype = engine.get_binding_shape(binding), engine.get_binding_dtype(binding)
        bindings.append(driver.allocate(trt.volume(shape) * engine.max_batch_size * dtype.itemsize))
        if not engine.binding_is_input(binding):
            outputs.append((binding, bindings[engine[binding]], shape))
    with engine.create_execution_context() as context:
        driver.write(bindings[0], randn(3, 8), stream)
        assert context.execute_async_v2(bindings=bindings, stream_handle=stream)
        read = {name: driver.read(*where, stream=stream) for name, *where in outputs}
        check_layer(read, randn(3, 8))
        driver.write(bindings[0], randn(3, 8, seed=2))
        assert context.execute_v2(bindings)
        check_layer({name: driver.read(*where) for name, *where in outputs}, randn(3, 8, seed=2))
    assert logger.lines == []


def test_each_profile_has_its_own_bindings(logger, driver):
    model = parse("(int64[n] x) => (int64[n] y) { y = Neg(x) }")
    builder, *definition = start(logger, model, [(1,), (1,), (2,)], [(3,), (4,), (4,)])
    engine = builder.build_engine(*definition)
    assert (engine.num_bindings, engine.get_binding_index("y [profile 1]")) == (4, 3)
    assert engine.get_profile_shape(1, 2) == [(3,), (4,), (4,)]
    context = engine.create_execution_context()
    assert not context.set_binding_shape(0, (3,))
    assert logger.said("profile 0 allows 1 to 2")
    assert context.set_optimization_profile_async(1, 0)
    assert not context.all_binding_shapes_specified
    assert context.set_binding_shape(2, (3,))
    y = driver.allocate(24)
    assert context.execute_v2([0, 0, driver.upload(np.array([1, 2, 3])), y])
    assert driver.read(y, context.get_binding_shape(3), np.int64).tolist() == [-1, -2, -3]
    assert logger.said("these are INT64")


@pytest.mark.parametrize("strategy", ["STATIC", "ON_PROFILE_CHANGE"])
def test_a_captured_graph_outlasts_runs_at_other_shapes(logger, driver, strategy):
    model = parse(
        "(float[n, 8] x) => (float[n, 4] y) { h = Softmax(x) y = MatMul(h, w) }", w=WEIGHTS
    )
    builder, *definition = start(logger, model, [(1, 8), (4, 8), (512, 8)])
    engine = builder.build_engine(*definition)
    context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy[strategy])
    stream = driver.stream()
    run_by_name(context, driver, randn(3, 8), stream)
    x, y = map(context.get_tensor_address, engine)
    launch = driver.capture(stream, lambda: context.execute_async_v3(stream))
    run_by_name(context, driver, randn(512, 8), stream)
    driver.write(x, randn(3, 8, seed=2), stream)
    launch()
    powers = np.exp(randn(3, 8, seed=2))
    expected = powers / powers.sum(1, keepdims=True) @ WEIGHTS
    np.testing.assert_allclose(driver.read(y, (3, 4), stream=stream), expected, atol=1e-5)


def test_the_users_allocator_serves_the_device(engine_files, logger, driver):
    class Allocator(trt.IGpuAllocator):
        def __init__(self):
            trt.IGpuAllocator.__init__(self)
            self.live = set()

        def allocate(self, size, alignment, flags):
            address = driver.create("cuMemAlloc_v2", c_size_t(size))
            self.live.add(address)
            return address

        def deallocate(self, memory):
            self.live.remove(memory)
            driver.call("cuMemFree_v2", c_void_p(memory))
            return True

    plan = engine_files("cuda").read_bytes()
    runtime = trt.Runtime(logger)
    runtime.gpu_allocator = allocator = Allocator()
    context = runtime.deserialize_cuda_engine(plan).create_execution_context()
    check_layer(run_by_name(context, driver, randn(3, 8)), randn(3, 8))
    assert allocator.live
    del context
    gc.collect()
    assert not allocator.live

    runtime.gpu_allocator = trt.IGpuAllocator()
    assert runtime.deserialize_cuda_engine(plan) is None
    assert logger.said("must define allocate")


def test_the_user_may_own_a_contexts_memory(logger, driver):
    builder, *definition = start(logger, CHAIN)
    engine = builder.build_engine(*definition)
    context = engine.create_execution_context_without_device_memory()
    assert not context.execute_async_v3(0)
    assert logger.said("no device memory")
    memory = driver.upload(np.zeros(engine.device_memory_size, np.uint8))
    context.device_memory = memory
    x = np.full((16, 16), 2, np.float32)
    np.testing.assert_array_equal(run_by_name(context, driver, x)["y"], x @ x @ x)
    assert driver.read(memory, engine.device_memory_size, np.uint8).any()


def test_an_output_that_depends_on_the_data_needs_an_allocator(logger, driver):
    class Outputs(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.address = driver.allocate(size)
            return self.address

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    builder, *definition = start(logger, small_models.NONZERO)
    context = builder.build_engine(*definition).create_execution_context()
    context.set_tensor_address("x", driver.upload(np.float32([0, 1, 0, 2, 3, 0])))
    context.set_tensor_address("y", driver.allocate(context.get_max_output_size("y")))
    assert not context.execute_async_v3(0)
    assert logger.said("set_output_allocator")
    outputs = Outputs()
    assert context.set_output_allocator("y", outputs)
    assert context.execute_async_v3(0)
    assert driver.read(outputs.address, outputs.shape, np.int64).tolist() == [[1, 3, 4]]


@pytest.mark.parametrize("is_isolated", [False, True])
def test_a_calibrator_gives_batches_and_then_its_cache(logger, driver, monkeypatch, is_isolated):
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: is_isolated)

    class Calibrator(trt.IInt8MinMaxCalibrator):
        def __init__(self, batches):
            self.batches, self.cache = batches, None

        def get_batch(self, names):
            return [driver.upload(self.batches.pop())] if self.batches else None

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = bytes(cache)

    x = randn(16, 64)
    builder, network, config = start(logger, small_models.WIDE)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Calibrator([x / 10, x, x / 10])
    for _ in range(2):
        context = builder.build_engine(network, config).create_execution_context()
        small_models.check_wide_in_8_bits(run_by_name(context, driver, x)["y"], x)
    assert config.int8_calibrator.cache.startswith(b"TRT-")


def test_tensors_may_be_halves_while_a_calibrator_still_gives_floats(logger, driver):
    class Calibrator(trt.IInt8MinMaxCalibrator):
        def get_batch(self, names):
            return [driver.upload(batches.pop())] if batches else None

    x = randn(16, 64)
    batches = [x]
    builder, network, config = start(logger, small_models.WIDE)
    network.get_input(0).dtype = network.get_output(0).dtype = trt.float16
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Calibrator()
    engine = builder.build_engine(network, config)
    assert [engine.get_tensor_dtype(name) for name in engine] == [trt.float16] * 2
    y = run_by_name(engine.create_execution_context(), driver, x.astype(np.float16))["y"]
    small_models.check_wide_in_8_bits(y, x)

    network.get_input(0).dtype = trt.int8
    config.clear_flag(trt.BuilderFlag.INT8)
    assert builder.build_engine(network, config) is None
    assert logger.said("cannot be taken as int8")


def test_a_failed_call_logs_its_reason(engine, engine_files, logger, driver):
    context = engine.create_execution_context()
    assert not context.execute_async_v3(0)
    assert logger.said('"x" is dynamic, and has not been set')
    context.set_input_shape("x", (3, 8))
    context.set_tensor_address("x", driver.allocate(96))
    assert not context.execute_async_v3(0)
    assert logger.said('output "y" has no address')
    assert not context.set_tensor_address("totl", 256)
    assert logger.said("Did you mean")
    run_by_name(context, driver, randn(3, 8))
    assert not context.set_input_shape("x", (65, 8))
    assert not context.execute_async_v3(0)

    runtime = trt.Runtime(logger)
    assert runtime.deserialize_cuda_engine(b"ftrt" + bytes(200)) is None
    assert logger.said("is a TensorRT engine")
    assert runtime.deserialize_cuda_engine(engine_files("cpu").read_bytes()) is None
    assert logger.said("for the CPU")


def test_a_thread_that_is_on_another_gpu_is_refused(engine, logger, driver, monkeypatch):
    if not hasattr(driver.library, "standin_fail_call"):
        pytest.skip("needs two GPUs")
    context = engine.create_execution_context()
    run_by_name(context, driver, randn(3, 8))
    monkeypatch.setenv("THIMBLE_STANDIN_DEVICES", "2")
    driver.call("cuCtxPushCurrent_v2", c_void_p(driver.create("cuDevicePrimaryCtxRetain", 1)))
    try:
        assert not context.execute_async_v3(0)
    finally:
        driver.create("cuCtxPopCurrent_v2")
        driver.call("cuDevicePrimaryCtxRelease_v2", 1)
    assert logger.said("using GPU 1, and not GPU 0")


def test_the_parser_reports_what_it_cannot_take(logger):
    parser = trt.OnnxParser(trt.Builder(logger).create_network(), logger)
    for model in (small_models.INVALID_NODE, b"not a model", small_models.SUM_OVER_AXES):
        assert not parser.parse(model)
    invalid, damaged, shape_tensor = map(parser.get_error, range(parser.num_errors))
    assert (invalid.code(), invalid.node_name()) == (trt.ErrorCode.INVALID_NODE, "y")
    assert damaged.code() == trt.ErrorCode.MODEL_DESERIALIZE_FAILED
    assert '"axes" is a shape tensor' in str(shape_tensor)


def test_a_profile_may_fix_the_shapes_that_a_model_needs(logger):
    builder, *definition = start(logger, small_models.NEEDS_FIXED_SHAPES, [(2, 1)] * 3)
    assert builder.build_engine(*definition).get_tensor_shape("y") == (2, 3)


def test_an_input_of_unknown_rank_needs_a_shape_and_is_not_taken_for_a_scalar(logger):
    model = parse("(float[] x) => (float[] y) { y = Neg(x) }")
    builder, *definition = start(logger, model)
    assert builder.build_engine(*definition) is None
    assert logger.said("every profile must give it a range")
    builder, *definition = start(logger, model, [(1, 2), (1, 2), (3, 2)])
    assert builder.build_engine(*definition).get_tensor_shape("y") == (-1, 2)


def test_nothing_is_dropped_in_silence(logger):
    builder, network, config = start(logger)
    config.set_flag(trt.BuilderFlag.SPARSE_WEIGHTS)
    assert builder.build_serialized_network(network, config) is None
    assert "SPARSE_WEIGHTS has no effect" in logger.lines[0]
    assert logger.said("every profile must give it a range")
    config.set_flag(trt.BuilderFlag.FP8)
    assert builder.build_serialized_network(network, config) is None
    assert logger.said("FP8 is not supported")
    config.clear_flag(trt.BuilderFlag.FP8)
    config.default_device_type = trt.DeviceType.DLA
    assert builder.build_serialized_network(network, config) is None
    assert logger.said("does not support the DLA")
    with pytest.raises(NotImplementedError, match="l2_limit_for_tiling"):
        config.l2_limit_for_tiling = 1

    builder, network, config = start(logger, CHAIN)
    config.budget = "1KiB"
    assert builder.build_serialized_network(network, config) is None
    assert logger.said("budget")


def test_a_monitor_hears_of_progress_and_can_cancel(logger):
    class Monitor(trt.IProgressMonitor):
        def phase_start(self, phase_name, parent_phase, num_steps):
            events.append("start")

        def step_complete(self, phase_name, step):
            return False

        def phase_finish(self, phase_name):
            events.append("finish")

    events = []
    builder, network, config = start(logger, CHAIN)
    config.progress_monitor = Monitor()
    assert builder.build_serialized_network(network, config) is None
    assert events[:2] == events[-2:] == ["start", "finish"]


def test_an_exception_in_a_calibrator_or_a_reader_reaches_the_program(logger):
    class Broken(trt.IInt8MinMaxCalibrator, trt.IStreamReader):
        def get_batch(self, _argument):
            raise KeyError("mine")

        read = get_batch

    builder, network, config = start(logger, small_models.WIDE)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Broken()
    with pytest.raises(KeyError, match="mine"):
        builder.build_engine(network, config)
    with pytest.raises(KeyError, match="mine"):
        trt.Runtime(logger).deserialize_cuda_engine(Broken())


def test_an_engine_may_come_in_pieces_and_is_kept_where_tmpdir_says(
    engine_files, logger, driver, tmp_path, monkeypatch
):
    class Reader(trt.IStreamReader):
        def read(self, size):
            return file.read(min(size, 1000))

    path = engine_files("cuda")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with open(path, "rb") as file:
        engine = trt.Runtime(logger).deserialize_cuda_engine(Reader())
    assert engine.serialize() == path.read_bytes()
    open_files = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert any(name.startswith(f"{tmp_path}/") for name in open_files)
    assert not list(tmp_path.iterdir())

    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    engine = trt.Runtime(logger).deserialize_cuda_engine(path.read_bytes())
    assert logger.said("stays in memory")
    check_layer(run_by_name(engine.create_execution_context(), driver, randn(3, 8)), randn(3, 8))


def test_timing_caches_merge_and_a_foreign_one_starts_empty(logger):
    config = trt.Builder(logger).create_builder_config()
    heading = b"thimble timings 1\n"
    cache = config.create_timing_cache(heading + b"87\t8\tab\tx\n87\t8\tb\ty")
    other = config.create_timing_cache(heading + b"87\t8\tb\ty\n7\t8\tab\tx\n")
    assert cache.combine(other, ignore_mismatch=False)
    assert cache.serialize() == heading + b"87\t8\tab\tx\n87\t8\tb\ty\n7\t8\tab\tx\n"
    assert cache.reset()
    assert cache.serialize() == config.create_timing_cache(b"ftrt\0\0").serialize() == heading
    assert logger.said("not Thimble's")


def test_the_failure_of_a_queued_run_is_told_once(logger, driver):
    builder, *definition = start(logger, small_models.LOOKUP)
    context = builder.build_engine(*definition).create_execution_context()
    good, bad, stream = np.array([2, 0]), np.array([2, 3]), driver.stream()
    run_by_name(context, driver, bad, stream)
    assert not context.wait_for_thimble()
    assert logger.said("index 3 is out of range")
    run_by_name(context, driver, bad, stream)
    assert not context.execute_async_v3(stream)
    assert logger.said("earlier run")
    y = run_by_name(context, driver, good, stream)["y"]
    np.testing.assert_array_equal(y, small_models.TABLE[good])
    assert not context.execute_v2([driver.upload(bad), context.get_tensor_address("y")])
    assert logger.said("out of range")
    run_by_name(context, driver, bad, stream)
    del context
    assert logger.said("a queued run failed")


def test_ctrl_c_stops_a_run(logger, driver):
    builder, *definition = start(logger, small_models.LOOP)
    context = builder.build_engine(*definition).create_execution_context()
    x, y = driver.upload(randn(4)), driver.allocate(16)
    with small_models.interrupted():
        context.execute_v2([driver.upload(np.array(2**30)), x, y])
    assert context.execute_v2([driver.upload(np.array(1)), x, y])
    np.testing.assert_allclose(driver.read(y, 4), np.sin(randn(4)), rtol=1e-5)


def test_a_program_runs_unedited(tmp_path):
    """It has a CUDA context of its own, as PyCUDA makes one, and lets go of that too early."""
    (tmp_path / "model.onnx").write_bytes(CHAIN)
    (tmp_path / "program.py").write_text("""
import ctypes, sys, threading
import numpy as np
import tensorrt as trt
from driver import Driver
driver = Driver(own_context=True)
builder = trt.Builder(trt.Logger())
network = builder.create_network(0)
trt.OnnxParser(network, trt.Logger()).parse_from_file(sys.argv[1])
engine = builder.build_engine(network, builder.create_builder_config())
x, y, stream = driver.upload(2 * np.eye(16, dtype="f")), driver.allocate(1024), driver.stream()
size = engine.device_memory_size
memory, contexts = driver.allocate(size), []
def prepare():
    contexts.append(engine.create_execution_context_without_device_memory())
    contexts[0].set_device_memory(memory, size)
thread = threading.Thread(target=prepare)  # which has no CUDA context
thread.start(), thread.join(), driver.wait(0)
assert all(contexts[0].execute_async_v2([x, y], stream) for _ in range(3))
flags, has_primary = ctypes.c_int(), ctypes.c_int()
driver.call("cuDevicePrimaryCtxGetState", 0, ctypes.byref(flags), ctypes.byref(has_primary))
print(__name__, driver.read(y, 2, stream=stream), has_primary.value)
other = Driver()
assert not contexts[0].execute_v2([x, y])
other.close(), driver.close()
""")
    command = [sys.executable, "-m", "thimble.tensorrt", "program.py", "model.onnx"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "__main__ [8. 0.] 0\n"), result.stderr
    assert "another CUDA context" in result.stderr


def test_a_probe_finds_10_and_a_program_for_8_finds_its_calls(engine, logger):
    config = trt.Builder(logger).create_builder_config()
    assert not hasattr(engine, "num_bindings")
    assert not hasattr(config, "max_workspace_size")
    assert getattr(trt.IExecutionContext, "execute_async_v2", None) is None
    config.max_workspace_size = 5
    assert (engine.num_bindings, config.max_workspace_size) == (3, 5)

    class Proxy:
        def __getattr__(self, name):
            return getattr(engine, name)

    assert Proxy().binding_is_input(0)


def test_profilers_inspectors_and_error_recorders(engine_files, logger, driver):
    class Listener(trt.IProfiler, trt.IErrorRecorder):
        def report_layer_time(self, layer_name, ms):
            heard.append((layer_name, ms >= 0))

        def report_error(self, val, desc):
            heard.append(val)

    heard = []
    runtime = trt.Runtime(logger)
    runtime.error_recorder = Listener()
    engine = runtime.deserialize_cuda_engine(engine_files("cuda").read_bytes())
    inspector, context = engine.create_engine_inspector(), engine.create_execution_context()
    whole = json.loads(inspector.get_engine_information(trt.LayerInformationFormat.JSON))
    assert (len(whole["Layers"]), whole["Bindings"]) == (engine.num_layers, list(engine))
    first = inspector.get_layer_information(0, trt.LayerInformationFormat.ONELINE)
    assert first.startswith(f"Name: {whole['Layers'][0]['Name']}, ")
    assert engine.get_tensor_format_desc("x") == "Row major linear FP32 format (kLINEAR)"

    context.profiler = Listener()
    x = randn(2, 8)
    check_layer(run_by_name(context, driver, x), x)
    assert heard == [(layer["Name"], True) for layer in whole["Layers"]]
    heard.clear()
    assert not context.set_input_shape("x", (1, 1))
    assert inspector.get_layer_information(99, trt.LayerInformationFormat.JSON) is None
    assert (heard, logger.lines) == ([trt.ErrorCodeTRT.INVALID_ARGUMENT] * 2, [])


def test_a_shape_tensor_is_on_the_host_and_gives_the_outputs_their_shapes(logger, driver):
    model = parse(
        """(float[2, 3] x, int64[2] times, int64[1] cut) => (float[a, b] y, float[c, d] rest) {
            y = Tile(x, times)  rest = Slice(x, cut, end, last) }""",
        end=np.int64([3]),
        last=np.int64([1]),
    )
    builder, network, config = start(logger, model)
    config.budget, config.bounds = "1MiB", {"times[1]": 30}
    for cuts in ([[0], [1], [3]], [[1], [1], [1]]):  # the latter is also its shape
        profile = builder.create_optimization_profile()
        profile.set_shape_input("times", (1, 1), (2, 2), (40, 40))
        profile.set_shape_input("cut", *cuts)
        config.add_optimization_profile(profile)
    engine = builder.build_engine(network, config)
    assert [name for name in engine if engine.is_shape_inference_io(name)] == ["times", "cut"]
    assert engine.get_tensor_location("times") == trt.TensorLocation.HOST
    assert engine.get_tensor_profile_values(0, "times") == [[1, 1], [2, 2], [40, 40]]

    context, stream = engine.create_execution_context(), driver.stream()
    x, times = randn(2, 3), np.int64([1, 1])
    context.set_tensor_address("x", driver.upload(x, stream))
    assert context.infer_shapes() == ["times", "cut"]
    assert context.get_tensor_shape("y") == (-1, -1)
    context.set_tensor_address("times", times.ctypes.data)
    for times[:], cut in [((2, 3), 1), ((5, 1), 2)]:
        assert context.set_shape_input(2, [cut])
        assert context.get_shape(2) == [cut]
        expected = {"y": np.tile(x, times), "rest": x[:, cut:]}
        for name, value in expected.items():
            assert context.get_tensor_shape(name) == value.shape
            context.set_tensor_address(name, driver.allocate(value.nbytes))
        assert context.execute_async_v3(stream)
        np.testing.assert_equal(read_outputs(context, driver, stream), expected)
    launch = driver.capture(stream, lambda: context.execute_async_v3(stream))
    driver.write(context.get_tensor_address("x"), -x, stream)
    launch()
    np.testing.assert_equal(read_outputs(context, driver, stream)["y"], np.tile(-x, times))
    assert logger.lines == []

    times[0] = 41
    assert not context.execute_async_v3(stream)
    assert logger.said("1x1 to 40x40")
    context.set_tensor_address("times", driver.upload(times))
    assert not context.execute_async_v3(stream)
    assert logger.said("host memory")
