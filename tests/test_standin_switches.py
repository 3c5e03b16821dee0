"""The environment variables that steer the stand-in driver from outside a program."""

import json

import pytest
from harness import parse, randn

pytestmark = pytest.mark.standin

MODEL = parse("(float[100] x) => (y) { y = Relu(x) }")


def read_report(cuda):
    return json.loads((cuda.folder / "report.json").read_text())


def test_the_report_counts_a_run_and_each_switch_fails_a_call(cuda):
    cuda.environment["THIMBLE_STANDIN_ARCH"] = "86"
    engine = cuda.build(MODEL)
    inputs = {"x": randn(100)}
    cuda.environment["THIMBLE_STANDIN_REPORT"] = str(cuda.folder / "report.json")
    cuda.check(MODEL, inputs, engine=engine)
    report = read_report(cuda)
    assert report["kernels_run"] == 1
    assert report["bytes_to_host"] == 400
    assert report["peak_bytes"] >= 800
    assert report["injected_failures"] == report["live_bytes"] == 0

    for switch in ("THIMBLE_STANDIN_FAIL_CALL", "THIMBLE_STANDIN_FAIL_FROM"):
        cuda.environment[switch] = "1"
        cuda.refuse_run(engine, inputs, saying="out of memory")
        assert read_report(cuda)["injected_failures"] >= 1
        del cuda.environment[switch]
