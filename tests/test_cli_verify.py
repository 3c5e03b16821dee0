"""`thimble verify`, and the two options that keep tensors out of FP16."""

import json

import numpy as np
import pytest
from harness import make_model, node, parse, randn, reference, relative_error, single
from test_plugins import PROBE, probe_model

FP16 = "--precision=fp16"
WIDTH = 64


def layers(gain=1.0, rows=8):
    """`gain` sets the size of `loud`, which the next layer brings back to about 1."""
    nodes = [
        node("MatMul", "x w0", "a", name="first"),
        node("MatMul", "a w1", "b", name="block[1]/amplify"),
        node("Relu", "b", "loud", name="block[1]/relu"),
        node("Transpose", "loud", "turned", name="turn"),
        node("MatMul", "w2 turned", "c", name="attenuate"),
        node("MatMul", "w3 c", "y", name="last"),
    ]
    scales = [1 / 8, gain / 8, 1 / 8 / gain, 1 / 8]
    weights = {f"w{i}": randn(WIDTH, WIDTH, scale=scale) for i, scale in enumerate(scales)}
    return make_model(nodes, {"x": [rows, WIDTH]}, "y", weights)


def overflowing(rows=8):
    """With LOUD inputs; every weight is well inside FP16's range."""
    return layers(gain=200, rows=rows)


def loud(rows=8):
    return randn(rows, WIDTH, scale=1000)


def verify(device, model, inputs, *options, status=0):
    arguments = ["verify", device.save(model), *options, "--json"]
    if "--engine" not in options:
        arguments += ["--device", device.name]
    for name, value in inputs.items():
        arguments += ["--input", f"{name}={device.save_array(value)}"]
    result = device.command(*arguments, status=status)
    return json.loads(result.stdout), result.stderr


def write_samples(device, *samples):
    folder = device.new_path(".samples")
    folder.mkdir()
    for number, sample in enumerate(samples):
        np.save(folder / f"{number}.npy", sample)
    return folder


def error_of(device, model, x, *options):
    y = device.run(model, {"x": x}, FP16, *options)["y"]
    return relative_error(y, reference(model, {"x": x})["y"])


# ---- verify ----


def test_a_sound_engine_matches(device):
    report, _ = verify(device, layers(rows="n"), {}, "--shape=x=5x64")
    assert report["matches"]
    assert report["departure"] is None
    assert report["shapes"] == {"x": [5, WIDTH]}
    assert report["outputs"][0]["error"] < 1e-6


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 4, 9), (6, 2, 3), {"group": 2, "strides": [2], "pads": [2, 0]}),
        ((2, 3, 7, 6), (4, 3, 2, 3), {"dilations": [2, 1], "pads": [1, 0, 0, 2]}),
        ((1, 2, 4, 5, 6), (2, 1, 3, 2, 1), {"group": 2, "strides": [1, 2, 3], "pads": [1] * 6}),
        ((2, 1, 3, 5), (4, 5, 2), None),
    ],
)
def test_the_interpreter_agrees_on_products(cpu, x, w, attributes):
    operator = "Conv" if attributes else "MatMul"
    model, inputs = (
        single(operator, {"x": x}, {"w": randn(*w)}, **attributes or {}),
        {"x": randn(*x)},
    )
    cpu.check(model, inputs)
    assert verify(cpu, model, inputs, "--tolerance=1e-6")[0]["matches"]


def test_the_error_is_the_distance_from_fp32(device):
    model, x = layers(), randn(8, WIDTH)
    report, _ = verify(device, model, {"x": x}, FP16)
    assert report["outputs"][0]["error"] == pytest.approx(error_of(device, model, x), rel=0.02)


def test_the_first_layer_to_overflow_is_named_with_a_remedy_that_works(cuda):
    model, inputs = overflowing(), {"x": loud()}
    report, message = verify(cuda, model, inputs, FP16, status=1)
    departure = report["departure"]
    assert not report["matches"]
    assert report["outputs"][0]["wrong_specials"] > 0
    assert (departure["tensor"], departure["overflows"]) == ("loud", True)
    assert departure["largest"] > 65504
    assert "--keep-fp32 'block[1]/relu'" in message
    assert verify(cuda, model, inputs, FP16, "--keep-fp32", departure["node"])[0]["matches"]


def test_the_first_layer_to_depart_is_named(cpu):
    """In FP16 the second layer's weights are all 1, so its differences vanish."""
    close_to_one = 1 + randn(WIDTH, WIDTH, scale=2e-5)
    text = """(float[8,64] x) => (y) {
        mean = ReduceMean<axes=[1]>(x)  centred = Sub(x, mean)
        faint = MatMul(centred, close_to_one)  y = MatMul(faint, w) }"""
    model = parse(text, close_to_one=close_to_one, w=randn(WIDTH, WIDTH))
    report, message = verify(cpu, model, {}, FP16, status=1)
    assert (report["departure"]["tensor"], report["departure"]["overflows"]) == ("faint", False)
    assert 'first layer to depart is "faint"' in message
    assert verify(cpu, model, {}, FP16, "--keep-fp32=faint")[0]["matches"]


