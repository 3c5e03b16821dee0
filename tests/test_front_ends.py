"""One request gets one behaviour, through every front end that can spell it.

A front end that is a library serves several requests in one process; front_ends/ has the spellings.
The GPU is hidden wherever it can be, which saves compiling kernels.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
from harness import BUILD, PROGRAM, ROOT, install_python_package, parse, randn
from test_onnxruntime import LIBRARY, VERSION
from test_tensorrt_cpp import COMPILER, SANITIZED

TIMINGS = "timings/thimble.timing"
CONVOLUTION = ("(float[1,16,24,24] x) => (y) { y = Conv(x, w) }", (16, 16, 3, 3))
SMALL_PRODUCT = ("(float[20,16] x) => (y) { y = MatMul(x, w) }", (16, 24))
TILINGS = ["float32 16x16x16 w1x1x1 s2", "float32 16x32x16 w1x1x1 s2"]
TENSORRT = ["cpp_tensorrt", "python_tensorrt", "trtexec"]
ONNXRUNTIME = ["python_onnxruntime", "provider"]
ALL = ["cli", "python", *TENSORRT, *ONNXRUNTIME]
CACHING = [name for name in ALL if name != "trtexec"]  # which times a build, so always makes one

FLAGS = {
    "cli": {
        "no_cache": ["--no-cache"],
        "timing_cache": ["--tune", f"--timing-cache={TIMINGS}"],
    },
    "trtexec": {
        "bf16": ["--bf16"],
        "no_workspace_limit": ["--memPoolSize=workspace:0"],
        "tiny_workspace": ["--memPoolSize=workspace:1B"],
        "timing_cache": [f"--timingCacheFile={TIMINGS}"],
    },
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_python_package(tmp_path_factory.mktemp("front_ends"))


def compiled(folder):
    program = folder / "open_model"
    if not program.exists():
        flags = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lthimble-builder", "-lthimble", "-ldl"]
        flags += ["-fsanitize=address,undefined"] if SANITIZED else []
        source = ROOT / "tests/front_ends/open_model.cpp"
        subprocess.run([*COMPILER, "-std=c++14", source, "-o", program, *flags], check=True)
    return program


class FrontEnd:
    def __init__(self, name, thimble, installed, model):
        self.name, self.thimble, self.installed = name, thimble, installed
        self.model = thimble.save(parse(model[0], w=randn(*model[1])))
        self.cache = thimble.folder / "cache"
        self.cache.mkdir()
        kernels = Path(thimble.environment["THIMBLE_CACHE"], "kernels")
        kernels.mkdir(parents=True, exist_ok=True)
        (self.cache / "kernels").symlink_to(kernels)
        thimble.environment["THIMBLE_CACHE"] = str(self.cache)
        if thimble.name == "cpu":
            thimble.environment.update(THIMBLE_STANDIN_DEVICES="0", CUDA_VISIBLE_DEVICES="")

    def open(self, *requests, status=0):
        """Opens the model once for each request. Returns all that was printed."""
        log = ""
        for program, *arguments in self._commands(requests):
            result = self.thimble.command(*arguments, program=program, status=status)
            log += re.sub("&&&&.*", "", result.stdout) + result.stderr  # trtexec echoes its flags
        return log

    def engines(self):
        files = [*self.cache.glob("engines/*"), *self.thimble.folder.glob("*.engine")]
        return {file: file.read_bytes() for file in files}

    def _commands(self, requests):
        if self.name in FLAGS:
            return [self._program(request) for request in dict.fromkeys(requests)]
        if self.name == "cpp_tensorrt":
            return [[compiled(self.installed), self.model, *requests]]
        self._prepare_python()
        script = ROOT / "tests/front_ends/open_model.py"
        return [[Path(sys.executable), script, self.name, self.thimble.name, self.model, *requests]]

    def _program(self, request):
        flags = FLAGS[self.name][request] if request != "plain" else []
        if self.name == "trtexec":
            files = [f"--onnx={self.model}", f"--saveEngine={request}.engine"]
            return [BUILD / "thimble-trtexec", *files, "--skipInference", *flags]
        device = f"--device={self.thimble.name}"
        return [PROGRAM, "bench", self.model, device, "--duration=0.001", *flags]

    def _prepare_python(self):
        if self.name == "provider" and (not LIBRARY.exists() or VERSION < (1, 23)):
            pytest.skip("needs the provider, and ONNX Runtime 1.23")
        environment = self.thimble.environment
        environment.update(PYTHONPATH=str(self.installed), PROVIDER_LIBRARY=str(LIBRARY))
        if SANITIZED:  # for the reasons in test_onnxruntime.py
            command = [os.environ.get("CC", "cc"), "-print-file-name=libasan.so"]
            sanitizer = subprocess.check_output(command, text=True).strip()
            environment["LD_PRELOAD"] = f"{sanitizer} libstdc++.so.6"
            environment["ASAN_OPTIONS"] += ":detect_leaks=0"
            folders = [environment.get("LD_LIBRARY_PATH"), f"{onnxruntime.__path__[0]}/capi"]
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))


def changes_nothing(front_end, request):
    log = front_end.open("plain", request, request)
    engines = front_end.engines()
    assert len(set(engines.values())) == 1
    assert len(engines) == 1 or front_end.name not in CACHING
    return log


def bf16_is_obeyed(front_end):
    assert "no effect" not in front_end.open("bf16")
    [engine] = front_end.engines()
    assert front_end.thimble.inspect(engine)["precision"] == "bf16"


def a_stream_is_one_warning(front_end):
    assert changes_nothing(front_end, "stream").count("user_compute_stream has no effect") == 1


def a_workspace_of_0_is_no_limit(front_end):
    changes_nothing(front_end, "no_workspace_limit")
    if front_end.thimble.name == "cpu":
        assert "scratch, and the limit is 1." in front_end.open("tiny_workspace", status=1)
    else:  # where this model needs no scratch
        front_end.open("tiny_workspace")
        assert len(front_end.engines()) == 2


def the_cache_can_be_turned_off(front_end):
    front_end.open("no_cache")
    assert front_end.engines() == {}


def a_damaged_entry_is_built_again(front_end):
    front_end.open("plain")
    [(entry, whole)] = front_end.engines().items()
    start = whole.index(b"WGHT") + 8
    weights = int.from_bytes(whole[start : start + 8], "little")
    entry.write_bytes(whole[:weights] + bytes([whole[weights] ^ 1]) + whole[weights + 1 :])
    assert front_end.open("plain").count("is damaged, so it is built again") == 1
    assert front_end.engines() == {entry: whole}


TABLE = {
    bf16_is_obeyed: [*TENSORRT, *ONNXRUNTIME],
    a_stream_is_one_warning: ONNXRUNTIME,
    a_workspace_of_0_is_no_limit: [name for name in ALL if name != "cli"],
    the_cache_can_be_turned_off: CACHING,
    a_damaged_entry_is_built_again: CACHING,
}


def case(behaviour, name):
    device = "cuda" if name == "python_tensorrt" else "cpu"
    return pytest.param(behaviour, name, device, marks=getattr(pytest.mark, device))


@pytest.mark.parametrize(
    ("behaviour", "name", "target"), [case(row, name) for row in TABLE for name in TABLE[row]]
)
def test_one_behaviour(request, installed, behaviour, name, target):
    model = CONVOLUTION if target == "cpu" else SMALL_PRODUCT
    behaviour(FrontEnd(name, request.getfixturevalue(target), installed, model))


@pytest.mark.parametrize("name", ALL)
def test_a_timing_cache_is_filled_and_then_obeyed(cuda, installed, name):
    front_end = FrontEnd(name, cuda, installed, SMALL_PRODUCT)
    timings = cuda.folder / TIMINGS
    timings.parent.mkdir()
    front_end.open("timing_cache")
    heading, line = timings.read_text().splitlines()
    *gpu_and_problem, fastest = line.split("\t")

    other = next(tiling for tiling in TILINGS if tiling != fastest)
    timings.write_text(heading + "\n" + "\t".join([*gpu_and_problem, other]) + "\n")
    for file in front_end.engines():
        file.unlink()
    front_end.open("timing_cache")
    [engine] = front_end.engines()
    tile = other.split()[1]
    assert f" {tile}" in cuda.inspect(engine)["steps"][0]["kernel"]
