"""No program replaces an ONNX model or a file that it reads, and none dies unexplained of one."""

import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import BUILD, PROGRAM, randn, single
from PIL import Image

TRTEXEC = BUILD / "thimble-trtexec"
INT8 = "--precision=int8"


@pytest.fixture
def folder(cpu):
    """A model with external weights, and one file of each other kind."""
    model = single("MatMul", {"x": [4, 32]}, {"w": randn(32, 32)})
    onnx.save(model, cpu.folder / "other.onnx")
    onnx.save(model, cpu.folder / "other.bin")
    (cpu.folder / "w").mkdir()
    onnx.save(model, cpu.folder / "m.onnx", save_as_external_data=True, location="w/y.npy")
    for name in ["out", "samples"]:
        (cpu.folder / name).mkdir()
        np.save(cpu.folder / name / "y.npy", randn(4, 32))
    Image.new("L", (32, 4)).save(cpu.folder / "a.png")
    (cpu.folder / "cache").touch()
    (cpu.folder / "link").symlink_to("w/y.npy")
    (cpu.folder / "there").symlink_to("out")
    os.link(cpu.folder / "w/y.npy", cpu.folder / "hard")
    shutil.copy(BUILD / "tests/libprobe_plugin.so", cpu.folder / "p.so")
    cpu.command("build", "m.onnx", "--device=cpu", "-o", "m.engine")
    return cpu.folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


CLASHES = {
    "build m.onnx -o ./m.onnx": "an ONNX model",
    "build m.onnx -o other.onnx": "an ONNX model",
    "build m.onnx -o other.bin": "an ONNX model",
    "build m.onnx -o out/../w/y.npy": "the model's weights",
    "build m.onnx -o link": "the model's weights",
    "build m.onnx -o hard": "the model's weights",
    "build m.onnx -o p.so --plugin p.so": "a plugin",
    "build m.onnx -o there/y.npy --pin x=out/y.npy": "an input",
    "build m.onnx -o ./cache --timing-cache cache": "the timing cache",
    f"build m.onnx -o ./cache {INT8} --calibration-cache cache": "the calibration cache",
    f"build m.onnx -o samples/y.npy {INT8} --calibrate samples": "a sample",
    f"build m.onnx -o out/c {INT8} --calibrate out --calibration-cache there/c": "the calibration",
    f"build m.onnx -o e {INT8} --calibrate out --calibration-cache other.onnx": "an ONNX model",
    "run m.engine --input x=out/y.npy --output-dir there": "an input",
    "run m.onnx --input x=there/y.npy --output-dir out/": "an input",
    "run m.onnx --input x=a.png --output-dir w": "the model's weights",
    f"run m.onnx --input x=a.png {INT8} --calibrate samples --output-dir samples": "a sample",
    "run m.engine --input x=a.png --output-picture y=./a.png": "an input",
    "run m.engine --input x=a.png --output-picture y=b.png --output-picture z=./b.png": "an output",
    "inspect m.engine --html ./m.engine": "the engine",
    "inspect m.engine --html m.onnx": "an ONNX model",
}

TRTEXEC_CLASHES = {
    "--onnx=m.onnx --saveEngine=other.onnx": "an ONNX model",
    "--onnx=m.onnx --exportTimes=link": "the model's weights",
    "--onnx=m.onnx --int8 --calib=cache --exportProfile=./cache": "the calibration cache",
    "--onnx=m.onnx --exportOutput=out/new --exportLayerInfo=there/new": "the layers",
    "--loadEngine=m.engine --exportLayerInfo=./m.engine": "the engine",
    "--loadEngine=m.engine --exportOutput=other.bin": "an ONNX model",
}


def test_no_result_replaces_a_model_or_an_input(cpu, folder):
    before = contents(folder)
    for command, victim in CLASHES.items():
        cpu.refuse(*command.split(), saying=f"would replace {victim}")
    for command, victim in TRTEXEC_CLASHES.items():
        result = cpu.command(*command.split(), program=TRTEXEC, status=1)
        assert f"would replace {victim}" in result.stderr
        assert "Engine built" not in result.stdout
    cpu.refuse("run", "m.engine", "--input=x=out/y.npy", "--output-dir=new/../out", saying="..")
    assert contents(folder) == before


def test_earlier_results_are_replaced_and_keep_their_permissions(cpu, folder):
    (folder / "m.engine").rename(folder / "engine.onnx")
    commands = {
        "engine.onnx": "build m.onnx --device cpu -o engine.onnx",
        "out/y.npy": "run m.onnx --device cpu --input x=samples/y.npy --output-dir out",
    }
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    for name, command in commands.items():
        os.chown(folder / name, *owner)
        os.chmod(folder / name, 0o460)
        before = os.stat(folder / name)
        cpu.command(*command.split())
        after = os.stat(folder / name)
        assert after.st_ino != before.st_ino
        assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (0o460, *owner)


@pytest.mark.parametrize(
    "command",
    [
        [PROGRAM, "bench", "m.engine", "--duration=500"],
        [TRTEXEC, "--loadEngine=m.engine", "--duration=500"],
    ],
)
def test_an_engine_that_is_cut_short_during_a_run_is_explained(cpu, command):
    model = single("MatMul", {"x": [2048, 512]}, {"w": randn(512, 512)})
    engine = cpu.build(model).rename(cpu.folder / "m.engine")
    with subprocess.Popen(
        command, cwd=cpu.folder, env=cpu.environment, stderr=subprocess.PIPE, text=True
    ) as process:
        # A fifth of a second of its own time is well into the runs, which take nearly all of it.
        status = Path(f"/proc/{process.pid}/stat")
        while process.poll() is None and int(status.read_text().split()[13]) < 20:
            time.sleep(0.01)
        os.truncate(engine, 0)
        message = process.communicate()[1]
    assert process.returncode == 1
    assert message.count("while its weights were in use") == 1
    assert "m.engine" in message
