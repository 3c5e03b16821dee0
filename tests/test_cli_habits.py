"""What people expect of a command line: progress, examples, suggestions, loose spellings."""

import os
import pty
import re
import shlex
import subprocess

import numpy as np
import pytest
from harness import PROGRAM, make_model, node, parse, randn, single
from PIL import Image

TENSORFLOW_NAMES = make_model(
    [node("Add", ["input:0", "1"], "sum:0")], {"input:0": ["n", "m"], "1": ["m"]}, "sum:0"
)


def on_terminal(thimble, *arguments):
    """What the program writes to standard error, if that is a terminal."""
    reader, terminal = pty.openpty()
    process = subprocess.Popen(
        [PROGRAM, *arguments], cwd=thimble.folder, env=thimble.environment, stderr=terminal
    )
    os.close(terminal)
    written = b""
    try:
        while piece := os.read(reader, 4096):
            written += piece
    except OSError:
        pass  # how Linux says that the other end has closed
    os.close(reader)
    process.wait()
    return written.decode()


def test_progress_shows_only_on_a_terminal_and_is_wiped(cpu):
    model = cpu.save(parse("(float[2] x) => (y) { y = Relu(x) }"))
    build = ["build", model, "--device=cpu", "-o", "e"]
    assert cpu.command(*build).stderr == ""
    assert re.search(r"\roptimizing +\[#* *\] +\d+%.*\r +\r$", on_terminal(cpu, *build))
    assert re.search(r"%\r +\rthimble: error: ", on_terminal(cpu, *build, "--budget=1"))


@pytest.mark.parametrize("command", ["build", "run", "inspect", "bench", "verify"])
def test_the_examples_in_the_help_work(thimble, command):
    thimble.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    shape = ["n", 3, "h", "w"] if command == "inspect" else [1, 3, 32, 32]
    model = thimble.save(single("Relu", {"x": shape}))
    dynamic = thimble.save(single("Relu", {"x": ["n", 3, "h", "w"]}))
    np.save(thimble.folder / "x.npy", randn(1, 3, 32, 32))
    Image.new("RGB", (8, 8)).save(thimble.folder / "cat.jpg")
    thimble.command("build", model, "--device=cpu", "-o", "model.engine")
    examples = re.findall(r"^  thimble (.*)", thimble.command(command, "-h").stdout, re.MULTILINE)
    assert len(examples) >= 2
    for example in examples:
        source = dynamic if "--profile" in example else model
        words = shlex.split(example.replace("model.onnx", str(source)))
        thimble.command(*words, *(["--duration=0.01"] if command == "bench" else []))


@pytest.mark.parametrize("shape", ["2x3", "2X3", "2,3"])
def test_spellings_of_a_shape(cpu, shape):
    engine = cpu.build(TENSORFLOW_NAMES, "--shape", f"input:0={shape}")
    assert cpu.inspect(engine)["output_shapes"] == {"sum:0": [2, 3]}


def test_commas_in_a_profile_are_told_apart(cpu):
    engine = cpu.build(TENSORFLOW_NAMES, "--profile", "input:0=1,2:2,3:4,5,1=2:3:5")
    assert cpu.inspect(engine)["shapes"] == {"input:0": [4, 5], "1": [5]}


def test_a_mistyped_name_suggests_the_right_one(cpu):
    cpu.refuse_build(TENSORFLOW_NAMES, "--shape=input=2x3", saying='Did you mean "input:0"?')
    engine = cpu.build(TENSORFLOW_NAMES)
    inputs = {"input:0": randn(2, 3), "1": randn(3)}
    cpu.refuse_run(engine, {"Input_0": randn(2, 3)}, saying='Did you mean "input:0"?')
    cpu.refuse_run(engine, inputs, "--output-picture=sum0=y.png", saying='Did you mean "sum:0"?')
    assert "mean" not in cpu.refuse_run(engine, {"labels": randn(1)}, saying="no input")


LEVELS = np.arange(60).reshape(4, 5, 3) * 4
PLANES = LEVELS.transpose(2, 0, 1)[None].astype(np.float32)


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (PLANES / 255, [], LEVELS),
        (PLANES / 255, ["--bgr"], LEVELS[..., ::-1]),
        (PLANES / 127.5 - 1, ["--output-range=-1:1"], LEVELS),
        (LEVELS.astype(np.uint8), [], LEVELS),
        (np.float32([[-3, 1], [np.nan, np.inf]]), [], [[0, 255], [0, 255]]),
        (np.float32([[-3, 2], [-2, np.inf]]), ["--output-range=auto"], [[0, 255], [51, 255]]),
        (np.array([[[True, False]]]), [], [[255, 0]]),
    ],
)
def test_an_output_is_written_as_a_picture(cpu, value, options, expected):
    given = f"--input=x={cpu.save_array(value)}"
    model = cpu.save(single("Identity", {"x": value}))
    cpu.command("run", model, "--device=cpu", given, "--output-picture=y=y.png", *options)
    np.testing.assert_array_equal(np.asarray(Image.open(cpu.folder / "y.png")), expected)


@pytest.mark.parametrize("shape", [(7,), (2, 3, 4, 5), (1, 2, 4, 5)])
def test_an_output_that_is_no_picture_leaves_no_file(cpu, shape):
    inputs = {"x": randn(*shape)}
    cpu.refuse_run(single("Relu", inputs), inputs, "--output-picture=y=y.png", saying="not one")
