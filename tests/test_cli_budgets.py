"""The flags for memory budgets, and their reports. How a budget is met is tested elsewhere."""

import json

import pytest
from harness import parse, randn

KIB, MIB = 2**10, 2**20
BRIEFLY = "--duration=0.001"


def negation():
    return parse("(float[4] x) => (y) { y = Neg(x) }")


def heavy_layers():
    """2 MiB of weights, and little else."""
    layers = "a = MatMul(x, w0) b = MatMul(a, w1) c = MatMul(b, w0) y = Relu(c)"
    return parse(
        f"(float[1,512] x) => (y) {{ {layers} }}",
        w0=randn(512, 512, scale=0.05),
        w1=randn(512, 512, scale=0.05),
    )


def build_report(device, model, *options):
    arguments = ["build", device.save(model), "-o", "built.engine", "--device", device.name]
    return json.loads(device.command(*arguments, *options, "--json").stdout)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("3000000", 3_000_000),
        ("3000000B", 3_000_000),
        ("2048KiB", 2 * MIB),
        ("1.5MiB", 1536 * KIB),
        ("40.0 MiB", 40 * MIB),
        ("40m", 40 * MIB),
        ("40MB", 40_000_000),
        ("0.5gb", 500_000_000),
    ],
)
def test_sizes(cpu, size, expected):
    assert cpu.inspect(cpu.build(negation(), "--budget", size))["budget"] == expected


def test_an_engine_without_a_budget_says_so(cpu):
    report = cpu.inspect(cpu.build(negation()))
    assert [report[key] for key in ["budget", "process_budget", "fixed_cost"]] == [None] * 3
    assert report["memory"]["streamed"] == 0


def test_the_bytes_read_per_run_are_reported(cpu):
    built = build_report(cpu, heavy_layers(), "--budget=min")
    memory = built["profiles"][0]["memory_at_max"]
    assert memory["streamed"] >= 2 * MIB > built["budget"]
    report = cpu.inspect(cpu.folder / "built.engine")
    by_step = sum(step["runs"] * step["streamed_bytes"] for step in report["steps"])
    assert report["memory"]["streamed"] == by_step == memory["streamed"]
    text = cpu.command("inspect", "built.engine").stdout
    assert f"Each run reads {by_step / MIB:.1f} MiB of weights" in text


def test_no_stream_keeps_the_weights(cpu):
    memory = cpu.inspect(cpu.build(heavy_layers(), "--budget=min", "--no-stream"))["memory"]
    assert memory["streamed"] == 0
    assert memory["weights"] >= 2 * MIB
    cpu.refuse_build(heavy_layers(), "--budget=1.9MiB", "--no-stream", saying="--no-stream")


def test_a_budget_leaves_room_for_the_threads_that_it_was_built_for(cpu):
    for threads in [1, 3]:
        engine = cpu.build(heavy_layers(), "--budget=min", "--threads", threads)
        assert cpu.inspect(engine, "--threads=8")["threads"] == threads


def test_the_cache_tells_budgets_apart(cpu):
    model = cpu.save(negation())
    choices = [
        [],
        ["--budget=9MiB"],
        ["--budget=min"],
        ["--budget=min", "--no-stream"],
        ["--budget=min", "--threads=3"],
        ["--process-budget=1033MiB", "--fixed-cost=1GiB"],
    ]
    for is_known in [False, True]:
        found = [cpu.bench(model, BRIEFLY, *options)["cached"] for options in choices]
        assert found == [is_known] * len(choices)


def test_a_process_budget_subtracts_the_given_cost(cuda):
    options = ["--arch=sm_87", "--process-budget=400MiB", "--fixed-cost=330MiB"]
    report = build_report(cuda, negation(), *options)
    sizes = [report[key] for key in ["budget", "process_budget", "fixed_cost", "start_up_peak"]]
    assert sizes == [70 * MIB, 400 * MIB, 330 * MIB, None]
    text = cuda.command("inspect", "built.engine").stdout
    assert "70.0 MiB: 400.0 MiB for the process, less a fixed cost of 330.0 MiB" in text


def test_a_process_budget_on_the_cpu_uses_the_cost_that_doctor_gives(cpu):
    cost = json.loads(cpu.command("doctor", "--json").stdout)["cpu"]["fixed_cost"]
    report = build_report(cpu, negation(), "--process-budget=500MiB")
    assert report["fixed_cost"] == pytest.approx(cost, abs=MIB)  # each is rounded up to a MiB
    assert cpu.run(cpu.folder / "built.engine", {"x": [1.0, 2, 3, 4]})["y"][3] == -4


@pytest.mark.standin
@pytest.mark.usefixtures("fake_nvml")
def test_a_process_budget_on_a_gpu_counts_the_driver_and_reports_its_peak(cuda):
    report = build_report(cuda, negation(), "--process-budget=500MiB")
    host = report["start_up_peak"] - 527 * MIB
    assert 0 < host < 200 * MIB
    assert 0 <= report["fixed_cost"] - (host + (263 + 16) * MIB) < MIB
    result = cuda.command("bench", "built.engine", BRIEFLY)
    assert "while the driver starts, which is above its budget of 500.0 MiB" in result.stderr


@pytest.mark.standin
@pytest.mark.usefixtures("fake_nvml")
@pytest.mark.parametrize(("target", "budget"), [("cpu", "1.0 MiB"), ("cuda", "250.0 MiB")])
def test_a_process_budget_is_checked_again_at_load(cuda, target, budget):
    engine = cuda.build(
        negation(), "--device", target, "--process-budget", budget, "--fixed-cost=0"
    )
    saying = [f"cannot keep its process budget of {budget}", "--fixed-cost"]
    cuda.refuse_run(engine, {"x": randn(4)}, saying=saying)


def test_a_process_budget_that_is_too_small(cpu):
    model = cpu.save(heavy_layers())
    cpu.refuse_build(model, "--process-budget=1MiB", saying="leaves nothing for the engine")
    options = ["--process-budget=101MiB", "--fixed-cost=100MiB", "--no-stream"]
    cpu.refuse_build(model, *options, saying=["smallest that can", "fixed cost of 100.0 MiB"])


@pytest.mark.standin
def test_a_cost_that_cannot_be_measured_must_be_given(cuda):
    model, options = cuda.save(negation()), ["--process-budget=1GiB", "--arch=sm_72"]
    cuda.refuse_build(model, *options, saying=["sm_87", "--fixed-cost"])
    cuda.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    cuda.refuse_build(model, *options, saying=["cannot be measured here", "--fixed-cost"])
