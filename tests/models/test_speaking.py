"""Kokoro, whose samples no two runtimes give alike; and examples/speak.py."""

import shutil
import sys
import wave

import numpy as np
import pytest
from harness import REAL_GPU, ROOT, install_python_package, reference
from speech import KOKORO, QUANTISED_KOKORO, piper_voice

BANDS = 16


def levels(sound):
    """In dB, for each frame and band."""
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 1024)[::512]
    power = np.abs(np.fft.rfft(frames * np.hanning(1024))[:, 1:]) ** 2
    return 10 * np.log10(power.reshape(len(frames), BANDS, -1).mean(2) + 1e-6)


def distance(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def spoken(device, case):
    if device.name == "cuda" and not REAL_GPU:
        pytest.skip("needs a real GPU")
    engine = device.build(case.path(), "--precision", "fp32")
    return [(inputs, device.run(engine, inputs)["waveform"]) for inputs in case.samples()]


def theirs(case, inputs):
    return reference(case.path(), inputs)["waveform"]


def test_kokoro(device):
    """It takes the phases of bins that hold only rounding errors, so the last bit of an input
    changes every sample. It must be as near to ONNX Runtime as that is to itself then."""
    for inputs, sound in spoken(device, KOKORO):
        expected = theirs(KOKORO, inputs)
        nudged = theirs(KOKORO, inputs | {"style": inputs["style"] * np.float32(1 + 1e-6)})
        assert sound.shape == expected.shape
        ours, own = (distance(levels(each), levels(expected)) for each in (sound, nudged))
        assert ours < 1.5 * own


def test_quantised_kokoro(device):
    """Its durations round either way, so mean spectra are compared, with the float model's."""
    for inputs, sound in spoken(device, QUANTISED_KOKORO):
        exact, expected = levels(theirs(KOKORO, inputs)).mean(0), theirs(QUANTISED_KOKORO, inputs)
        assert sound.size == pytest.approx(expected.size, rel=0.1)
        ours, own = (distance(levels(each).mean(0), exact) for each in (sound, expected))
        assert ours < 1.5 * own


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng for phonemes")
def test_the_example_speaks_inside_its_budget(thimble):
    site = install_python_package(thimble.folder / "site")
    thimble.environment |= {"PYTHONPATH": str(site), "THIMBLE_STANDIN_DEVICES": "0"}
    text = "Most of the passengers were still half asleep, when the train left."
    arguments = [ROOT / "examples/speak.py", piper_voice(), text, "speech.wav", "--budget=12MiB"]
    said = thimble.command(*arguments, program=sys.executable).stdout
    assert float(said.split()[-2]) <= 12
    with wave.open(str(thimble.folder / "speech.wav")) as wav:
        assert 2.5 < wav.getnframes() / wav.getframerate() < 6
        assert np.frombuffer(wav.readframes(wav.getnframes()), "<i2").std() > 500
