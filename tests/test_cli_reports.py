"""What `build`, `inspect` and `bench` report."""

import json

import numpy as np
import pytest
from harness import parse, randn

PARTS = ["weights", "code", "activations", "io", "bookkeeping"]
PROFILES = [
    *("--profile", "x=1x64:2x64:4x64,mask=1x1:2x1:4x1"),
    *("--profile", "x=5x64:64x64:64x64,mask=5x1:64x1:64x1"),
]
BRIEFLY = "--duration=0.001"


def two_layers():
    model = parse(
        """(float[n,64] x, float[n,1] mask) => (y) {
            hidden = MatMul(x, first)
            scores = MatMul(hidden, second)
            y = Mul(scores, mask)
        }""",
        first=randn(64, 32),
        second=randn(32, 16),
    )
    for node in model.graph.node:
        node.name = f"make/{node.output[0]}"
    return model


def test_inspect_has_the_documented_members(device):
    report = device.inspect(device.build(two_layers(), *PROFILES))
    assert (report["schema"], report["device"], report["precision"]) == (1, device.name, "fp32")
    assert report["shapes"] == {"x": [64, 64], "mask": [64, 1]}
    assert report["output_shapes"] == {"y": [64, 16]}
    assert report["inputs"][0] == {"name": "x", "type": "float32", "shape": [None, 64]}
    assert report["profiles"][0]["ranges"]["mask"] == {"min": [1, 1], "opt": [2, 1], "max": [4, 1]}
    members = {"name", "nodes", "kernel", "live_bytes", "runs", "streamed_bytes"}
    members |= {"operations", "least_bytes"}
    assert all(step.keys() == members for step in report["steps"])
    nodes = {name for step in report["steps"] for name in step["nodes"]}
    assert nodes == {"make/hidden", "make/scores", "make/y"}
    memory = report["memory"]
    assert memory["weights"] >= 4 * (64 * 32 + 32 * 16)
    assert sum(memory[part] for part in PARTS) == memory["total"]
    assert memory["host"] + memory["device"] == memory["total"]


def test_what_has_no_bound_is_null(cpu):
    engine = cpu.build(two_layers())
    report = cpu.inspect(engine)
    assert report["shapes"]["x"] == [None, 64]
    assert (report["memory"]["activations"], report["memory"]["total"]) == (None, None)
    assert "Give --shape" in cpu.command("inspect", engine).stdout


def test_one_shape_settles_the_axes_that_share_its_names(cpu):
    engine = cpu.build(two_layers())
    assert cpu.inspect(engine, "--shape=x=7x64")["shapes"] == {"x": [7, 64], "mask": [7, 1]}
    assert cpu.bench(engine, "--shape=mask=3x1", BRIEFLY)["shapes"]["x"] == [3, 64]


def test_shapes_that_are_missing_or_wrong(cpu):
    engine = cpu.build(parse("(float[n] x, float[m] z) => (y, w) { y = Neg(x) w = Neg(z) }"))
    for command in ["inspect", "bench"]:
        cpu.refuse(command, engine, "--shape=x=3", "--json", saying=["[m]", "--shape z=DIMS"])
        cpu.refuse(command, engine, "--shape=q=3", "--json", saying=['"q"', '"x", "z"'])
        cpu.refuse(command, engine, "--shape=x=3x3", "--shape=z=1", "--json", saying="3x3")


def test_inspect_sends_a_model_to_build(cpu):
    cpu.refuse("inspect", cpu.save(two_layers()), saying="thimble build")


def test_inspect_adds_up_several_engines(cpu, cuda):
    engines = [cpu.build(two_layers()), cuda.build(parse("(float[9] z) => (y) { y = Neg(z) }"))]
    each = [cpu.inspect(engines[0], "--shape=x=5x64"), cpu.inspect(engines[1])]
    both = cpu.inspect(*engines, "--shape=x=5x64")
    assert [report["memory"] for report in both["engines"]] == [one["memory"] for one in each]
    assert both["memory"] == {
        key: sum(one["memory"][key] for one in each) for key in both["memory"]
    }
    assert cpu.inspect(*engines)["memory"]["total"] is None
    assert "All 2 engines" in cpu.command("inspect", *engines).stdout


def test_build_reports_each_profile(cpu):
    arguments = ["build", cpu.save(two_layers()), "-o", "m.engine", "--device=cpu", *PROFILES]
    text = cpu.command(*arguments).stdout
    assert "x from 1x64 to 4x64, best at 2x64" in text
    assert [line for line in text.splitlines() if line.startswith("Memory")] == [
        "Memory at x=2x64 mask=2x1",
        "Memory at x=4x64 mask=4x1",
        "Memory at x=64x64 mask=64x1",
    ]
    report = json.loads(cpu.command(*arguments, "--json").stdout)
    assert report["file_bytes"] == (cpu.folder / "m.engine").stat().st_size
    for key, shape in [("memory_at_opt", "x=2x64"), ("memory_at_max", "x=4x64")]:
        assert report["profiles"][0][key] == cpu.inspect("m.engine", "--shape", shape)["memory"]