def test_sizes_that_depend_on_data_are_traced(cpu):
    text = "(float[8,64] x) => (y) { a = MatMul(x, w) r = Relu(a) y = NonZero(r) }"
    model = parse(text, w=randn(WIDTH, WIDTH))
    assert verify(cpu, model, {})[0]["matches"]
    other = cpu.build(parse(text, w=randn(WIDTH, WIDTH)))
    assert "other weights" in verify(cpu, model, {}, "--engine", other, status=1)[1]


def test_the_tolerance_decides(cpu):
    model = cpu.save(layers())
    error = verify(cpu, model, {}, FP16)[0]["outputs"][0]["error"]
    assert verify(cpu, model, {}, FP16, f"--tolerance={1.01 * error}")[0]["matches"]
    assert not verify(cpu, model, {}, FP16, f"--tolerance={0.99 * error}", status=1)[0]["matches"]


def test_an_engine_with_other_weights_is_caught(device):
    model = layers()
    assert verify(device, model, {}, "--engine", device.build(model))[0]["matches"]
    report, message = verify(device, model, {}, "--engine", device.build(layers()), status=1)
    assert report["departure"] is None
    assert "other weights" in message


def test_integers_are_compared_exactly(cpu):
    def adding(amount):
        return parse("(int64[2] x) => (y) { y = Add(x, k) }", k=np.array([2**60, amount]))

    report, _ = verify(cpu, adding(2**60), {}, "--engine", cpu.build(adding(2**60 + 1)), status=1)
    assert report["outputs"][0]["error"] == 0.5


def test_nan_and_infinity_match_where_the_model_gives_them(cpu):
    model = parse("(float[3] x) => (y) { y = Log(x) }")
    assert verify(cpu, model, {"x": [-1.0, 0, 2]})[0]["matches"]


def test_pinned_inputs_are_pinned_for_the_interpreter_too(cpu):
    model = cpu.save(parse("(float[2,3] x, int64[1] axes) => (y) { y = Unsqueeze(x, axes) }"))
    assert verify(cpu, model, {"axes": [1]})[0]["matches"]
    engine = cpu.build(model, "--pin", f"axes={cpu.save_array([1])}")
    assert verify(cpu, model, {"axes": [1]}, "--engine", engine)[0]["matches"]
    report, _ = verify(cpu, model, {"axes": [0]}, "--engine", engine, status=1)
    assert report["outputs"][0]["error"] is None  # the shapes differ
    cpu.refuse("verify", model, "--engine", engine, saying="--input axes=FILE")


def test_the_engine_of_another_model_is_refused(cpu):
    engine = cpu.build(parse("(float[2] x) => (z) { z = Neg(x) }"))
    model = cpu.save(parse("(float[2] x) => (y) { y = Neg(x) }"))
    cpu.refuse("verify", model, "--engine", engine, saying="different outputs")
    cpu.refuse("verify", model, "--engine", engine, FP16, saying="build option", status=2)


def test_a_plugin_is_refused_by_name(cpu):
    cpu.refuse(
        "verify", cpu.save(probe_model()), PROBE, "--shape=x=2x4", saying=["plugin", "Probe"]
    )


# ---- --keep-fp32 ----


@pytest.mark.parametrize("pattern", ["*/amplify", "block[1]/amplify", "block???/*"])
def test_naming_a_layer_keeps_what_is_fused_into_it(cuda, pattern):
    assert error_of(cuda, overflowing(), loud(), "--keep-fp32", pattern) < 5e-3


def test_keeping_everything_gives_fp32_accuracy(device):
    model, x = layers(), randn(8, WIDTH)
    assert error_of(device, model, x, "--keep-fp32=*") < 1e-6 < error_of(device, model, x)


def test_a_constant_beyond_fp16_needs_no_naming_as_a_left_operand(cuda):
    model = parse("(float[64,8] x) => (y) { y = MatMul(w, x) }", w=randn(WIDTH, WIDTH, scale=1e6))
    assert error_of(cuda, model, randn(WIDTH, 8)) < 5e-3


def test_a_pattern_that_matches_nothing_is_refused(cpu):
    cpu.refuse_build(layers(), FP16, "--keep-fp32=amplify", saying='"amplify" matches no node')


# ---- --calibrate ----


