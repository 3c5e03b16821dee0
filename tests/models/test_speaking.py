"""Kokoro, whose samples no two runtimes give alike; and examples/speak.py."""

import shutil
import sys
import wave

import numpy as np
import pytest
from harness import REAL_GPU, ROOT, install_python_package, reference, relative_error
from spectra import band_levels
from speech import CUT_KOKORO, KOKORO, QUANTISED_KOKORO, piper_voice

BINS = 11  # of the source's spectrum, which has their magnitudes and then their phases


def build(device, case):
    if device.name == "cuda" and not REAL_GPU:
        pytest.skip("needs a real GPU")
    return device.build(case.path(), "--precision", "fp32")


def test_kokoro_before_and_after_its_phases(device):
    """It takes the phases of bins that hold only rounding errors, so the last bit of an input
    changes every sample. Given the same phases, all else must agree."""
    engine = build(device, CUT_KOKORO)
    for inputs in KOKORO.samples():
        frames = reference(KOKORO.path(), inputs)["waveform"].size // 5 + 1
        inputs["given"] = np.zeros((1, 2 * BINS, frames), np.float32)
        inputs["given"] = reference(CUT_KOKORO.path(), inputs)["source"]
        actual, expected = device.run(engine, inputs), reference(CUT_KOKORO.path(), inputs)
        assert relative_error(actual["waveform"], expected["waveform"]) < 1e-4
        # These follow the sine of a sum that reaches thousands.
        assert relative_error(actual["source"][:, :BINS], expected["source"][:, :BINS]) < 1e-2


def spectrum(result):
    return band_levels(result["waveform"]).mean(0)


@pytest.mark.parametrize(
    ("case", "slack", "share"),
    [(KOKORO, 0, 1), (QUANTISED_KOKORO, 0.1, 1.5)],
    ids=["float", "int8"],
)
def test_kokoro_as_published(device, case, slack, share):
    """The measure is how far quantising moves ONNX Runtime. It can change a duration too."""
    engine = build(device, case)
    ours, theirs = [], []
    for inputs in case.samples():
        results = {each: reference(each.path(), inputs) for each in (KOKORO, QUANTISED_KOKORO)}
        actual = device.run(engine, inputs)
        assert actual["waveform"].size == pytest.approx(results[case]["waveform"].size, rel=slack)
        ours += [spectrum(actual) - spectrum(results[KOKORO])]
        theirs += [spectrum(results[QUANTISED_KOKORO]) - spectrum(results[KOKORO])]
    assert np.linalg.norm(ours) < share * np.linalg.norm(theirs)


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
