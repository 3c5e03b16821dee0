"""Inputs that a run may leave out: optional ones, and those with a default."""

import numpy as np
import pytest
from harness import assert_close, parse, randn, reference

BIAS = randn(4)
WITH_DEFAULT = parse(
    "(float[n, 8] x, float[4] bias) => (y) { p = MatMul(x, w) y = Add(p, bias) }",
    w=randn(8, 4),
    bias=BIAS,
)
MASKED = parse(
    """(optional(float[n, m]) mask, float[n, 3] x) => (y) {
        has = OptionalHasElement(mask)
        y = If(has) <
            then_branch = fed () => (float[] a) {
                given = OptionalGetElement(mask)
                weight = ReduceMean<axes = [1]>(given)
                a = Mul(x, weight)
            },
            else_branch = absent () => (float[] b) { b = Neg(x) }>
    }"""
)


def names(report, kind):
    return [port["name"] for port in report[kind]]


@pytest.mark.parametrize("options", [[], ["--profile=x=1x8:2x8:9x8", "--budget=min"]])
def test_a_default_is_used_unless_the_input_is_fed(device, options):
    engine = device.build(WITH_DEFAULT, *options)
    report = device.inspect(engine)
    assert (names(report, "inputs"), names(report, "optional_inputs")) == (["x"], ["bias"])
    for feed in [{"x": randn(3, 8)}, {"x": randn(2, 8), "bias": randn(4)}]:
        device.check(WITH_DEFAULT, feed, engine=engine)
        device.verify(WITH_DEFAULT, engine, feed)
    device.refuse_run(engine, {"x": randn(2, 8), "bias": randn(5)}, saying='"bias"')


@pytest.mark.parametrize("options", [[], ["--profile=x=1x3:2x3:9x3,mask=1x2:2x4:9x8"]])
def test_an_optional_input_chooses_a_branch(device, options):
    engine = device.build(MASKED, *options)
    for feed in [{"x": randn(5, 3)}, {"x": randn(2, 3), "mask": randn(2, 7)}]:
        device.check(MASKED, feed, engine=engine)
        device.verify(MASKED, engine, feed)
    device.refuse_run(engine, {"x": randn(2, 3), "mask": randn(3, 7)}, saying='"mask"')


def test_reading_an_input_that_was_left_out_fails_that_run(device):
    model = parse(
        "(float[3] x, optional(float[3]) z) => (y) { e = OptionalGetElement(z) y = Add(x, e) }"
    )
    engine = device.build(model)
    device.check(model, {"x": randn(3), "z": randn(3)}, engine=engine)
    device.refuse_run(engine, {"x": randn(3)}, saying="element")


def test_a_default_and_what_is_fed_may_differ_in_shape(device):
    model = parse(
        "(float[n] x, float[m] start) => (y) { y = Concat<axis = 0>(start, x) }", start=randn(2)
    )
    engine = device.build(model)
    for given in [{}, {"start": randn(5)}, {"start": randn(0)}]:
        device.check(model, {"x": randn(3), **given}, engine=engine)


@pytest.mark.parametrize("shape", ["9", "n"])
def test_a_default_may_be_a_size_or_a_threshold(device, shape):
    model = parse(
        f"""(float[{shape}] x, int64[1] k, float least) => (y, places) {{
            top, places = TopK(x, k)
            y = Max(top, least)
        }}""",
        k=[3],
        least=0.5,
    )
    model.graph.initializer.extend(parse("(float x) => (y) {}", unused=0).graph.initializer)
    engine = device.build(model)
    for given in [{}, {"k": [5]}, {"least": -1.0}, {"k": [1], "least": 9.0}]:
        device.check(model, {"x": randn(9), **given}, engine=engine)


def test_a_default_that_chooses_an_axis_is_built_in(cpu):
    model = parse(
        "(float[2, 3] x, int64[1] axes) => (y) { y = ReduceSum<keepdims = 0>(x, axes) }", axes=[1]
    )
    engine = cpu.build(model)
    cpu.check(model, {"x": randn(2, 3)}, engine=engine)
    feed = {"x": randn(2, 3), "axes": [0]}
    cpu.refuse_run(engine, feed, saying=['"axes"', "--pin"])
    pinned = cpu.build(model, f"--pin=axes={cpu.save_array([0])}")
    cpu.check(model, {"x": feed["x"]}, engine=pinned, expected=reference(model, feed))


def test_weights_that_are_listed_as_inputs_stay_weights(cpu):
    model = parse("(float[2, 80] x, float[80, 80] w) => (y) { y = MatMul(x, w) }", w=randn(80, 80))
    assert cpu.inspect(cpu.build(model))["optional_inputs"] == []


def test_an_archive_feeds_the_optional_inputs_that_it_has(cpu):
    engine = cpu.build(WITH_DEFAULT)
    for feed in [{"x": randn(3, 8)}, {"x": randn(2, 8), "bias": randn(4)}]:
        archive = cpu.new_path(".npz")
        np.savez(archive, **feed)
        y = cpu.run(engine, {}, "--input", archive)["y"]
        assert_close(y, reference(WITH_DEFAULT, feed)["y"])
        cpu.command("verify", cpu.save(WITH_DEFAULT), "--engine", engine, "--input", archive)


def test_memory_is_predicted_with_and_without(device):
    engine = device.build(MASKED)
    without = device.inspect(engine, "--shape=x=4x3")["memory"]
    fed = device.inspect(engine, "--shape=x=4x3", "--shape=mask=4x4096")["memory"]
    assert fed["io"] >= without["io"] + 4 * 4096 * 4
    for options, memory in [([], without), (["--shape=mask=4x4096"], fed)]:
        report = device.bench(engine, "--shape=x=4x3", *options, "--duration=0.001")
        assert report["memory"]["predicted"] == memory["total"]


def test_an_optional_input_takes_another_type(cpu):
    engine = cpu.build(WITH_DEFAULT, "--io-type=bias=float16")
    x, bias = randn(2, 8), randn(4, dtype=np.float16)
    cpu.check(WITH_DEFAULT, {"x": x}, engine=engine)
    expected = reference(WITH_DEFAULT, {"x": x, "bias": bias.astype(np.float32)})
    cpu.check(WITH_DEFAULT, {"x": x, "bias": bias}, engine=engine, expected=expected)


def test_an_optional_input_of_any_rank_is_left_out_until_it_has_a_shape(cpu):
    model = parse(
        """(float[3] x, optional(float[]) z) => (y) {
            has = OptionalHasElement(z)
            y = If(has) <
                then_branch = fed () => (float[] a) { e = OptionalGetElement(z) a = Add(x, e) },
                else_branch = absent () => (float[] b) { b = Neg(x) }>
        }"""
    )
    cpu.check(model, {"x": randn(3)}, engine=cpu.build(model))
    cpu.check(model, {"x": randn(3), "z": randn(2, 3)})


def test_a_profile_bounds_the_values_that_replace_a_default(device):
    model = parse("(float[2, 3] x, int64[2] times) => (y) { y = Tile(x, times) }", times=[2, 5])
    engine = device.build(model, "--profile=times=1x1:2x2:4x4", "--budget=min")
    for given in [{}, {"times": [4, 1]}]:
        device.check(model, {"x": randn(2, 3), **given}, engine=engine)
    device.refuse_run(engine, {"x": randn(2, 3), "times": [5, 1]}, saying='"times"')
