"""--weights int8, and --precision int8 with its calibration."""

import struct

import numpy as np
import pytest
from harness import parse, randint, randn, reference, relative_error
from int8_support import (
    fused_nodes,
    products,
    residual_network,
    stored_types,
    transformer_block,
    weights,
)

WEIGHTS = ("--weights", "int8")
NETWORKS = [(residual_network, (2, 8, 12, 12)), (transformer_block, (2, 9, 32))]


def calibrating(program, samples):
    folder = program.new_path(".samples")
    folder.mkdir()
    for number, sample in enumerate(samples):
        np.save(folder / f"{number}.npy", sample)
    return ("--precision", "int8", "--calibrate", folder)


def on_noise(program, *shape):
    return calibrating(program, [randn(*shape) for _ in range(8)])


def error_of(program, model, inputs, *options, engine=None):
    actual = program.run(engine or model, inputs, *options)["y"]
    return relative_error(actual, reference(model, inputs)["y"])


def one_matmul(columns=40):
    return parse("(float[n,64] x) => (y) { [dense] y = MatMul(x, w) }", w=weights(64, columns))


def read_cache(path):
    title, *lines = path.read_text().splitlines()
    pairs = (line.rsplit(": ", 1) for line in lines)
    return title, {name: struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in pairs}


def rounded_by_channel(values, axis):
    others = tuple(other for other in range(values.ndim) if other != axis)
    step = np.abs(values).max(others, keepdims=True) / np.float32(127)
    return np.round(values / step) * step


# ---- Weights ----


def test_each_output_channel_has_its_own_scale(device):
    sizes = np.logspace(-3, 3, 24, dtype=np.float32)
    filters = randn(24, 16, 3, 3) * sizes[:, None, None, None]
    matrix = randn(50, 24) * sizes
    text = """(float[1,16,5,5] x, float[3,50] v) => (y, z) {
        c = Conv(x, filters)   y = Div(c, per_channel)
        m = MatMul(v, matrix)   z = Div(m, sizes)
    }"""
    shared = {"sizes": sizes, "per_channel": sizes[:, None, None]}
    model = parse(text, filters=filters, matrix=matrix, **shared)
    rounded = parse(
        text, filters=rounded_by_channel(filters, 0), matrix=rounded_by_channel(matrix, 1), **shared
    )
    inputs = {"x": randn(1, 16, 5, 5), "v": randn(3, 50)}
    device.check(model, inputs, *WEIGHTS, expected=reference(rounded, inputs))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_weights_and_tables_take_a_quarter(device, precision):
    text = "(int64[5] x) => (y) { rows = Gather(table, x)   y = MatMul(rows, w) }"
    table, w = randn(900, 256), weights(256, 384)
    model = parse(text, table=table, w=w)
    engine = device.build(model, *WEIGHTS, "--precision", precision)
    report = device.inspect(engine)
    assert report["int8_weights"]
    assert report["precision"] == precision
    assert report["memory"]["weights"] <= 0.26 * (table.nbytes + w.nbytes)

    inputs = {"x": randint(-900, 900, 5)}
    rounded = parse(text, table=rounded_by_channel(table, 0), w=rounded_by_channel(w, 1))
    tolerance = 5e-3 if precision == "fp16" else None
    device.check(rounded, inputs, engine=engine, tolerance=tolerance)


def test_weights_that_bytes_cannot_hold_stay_floats(cpu):
    w = weights(64, 40)
    w[:, 0] = 0
    text = "(float[2,64] x) => (y) { y = MatMul(x, w) }"
    assert error_of(cpu, parse(text, w=w), {"x": randn(2, 64)}, *WEIGHTS) < 0.02
    w[3, 5] = np.inf
    cpu.check(parse(text, w=w), None, *WEIGHTS)


def test_streamed_weights_are_split_and_fetched_as_bytes(device):
    model = parse(
        "(int64[4] x) => (y) { rows = Gather(table, x)   y = MatMul(rows, w) }",
        table=randn(4000, 256),
        w=weights(256, 4096),
    )
    inputs = {"x": randint(0, 4000, 4)}
    engine = device.build(model, *WEIGHTS, "--budget", "min")
    memory = device.inspect(engine)["memory"]
    assert memory["total"] - memory["code"] < 4096 * 256  # the stand-in's code has sanitizers
    device.check(model, inputs, engine=engine, expected=device.run(model, inputs, *WEIGHTS))


