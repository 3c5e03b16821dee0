"""Help, and command lines that are wrong."""

import re
import shlex
import subprocess

import pytest
from harness import PROGRAM, ROOT, parse, randn

COMMANDS = ["build", "run", "inspect", "bench", "verify", "doctor", "path"]


def test_version_is_the_headers(thimble):
    header = (ROOT / "include/thimble/runtime.h").read_text()
    version = re.search(r'THIMBLE_VERSION "(.*)"', header)[1]
    assert thimble.command("--version").stdout == f"thimble {version}\n"


def test_help_lists_the_commands(thimble):
    text = thimble.command("--help").stdout
    assert re.findall(r"^  (\w+) ", text, re.MULTILINE) == [*COMMANDS, "thimble", "thimble"]
    assert thimble.command("help", "run").stdout == thimble.command("run", "-h").stdout


def test_the_manual_and_the_help_have_the_same_flags(thimble):
    helps = "".join(thimble.command(command, "--help").stdout for command in COMMANDS)
    manual = (ROOT / "docs/cli.md").read_text()
    assert set(re.findall(r"--[a-z-]+[a-z]", manual)) == set(re.findall(r"--[a-z-]+", helps))


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("", "no command"),
        ("bulid m.onnx", "the commands are build, run"),
        ("build", "no file"),
        ("path", "libonnxruntime|provider"),
        ("path libnvinfer", "libonnxruntime|provider"),
        ("path provider provider", "one argument too many"),
        ("build m.onnx", "-o ENGINE"),
        ("build m.onnx n.onnx -o e", '"n.onnx" is one argument too many'),
        ("build m.onnx -o", "needs a value"),
        ("build m.onnx -o --json", "needs a value"),
        ("build m.onnx -o ''", "empty"),
        ("build m.onnx -o e --fp16", "--fp16 is not an option"),
        ("build m.onnx -o e --layers", "not an option of build"),
        ("build m.onnx -o e --json=1", "takes no value"),
        ("build m.onnx -o e --device gpu", "auto, cpu, cuda"),
        ("build m.onnx -o e --device cuda:", "cuda:N"),
        ("build m.onnx -o e --device cpu:0", "cuda:N"),
        ("build m.onnx -o e --device cpu --arch sm_87", "cannot go with"),
        ("build m.onnx -o e --arch 87", "sm_87"),
        ("build m.onnx -o e --arch sm_87,", "sm_87"),
        ("build m.onnx -o e --precision half", "fp32, fp16, bf16 or int8"),
        ("build m.onnx -o e --shape 1x3", "x=1x3x224x224"),
        ("build m.onnx -o e --shape x=1,3x4", "--shape x=1,3x4:"),
        ("build m.onnx -o e --shape x=1x", "x=1x3x224x224"),
        ("build m.onnx -o e --shape x=-1x3", "x=1x3x224x224"),
        ("build m.onnx -o e --shape x=99999999999999999999", "x=1x3x224x224"),
        ("build m.onnx -o e --shape x=1x1x1x1x1x1x1x1x1", "up to 8"),
        ("build m.onnx -o e --shape x=1 --shape x=2", "twice"),
        ("build m.onnx -o e --profile x=1:2", "MIN:OPT:MAX"),
        ("build m.onnx -o e --profile x=1:2:3:4", "MIN:OPT:MAX"),
        ("build m.onnx -o e --profile x=1:2:3,", "MIN:OPT:MAX"),
        ("build m.onnx -o e --budget 0", "40MiB"),
        ("build m.onnx -o e --budget=-1", "40MiB"),
        ("build m.onnx -o e --budget 40.5", "40MiB"),
        ("build m.onnx -o e --budget 40Mb/s", "40MiB"),
        ("build m.onnx -o e --budget 1e3MiB", "40MiB"),
        ("build m.onnx -o e --budget 99999999TiB", "40MiB"),
        ("build m.onnx -o e --budget MiB", "or min"),
        ("build m.onnx -o e --process-budget min", "400MiB"),
        ("build m.onnx -o e --process-budget 1G --budget 1M", "only one"),
        ("build m.onnx -o e --fixed-cost 1M", "give that too"),
        ("inspect e --html p --json", "does not go with"),
        ("inspect e f --html p", "one engine"),
        ("--threads 2 bench e", "command before"),
        ("run e --input x=x.npy", "--output-dir"),
        ("run e --top 1 --input x.npy", "x=picture.npy"),
        ("run e --top 1 --input x=", "x=picture.npy"),
        ("run m.onnx --top 1 --input x=a --pin x=a", "keep one"),
        ("bench e --threads 0", "from 1 to"),
        ("bench e --threads 2.5", "whole number"),
        ("bench e --duration nan", "above 0"),
        ("bench e --mean 1,2", "one number, or three"),
        ("bench e --mean 1,2,3,4", "one number, or three"),
        ("bench e --std 1,0,1", "cannot be 0"),
        ("bench e --fit fill", "stretch, crop or pad"),
        ("verify m.onnx --tolerance 0", "above 0"),
        ("build m.onnx -o e --keep-fp32 ''", "a node's name"),
        ("bulid m.onnx", 'Did you mean "build"?'),
        ("build m.onnx -o e --percision fp16", 'Did you mean "--precision"?'),
        ("run e --output o", 'Did you mean "--output-dir"?'),
        ("build m.onnx -o e --input-format nv12", "NAME=FORMAT, with one of nhwc, nv12"),
        ("run e --output-picture y=y.jpg", "mask=mask.png"),
        ("run e --top 1 --output-range 1:1", "-1:1"),
        ("doctor e", "too many"),
        ("build m.onnx -o e --io-type x=fp16", "NAME=TYPE, with one of float16"),
        ("build m.onnx -o e --io-type float16", "NAME=TYPE"),
        ("build m.onnx -o --precision=fp16", "-o needs a value"),
        ("build m.onnx -o e --mean 0.5", "--mean would have no effect"),
        ("build m.onnx -o e --input-format x=nhwc --fit pad", "--fit would have no effect"),
        ("run e --top 1 --output-range auto", "no --output-picture"),
        ("build m.onnx -o e --calibrate d --calibration-method minmax", "needs --precision int8"),
    ],
)
def test_wrong_usage(thimble, line, saying):
    thimble.refuse(*shlex.split(line), saying=[saying, "--help"], status=2)


@pytest.mark.parametrize(
    "option", ["--device=cpu", "--precision=fp16", "--profile=x=2:2:2", "--shape=x=2", "--no-cache"]
)
def test_build_options_do_not_go_with_an_engine(cpu, option):
    engine = cpu.build(parse("(float[2] x) => (y) { y = Relu(x) }"))
    given = f"x={cpu.save_array(randn(2))}"
    cpu.refuse("run", engine, "--input", given, "--top=1", option, saying="build option", status=2)


@pytest.mark.parametrize("option", ["--white=255", "--mean=0.5", "--std=2", "--bgr"])
def test_picture_options_do_not_go_with_arrays(cpu, option):
    given = f"--input=x={cpu.save_array(randn(3, 2, 2))}"
    cpu.refuse("run", "m.onnx", given, "--top=1", option, saying="no effect", status=2)


def test_a_missing_file_matters_more_than_its_options(thimble):
    thimble.refuse("bench", "model.onx", "--device=cpu", saying="cannot open model.onx")


def test_a_report_that_cannot_be_written_is_a_failure(thimble):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [PROGRAM, "--help"], stdout=full, stderr=subprocess.PIPE, env=thimble.environment
        )
    assert result.returncode == 1
    assert b"cannot write to standard output" in result.stderr
