"""Times Whisper on the first 30 s of a WAV file, on the CPU, beside ONNX Runtime. See README.md."""

from __future__ import annotations

import argparse
import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import thimble
from token_rates import presents_as_past, session_loop

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from transcribe import log_mel, prompt_for, read_wav

MOST_TOKENS = 400
BUILDS: dict[str, dict[str, Any]] = {
    "fp32": {},
    "fp16": {"precision": "fp16"},
    "int8-weights": {"precision": "fp16", "weights_int8": True},
}


class Peer:
    """The three models of the export that is not merged, which is ONNX Runtime's quicker way."""

    def __init__(self, folder: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Three pools that spin would take the cores from each other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.encoder, self.first, self.later = (
            onnxruntime.InferenceSession(str(folder / f"{name}_model.onnx"), options)
            for name in ("encoder", "decoder", "decoder_with_past")
        )

    def generate(self, prompt: list[int], features: np.ndarray) -> Iterator[int]:
        [hidden] = self.encoder.run(None, {"input_features": features})
        feed = {"input_ids": np.array([prompt]), "encoder_hidden_states": hidden}
        outputs = self.first.run(None, feed)
        token = int(outputs[0][0, -1].argmax())
        yield token
        yield from session_loop(self.later, [token], presents_as_past(self.first, outputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="optimum's export")
    parser.add_argument("wav")
    parser.add_argument("--builds", nargs="+", choices=list(BUILDS), default=list(BUILDS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    features = log_mel(read_wav(arguments.wav), 80)
    inputs = {"input_features": features}
    generators = {
        f"thimble, {build}": thimble.Generator(
            arguments.folder, device="cpu", threads=arguments.threads, **BUILDS[build]
        )
        for build in arguments.builds
    }
    generator = next(iter(generators.values()))
    prompt = generator.encode(prompt_for(arguments.folder, "en"))
    peer = Peer(arguments.folder, arguments.threads)
    rows: dict[str, Callable[[], Iterable[int]]] = {
        "onnxruntime": lambda: peer.generate(prompt, features)
    }
    for name, each in generators.items():
        rows[name] = functools.partial(each.generate, prompt, inputs=inputs)

    seconds: dict[str, list[float]] = {name: [] for name in rows}
    texts = {}
    for _, name in itertools.product(range(arguments.rounds), rows):
        start = time.perf_counter()
        tokens = itertools.islice(rows[name](), MOST_TOKENS)
        texts[name] = list(itertools.takewhile(lambda id: id not in generator.stop_ids, tokens))
        seconds[name].append(time.perf_counter() - start)
    print("| | ms | Ratio | Tokens | The same as ONNX Runtime's |\n|---|--:|--:|--:|---|")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(
            f"| {name} | {1000 * median:,.0f} | {median / medians['onnxruntime']:.2f} "
            f"| {len(texts[name])} | {'yes' if texts[name] == texts['onnxruntime'] else 'no'} |"
        )


if __name__ == "__main__":
    main()
