"""Only a program that says that it has the GPU to itself lowers the context's stack limit."""

import json

import pytest
from harness import BUILD, parse, randn

pytestmark = pytest.mark.standin

MODEL = parse("(float[4,32] x) => (y) { y = MatMul(x, w) }", w=randn(32, 8))


def limit_after(cuda, *arguments, **keywords):
    report = cuda.folder / "report.json"
    cuda.environment["THIMBLE_STANDIN_REPORT"] = str(report)
    cuda.command(*arguments, **keywords)
    counts = json.loads(report.read_text())
    assert counts["kernels_run"] > 0
    return counts["stack_limit"]


def test_the_programs_give_the_stacks_back(cuda):
    engine = cuda.build(MODEL)
    assert limit_after(cuda, "bench", engine, "--duration=0.001") == 0
    briefly = ["--duration=0", "--warmUp=0", "--iterations=1"]
    trtexec = BUILD / "thimble-trtexec"
    assert limit_after(cuda, f"--loadEngine={engine}", *briefly, program=trtexec) == 0


def test_a_build_that_uses_the_gpu_leaves_them(cuda):
    assert limit_after(cuda, "build", cuda.save(MODEL), "-o", "m.engine", "--tune") == 1024