def test_calibration_keeps_only_what_needs_it(cuda):
    model = overflowing(rows="n")
    samples = write_samples(cuda, randn(3, WIDTH), loud(rows=5), randn(1, WIDTH))
    options = ["--profile=x=1x64:8x64:8x64", "--calibrate", samples]
    assert error_of(cuda, model, loud(), *options) < 5e-3

    plain = cuda.kernels(model, FP16, options[0])
    calibrated = cuda.kernels(model, FP16, *options)
    assert (calibrated[1], calibrated[-1]) == (plain[1], plain[-1])
    assert calibrated != plain


def test_calibration_holds_under_a_budget(cuda):
    options = ["--calibrate", write_samples(cuda, loud()), "--budget=min"]
    assert error_of(cuda, overflowing(), loud(), *options) < 5e-3


def test_calibration_sees_every_round_of_a_loop(cuda):
    """Only the first round is loud."""
    text = """(float[8,64] x, int64 n) => (y) {
        last = Loop<body = body(int64 i, bool go, float[8,64] v) => (bool on, float[8,64] next) {
            on = Identity(go)  loud = MatMul(v, up)  next = MatMul(loud, down) }>(n, , x)
        y = Neg(last) }"""
    weights = {"up": randn(WIDTH, WIDTH, scale=25), "down": randn(WIDTH, WIDTH, scale=1e-5)}
    model, inputs = cuda.save(parse(text, **weights)), {"x": loud(), "n": np.array(2)}
    (cuda.folder / "samples/one").mkdir(parents=True)
    for name, value in inputs.items():
        np.save(cuda.folder / f"samples/one/{name}.npy", value)
    assert verify(cuda, model, inputs, FP16, status=1)[0]["departure"]["wrong_specials"] > 0
    assert verify(cuda, model, inputs, FP16, "--calibrate=samples")[0]["matches"]


def test_a_large_result_is_not_merged_with_its_siblings(cuda):
    text = "(float[8,64] x) => (y) { q = MatMul(x, a) k = MatMul(x, b) y = Div(q, k) }"
    model = parse(text, a=randn(WIDTH, WIDTH, scale=25), b=np.full((WIDTH, WIDTH), 0.1, "f"))
    x = np.abs(loud())
    assert error_of(cuda, model, x, "--calibrate", write_samples(cuda, x)) < 5e-3


def test_quiet_samples_change_nothing(cuda):
    model = cuda.save(layers())
    calibrated = cuda.build(model, FP16, "--calibrate", write_samples(cuda, randn(8, WIDTH)))
    assert calibrated.read_bytes() == cuda.build(model, FP16).read_bytes()


def test_new_samples_are_not_answered_from_the_cache(cuda):
    model, x = cuda.save(overflowing()), loud()
    samples = write_samples(cuda, randn(8, WIDTH))
    cuda.refuse_run(model, {"x": x}, FP16, "--calibrate", samples, saying="overflowed")
    np.save(samples / "0.npy", x)
    assert np.isfinite(cuda.run(model, {"x": x}, FP16, "--calibrate", samples)["y"]).all()


def test_samples_of_several_inputs_are_folders(cuda):
    """Here an input itself is beyond FP16."""
    nodes = [node("MatMul", ["in/a", "b"], "y")]
    model = make_model(nodes, {"in/a": [8, WIDTH], "b": [WIDTH, WIDTH]})
    inputs = {"in/a": randn(8, WIDTH, scale=1e6), "b": randn(WIDTH, WIDTH)}
    samples = write_samples(cuda, inputs["in/a"])
    options = [FP16, "--calibrate", samples]
    cuda.refuse_build(model, *options, saying=["several inputs", "numpy.savez"])

    (samples / "only").mkdir()
    (samples / "0.npy").rename(samples / "only/in_a.npy")
    cuda.refuse_build(model, *options, saying='no file for input "b"')
    np.save(samples / "only/input_1.npy", inputs["b"])
    cuda.check(model, inputs, *options, tolerance=5e-3)


def test_calibration_runs_plugins(cuda):
    options = [FP16, PROBE, "--calibrate", write_samples(cuda, randn(2, 4, scale=1e6))]
    log = cuda.command("build", cuda.save(probe_model()), "-o", "e", *options, "--verbose").stderr
    assert '"y" reaches' in log


def test_bad_samples(cuda):
    model = cuda.save(layers())
    cuda.refuse_build(model, FP16, "--calibrate=absent", saying="cannot calibrate from absent")
    cuda.refuse_build(model, FP16, "--calibrate", write_samples(cuda), saying="it is empty")
    samples = write_samples(cuda, randn(8, WIDTH), randn(7, WIDTH))
    cuda.refuse_build(model, FP16, "--calibrate", samples, saying=["sample 2 of 2", "7x64"])
