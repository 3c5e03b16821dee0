"""Predicting, capping and sharing memory."""

import ctypes
import json
import subprocess
import sys

import numpy as np
import pytest
import thimble
from small_models import LAYER, WIDE_WEIGHTS, check_layer, parse, randn


def test_sizes_are_read_as_the_command_reads_them():
    sizes = {"64M": 64 << 20, "64MiB": 64 << 20, "64 mb": 64_000_000, "1.5k": 1536, "7B": 7, 9: 9}
    assert {text: thimble.parse_size(text) for text in sizes} == sizes
    for wrong in ["", "MiB", "1.5", "64Mi", "-1", "1e3", "9999999T", -1, 1.5, True]:
        with pytest.raises(thimble.ArgumentError, match="not a size"):
            thimble.parse_size(wrong)


def test_the_report_is_that_of_the_command(engine_files):
    path = engine_files("cpu")
    command = [sys.executable, "-m", "thimble", "inspect", path, "--json", "--threads=2"]
    expected = json.loads(subprocess.check_output(command))["memory"]
    memory = thimble.Engine(path, threads=2, plan_only=True).memory
    for name in ("weights", "code", "activations", "io", "bookkeeping", "total"):
        assert getattr(memory, name) == expected[name]


def test_a_run_stays_within_the_prediction(engine):
    predicted = engine.predict({"x": (64, 8)})
    assert engine.predict({"x": (1, 8)}).total < predicted.total == engine.memory.total
    engine.run(randn(64, 8))
    use = engine.memory_use
    assert predicted.total - predicted.io <= use.total_peak + use.mapped <= predicted.total


def test_a_notebook_shows_the_report(engine):
    page = engine._repr_html_()
    total = str(engine.memory).splitlines()[5].split(None, 1)[1]
    assert "x: float32[n, 8]" in page
    assert f'>total</th><th style="text-align:right">{total}<' in page


def test_what_has_no_bound_is_none():
    memory = thimble.load(LAYER, device="cpu", isolate=False).memory
    assert memory.total is None
    assert "no bound" in memory._repr_html_()


def test_a_pool_refuses_what_would_exceed_it(engine, engine_files, device):
    pool = thimble.Pool(engine.memory.total)
    first = thimble.load(engine_files(device), pool=pool)
    first.run(randn(64, 8))
    with pytest.raises(thimble.OverCapError):
        thimble.load(engine_files(device), pool=pool).run(randn(64, 8))
    first.close()
    check_layer(thimble.load(engine_files(device), pool=pool).run(randn(64, 8)), randn(64, 8))


def test_a_reservation_lasts_until_it_is_trimmed(cuda_engine):
    cuda_engine.context.reserve()
    held = cuda_engine.memory_use.device
    for rows in (1, 64, 7):
        cuda_engine.run(randn(rows, 8))
        assert cuda_engine.memory_use.device == held
    cuda_engine.context.trim()
    assert cuda_engine.memory_use.device < held


def test_an_idle_engine_gives_its_device_memory_back(cuda_engine):
    cuda_engine.run(randn(2, 8))
    cuda_engine.release_device()
    assert cuda_engine.memory_use.device == 0
    check_layer(cuda_engine.run(randn(2, 8)), randn(2, 8))


def test_engines_share_an_arena():
    model = parse("(float[64, 64] x) => (float[64, 64] y) { a = MatMul(x, x) y = MatMul(a, x) }")
    arena = thimble.Arena("cpu")
    engines = [thimble.load(model, device="cpu", arena=arena, isolate=False) for _ in range(2)]
    for engine in engines:
        np.testing.assert_array_equal(engine.run(np.ones((64, 64), np.float32))["y"], 64 * 64)
    assert arena.memory_use.host == engines[0].memory.activations > 0


def test_only_an_exclusive_engine_lowers_the_stack_limit(engine_files, driver):
    def limit_after(**options):
        thimble.load(engine_files("cuda"), **options).close()
        return driver.create("cuCtxGetLimit", 0) or 0

    assert limit_after() == 1024
    assert limit_after(exclusive_gpu=True) < 1024
    driver.call("cuCtxSetLimit", 0, ctypes.c_size_t(1024))


def test_large_activations_follow_the_shapes_up_and_down():
    model = parse(
        "(float[n, 64] x) => (float[n, 64] y) { z = MatMul(x, w) y = MatMul(z, w) }",
        w=WIDE_WEIGHTS,
    )
    engine = thimble.load(model, device="cpu", threads=1, isolate=False)
    held = {}
    for rows in (2000, 9000, 3000, 2, 9000, 2000, 3000):
        x = randn(rows, 64)
        expected = x @ WIDE_WEIGHTS @ WIDE_WEIGHTS
        np.testing.assert_allclose(engine.run(x)["y"], expected, atol=1e-3)
        assert held.setdefault(rows, engine.memory_use.host) == engine.memory_use.host
    assert held[9000] - held[3000] == 6000 * 64 * 4
    assert engine.memory_use.host_peak == held[9000]