# ---- Activations ----


@pytest.mark.parametrize(("make", "shape"), NETWORKS)
def test_calibrated_networks_agree_with_fp32(device, make, shape):
    model = make()
    engine = device.build(model, *on_noise(device, *shape))
    assert device.inspect(engine)["precision"] == "int8"
    inputs = {"x": randn(*shape)}
    assert 1e-3 < error_of(device, model, inputs, engine=engine) < 0.06
    device.verify(model, engine, inputs)


def test_a_residual_network_stores_only_bytes(device):
    options = on_noise(device, 2, 8, 12, 12)
    assert products(device, residual_network(), *options) == ["bytes"] * 6
    expected = {"uint8"} if device.name == "cpu" else {"uint8", "int8"}
    assert stored_types(device, residual_network(), *options) == expected


def test_a_first_layer_of_few_channels_stays_float(cpu):
    options = on_noise(cpu, 2, 3, 12, 12)
    assert products(cpu, residual_network(3), *options) == ["floats"] + ["bytes"] * 5


@pytest.mark.parametrize(("make", "shape"), NETWORKS)
def test_int8_adds_no_launch_to_fp16(cuda, make, shape):
    model = make()
    in_int8 = fused_nodes(cuda, model, *on_noise(cuda, *shape))
    assert len(in_int8) <= len(fused_nodes(cuda, model, "--precision", "fp16"))


def test_a_residual_stream_and_attention_stay_float(cpu):
    options = on_noise(cpu, 2, 9, 32)
    assert (
        products(cpu, transformer_block(), *options)
        == ["bytes"] * 3 + ["floats"] * 2 + ["bytes"] * 3
    )
    lines = fused_nodes(cpu, transformer_block(), *options)
    assert sum("(float32," in line and "(uint8," in line for line in lines) == 2


def test_named_layers_stay_fp32(cpu):
    options = (*on_noise(cpu, 2, 8, 12, 12), "--keep-fp32", "head")
    assert products(cpu, residual_network(), *options) == ["bytes"] * 5 + ["floats"]


def test_a_named_layer_that_repeats_an_earlier_one_stays_fp32(cpu):
    model = parse(
        """(float[3,64] x) => (y) {
            first = Erf(x)   [again] second = Erf(x)
            a = MatMul(first, w)   b = MatMul(second, w)   y = Add(a, b)
        }""",
        w=weights(64, 64),
    )
    options = (*on_noise(cpu, 3, 64), "--keep-fp32", "again")
    assert sorted(products(cpu, model, *options)) == ["byte weights", "bytes"]


def test_calibration_sees_a_scaled_operand_that_is_also_a_residual(cpu):
    model = parse(
        """(float[16,16] x) => (y) {
            small = Mul(x, factor)   product = MatMul(x, small)   sum = Add(product, small)
            y = MatMul(sum, w)
        }""",
        factor=0.01,
        w=weights(16, 16),
    )
    x = randn(16, 16)
    assert error_of(cpu, model, {"x": x}, *calibrating(cpu, [x])) < 0.03


def test_a_sensitive_layer_is_named_and_keeps_a_float_input(cpu):
    samples = randn(4, 500, 64)
    samples[:, ::50, 7] = 400
    options = calibrating(cpu, samples)
    model = one_matmul()
    log = cpu.command("build", cpu.save(model), "--device=cpu", *options, "-o", "e.engine").stderr
    assert '"dense" keeps a float input: "x"' in log
    assert products(cpu, model, *options) == ["byte weights"]
    assert error_of(cpu, model, {"x": randn(9, 64)}, *options) < 0.015


@pytest.mark.parametrize("special", [0, np.inf, np.nan])
def test_samples_that_give_no_range_give_no_scale(cpu, special):
    sample = randn(9, 64) * (special != 0)
    sample[0, 0] = special
    assert products(cpu, one_matmul(), *calibrating(cpu, [sample])) == ["byte weights"]


def test_bands_of_bytes_give_the_same_results(device):
    model, inputs = residual_network(size=96), {"x": randn(2, 8, 96, 96)}
    options = calibrating(device, [inputs["x"]])
    whole = device.build(model, *options)
    banded = device.build(model, *options, "--budget", "min", "--no-stream")
    sizes = [device.inspect(engine)["memory"]["activations"] for engine in (whole, banded)]
    assert sizes[1] < 0.7 * sizes[0]
    assert relative_error(device.run(banded, inputs)["y"], device.run(whole, inputs)["y"]) < 2e-3


