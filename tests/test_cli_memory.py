"""The whole process's memory, in `bench`, `--verbose` and `doctor`."""

import json
import re

import pytest
from harness import parse

MIB = 2**20
BRIEFLY = "--duration=0.001"


def negation(size):
    return parse(f"(float[{size}] x) => (y) {{ y = Neg(x) }}")


def test_the_host_peak_follows_the_inputs_and_outputs(cpu):
    small, large = (cpu.bench(negation(size), BRIEFLY)["memory"] for size in [1, 8 * MIB])
    growth = large["process_host_peak"] - small["process_host_peak"]
    assert 60 * MIB < growth < 90 * MIB  # 32 MiB in and out; a third copy would make it 96
    assert small["process_device"] is None


@pytest.mark.standin
@pytest.mark.usefixtures("fake_nvml")
@pytest.mark.parametrize("scope", ["process", "device"])
def test_device_memory_comes_from_nvml_at_no_cost(cuda, scope):
    if scope == "device":
        cuda.environment["FAKE_NVML_HIDES_PROCESSES"] = "1"
    memory = cuda.bench(cuda.build(negation(4)), BRIEFLY)["memory"]
    assert (memory["process_device"], memory["process_device_peak"]) == (270 * MIB, 527 * MIB)
    assert memory["process_device_scope"] == scope
    assert memory["process_host_peak"] < 200 * MIB  # what the fake NVML takes


@pytest.mark.standin
@pytest.mark.usefixtures("fake_nvml")
def test_verbose_logs_the_change_at_each_step(cuda):
    log = cuda.command("bench", cuda.build(negation(4)), BRIEFLY, "--verbose").stderr
    assert re.search(r"\[host [0-9.]+ MiB, [+-][0-9.]+\] \[device 263.0 MiB, -264.0\]", log)


@pytest.mark.standin
@pytest.mark.usefixtures("fake_nvml")
def test_doctor_measures_each_gpu(cuda):
    cuda.environment.update(THIMBLE_STANDIN_DEVICES="2", THIMBLE_STANDIN_ARCH="90")
    report = json.loads(cuda.command("doctor", "--json").stdout)
    assert [gpu["architecture"] for gpu in report["gpus"]] == ["sm_90", "sm_90"]
    gpu = report["gpus"][0]
    assert gpu["nvrtc"]["path"].endswith("libnvrtc-standin.so")
    assert gpu["default_context"]["host"] > 0
    context = gpu["thimble_context"]
    assert (context["device"], context["device_peak"]) == (263 * MIB, 527 * MIB)
    text = cuda.command("doctor").stdout
    assert re.search(r"as Thimble sets it up .* 263.0 MiB +527.0 MiB", text)


@pytest.mark.standin
def test_doctor_says_what_is_missing(thimble):
    thimble.environment.update(THIMBLE_STANDIN_DEVICES="0", THIMBLE_NVRTC="/absent/libnvrtc.so")
    report = json.loads(thimble.command("doctor", "--json").stdout)
    assert report["gpus"] == []
    assert "sees no GPU" in report["problem"]
    assert "/absent/libnvrtc.so" in report["nvrtc"]["problem"]
    assert report["problem"] in thimble.command("doctor").stdout
