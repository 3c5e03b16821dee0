"""examples/transcribe.py, and so a generator over Whisper's merged decoder."""

import shutil
import sys

import pytest
from harness import ROOT, install_python_package
from optimum_exports import whisper_tiny

SENTENCE = "Most of the passengers were still half asleep."


@pytest.mark.skipif(not shutil.which("flite"), reason="needs flite to speak")
def test_whisper_hears_a_sentence(thimble):
    site = install_python_package(thimble.folder / "site")
    thimble.command("-voice", "slt", "-t", SENTENCE, "-o", "speech.wav", program="flite")
    thimble.environment |= {"PYTHONPATH": str(site), "THIMBLE_STANDIN_DEVICES": "0"}
    arguments = [ROOT / "examples/transcribe.py", whisper_tiny(), "speech.wav"]
    text = thimble.command(*arguments, program=sys.executable).stdout
    assert text.strip().lower() == SENTENCE.lower()
