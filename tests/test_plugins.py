"""Operators that a plugin adds: the example, and tests/probe_plugin.c."""

import json
import shutil

import numpy as np
import pytest
from harness import BUILD, assert_close, make_model, node, randn, reference, relative_error
from onnx import helper

MEDIAN_LIBRARY = BUILD / "examples/libmoving_median.so"
MEDIAN = f"--plugin={MEDIAN_LIBRARY}"
PROBE = f"--plugin={BUILD / 'tests/libprobe_plugin.so'}"


def with_plugins(nodes, inputs, outputs="y", constants=None):
    """ONNX cannot infer types through these nodes, so they are added to a finished model."""
    model = make_model([], inputs, [], constants)
    model.graph.node.extend(nodes)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs.split()))
    model.opset_import.extend(helper.make_opsetid(name, 1) for name in ("com.example", "test"))
    return model


def median_model(window=5, shape=("rows", "length"), **attributes):
    only = node("MovingMedian", "x", "y", domain="com.example", window=window, **attributes)
    return with_plugins([only], {"x": list(shape)})


def moving_median(x, window):
    return np.median(np.lib.stride_tricks.sliding_window_view(x, window, axis=1), axis=2)


def probe_node(x, outputs="y numbers", operator="Probe", domain="test", **attributes):
    return node(operator, [x, "count", "", "bias"], outputs, domain=domain, **attributes)


def probe_model(**attributes):
    constants = {"count": np.array([3]), "bias": np.arange(4, dtype=np.float32)}
    return with_plugins([probe_node("x", **attributes)], {"x": ["n", 4]}, "y numbers", constants)


def probe(x, bias, gain=1.0):
    return (x.ravel()[::-1] * np.float32(gain)).reshape(x.shape) + bias


# ---- The example ----


def test_one_engine_filters_every_shape(device):
    engine = device.build(median_model(), MEDIAN)
    for shape in [(3, 40), (1, 5), (2, 17000)]:
        x = randn(*shape)
        x[:, 10:11] = np.nan
        y = device.run(engine, {"x": x}, MEDIAN, "--threads=3")["y"]
        np.testing.assert_array_equal(y, moving_median(x, 5))
    device.refuse_run(engine, {"x": randn(2, 4)}, MEDIAN, saying="the window must be at most 4")


def test_a_matmul_that_a_plugin_reads_is_not_merged_with_its_sibling(cuda):
    nodes = [
        node("MatMul", "x w", "a"),
        node("MatMul", "x w", "b"),
        node("MovingMedian", "a", "y", domain="com.example", window=3),
        node("Softmax", "b", "z"),
    ]
    x, w = randn(3, 16), randn(16, 8)
    outputs = cuda.run(with_plugins(nodes, {"x": x}, "y z", {"w": w}), {"x": x}, MEDIAN)
    assert_close(outputs["y"], moving_median(x @ w, 3))


def test_scratch_counts_in_the_total(device):
    activations = []
    for window in (1, 129):
        engine = device.build(median_model(window, shape=(1, 127 + window)), MEDIAN)
        memory = device.inspect(engine, "--threads=4")["memory"]
        activations.append(memory["activations"])
        given = f"--input=x={device.save_array(randn(1, 127 + window))}"
        result = device.command("run", engine, given, MEDIAN, "--threads=4", "--top=1", "--json")
        assert json.loads(result.stdout)["memory"]["allocated"] == memory["total"]
    threads = 4 if device.name == "cpu" else 128
    assert activations[1] - activations[0] == threads * 128 * 4


def test_a_cpu_engine_needs_its_plugin_to_run_but_not_to_be_inspected(cpu):
    engine = cpu.build(median_model(), MEDIAN)
    assert [step["kernel"] for step in cpu.inspect(engine)["steps"]] == ["com.example.MovingMedian"]
    assert MEDIAN_LIBRARY.name.encode() not in engine.read_bytes()
    for others in ([], [PROBE]):
        saying = ["com.example.MovingMedian", "--plugin"]
        cpu.refuse_run(engine, {"x": randn(1, 9)}, *others, saying=saying)


def test_a_cuda_engine_carries_its_kernel(cuda):
    x = randn(2, 30)
    y = cuda.run(cuda.build(median_model(), MEDIAN), {"x": x})["y"]
    np.testing.assert_array_equal(y, moving_median(x, 5))


def test_the_cache_notices_a_changed_library(cpu):
    model = cpu.save(median_model())
    given = [f"--input=x={cpu.save_array(randn(1, 9))}", "--top=1"]

    def was_cached():
        result = cpu.command("run", model, *given, "--device=cpu", "--plugin=own.so", "--json")
        return json.loads(result.stdout)["cached"]

    shutil.copy(MEDIAN_LIBRARY, cpu.folder / "own.so")
    assert [was_cached(), was_cached()] == [False, True]
    with (cpu.folder / "own.so").open("ab") as library:
        library.write(b"another build")
    assert not was_cached()


@pytest.mark.parametrize(
    ("model", "options", "saying"),
    [
        (median_model(), [], ["com.example.MovingMedian", "--plugin"]),
        (median_model(window=4), [MEDIAN], ["refuses it", "must be an odd integer"]),
        (median_model(shape=(2, 3)), [MEDIAN], "the window must be at most 3"),
        (median_model(stride=2), [MEDIAN], 'does not know the attribute "stride"'),
        (median_model(window=helper.make_graph([], "", [], [])), [MEDIAN], "numbers, strings or"),
        (median_model(), [MEDIAN, MEDIAN], "two plugins are called com.example.MovingMedian"),
        (median_model(), ["--plugin=absent.so"], "cannot load the plugin library ./absent.so"),
        (median_model(), [f"--plugin={BUILD / 'libthimble.so'}"], "has no plugin"),
    ],
)
def test_what_cannot_be_built_is_refused(cpu, model, options, saying):
    cpu.refuse_build(model, *options, saying=saying)