@pytest.mark.standin
def test_building_for_other_gpus_needs_none(thimble):
    thimble.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    model = parse("(float[9] x) => (y) { y = Neg(x) }")
    report = thimble.inspect(thimble.build(model, "--arch=sm_72,sm_87", "--precision=fp16"))
    assert (report["device"], report["precision"]) == ("cuda", "fp16")
    assert report["architectures"] == ["sm_72", "sm_87"]


def test_names_that_are_not_utf8_still_give_json(cpu):
    model = cpu.save(two_layers())
    model.write_bytes(model.read_bytes().replace(b"make/y", b"\xc3\xa9\xff\xed\xa0\x80"))
    steps = cpu.inspect(cpu.build(model))["steps"]
    assert "é" + 4 * "\ufffd" in steps[-1]["nodes"]


def test_bench_of_an_engine(device):
    engine = device.build(two_layers(), *PROFILES)
    report = device.bench(engine, "--threads=2", "--layers", BRIEFLY)
    plan = device.inspect(engine, "--threads=2", "--shape=x=2x64")
    assert report["shapes"] == plan["shapes"]
    assert report["runs"] >= 5
    assert 0 <= report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert (report["build_ms"], report["cached"]) == (None, None)
    assert report["load_ms"] > 0
    memory = report["memory"]
    assert memory["predicted"] == memory["allocated"] == plan["memory"]["total"]
    assert all(layer.pop("ms") >= 0 for layer in report["layers"])
    floors = [layer.pop("floor_ms") for layer in report["layers"]]
    assert all((floor is None) == (device.name == "cpu") for floor in floors)
    assert report["end_to_end_ms"] > 0
    assert report["layers"] == plan["steps"]
    text = device.command("bench", engine, "--layers", BRIEFLY).stdout
    assert all(step["kernel"] in text for step in plan["steps"])


def test_a_step_reports_the_least_that_it_must_do(device):
    model = parse(
        """(float[n,16,8,8] x, int64[3] rows) => (y, z) {
            y = Conv <strides = [2, 2]> (x, filters)
            z = Gather(table, rows)
        }""",
        filters=randn(32, 16, 1, 1),
        table=randn(1000, 10),
    )
    engine = device.build(model, "--profile=x=1x16x8x8:2x16x8x8:4x16x8x8")
    steps = device.inspect(engine, "--shape=x=2x16x8x8")["steps"]
    pixels = 2 * 4 * 4
    assert sum(step["operations"] for step in steps) == 2 * pixels * 16 * 32
    effort = {step["name"]: step["least_bytes"] for step in steps}
    y, z = 4 * (pixels * 16 + 32 * 16 + pixels * 32), 3 * 8 + 2 * 4 * 3 * 10
    if device.name == "cuda":  # they share a launch
        assert effort["y"] == y + z
    else:
        assert (effort["y"], effort["z"]) == (y, z)
    elsewhere = device.inspect(engine, "--shape=x=3x16x8x8")["steps"]
    assert {step["operations"] for step in elsewhere} == {None}


@pytest.mark.standin
@pytest.mark.parametrize(("integrated", "bytes_per_second"), [("0", 2 * 2e9 * 16), ("1", 102.4e9)])
def test_a_floor_is_the_slower_of_moving_and_multiplying(cuda, integrated, bytes_per_second):
    cuda.environment["THIMBLE_STANDIN_INTEGRATED"] = integrated
    engine = cuda.build(two_layers(), "--shape=x=256x64")
    operations_per_second = 2 * 128 * 8 * 1e9
    for layer in cuda.bench(engine, "--layers", BRIEFLY)["layers"]:
        moving = layer["least_bytes"] / bytes_per_second
        multiplying = layer["operations"] / operations_per_second
        assert layer["floor_ms"] == pytest.approx(1000 * max(moving, multiplying), rel=1e-4)


@pytest.mark.standin
def test_the_floor_of_a_quantised_model_is_at_the_rate_of_bytes(cuda):
    text = "(int8[128,128] x) => (y) { y = MatMulInteger(x, w) }"
    (layer,) = cuda.bench(parse(text, w=np.ones((128, 128), np.int8)), "--layers", BRIEFLY)[
        "layers"
    ]
    moving = layer["least_bytes"] / 102.4e9
    multiplying = layer["operations"] / (2 * 2048 * 8 * 1e9)
    assert layer["floor_ms"] == pytest.approx(1000 * max(moving, multiplying), rel=1e-4)


def test_bench_of_a_model_at_a_shape_within_its_profile(cpu):
    mask = f"mask={cpu.save_array(randn(9, 1))}"
    report = cpu.bench(two_layers(), *PROFILES, "--shape=x=9x64", "--input", mask, BRIEFLY)
    assert report["shapes"] == {"x": [9, 64], "mask": [9, 1]}
    assert report["build_ms"] > 0


def test_a_file_that_disagrees_with_shape(cpu):
    given = f"x={cpu.save_array(randn(2, 64))}"
    engine = cpu.build(two_layers())
    cpu.refuse("bench", engine, "--input", given, "--shape=x=3x64", saying=["2x64", "x=3x64"])
