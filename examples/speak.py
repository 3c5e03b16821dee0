"""Speaks a text into a WAV file with a Piper voice, inside a budget.

    pip install . huggingface_hub && apt install espeak-ng
    hf download rhasspy/piper-voices --include 'en/en_US/ljspeech/medium/*' --local-dir .
    python examples/speak.py en/en_US/ljspeech/medium/*.onnx "It fits in a thimble." speech.wav

The voice decides how long the sound is, so the budget needs a bound on that size.
"""

import argparse
import json
import re
import subprocess
import sys
import textwrap
import unicodedata
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import thimble

MOST_PHONEMES = 120
MOST_IDS = 2 * MOST_PHONEMES + 3
MOST_FRAMES = 1000  # of 256 samples each; a phoneme takes about 6


def phrases(text: str, language: str) -> Iterator[str]:
    """Phonemes. espeak-ng drops the punctuation, which a voice needs for its melody."""
    for clause in re.split(r"(?<=[,;:.!?])\s+", text.strip()):
        command = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", language]
        said = subprocess.run(command, input=clause.encode(), stdout=subprocess.PIPE, check=True)
        phonemes = unicodedata.normalize("NFD", " ".join(said.stdout.decode().split()))
        ending = clause[-1] if phonemes and clause[-1] in ",;:.!?" else ""
        yield from textwrap.wrap(phonemes + ending, MOST_PHONEMES)


def inputs_for(phrase: str, config: dict[str, Any]) -> dict[str, np.ndarray]:
    table = config["phoneme_id_map"]
    padded = "^_" + "".join(f"{phoneme}_" for phoneme in phrase if phoneme in table) + "$"
    ids = [table[symbol][0] for symbol in padded]
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    inputs: dict[str, np.ndarray] = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }
    return inputs | ({"sid": np.zeros(1, np.int64)} if config["num_speakers"] > 1 else {})


def main() -> None:
    parser = argparse.ArgumentParser(description="Speaks a text into a WAV file.")
    parser.add_argument("voice", help="an ONNX file, with its .onnx.json beside it")
    parser.add_argument("text")
    parser.add_argument("wav", type=Path)
    parser.add_argument("--budget", default="24MiB")
    arguments = parser.parse_args()
    if arguments.wav.suffix.lower() != ".wav":
        parser.error(f"{arguments.wav} does not end in .wav")

    config = json.loads(Path(f"{arguments.voice}.json").read_bytes())
    engine = thimble.load(
        arguments.voice,
        profiles=[{"input": ((1, 3), (1, MOST_PHONEMES), (1, MOST_IDS))}],
        bounds={"/ReduceMax": MOST_FRAMES},  # `thimble build` names this size
        budget=arguments.budget,
    )
    pieces = []
    for phrase in phrases(arguments.text, config["espeak"]["voice"]):
        sound = engine.run(inputs_for(phrase, config))["output"]
        pieces.append((sound.clip(-1, 1) * 32767).astype("<i2").tobytes())

    with arguments.wav.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setparams((1, 2, config["audio"]["sample_rate"], 0, "NONE", ""))
        wav.writeframes(b"".join(pieces))
        seconds = wav.getnframes() / wav.getframerate()
    assert engine.memory.total is not None  # since every size has a bound
    print(f"{seconds:.1f} s of speech in {engine.memory.total / 2**20:.1f} MiB")


if __name__ == "__main__":
    try:
        main()
    except (thimble.Error, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
