"""From sm_90 on, a kernel starts while the one before it still runs."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from cuda_support import GpuCases, pose_as
from harness import randn

LAYERS = 3


def layers(rows=40, width=128):
    """Each step reads the last one's result, and writes where an earlier one was read."""
    cases = GpuCases()
    x = cases.input(rows, width)
    for _ in range(LAYERS):
        x = cases.op("Softmax", cases.linear(x, width, width))
    cases.output(x)
    return cases


def counts_of(cuda, cases, *options):
    """Of one run, on the stand-in."""
    engine = cases.build(cuda, *options)
    cuda.environment["THIMBLE_STANDIN_REPORT"] = str(cuda.folder / "report.json")
    cuda.check(cases.model(), cases.inputs, engine=engine, tolerance=5e-3)
    return engine, json.loads((cuda.folder / "report.json").read_text())


@pytest.mark.standin
@pytest.mark.parametrize(
    ("options", "driver", "starts_early"),
    [((), 13000, True), (("--arch=sm_80",), 13000, False), ((), 12020, False)],
)
def test_all_but_the_first_kernel_start_early(cuda, options, driver, starts_early):
    pose_as(cuda, 90)
    cuda.environment["THIMBLE_STANDIN_VERSION"] = str(driver)
    cuda.environment["THIMBLE_STANDIN_NVRTC_VERSION"] = "12020"
    _, counts = counts_of(cuda, layers(), *options)
    assert counts["kernels_run"] >= 2 * LAYERS
    assert counts["early_starts"] == (counts["kernels_run"] - 1 if starts_early else 0)


@pytest.mark.standin
def test_a_kernel_does_not_start_ahead_of_its_streamed_weights(cuda):
    pose_as(cuda, 90)
    engine, counts = counts_of(cuda, layers(8, 512), "--budget=1400KiB")
    fetches = [step["streamed_bytes"] > 0 for step in cuda.inspect(engine)["steps"]]
    after_kernels = sum(not a and not b for a, b in pairwise(fetches))
    assert any(fetches)
    assert 0 < counts["early_starts"] == after_kernels


@pytest.mark.standin
def test_one_wave_of_large_blocks_is_spread_over_the_multiprocessors(cuda):
    pose_as(cuda, 90)
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "132"
    half = 114 << 10  # of an H100's shared memory
    assert counts_of(cuda, layers(40, 256))[1]["most_shared_bytes"] == half


def test_weights_are_prefetched_but_not_a_table(cuda):
    cases = GpuCases()
    rows = cases.op("Gather", cases.constant(randn(999, 128)), cases.given(np.arange(40)))
    cases.output(cases.linear(rows, 128, 96))
    cuda.environment["THIMBLE_KEEP_KERNELS"] = str(cuda.folder)
    cases.build(cuda, "--arch=h100", "--no-cache")
    sources = "".join(path.read_text() for path in cuda.folder.glob("*.cu"))
    assert max(map(int, re.findall(r"prefetch_share<(\d+),", sources))) == 2 * 128 * 96


def test_no_kernel_stores_or_reads_an_input_ahead_of_its_wait(thimble):
    """The compiler takes a load through the read-only cache to be safe anywhere."""
    thimble.environment.pop("THIMBLE_NVRTC", None)
    cases = GpuCases("fp32")
    scores = cases.op("MatMul", cases.input(70, 50), cases.input(50, 90))
    cases.output(cases.op("Tanh", cases.op("Transpose", cases.op("Softmax", scores))))
    cases.output(cases.op("CumSum", cases.input(3000), cases.constant(np.array(0))))
    text = cases.build(thimble, "--arch=h100").read_bytes().decode("latin-1")
    entries = re.findall(r"\.entry .*?\n}\n", text, re.DOTALL)
    assert len(entries) >= 3
    for entry in entries:
        before, wait, _ = entry.partition("griddepcontrol.wait")
        assert wait
        assert not re.search(r"\b(ld|st|atom|red)\S*\.global|\bret\b", before)
        assert "ld.global.nc" not in entry
