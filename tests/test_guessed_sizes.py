"""No choice that is made from a guessed size is very slow at a real one."""

import re

import numpy as np
import pytest
from harness import assert_close, parse, randn, reference


def strided(layers):
    """A front end for sound, and a normalisation of each of its frames."""
    steps = "".join(f"x{i + 1} = Conv<strides=[2]>(x{i}, w) " for i in range(layers))
    return parse(
        f"""(float[1,16,n] x0) => (y) {{
            {steps}
            frames = Transpose<perm=[0,2,1]>(x{layers})
            y = LayerNormalization(frames, scale)
        }}""",
        w=randn(16, 16, 3, scale=0.15),
        scale=randn(16),
    )


def guessed_length(facts):
    return facts["profiles"][0]["ranges"]["x0"]["opt"][2]


def test_a_guess_that_strides_shrink_to_nothing_grows(cpu):
    few, many = (cpu.inspect(cpu.build(strided(layers))) for layers in (3, 7))
    assert guessed_length(few) == 256
    assert guessed_length(many) >= 32 * 2**7
    assert many["steps"][-1]["kernel"] == few["steps"][-1]["kernel"]
    model, inputs = strided(7), {"x0": randn(1, 16, 3000)}
    assert_close(cpu.run(cpu.build(model), inputs)["y"], reference(model, inputs)["y"])


def test_a_stated_size_stays(cpu):
    engine = cpu.build(strided(7), "--profile", "x0=1x16x255:1x16x255:1x16x9000")
    assert guessed_length(cpu.inspect(engine)) == 255


@pytest.mark.parametrize("operator", ["Softmax(x)", "ReduceMax<axes=[1]>(x)"])
def test_a_reduction_that_is_expected_to_be_short_may_be_long(cpu, operator):
    model = parse(f"(float[n,m] x) => (y) {{ y = {operator} }}", opset=17)
    engine = cpu.build(model, "--profile", "x=1x1:50x2:90x900")
    for length in (1, 11, 12, 900):
        inputs = {"x": randn(37, length)}
        assert_close(cpu.run(engine, inputs)["y"], reference(model, inputs)["y"])


def test_a_row_of_dynamic_length_has_a_warp(cuda):
    model = parse("(float[n,m] x) => (y) { y = Softmax(x) }")
    engine = cuda.build(model, "--profile", "x=1x1:50x2:90x900")
    kernel = cuda.inspect(engine)["steps"][0]["kernel"]
    assert int(re.search(r"threads per row: (\d+)", kernel)[1]) >= 32
    x = randn(3, 700)
    assert_close(cuda.run(engine, {"x": x})["y"], np.exp(x) / np.exp(x).sum(1, keepdims=True))
