"""Outputs whose sizes come from an input's values."""

import numpy as np
import pytest
import thimble
from small_models import parse, randn

TILE = parse("(float[2, 3] x, int64[2] times) => (float[a, b] y) { y = Tile(x, times) }")
X = randn(2, 3)


def feed(*times):
    return {"x": X, "times": np.array(times, np.int64)}


def test_an_output_without_a_bound_is_made_at_its_size(device):
    engine = thimble.load(TILE, device=device, isolate=False)
    assert engine.unbounded_sizes == ("times[0]", "times[1]")
    repeats = [(2, 3), (40, 1), (0, 2), (1, 1)]
    results = [engine.run(feed(*times))["y"] for times in repeats]
    if device == "cuda":
        results += [engine.run(feed(*times), location="device")["y"].numpy() for times in repeats]
    for y, times in zip(results, repeats * 2):
        np.testing.assert_array_equal(y, np.tile(X, times))

    given = np.zeros((4, 9), np.float32)
    assert engine.run(feed(2, 3), out={"y": given})["y"] is given
    np.testing.assert_array_equal(given, np.tile(X, (2, 3)))
    with pytest.raises(thimble.Error, match='"y"'):
        engine.run(feed(3, 3), out={"y": given})


@pytest.mark.parametrize(
    "options", [{"bounds": {"times": 4}}, {"profiles": [{"times": [(1, 1), (2, 2), (4, 4)]}]}]
)
def test_a_bound_lets_a_budget_hold(options):
    with pytest.raises(thimble.Error, match="times"):
        thimble.load(TILE, device="cpu", isolate=False, budget="min")
    engine = thimble.load(TILE, device="cpu", isolate=False, budget="min", **options)
    assert engine.unbounded_sizes == ()
    np.testing.assert_array_equal(engine.run(feed(4, 3))["y"], np.tile(X, (4, 3)))
    with pytest.raises(thimble.ShapeError, match="times"):
        engine.run(feed(5, 3))


def test_an_output_has_the_rank_of_each_run():
    model = parse(
        "(float[n] x) => (int64[] y, float[] z) { at = NonZero(x) y = Squeeze(at) z = Squeeze(x) }"
    )
    engine = thimble.load(model, device="cpu", isolate=False)
    for x in map(np.float32, ([0, 3, 4], [0, 0, 4], [5], [0])):
        y, z = engine.run(x).values()
        assert (y.tolist(), z.tolist()) == (np.squeeze(x.nonzero()).tolist(), x.squeeze().tolist())
