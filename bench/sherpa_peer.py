"""One job of sherpa-onnx, on whichever libonnxruntime its package holds. Prints a JSON record.

Usage: sherpa_peer.py JOB MODELS SPEECH.npy RESULT.npy THREADS PROVIDER REPEATS
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sherpa_onnx
from metrics import process_mib

# sherpa-onnx 2 leaves the phonemes to its caller.
SENTENCES = [
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɪt ɹˈʌnz ˌɪntʊ ðə fˈɔːɹɪst.",  # noqa: RUF001
    "ɐ smˈɔːl ˈɛndʒɪn kæn spˈiːk ænd lˈɪsən ˌɔn ɐ smˈɔːl kəmpjˈuːɾɚ.",  # noqa: RUF001
    "ɪt nˈiːdz vˈɛɹi lˈɪɾəl mˈɛmɚɹi.",  # noqa: RUF001
]
RATE = 16000

Job = Callable[[], np.ndarray]


def piper(folder: Path, _speech: Path, threads: int, provider: str) -> Job:
    # Without noise, the speech is the same from any engine.
    vits = sherpa_onnx.OfflineTtsVitsModelConfig(
        model=str(folder / "piper.onnx"),
        tokens=str(folder / "piper-tokens.txt"),
        noise_scale=0,
        noise_scale_w=0,
    )
    model = sherpa_onnx.OfflineTtsModelConfig(vits=vits, num_threads=threads, provider=provider)
    voice = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model=model))
    speech = sherpa_onnx.GenerationConfig()
    speech.phoneme_codepoints = [list(map(ord, sentence)) for sentence in SENTENCES]
    return lambda: np.array(voice.generate(" ".join(SENTENCES), speech).samples, np.float32)


def whisper(ending: str) -> Callable[[Path, Path, int, str], Job]:
    def start(folder: Path, speech: Path, threads: int, provider: str) -> Job:
        recognizer = sherpa_onnx.OfflineRecognizer.from_whisper(
            *(str(folder / f"tiny-{part}{ending}") for part in ("encoder", "decoder")),
            tokens=str(folder / "tiny-tokens.txt"),
            num_threads=threads,
            provider=provider,
        )

        def transcribe() -> np.ndarray:
            stream = recognizer.create_stream()
            stream.accept_waveform(RATE, np.load(speech))
            recognizer.decode_stream(stream)
            return np.array(stream.result.text)

        return transcribe

    return start


def silero(folder: Path, speech: Path, threads: int, provider: str) -> Job:
    model = sherpa_onnx.SileroVadModelConfig(str(folder / "silero_vad.onnx"), 0.5, 0.1)
    config = sherpa_onnx.VadModelConfig(model, num_threads=threads, provider=provider)
    detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=15)

    def detect() -> np.ndarray:
        samples = np.concatenate([np.load(speech), np.zeros(RATE, np.float32)])
        segments = []
        detector.reset()
        for piece in 6 * np.array_split(samples, len(samples) // 1600):
            detector.accept_waveform(piece)
            while not detector.empty():
                segments.append((detector.front.start, len(detector.front.samples)))
                detector.pop()
        return np.array(segments)

    return detect


JOBS = {
    "piper": piper,
    "whisper": whisper(".onnx"),
    "whisper-int8": whisper(".int8.onnx"),
    "silero": silero,
}


def main() -> None:
    name, folder, speech, result, threads, provider, repeats = sys.argv[1:]
    idle = process_mib("VmRSS")
    times = [time.perf_counter()]
    job = JOBS[name](Path(folder), Path(speech), int(threads), provider)
    for _ in range(1 + int(repeats)):
        times.append(time.perf_counter())
        output = job()
    times.append(time.perf_counter())
    start, first, *later = 1000 * np.diff(times)
    np.save(result, output)
    ms = statistics.median(later or [first])
    print(json.dumps({"ms": ms, "start_ms": start, "mib": process_mib("VmHWM") - idle}))


if __name__ == "__main__":
    main()
