"""Inputs that a run may leave out, from one context."""

import numpy as np
import pytest
import thimble
from networks import Network, use_the_cpu
from small_models import parse, randn

START = randn(2, seed=1)
PREFIXED = parse(
    """(float[n] x, float[m] start, optional(float) gain) => (float[k] y) {
        joined = Concat<axis = 0>(start, x)
        has = OptionalHasElement(gain)
        y = If(has) <
            then_branch = fed () => (float[] a) { g = OptionalGetElement(gain) a = Mul(joined, g) },
            else_branch = absent () => (float[] b) { b = Identity(joined) }>
    }""",
    start=START,
)
X, OTHER, TWO = randn(3), randn(50, seed=2), np.float32(2)


def test_each_run_feeds_what_it_likes(device):
    engine = thimble.load(PREFIXED, device=device, isolate=False)
    assert [port.name for port in engine.inputs] == ["x"]
    assert [port.name for port in engine.optional_inputs] == ["gain", "start"]
    for inputs, start, gain in 2 * [
        ([X], START, 1),
        ([{"x": X, "start": OTHER}], OTHER, 1),
        ([X, TWO], START, 2),
        ([{"x": X, "gain": None}], START, 1),
        ([X, None, OTHER], OTHER, 1),
        ([{"x": X, "gain": TWO, "start": -OTHER}], -OTHER, 2),
    ]:
        np.testing.assert_array_equal(engine.run(*inputs)["y"], np.r_[start, X] * gain)
    with pytest.raises(thimble.ArgumentError, match="optionally gain"):
        engine.run(X, TWO, OTHER, X)
    with pytest.raises(thimble.ArgumentError, match="missing: x"):
        engine.run({"gain": TWO})


def test_a_reservation_covers_the_optional_inputs_that_it_names(device):
    engine = thimble.load(PREFIXED, device=device, isolate=False)
    shapes = {"x": (3,), "gain": (), "start": (5000,)}
    assert engine.predict(shapes).io > engine.predict({"x": (3,)}).io + 2 * 4 * 4000
    engine.context.reserve(shapes)
    before = engine.memory_use
    engine.run(X)
    engine.run(X, TWO, OTHER)
    assert engine.memory_use == before


def test_a_pin_replaces_a_default():
    engine = thimble.load(PREFIXED, device="cpu", isolate=False, pins={"start": OTHER})
    assert [port.name for port in engine.optional_inputs] == ["gain"]
    np.testing.assert_array_equal(engine.run(X)["y"], np.r_[OTHER, X])


def test_tensorrt_keeps_defaults_as_weights_and_optional_inputs_as_ordinary_ones(monkeypatch):
    use_the_cpu(monkeypatch)
    network = Network(model=PREFIXED)
    network.profile(x=[(1,), (3,), (9,)])
    engine = network.build()
    assert ([port.name for port in engine.inputs], engine.optional_inputs) == (["x", "gain"], ())
    np.testing.assert_array_equal(engine.run(X, TWO)["y"], np.r_[START, X] * 2)
