"""Voices as their makers publish them, whose lengths the models compute; and a recogniser."""

from functools import partial

import numpy as np
import onnx
from cases import Case, noise, noise_of_shapes
from trained import from_hub, tokens

PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
from_piper = partial(from_hub, "rhasspy/piper-voices")
from_kokoro = partial(from_hub, "onnx-community/Kokoro-82M-v1.0-ONNX")


def piper_voice():
    """The model, with its configuration beside it."""
    from_piper(f"{PIPER_VOICE}.json", PIPER.path().with_suffix(".onnx.json"))
    return PIPER.path()


def piper_phonemes():
    """The first and last scales are those of its noise, which no two runtimes draw alike."""
    return [
        {
            "input": tokens(14, 120, 1, length),
            "input_lengths": np.array([length]),
            "scales": np.array([0, slowness, 0], np.float32),
        }
        for length, slowness in [(5, 1), (41, 1), (18, 1.6)]
    ]


def kokoro_phonemes():
    return [
        {
            "input_ids": np.pad(tokens(43, 69, 1, length), [(0, 0), (1, 1)]),
            "style": noise(1, 256, scale=0.1),
            "speed": np.array([speed], np.float32),
        }
        for length, speed in [(3, 1), (14, 1), (9, 1.5)]
    ]


def write_cut_kokoro(path):
    """The spectrum of its harmonic source becomes an output, and what read it reads an input."""
    model = onnx.load(KOKORO.path())
    cut = "/decoder/decoder/generator/Concat_3_output_0"
    for node in model.graph.node:
        node.input[:] = ["given" if name == cut else name for name in node.input]
        node.output[:] = ["source" if name == cut else name for name in node.output]
    for ports, name in [(model.graph.input, "given"), (model.graph.output, "source")]:
        ports.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 22, name])
        )
    onnx.save(model, path)


def write_wav2vec2(path):
    import exporting
    import torch
    from transformers import Wav2Vec2ForCTC

    recogniser = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    network = exporting.Outputs(recogniser, lambda result: result.logits)
    exporting.export(network, torch.zeros(1, 4000), path, "torchscript", (0, 1))


PIPER = Case("piper", partial(from_piper, PIPER_VOICE), piper_phonemes)
KOKORO = Case("kokoro", partial(from_kokoro, "onnx/model.onnx"), kokoro_phonemes)
CUT_KOKORO = Case("kokoro-cut", write_cut_kokoro, kokoro_phonemes)
QUANTISED_KOKORO = Case(
    "kokoro-quantised", partial(from_kokoro, "onnx/model_quantized.onnx"), kokoro_phonemes
)
WAV2VEC2 = Case("wav2vec2", write_wav2vec2, noise_of_shapes((1, 16000), (2, 4001), (1, 400)))
