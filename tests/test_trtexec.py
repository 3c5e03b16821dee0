"""thimble-trtexec, as the scripts that were written for trtexec use it."""

import json
import re
import statistics
import subprocess

import numpy as np
import pytest
from harness import BUILD, ROOT, assert_close, make_model, node, parse, randn, reference, single
from onnx import save

BRIEFLY = ["--warmUp=0", "--duration=0", "--iterations=2"]
PREFIX = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IWEV]\] "


def trtexec(thimble, *arguments, status=0):
    device = ["--device=cpu"] if thimble.name == "cpu" else []
    result = thimble.command(
        *device, *BRIEFLY, *arguments, status=status, program=BUILD / "thimble-trtexec"
    )
    verdict = "FAILED" if status else "PASSED"
    assert result.stdout.splitlines()[-1].startswith(f"&&&& {verdict} TensorRT.trtexec [Thimble v")
    return result


def refusal(thimble, *arguments):
    errors = re.findall(r"\[E\] (.*)", trtexec(thimble, *arguments, status=1).stderr)
    assert len(errors) == 1
    return errors[0]


def onnx(thimble, model):
    return f"--onnx={thimble.save(model)}"


def read_json(thimble, name):
    return json.loads((thimble.folder / name).read_text())


def run_on(thimble, inputs, *arguments):
    files = []
    for name, value in inputs.items():
        path = thimble.new_path(".bin")
        value.tofile(path)
        files.append(f"'{name}':{path}")
    trtexec(thimble, *arguments, f"--loadInputs={','.join(files)}", "--exportOutput=out.json")
    return {
        output["name"]: np.reshape(output["values"], [*map(int, output["dimensions"].split("x"))])
        for output in read_json(thimble, "out.json")
    }


def dense():
    nodes = [
        node("MatMul", "input:0 w", "h", name="dense[1]/product"),
        node("Softmax", "h", "y", name="head"),
    ]
    weights = np.linspace(-1, 1, 40, dtype=np.float32).reshape(8, 5) ** 3
    return make_model(nodes, {"input:0": ["batch", 8]}, constants={"w": weights})


@pytest.mark.parametrize(
    "options",
    [[], ["--noDataTransfers"], ["--exposeDMA", "--useSpinWait"], ["--streams=2", "--threads"]],
)
def test_outputs_are_right_however_it_runs(device, options):
    x = {"input:0": randn(3, 8)}
    outputs = run_on(device, x, onnx(device, dense()), "--shapes=input:0:3x8", *options)
    assert_close(outputs["y"].astype(np.float32), reference(dense(), x)["y"])


