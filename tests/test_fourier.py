"""Fourier transforms of every kind of length."""

import numpy as np
import pytest
from harness import parse, randn, single


def parts(z, dtype=np.float32):
    return {"y": np.stack([z.real, z.imag], -1).astype(dtype)}


def joined(x):
    return x[..., 0].astype(float) + 1j * x[..., 1]


def test_lengths_that_only_the_run_knows(device):
    model = single("DFT", {"x": ["lines", "n", 2]})
    engine = device.build(model)
    short = [(70, n) for n in (1, 2, 8, 11, 105)]
    for shape in [*short, (3, 400), (2, 1021), (2, 1543), (2, 4096), (2, 2 * 2053), (5, 16400)]:
        x = randn(*shape, 2)
        device.check(model, {"x": x}, engine=engine, expected=parts(np.fft.fft(joined(x))))
    device.verify(model, engine, {"x": x[:, :390]})


@pytest.mark.parametrize("length", [13, 98, 4400])
def test_a_real_signal_there_and_back_along_a_middle_axis(device, length):
    model = parse(
        """(float[2,90,3,1] x) => (y, back) {
            y = DFT<onesided=1>(x, length)
            back = DFT<onesided=1, inverse=1>(y, length)
        }""",
        length=length,
    )
    x = randn(2, 90, 3, 1)
    spectrum = np.fft.rfft(x[..., 0].astype(float), length, 1)
    back = np.fft.irfft(spectrum, length, 1)[..., None].astype(np.float32)
    device.check(model, {"x": x}, expected={**parts(spectrum), "back": back}, tolerance=1e-4)


def test_doubles_keep_their_digits(device):
    x = randn(3, 210 * 11, 2, dtype=np.float64)
    expected = parts(np.fft.ifft(joined(x)), np.float64)
    device.check(single("DFT", {"x": x}, inverse=1), {"x": x}, expected=expected, tolerance=1e-13)


def test_a_real_signal_needs_no_last_axis(device):
    x, constants = randn(2, 90), {"hop": 8, "window": randn(32)}
    expected = device.run(single("STFT", {"x": [2, 90, 1]}, constants), {"x": x[..., None]})
    device.check(single("STFT", {"x": x}, constants), {"x": x}, expected=expected)


def test_frames_are_windowed_as_they_are_read(device):
    model = single("STFT", {"x": [2, "n", 1]}, {"hop": 160, "window": randn(400)})
    engine = device.build(model)
    assert [step["kernel"] for step in device.inspect(engine)["steps"]] == ["fft"]
    for samples in (400, 3001):
        device.check(model, {"x": randn(2, samples, 1)}, engine=engine, tolerance=1e-3)


def test_a_length_that_depends_on_data(device):
    model = parse(
        """(float[2,50,2] x, bool[50] keep) => (y) {
            kept = Compress<axis=1>(x, keep)
            y = DFT(kept)
        }"""
    )
    x, keep = randn(2, 50, 2), np.arange(50) % 4 != 0
    device.check(model, {"x": x, "keep": keep}, expected=parts(np.fft.fft(joined(x[:, keep]))))


def test_constants_are_transformed_while_building(cpu):
    taps = randn(1, 90, 2)
    model = parse("(float[1,90,2] x) => (y) { f = DFT(taps) y = Add(x, f) }", taps=taps)
    x = np.zeros_like(taps)
    cpu.check(model, {"x": x}, expected=parts(np.fft.fft(joined(taps))))
    assert cpu.kernels(model) == ["map"]


def test_real_and_silent_bins_have_pytorchs_phases(device):
    """In the form that PyTorch exports, which takes an imaginary part of 0 for negative."""
    model = parse(
        """(float[1,64] x) => (y) {
            spectrum = STFT(x, hop, "", length)
            real = Gather<axis = 3>(spectrum, first)
            imaginary = Gather<axis = 3>(spectrum, second)
            slope = Div(imaginary, real)
            acute = Atan(slope)
            is_above = Greater(imaginary, zero)
            turn = Where(is_above, pi, minus_pi)
            is_left = Less(real, zero)
            turned = Add(acute, turn)
            y = Where(is_left, turned, acute)
        }""",
        hop=8,
        length=8,
        first=0,
        second=1,
        zero=0.0,
        pi=np.pi,
        minus_pi=-np.pi,
    )
    x = randn(1, 64)
    x[:, :8] = 0
    expected = np.angle(np.fft.rfft(x.reshape(1, 8, 8)) + 0.0).astype(np.float32)
    assert (expected[..., 0] > 3).any()
    device.check(model, {"x": x}, expected={"y": expected})
