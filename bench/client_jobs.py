"""Usage: client_jobs.py onnxruntime|thimble JOB THREADS

Does one job through one of ONNX Runtime's clients, and prints its figures as JSON.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = [
    "The ferry leaves at seven, unless the wind has turned.",
    "Most of the passengers were still half asleep.",
    "A man in a yellow coat counted them as they came up the ramp.",
    "Nobody had told the gulls.",
]
TINY_RUNS = 10_000
JOB_SECONDS = 1.5

Job = Callable[[], object]
Start = Callable[[], Job]
"""Loads the models. Imports and inputs come before it, and are part of the idle process."""


def fastembed(threads: int) -> Start:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import snapshot_download

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    folder = snapshot_download(MINILM, allow_patterns=["*.json", "onnx/model.onnx"])
    texts = [" ".join((SENTENCES * 3)[i % 4 :][: 1 + i % 8]) for i in range(64)]

    def start() -> Job:
        model = TextEmbedding(MINILM, threads=threads, specific_model_path=folder)
        return lambda: list(model.embed(texts))

    return start


def piper(_threads: int) -> Start:
    """It has no option for threads, so it takes one for each core."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    model, _config = (hf_hub_download("rhasspy/piper-voices", VOICE + e) for e in ("", ".json"))
    same_length = SynthesisConfig(noise_w_scale=0)

    def start() -> Job:
        voice = PiperVoice.load(model)
        return lambda: list(voice.synthesize(" ".join(SENTENCES), same_length))

    return start


def rapidocr(threads: int) -> Start:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (960, 736), "white")
    for row, text in enumerate(SENTENCES * 2):
        ImageDraw.Draw(page).text((40, 60 + 80 * row), text, "black", ImageFont.load_default(28))

    def start() -> Job:
        reader = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": threads})
        reader(np.asarray(page.crop((0, 50, 200, 100)).resize((736, 736))))  # it loads when used
        return lambda: reader(np.asarray(page))

    return start


def tiny(threads: int) -> Start:
    import onnx
    import onnxruntime

    header = '<ir_version: 8, opset_import: ["": 17]>'
    graph = "tiny (float[1, 16] x) => (float[1, 16] y) { z = MatMul(x, w) y = Relu(z) }"
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, dtype="f"), "w"))
    feed = {"x": np.ones((1, 16), np.float32)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads

    def start() -> Job:
        run = onnxruntime.InferenceSession(model.SerializeToString(), options).run
        return lambda: all(run(None, feed) for _ in range(TINY_RUNS))

    return start


JOBS: dict[str, Callable[[int], Start]] = {
    job.__name__: job for job in (fastembed, piper, rapidocr, tiny)
}


def resident_mib(field: str) -> float:
    found = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[0]) / 1024


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), 1000 * (time.perf_counter() - start)


def main() -> None:
    runtime, name, threads = sys.argv[1:]
    os.environ["THIMBLE_ORT_DEVICE"] = "cpu"  # as the real package has no other
    if runtime == "thimble":
        import thimble.onnxruntime

        thimble.onnxruntime.install()
    import onnxruntime  # noqa: F401

    start = JOBS[name](int(threads))
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    idle = resident_mib("VmRSS")
    job, start_ms = timed(start)
    job()
    times = [timed(job)[1]]
    while sum(times) < 1000 * JOB_SECONDS:
        times.append(timed(job)[1])
    figures = {"ms": statistics.median(times), "start_ms": start_ms}
    print(json.dumps({**figures, "mib": resident_mib("VmHWM") - idle}))


if __name__ == "__main__":
    main()
