"""Prints what is said in a WAV file, with Whisper.

    pip install ".[text]"
    optimum-cli export onnx --model openai/whisper-tiny whisper-tiny
    python examples/transcribe.py whisper-tiny speech.wav

The file is cut every 30 seconds, which may spoil the word at each cut.
"""

import argparse
import json
import sys
import wave
from pathlib import Path

import numpy as np
import thimble

RATE = 16000
WINDOW, HOP = 400, 160
CHUNK = 30 * RATE


def read_wav(path: str) -> np.ndarray:
    """One channel at Whisper's rate, from -1 to 1."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2 or file.getnframes() == 0:
            raise wave.Error(f"{path} has no samples of 16 bits")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = frames.reshape(-1, file.getnchannels()).mean(1) / 32768
        count = max(2, len(samples) * RATE // file.getframerate())
    return np.fft.irfft(np.fft.rfft(samples), count) * (count / len(samples))


def mel_filters(count: int) -> np.ndarray:
    """Triangles of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, count + 2)[:, None]
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    slopes = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.maximum(slopes, 0) * 2 / (high - low)


def log_mel(samples: np.ndarray, bands: int) -> np.ndarray:
    """The features of the first 30 seconds."""
    chunk = np.pad(samples[:CHUNK], (0, max(0, CHUNK - len(samples))))
    padded = np.pad(chunk, WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8)[None] / 4 + 1).astype(np.float32)


def prompt_for(folder: Path, language: str) -> str:
    config = json.loads((folder / "generation_config.json").read_text())
    task = f"<|{language}|><|transcribe|>" if config.get("is_multilingual") else ""
    return f"<|startoftranscript|>{task}<|notimestamps|>"


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints what is said in a WAV file.")
    parser.add_argument("folder", type=Path, help="optimum's export of a Whisper model")
    parser.add_argument("wav")
    parser.add_argument("--language", default="en")
    arguments = parser.parse_args()

    samples = read_wav(arguments.wav)
    # Whisper was trained in FP16, so its weights lose nothing in it.
    generator = thimble.Generator(arguments.folder, precision="fp16")
    bands = generator.engines[0].profiles[0]["input_features"].max[1]
    prompt = prompt_for(arguments.folder, arguments.language)
    for start in range(0, len(samples), CHUNK):
        inputs = {"input_features": log_mel(samples[start:], bands)}
        for text in generator.generate(prompt, generator.context // 2, inputs=inputs):
            print(text, end="", flush=True)
        print()


if __name__ == "__main__":
    try:
        main()
    except (thimble.Error, wave.Error, OSError, EOFError) as error:
        sys.exit(f"error: {error}")
