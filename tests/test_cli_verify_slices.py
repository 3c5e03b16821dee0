"""`thimble verify` judges each channel on its own scale, and knows rounding from a fault."""

import numpy as np
import pytest
from harness import parse, randn
from test_cli_verify import FP16, verify, write_samples

BYTES = "--weights=int8"


def detector(weights, score_gain=1.0, classes=1):
    """Boxes in pixels beside scores of about 0.01."""
    text = """(float[60,64] x) => (y) {
        h = MatMul(x, body)  r = Relu(h)
        raw = MatMul(r, box_head)  boxes = Add(raw, centre)
        logits = MatMul(r, score_head)  low = Sub(logits, prior)  p = Sigmoid(low)
        scores = Mul(p, gain)  y = Concat<axis=1>(boxes, scores) }"""
    heads = {"box_head": 30 * weights[:, :4], "score_head": weights[:, 4 : 4 + classes]}
    return parse(text, body=weights, **heads, centre=320.0, prior=5.0, gain=score_gain)


@pytest.mark.parametrize("classes", [1, 20])
@pytest.mark.parametrize("options", [(), (FP16,), (BYTES,)])
def test_scores_that_are_all_zero_do_not_hide_behind_boxes(cpu, options, classes):
    weights, inputs = randn(64, 64, scale=1 / 8), {"x": randn(60, 64)}
    model = detector(weights, classes=classes)
    assert verify(cpu, model, inputs, *options)[0]["matches"]
    blind = cpu.build(detector(weights, 0.0, classes), *options)
    report, _ = verify(cpu, model, inputs, "--engine", blind, status=1)
    (output,) = report["outputs"]
    assert output["error"] < output["tolerance"]
    assert output["worst"]["axis"] == 1
    assert output["worst"]["index"] >= 4
    assert output["worst"]["error"] > 0.9
    assert not report["magnifies_rounding"]


def test_one_wrong_row_is_printed(cpu):
    def scaling(factors):
        return parse("(float[500,16] x) => (y) { y = Mul(x, f) }", f=factors.astype("f4"))

    factors = np.where(np.arange(500) == 77, 1e-3, 1).reshape(500, 1)
    engine = cpu.build(scaling(np.where(factors < 1, 1.2e-3, 1)))
    result = cpu.command("verify", cpu.save(scaling(factors)), "--engine", engine, status=1)
    assert "an error of 2.0e-01 at index 77 of axis 0" in result.stdout


def test_a_tenth_is_too_much_for_8_bit_weights(cpu):
    text, w = "(float[32,64] x) => (y) { y = MatMul(x, w) }", randn(64, 64)
    engine = cpu.build(parse(text, w=w + randn(64, 64, scale=0.095)), BYTES)
    report, _ = verify(cpu, parse(text, w=w), {}, "--engine", engine, status=1)
    assert report["outputs"][0]["error"] < 0.11


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_dead_channels_tails_and_single_logits_raise_no_alarm(device, precision, rows):
    text = f"""(float[{rows},64] x) => (logits, features, p) {{
        h = MatMul(x, a)  r = Relu(h)  logits = MatMul(r, b)
        shifted = Sub(logits, thresholds)  features = Relu(shifted)  p = Softmax(logits) }}"""
    thresholds = np.linspace(-4, 7, 1000, dtype="f4")
    model = parse(
        text, a=randn(64, 64, scale=1 / 8), b=randn(64, 1000, scale=0.3), thresholds=thresholds
    )
    x = randn(rows, 64)
    options = ["--calibrate", write_samples(device, x)] if precision == "int8" else []
    assert verify(device, model, {"x": x}, f"--precision={precision}", *options)[0]["matches"]


def test_a_network_that_magnifies_rounding_is_no_fault(cpu):
    layers = " ".join(f"m{i} = MatMul(h{i}, w) h{i + 1} = Tanh(m{i})" for i in range(40))
    model = parse(f"(float[4,64] h0) => (h40) {{ {layers} }}", w=randn(64, 64))
    report, message = verify(cpu, model, {}, status=1)
    assert report["magnifies_rounding"]
    assert "magnifies rounding" in message
    assert "fault" not in message


@pytest.mark.parametrize("options", [(), ("--budget=min",)])
def test_an_overflow_that_ends_right_does_not_pass(cuda, options):
    text = """(float[8,64] x) => (y) {
        loud = MatMul(x, w)  turned = Transpose(loud)  a = Tanh(loud)  b = Tanh(turned)
        y = MatMul(a, b) }"""
    model, inputs = parse(text, w=randn(64, 64, scale=100)), {"x": randn(8, 64, scale=1000)}
    report, message = verify(cuda, model, inputs, FP16, *options, status=1)
    assert report["outputs"][0]["matches"]
    assert not report["matches"]
    assert 'overflow is "loud"' in message