# ---- The rest of the interface ----


def convolution(x, weights):
    only = node("Conv", "x w", "y", pads=[1] * 4)
    return reference(make_model([only], {"x": x}, "y", {"w": weights}), {"x": x})["y"]


@pytest.mark.parametrize("options", [[], ["--precision=fp16"], ["--budget=min"]])
def test_operands_stay_row_major_between_convolutions(device, options):
    x, bias = randn(1, 8, 12, 10), randn(10)
    weights = [randn(8, 8, 3, 3, scale=0.2) for _ in range(2)]
    nodes = [
        node("Conv", "x first", "a", pads=[1] * 4),
        node("Relu", "a", "b"),
        probe_node("b", "c unused", gain=0.5),
        probe_node("c", "d numbers", gain=3.0),
        node("Conv", "d second", "e", pads=[1] * 4),
        node("Add", "e b", "y"),
    ]
    constants = {"first": weights[0], "second": weights[1], "bias": bias, "count": np.array([7])}
    model = with_plugins(nodes, {"x": x}, "y d numbers", constants)
    outputs = device.run(model, {"x": x}, PROBE, *options)

    b = np.maximum(convolution(x, weights[0]), 0)
    d = probe(probe(b, bias, 0.5), bias, 3)
    limit = 2e-3 if "--precision=fp16" in options else 1e-5
    assert relative_error(outputs["d"], d) < limit
    assert relative_error(outputs["y"], convolution(d, weights[1]) + b) < limit
    assert_close(outputs["numbers"], np.arange(7))


@pytest.mark.parametrize("options", [["--precision=fp16"], ["--budget=min"]])
def test_a_large_constant_keeps_its_type_and_may_be_streamed(device, options):
    x, bias = randn(1, 100000), randn(100000)
    constants = {"bias": bias, "count": np.array([1])}
    model = with_plugins([probe_node("x"), probe_node("y", "z _")], {"x": x}, "z", constants)
    z = device.run(model, {"x": x}, PROBE, *options)["z"]
    np.testing.assert_array_equal(z, probe(probe(x, bias), bias))


def test_an_input_that_decides_a_shape_may_be_a_size_or_pinned(device):
    x, bias = randn(5, 4), randn(4)
    nodes = [node("Shape", "x", "count", end=1), probe_node("x")]
    model = with_plugins(nodes, {"x": ["n", 4], "bias": [4]}, "y numbers")
    outputs = device.run(model, {"x": x, "bias": bias}, PROBE)
    assert_close(outputs["y"], probe(x, bias))
    assert_close(outputs["numbers"], np.arange(5))

    inputs = {"x": x, "bias": bias, "count": np.array([2])}
    model = with_plugins([probe_node("x")], inputs, "numbers")
    assert_close(device.run(model, inputs, PROBE)["numbers"], np.arange(2))


def test_a_plugin_can_replace_an_operator_of_onnx(cpu):
    x = randn(2, 4)
    outputs = cpu.run(probe_model(operator="Sum", domain=""), {"x": x}, PROBE)
    assert_close(outputs["y"], probe(x, np.arange(4, dtype=np.float32)))


def test_a_plugin_for_one_device_is_refused_on_the_other(cpu, cuda):
    cpu.refuse_build(probe_model(operator="CudaProbe"), PROBE, saying="has no CPU function")
    cuda.refuse_build(probe_model(operator="CpuProbe"), PROBE, saying="has no CUDA kernel")


def test_versions_are_checked(cpu):
    engine = cpu.build(probe_model(), PROBE)
    inputs = {"x": randn(2, 4)}
    cpu.environment["PROBE_VERSION"] = "2"
    cpu.refuse_run(engine, inputs, PROBE, saying=["version 1 of the plugin", "given version 2"])
    cpu.environment["PROBE_INTERFACE"] = "99"
    cpu.refuse_run(engine, inputs, PROBE, saying=["is for interface 99", "upgrade Thimble"])


def test_a_failure_while_running_names_the_plugin(cpu):
    engine = cpu.build(probe_model(gain=0.0), PROBE)
    cpu.refuse_run(engine, {"x": randn(2, 4)}, PROBE, saying=["test.Probe failed", "gain is 0"])


@pytest.mark.parametrize(
    ("mistake", "saying"),
    [
        ("null size", "left a size NULL"),
        ("no type", "without a valid type"),
        ("no threads", "1 to 1024 threads"),
        ("negative scratch", "negative amount of scratch"),
        ("missing element", "input 1 has no element 1"),
        ("too many arguments", "THIMBLE_PLUGIN_MAX_ARGUMENTS"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(cpu, mistake, saying):
    cpu.refuse_build(probe_model(mistake=mistake), PROBE, saying=saying)


def test_a_kernel_with_other_parameters_does_not_compile(cuda):
    saying = "scale must take 7 pointers, long long, long long, long long, double, double"
    cuda.refuse_build(probe_model(mistake="extra argument"), PROBE, saying=saying)


def test_the_real_nvrtc_compiles_the_example_and_checks_parameters(thimble):
    thimble.environment.pop("THIMBLE_NVRTC", None)
    model, engine = thimble.save(median_model()), thimble.new_path(".engine")
    log = thimble.command("build", model, MEDIAN, "-o", engine, "--arch=sm_87", "--verbose").stderr
    assert " registers, " in log
    assert "standin" not in log
    assert "stack" not in log
    wrong = probe_model(mistake="extra argument")
    thimble.refuse_build(wrong, PROBE, "--arch=sm_87", saying="scale must take 7 pointers")
