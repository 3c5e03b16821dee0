"""A build for another system, beside this machine's own. scripts/test-platforms.sh runs it.

THIMBLE_BUILD has a launcher for that build, and THIMBLE_NATIVE_BUILD is the one for this machine.
"""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, assert_close, parse, randn, reference

NATIVE = Path(os.environ["THIMBLE_NATIVE_BUILD"]).resolve() / "thimble"
NETWORK = """(float[n,8,h,w] x) => (y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, first)
    b = Sigmoid(a)
    c = Conv (b, second)
    y = Softmax <axis = 1> (c)
}"""


def network():
    weights = {"first": randn(48, 8, 3, 3, scale=0.2), "second": randn(700, 48, 1, 1, scale=0.2)}
    return parse(NETWORK, **weights)


@pytest.mark.parametrize("options", [[], ["--precision=fp16"], ["--budget=min"]])
def test_engines_cross_between_systems(cpu, options):
    model, x = cpu.save(network()), randn(2, 8, 13, 11)
    options = ["--device=cpu", "--profile=x=1x8x1x1:2x8x13x11:2x8x16x16", *options]
    cpu.command("build", model, "-o", "native.engine", *options, program=NATIVE)
    cpu.command("build", model, "-o", "other.engine", *options)
    expected = reference(model, {"x": x})["y"]
    tolerance = 5e-3 if "--precision=fp16" in options else None
    assert_close(cpu.run(cpu.folder / "native.engine", {"x": x})["y"], expected, tolerance)
    given = f"--input=x={cpu.save_array(x)}"
    cpu.command("run", "other.engine", given, "--output-dir=back", program=NATIVE)
    assert_close(np.load(cpu.folder / "back/y.npy"), expected, tolerance)


def test_a_gpu_engine_is_described_alike(cpu):
    cpu.environment["THIMBLE_NVRTC"] = str(NATIVE.parent / "standin/libnvrtc-standin.so")
    cpu.command("build", cpu.save(network()), "-o", "m.engine", "--arch=sm_86", program=NATIVE)
    arguments = ["inspect", "m.engine", "--shape=x=1x8x9x9", "--json"]
    other = json.loads(cpu.command(*arguments).stdout)
    native = json.loads(cpu.command(*arguments, program=NATIVE).stdout)
    assert other["steps"] == native["steps"]
    cpu.refuse_run(cpu.folder / "m.engine", {"x": randn(1, 8, 9, 9)}, saying="no NVIDIA driver")


def test_paths_in_any_alphabet(cpu):
    folder = Path("модели 模型 é")
    (cpu.folder / folder).mkdir()
    cpu.environment["THIMBLE_CACHE"] = str(folder / "кэш")
    model, x = network(), randn(1, 8, 5, 5)
    expected = reference(model, {"x": x})["y"]
    onnx.save(model, cpu.folder / folder / "ñ.onnx", save_as_external_data=True, location="ß.data")
    np.save(cpu.folder / folder / "入力.npy", x)
    running = [f"--input=x={folder}/入力.npy", f"--output-dir={folder}/出力", "--json"]
    for was_cached in [False, True]:
        result = cpu.command("run", folder / "ñ.onnx", "--device=cpu", *running)
        assert json.loads(result.stdout)["cached"] == was_cached
        assert_close(np.load(cpu.folder / folder / "出力/y.npy"), expected)
    assert list((cpu.folder / folder / "кэш/engines").iterdir())

    for _ in range(2):  # the second replaces the first
        cpu.command("build", folder / "ñ.onnx", "-o", folder / "ü.engine", "--device=cpu")
    cpu.command("inspect", folder / "ü.engine", "--shape=x=1x8x5x5", "--html", folder / "ø.html")
    assert "</html>" in (cpu.folder / folder / "ø.html").read_text()
    cpu.refuse("inspect", folder / "нет.engine", saying=["нет.engine", "No such file"])


def test_running_without_a_cache(cpu):
    cpu.check(network(), {"x": randn(1, 8, 4, 4)}, "--no-cache", "--threads=3")


def test_verify_bench_and_doctor(cpu):
    model = cpu.save(network())
    cpu.command("verify", model, "--device=cpu", "--shape=x=1x8x3x3")
    report = cpu.bench(model, "--shape=x=1x8x3x3", "--duration=0.01")
    assert report["memory"]["allocated"] == report["memory"]["predicted"]
    assert json.loads(cpu.command("doctor", "--json").stdout)["cpu"]["cores"] >= 1


def test_the_shared_libraries_serve_the_example(cpu):
    result = cpu.command(ROOT / "examples/digits.onnx", "m.engine", program=BUILD / "classify")
    native = NATIVE.parent / "examples/classify"
    expected = cpu.command(ROOT / "examples/digits.onnx", "native.engine", program=native)
    assert result.stdout.splitlines()[1].startswith("digit ")
    assert result.stdout.splitlines()[1] == expected.stdout.splitlines()[1]