def test_a_budget_keeps_both_outputs_of_a_normalisation(cpu):
    model, options, inputs = transformer_block(), on_noise(cpu, 2, 9, 32), {"x": randn(2, 9, 32)}
    cpu.check(model, inputs, *options, "--budget=min", expected=cpu.run(model, inputs, *options))


def test_a_profile_takes_shapes_that_no_sample_had(device):
    model = one_matmul()
    options = calibrating(device, [randn(30, 64), randn(50, 64)])
    engine = device.build(model, *options, "--profile", "x=1x64:8x64:70x64")
    for rows in (1, 70):
        assert error_of(device, model, {"x": randn(rows, 64)}, engine=engine) < 0.03


# ---- Methods and the cache ----


def test_each_method_clips_where_it_should(cpu):
    samples = [randn(2000, 64, scale=scale) for scale in (0.1, 1, 0.5)]
    magnitudes = np.abs(samples)
    ranges = {}
    for method in ("minmax", "percentile", "entropy"):
        cache = cpu.new_path(".cache")
        options = ("--calibration-method", method, "--calibration-cache", cache)
        cpu.build(one_matmul(), *calibrating(cpu, samples), *options)
        title, scales = read_cache(cache)
        assert title.endswith("MinMaxCalibration" if method == "minmax" else "EntropyCalibration2")
        ranges[method] = 127 * scales["x"]
    assert ranges["minmax"] == pytest.approx(magnitudes.max(), rel=1e-6)
    assert ranges["percentile"] == pytest.approx(np.sort(magnitudes, None)[-4], abs=0.003)
    assert np.quantile(magnitudes, 0.99) < ranges["entropy"] < ranges["minmax"]


def test_a_cache_gives_the_engine_that_its_samples_gave(device):
    model, cache = device.save(residual_network()), device.new_path(".cache")
    first = device.build(model, *on_noise(device, 2, 8, 12, 12), "--calibration-cache", cache)
    second = device.build(model, "--precision", "int8", "--calibration-cache", cache)
    assert first.read_bytes() == second.read_bytes()
    assert {"x", "r1", "pooled", "r3", "r4", "joined"} <= read_cache(cache)[1].keys()


def test_a_cache_from_tensorrt_is_followed_and_its_changes_are_seen(cpu):
    identity = np.eye(64, dtype=np.float32)
    model = parse("(float[1,64] x) => (y) { y = MatMul(x, w) }", w=identity)
    model.graph.input[0].name = model.graph.node[0].input[0] = "in put:0"
    model, cache, x = cpu.save(model), cpu.new_path(".cache"), randn(1, 64, scale=30)
    for bits, step, newline, encoding in [
        ("3e800000", 0.25, "\r", "utf-8"),
        ("3F000000", 0.5, "\r\n", "utf-8-sig"),
    ]:
        text = f"TRT-8502-EntropyCalibration2\nin put:0: {bits}\n(Unnamed): 7f800000\n"
        cache.write_text(text, encoding, newline=newline)
        y = cpu.run(model, {"in put:0": x}, "--precision=int8", "--calibration-cache", cache)["y"]
        np.testing.assert_allclose(y, np.clip(np.round(x / step), -128, 127) * step, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (None, "there is no calibration cache"),
        ("", "is not a calibration cache"),
        ("x: 3c010a14\n", "is not a calibration cache"),
        ("TRT-8600-MinMaxCalibration\n", "has no scales"),
        ("TRT-8600-MinMaxCalibration\nx: 0.5\n", "line 2 of"),
        ("TRT-8600-MinMaxCalibration\n\nx: bc010a14\n", "line 3 of"),
        ("TRT-8600-MinMaxCalibration\nother: 3c010a14\n", "is for another model"),
    ],
)
def test_a_bad_cache_is_refused(cpu, text, saying):
    cache = cpu.new_path(".cache")
    if text is not None:
        cache.write_text(text)
    cpu.refuse_build(one_matmul(), "--precision=int8", "--calibration-cache", cache, saying=saying)


def test_an_infinite_scale_leaves_its_tensor_float(cpu):
    cache = cpu.new_path(".cache")
    cache.write_text("TRT-8600-MinMaxCalibration\nx: 7f800000\n")
    options = ("--precision=int8", "--calibration-cache", cache)
    assert products(cpu, one_matmul(), *options) == ["byte weights"]


