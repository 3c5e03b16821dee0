"""Random operators: their distributions, and when they repeat."""

import math

import numpy as np
from harness import parse, randn, single

COUNT = 40000
ERROR = 5 / math.sqrt(COUNT)  # five standard errors of a mean of that many


def distance(values, cumulative):
    """Kolmogorov and Smirnov's, which exceeds ERROR / 2 once in 100,000 tries."""
    shares = np.vectorize(cumulative)(np.sort(values.ravel().astype(np.float64)))
    return np.abs(shares - (np.arange(values.size) + 0.5) / values.size).max()


def bell(x):
    return (1 + math.erf(x / math.sqrt(2))) / 2


def test_distributions(device):
    model = parse(
        """(float[n,200] x) => (normal, wide, uniform, halves, narrow, heads, dropped, kept) {
            normal = RandomNormalLike<mean=3.0, scale=0.5>(x)
            wide = RandomNormal<shape=[200,200], dtype=11>()
            uniform = RandomUniformLike<low=-2.0, high=6.0>(x)
            halves = RandomUniform<shape=[200,200], dtype=10>()
            narrow = RandomUniform<shape=[200], low=4194302.0, high=4194304.0>()
            heads = Bernoulli<dtype=9>(x)
            dropped, kept = Dropout(x, ratio, training)
        }""",
        ratio=0.25,
        training=True,
    )
    x = np.tile(np.float32([0, 0.3, 1, 0.8]), (200, 50))
    y = device.run(model, {"x": x}, "--seed", 1)
    assert [y[name].dtype for name in ("wide", "halves", "heads")] == [np.float64, np.float16, bool]
    assert distance((y["normal"] - 3) / 0.5, bell) < ERROR / 2
    assert distance(y["wide"], bell) < ERROR / 2
    assert distance(y["uniform"], lambda v: (v + 2) / 8) < ERROR / 2
    assert distance(y["halves"], lambda v: v) < ERROR / 2
    assert y["halves"].max() < 1
    assert 4194302 <= y["narrow"].min() < y["narrow"].max() < 4194304
    shares = y["heads"].reshape(-1, 4).mean(0)
    assert (shares[0], shares[2]) == (0, 1)
    np.testing.assert_allclose(shares, x[0, :4], atol=ERROR)
    assert abs(y["kept"].mean() - 0.75) < ERROR / 2
    np.testing.assert_allclose(y["dropped"], x * y["kept"] / 0.75, rtol=1e-6)

    # Neither nodes nor neighbours are related.
    series = [y[name] for name in ("normal", "wide", "uniform", "halves", "kept")]
    series += [np.roll(y["uniform"], 1, axis) for axis in (0, 1)]
    relations = np.corrcoef([each.ravel() for each in series])
    assert np.abs(relations - np.eye(len(series))).max() < ERROR


def test_multinomial(device):
    chances = np.float32([[0, 0.1, 0, 0.6, 0.3, 0], [0.5, 0, 0, 0, 0, 0.5], [0, 0, 0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 200
    model = single("Multinomial", {"x": [3, "n"]}, sample_size=COUNT, dtype=7)
    picks = device.run(model, {"x": logits}, "--seed", 1)["y"]
    shares = np.array([np.bincount(row, minlength=6) / COUNT for row in picks])
    np.testing.assert_allclose(shares, chances, atol=ERROR / 2)
    assert not shares[chances == 0].any()


def test_dropout_trains_when_an_input_says_so(cpu):
    inputs = {"x": randn(400), "ratio": np.float32(0.5), "training": np.array(False)}
    model = single("Dropout", inputs, outputs="y mask")
    engine = cpu.build(model)
    cpu.check(model, inputs, engine=engine)
    y = cpu.run(engine, inputs | {"training": np.array(True)}, "--seed", 1)
    assert 150 < y["mask"].sum() < 250
    np.testing.assert_array_equal(y["y"], 2 * inputs["x"] * y["mask"])


def test_a_node_with_a_seed_follows_that(cpu):
    model = parse(
        """(float[50] x) => (free, own, twin, other) {
            free = RandomUniformLike(x)
            own = RandomUniformLike<seed=3.0>(x)
            twin = RandomUniformLike<seed=3.0>(x)
            other = RandomUniformLike<seed=4.0>(x)
        }"""
    )
    engine = cpu.build(model)
    seeds = [(), (), ("--seed", 2**64 - 1), ("--seed", 2**64 - 1), ("--seed", 0)]
    runs = [cpu.run(engine, {"x": randn(50)}, *seed) for seed in seeds]
    free = [run["free"].tobytes() for run in runs]
    assert free[2] == free[3]
    assert len(set(free)) == 4
    assert len({run[name].tobytes() for run in runs for name in ("own", "twin")}) == 1
    assert not np.array_equal(runs[0]["own"], runs[0]["other"])
    cpu.refuse("run", engine, "--seed", "-1", saying="whole number", status=2)


def test_each_round_draws_anew_whether_or_not_the_loop_is_written_out(device):
    def rounds(count):
        model = parse(
            """(float[5] x) => (y) {
                y = Loop(count, "") <body = step (int64 i, bool go) => (bool again, float[5] z) {
                    again = Identity(go)
                    z = RandomUniformLike<seed=1.0>(x)
                }>
            }""",
            count=count,
        )
        return device.run(model, {"x": randn(5)})["y"]

    many = rounds(40)
    assert len(np.unique(many)) == many.size
    np.testing.assert_array_equal(rounds(3), many[:3])


def test_noise_fuses_and_is_the_same_for_any_threads_budget_and_device(cpu, cuda):
    model = parse(
        """(float[1,4,128,96] x) => (y) {
            wide = Conv<pads=[1,1,1,1]>(x, widen)
            noise = RandomUniformLike(wide)
            noisy = Add(wide, noise)
            y = Conv(noisy, narrow)
        }""",
        widen=np.zeros((16, 4, 3, 3), np.float32),
        narrow=np.eye(1, 16, 5, np.float32)[..., None, None],
    )
    inputs = {"x": randn(1, 4, 128, 96)}
    engine = cpu.build(model)
    assert len(cpu.inspect(engine)["steps"]) == 3
    cpu.verify(model, engine, inputs)
    expected = cpu.run(engine, inputs, "--seed", 5, "--threads", 1)["y"]
    for device, source, *options in [
        (cpu, engine, "--threads", 3),
        (cpu, model, "--budget", "min"),
        (cuda, model),
    ]:
        actual = device.run(source, inputs, "--seed", 5, *options)["y"]
        np.testing.assert_array_equal(actual, expected)