def test_the_summary_has_the_words_that_scripts_count_and_agrees_with_the_times(device):
    options = ["--iterations=20", "--avgRuns=5", "--percentile=50,99.5", "--exportTimes=t.json"]
    result = trtexec(device, onnx(device, dense()), *options)
    lines = result.stdout.splitlines()
    assert lines[0].startswith("&&&& RUNNING TensorRT.trtexec [Thimble v")
    assert lines[0].endswith(" ".join(options))
    assert all(re.match(PREFIX, line) for line in lines[1:-1] + result.stderr.splitlines())

    times = read_json(device, "t.json")
    assert len(times) >= 20
    assert f"Timing trace has {len(times)} queries" in result.stdout
    for query in times:
        marks = [query[f"{e}{s}Ms"] for s in ("H2d", "Compute", "D2h") for e in ("start", "end")]
        assert marks == sorted(marks)
        parts = query["h2dMs"] + query["computeMs"] + query["d2hMs"]
        assert query["latencyMs"] == pytest.approx(parts)

    compute = sorted(query["computeMs"] for query in times)
    [words] = [line.split() for line in lines if "] GPU Compute Time: min" in line]
    assert words[21] == "percentile(50%)"
    expected = [compute[0], compute[-1], statistics.mean(compute), statistics.median(compute)]
    expected += [compute[(len(compute) - 1) // 2], compute[-1]]
    assert [float(word) for word in words[7::4]] == pytest.approx(expected, abs=1e-6)

    averages = re.findall(r"Average on 5 runs - GPU latency: (\d+\.\d+) ms - Host", result.stdout)
    assert len(averages) == len(times) // 5
    first = statistics.mean(query["computeMs"] for query in times[:5])
    assert float(averages[0]) == pytest.approx(first, abs=1e-6)
    seconds = (times[-1]["endD2hMs"] - times[0]["startH2dMs"]) / 1000
    throughput = float(re.search(r"Throughput: (\S+) qps", result.stdout)[1])
    assert throughput == pytest.approx(len(times) / seconds, rel=1e-3)


def test_warm_up_duration_and_idle_time_are_minimums(cpu):
    options = ["--warmUp=20", "--duration=0.05", "--idleTime=5", "--exportTimes=t.json"]
    trtexec(cpu, onnx(cpu, dense()), *options)
    times = read_json(cpu, "t.json")
    assert times[0]["startComputeMs"] >= 20
    assert times[-1]["endComputeMs"] - times[0]["startComputeMs"] >= 50
    assert times[1]["startComputeMs"] - times[0]["endComputeMs"] >= 5


def test_several_profiles(cpu):
    first = ["--minShapes=*:1x8", "--optShapes=*:2x8", "--maxShapes=*:4x8"]
    second = ["--profile=1", "--optShapes='input:0':9x8"]
    build = [onnx(cpu, dense()), "--profile=0", *first, *second]
    assert "Starting" not in trtexec(cpu, *build, "--saveEngine=e", "--buildOnly").stdout

    assert "y with dimensions 2x5" in trtexec(cpu, "--loadEngine=e").stdout
    assert "y with dimensions 4x5" in trtexec(cpu, "--loadEngine=e", "--shapes=*:4x8").stdout
    result = trtexec(cpu, "--loadEngine=e", "--useProfile=1", "--dumpOptimizationProfile")
    assert "y with dimensions 9x5" in result.stdout
    assert "input:0 (profile 0): min=1x8, opt=2x8, max=4x8" in result.stdout
    assert "profile" in refusal(cpu, "--loadEngine=e", "--shapes=*:9x8")
    assert "no profile 2" in refusal(cpu, "--loadEngine=e", "--useProfile=2")


def test_an_axis_without_a_shape_follows_its_name_or_is_one(cpu):
    model = parse("(float[n,2] a, float[n,k] b) => (y) { y = Concat<axis=1>(a, b) }")
    result = trtexec(cpu, onnx(cpu, model), "--shapes=a:5x2")
    assert "y with dimensions 5x3" in result.stdout
    assert 'Input "b" has dynamic axes' in result.stderr


def test_integers_keep_every_digit_and_outputs_their_true_size(device):
    model = parse("(int64[3] x) => (y, z) { y = Neg(x) z = NonZero(x) }")
    outputs = run_on(device, {"x": np.array([1, 0, 2**60 + 1])}, onnx(device, model))
    assert outputs["y"].tolist() == [-1, 0, -(2**60) - 1]
    assert outputs["z"].tolist() == [[0, 2]]


def test_layers_and_their_times(device):
    dumps = ["--dumpProfile", "--dumpLayerInfo", "--dumpOutput", "--profilingVerbosity=detailed"]
    exports = ["--exportProfile=p.json", "--exportLayerInfo=l.json", "--saveEngine=e"]
    result = trtexec(device, onnx(device, dense()), *dumps, *exports)
    steps = device.inspect("e")["steps"]
    layers = read_json(device, "l.json")
    assert [layer["TacticName"] for layer in layers["Layers"]] == [s["kernel"] for s in steps]
    assert layers["Bindings"] == layers["I/O Tensors"] == ["input:0", "y"]

    heading, *rows = read_json(device, "p.json")
    assert [row["name"] for row in rows] == [step["name"] for step in steps]
    assert sum(row["percentage"] for row in rows) == pytest.approx(100)
    assert rows[0]["timeMs"] == pytest.approx(heading["count"] * rows[0]["averageMs"])
    assert "100.0   Total" in result.stdout
    values = re.search(rf"y: \(1x5\)\n{PREFIX}(.*)", result.stdout)[1].split()
    assert sum(map(float, values)) == pytest.approx(1, abs=1e-4)


def test_fp16_and_layer_precisions(cpu):
    product = node("MatMul", "x w", "y", name="dense[1]/product")
    model = make_model([product], {"x": [1, 128]}, constants={"w": randn(128, 128)})

    def weights(*options):
        trtexec(cpu, onnx(cpu, model), "--saveEngine=e", "--skipInference", *options)
        return cpu.inspect("e")["memory"]["weights"]

    keep = ["--fp16", "--layerPrecisions=*:fp16,dense[1]/*:fp32"]
    assert weights("--fp16") == weights(*keep) == weights() // 2
    assert weights(*keep, "--precisionConstraints=obey") == weights()
    undo = ["--layerPrecisions=*:fp32,dense[1]/product:fp16", "--precisionConstraints=obey"]
    assert "cannot be obeyed" in refusal(cpu, onnx(cpu, model), "--fp16", *undo)


@pytest.mark.parametrize(
    ("flag", "size"),
    [
        ("--workspace=16", "16.0 MiB"),
        ("--memPoolSize=workspace:1024MiB", "1.0 GiB"),
        ("--memPoolSize=dlaSRAM:1,workspace:1.5", "1.5 MiB"),
        ("--memPoolSize=workspace:2g", "2.0 GiB"),
    ],
)
def test_a_workspace_is_read_as_meant_and_points_to_the_budget(cpu, flag, size):
    assert re.search(f"to {size}.*--budget", trtexec(cpu, onnx(cpu, dense()), flag).stdout)


def test_the_workspace_and_the_budget_reach_the_builder(cpu):
    model = onnx(cpu, single("Conv", {"x": [1, 16, 32, 32]}, {"w": randn(16, 16, 3, 3)}))
    assert "scratch" in refusal(cpu, model, "--workspace=1B")
    trtexec(cpu, model, "--workspace=0", "--skipInference")
    trtexec(cpu, model, "--budget=8MiB", "--saveEngine=e", "--skipInference")
    assert cpu.inspect("e")["budget"] == 8 << 20


def test_io_formats_set_the_types_of_a_build_and_check_those_of_an_engine(device):
    model = parse("(float[3] x, int64[2] rows) => (y, z) { y = Gather(x, rows) z = Neg(x) }")
    formats = ["--inputIOFormats=fp16:chw,int32:chw", "--outputIOFormats=fp16:chw"]
    inputs = {"x": np.float16([0.5, 1.5, -3]), "rows": np.int32([2, 0])}
    outputs = run_on(device, inputs, onnx(device, model), *formats, "--saveEngine=e")
    assert outputs["y"].tolist() == [-3, 0.5]
    assert [port["type"] for port in device.inspect("e")["outputs"]] == ["float16"] * 2
    trtexec(device, "--loadEngine=e", *formats)
    assert "float16 in the engine" in refusal(
        device, "--loadEngine=e", "--outputIOFormats=fp32:chw"
    )


def test_a_foreign_timing_cache_is_left_alone(cuda):
    theirs = cuda.folder / "timing.cache"
    theirs.write_bytes(bytes(range(256)))
    trtexec(cuda, onnx(cuda, dense()), "--timingCacheFile=timing.cache", "--skipInference")
    assert theirs.read_bytes() == bytes(range(256))
    assert (cuda.folder / "timing.cache.thimble").read_text().startswith("thimble timings")
    result = trtexec(cuda, onnx(cuda, dense()), "--timingCacheFile=timing.cache.thimble")
    assert "left alone" not in result.stderr


@pytest.mark.standin
def test_without_a_gpu_it_says_that_it_uses_the_cpu(cuda):
    cuda.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    assert "Building for the CPU" in trtexec(cuda, onnx(cuda, dense())).stderr
    assert "GPU" in refusal(cuda, onnx(cuda, dense()), "--device=1")


def test_flags_without_meaning_get_a_notice_each(cpu):
    flags = ["--explicitBatch", "--tacticSources=-CUDNN,+CUBLAS", "--noTF32", "--useCudaGraph"]
    formats = ["--inputIOFormats=fp32:chw+chw4", "--outputIOFormats=chw", "--useDLACore=-1"]
    result = trtexec(cpu, onnx(cpu, dense()), *flags, *formats)
    assert re.findall(r"(--\w+) has no effect", result.stderr) == [f.split("=")[0] for f in flags]


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ("--saveEngin=x", "Unknown option: --saveEngin"),
        ("--fp61", "--fp16"),
        ("--useDLACore=0", "DLA"),
        ("--fp16=0", "takes no value"),
        ("--shapes", "needs a value"),
        ("--iterations=1x", "whole number"),
        ("--shapes=x:1x8", '"input:0"'),
        ("--shapes=input:0:1y8", "not a shape"),
        ("--minShapes=*:1x8 --maxShapes=*:2x8", "--optShapes"),
        ("--profile=1 --optShapes=*:2x8", "profile 0 has no shapes"),
        ("--inputIOFormats=int8:chw", "int8"),
        ("--outputIOFormats=int32:chw", "int32"),
        ("--inputIOFormats=half:chw", "not one of fp32, fp16"),
        ("--inputIOFormats=fp32:hwc", "row-major"),
        ("--inputIOFormats=chw,chw", "2 formats"),
        ("--exportTimes=missing/t.json", "missing"),
        ("--exportTimes=old", "would replace"),
        ("--weightStreamingBudget=50%", "--budget"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_and_loses_nothing(cpu, options, saying):
    old = cpu.folder / "old"
    old.write_text("kept")
    assert saying in refusal(cpu, onnx(cpu, dense()), "--saveEngine=old", *options.split())
    assert old.read_text() == "kept"


def test_made_up_inputs_do_not_fail_a_run_but_given_ones_do(device):
    model = parse(
        "(int64[16] kinds, float[16, 8] x) => (y) {"
        " e = Gather(table, kinds) s = Add(e, x) h = MatMul(s, w) y = MatMul(h, w) }",
        table=randn(1, 8),
        w=np.full((8, 8), 6e4, np.float32),
    )
    built = trtexec(device, onnx(device, model), "--fp16", "--saveEngine=e")
    assert "integer inputs are all 0" in built.stderr
    np.arange(16).tofile(device.folder / "kinds")
    assert "out of range" in refusal(device, "--loadEngine=e", "--loadInputs=kinds:kinds")
    if device.name == "cuda":
        np.zeros(16, np.int64).tofile(device.folder / "kinds")
        np.full((16, 8), 9, np.float32).tofile(device.folder / "x")
        assert "FP16" in refusal(device, "--loadEngine=e", "--loadInputs=kinds:kinds,x:x")


def test_wrong_files(cpu):
    (cpu.folder / "trt.engine").write_bytes(b"ftrt" + bytes(4096))
    message = refusal(cpu, "--loadEngine=trt.engine")
    assert "is a TensorRT engine" in message
    assert "--saveEngine" in message
    model = cpu.save(dense())
    assert "takes 32" in refusal(cpu, f"--onnx={model}", "--loadInputs=input:0:trt.engine")
    assert "replace an ONNX model" in refusal(cpu, f"--onnx={model}", f"--saveEngine={model.name}")


def test_no_result_replaces_external_weights_or_an_input(cpu):
    save(dense(), cpu.folder / "m.onnx", save_as_external_data=True, size_threshold=0, location="w")
    assert "replace the model's weights" in refusal(cpu, "--onnx=m.onnx", "--saveEngine=w")
    randn(1, 8).tofile(cpu.folder / "x")
    options = ["--loadInputs=input:0:x", "--exportOutput=./x"]
    assert "replace an input" in refusal(cpu, "--onnx=m.onnx", *options)


def test_a_run_without_end_leaves_no_engine_behind(cpu):
    scratch = cpu.folder / "scratch"
    scratch.mkdir()
    command = [BUILD / "thimble-trtexec", onnx(cpu, dense()), "--device=cpu", "--duration=-1"]
    environment = cpu.environment | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        has_started = any("Starting inference" in line for line in process.stdout)
        process.terminate()
    assert has_started
    assert list(scratch.iterdir()) == []


def test_any_nonzero_byte_is_true(cpu):
    model = onnx(cpu, parse("(bool[3] x) => (y) { y = Identity(x) }"))
    assert run_on(cpu, {"x": np.uint8([0, 1, 2])}, model)["y"].tolist() == [0, 1, 1]


def test_a_model_that_needs_fixed_shapes_is_told_the_flag(cpu):
    model = onnx(cpu, single("Expand", {"x": [6], "size": (np.int64, ["axes"])}))
    ranges = ["--minShapes=size:1", "--optShapes=size:3", "--maxShapes=size:5"]
    assert "--optShapes alone" in refusal(cpu, model, *ranges)
    np.ones(3, np.int64).tofile(cpu.folder / "size")
    assert (
        "size with dimensions 3" in trtexec(cpu, model, ranges[1], "--loadInputs=size:size").stdout
    )


def test_the_manual_has_every_flag(thimble):
    def flags(text):
        return set(re.findall(r"--\w+", text))

    usage = thimble.command("--help", program=BUILD / "thimble-trtexec").stdout
    assert flags(usage) - flags((ROOT / "docs/migrating.md").read_text()) == set()


def test_int8_takes_its_scales_from_the_calibration_cache(device):
    identity = np.eye(32, dtype=np.float32)
    model = onnx(device, parse("(float[2,32] x) => (y) { y = MatMul(x, w) }", w=identity))
    (device.folder / "scales").write_text("TRT-8600-EntropyCalibration2\nx: 3e800000\n")
    x = {"x": randn(2, 32)}
    for flag in ("--int8", "--best"):
        y = run_on(device, x, model, flag, "--calib=scales")["y"]
        np.testing.assert_allclose(y, np.round(4 * x["x"]) / 4, rtol=1e-5)


def test_int8_invents_no_scales(cpu):
    model, x = onnx(cpu, dense()), {"input:0": randn(1, 8)}
    assert "Without --calib" in trtexec(cpu, model, "--int8").stderr
    y = run_on(cpu, x, model, "--int8")["y"]
    assert_close(y.astype(np.float32), reference(dense(), x)["y"])
    assert "no calibration cache" in refusal(cpu, model, "--int8", "--calib=missing")


def test_the_shape_flags_give_the_values_of_an_input_that_holds_sizes(device):
    model = onnx(device, parse("(float[2,3] x, int64[2] times) => (y) { y = Tile(x, times) }"))
    x = randn(2, 3)
    ranges = ["--minShapes=times:1x1", "--optShapes=times:2x3", "--maxShapes=times:4x4"]
    for options, times in [
        ([model, *ranges, "--budget=min", "--saveEngine=bounded"], (2, 3)),
        (["--loadEngine=bounded", "--shapes=times:4x1"], (4, 1)),
        ([model, "--saveEngine=unbounded", "--skipInference"], None),
        (["--loadEngine=unbounded", "--shapes=times:50x7"], (50, 7)),
    ]:
        if times:
            y = run_on(device, {"x": x}, *options)["y"]
            assert_close(y.astype(np.float32), np.tile(x, times))
        else:
            assert '"times[1]" comes from the data' in trtexec(device, *options).stdout
    assert "1x1 to 4x4" in refusal(device, "--loadEngine=bounded", "--shapes=times:5x1")
    assert "--bound=times[0]=" in refusal(device, model, "--budget=min")
    trtexec(device, model, "--budget=min", "--bound=times[0]=2,times[1]=3", "--skipInference")