def test_another_kind_of_file_is_not_replaced_by_a_cache(cpu):
    model = cpu.save(one_matmul())
    notes = cpu.folder / "notes.txt"
    notes.write_text("kept")
    options = (*on_noise(cpu, 3, 64), "--calibration-cache", notes)
    cpu.refuse_build(model, *options, saying="so it is not replaced")
    assert notes.read_text() == "kept"


def test_int8_without_ranges_is_refused(cpu):
    cpu.refuse_build(one_matmul(), "--precision=int8", saying=["--calibrate DIR", "--weights int8"])
    cpu.refuse_build(one_matmul(), "--calibration-cache=c", saying="add --precision int8")


def test_verify_says_when_the_samples_were_unlike_the_input(cpu):
    options = calibrating(cpu, [randn(50, 64, scale=0.1)])
    given = f"--input=x={cpu.save_array(randn(5, 64))}"
    result = cpu.command(
        "verify", cpu.save(one_matmul()), "--device=cpu", *options, given, status=1
    )
    assert "Calibrate on inputs like these" in result.stderr


# ---- Other kinds of model ----


def test_a_loop_keeps_float_activations_and_gets_byte_weights(cpu):
    model = parse(
        """(float[3,64] x) => (y) {
            start = MatMul(x, w)
            last = Loop(rounds, "", start) <body = step (int64 i, bool go, float[3,64] h)
                    => (bool more, float[3,64] next) {
                more = Identity(go)   product = MatMul(h, turn)   next = Tanh(product)
            }>
            y = MatMul(last, w)
        }""",
        rounds=40,
        w=weights(64, 64),
        turn=weights(64, 64) / 3,
    )
    options = on_noise(cpu, 3, 64)
    assert products(cpu, model, *options)[:2] == ["bytes", "byte weights"]
    assert error_of(cpu, model, {"x": randn(3, 64)}, *options) < 0.05


def test_an_fp16_model_with_a_transposed_convolution(device):
    text = """({type}[1,16,6,6] x) => (y, features) {{
        c = Conv<pads=[1,1,1,1]>(x, w1)   features = Relu(c)
        up = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(features, w2)
        y = Conv<group=16>(up, w3)
    }}"""
    filters = {"w1": weights(16, 16, 3, 3), "w2": weights(16, 16, 3, 3), "w3": weights(16, 1, 3, 3)}
    halves = {name: values.astype(np.float16) for name, values in filters.items()}
    model = parse(text.format(type="float16"), **halves)
    x = randn(1, 16, 6, 6, dtype=np.float16)
    actual = device.run(model, {"x": x}, *calibrating(device, [x]))
    expected = reference(parse(text.format(type="float"), **filters), {"x": x.astype(np.float32)})
    for name, values in expected.items():
        assert relative_error(actual[name], values) < 0.03


def test_a_camera_input_is_calibrated_on_its_bytes(cpu):
    pictures = [randint(0, 256, 2, 12, 12, 3, dtype=np.uint8) for _ in range(4)]
    model, inputs = residual_network(3), {"x": pictures[0]}
    floats = cpu.run(model, inputs, "--input-format=x=nhwc")["y"]
    actual = cpu.run(model, inputs, "--input-format=x=nhwc", *calibrating(cpu, pictures))["y"]
    assert 0 < relative_error(actual, floats) < 0.05


def test_a_quantised_model_keeps_its_own_scales(cpu):
    model = parse(
        """(float[3,64] x) => (y) {
            q = QuantizeLinear(x, s)   a = DequantizeLinear(q, s)   b = DequantizeLinear(w, s)
            hidden = MatMul(a, b)   y = MatMul(hidden, left_float)
        }""",
        s=0.02,
        w=randint(-128, 128, 64, 64, dtype=np.int8),
        left_float=weights(64, 64),
    )
    for options in (["--precision=int8"], on_noise(cpu, 3, 64)):
        cpu.check(model, None, *options)
    assert products(cpu, model, *WEIGHTS) == ["bytes", "byte weights"]

    (cpu.folder / "unused.cache").write_text("TRT-8600-MinMaxCalibration\nx: 3c010a14\n")
    options = ("--device=cpu", "--precision=int8", "--calibration-cache=unused.cache")
    log = cpu.command("build", cpu.save(model), *options, "-o", "e.engine").stderr
    assert "the calibration cache is not used" in log
