"""ONNX Runtime's clients, unedited, through `python -m thimble.onnxruntime` and on the real one.

They get an environment of their own, since optimum needs an older transformers.
THIMBLE_CLIENTS_PYTHON names one that has client_requirements.txt already.
"""

import os
import subprocess
import sys
from pathlib import Path

import client_models
import numpy as np
import pytest
from client_programs import SENTENCES
from small_models import randn

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "models"))

from cases import FOLDER  # noqa: E402
from spectra import band_levels  # noqa: E402


@pytest.fixture(scope="module")
def python():
    if "THIMBLE_CLIENTS_PYTHON" in os.environ:
        return os.environ["THIMBLE_CLIENTS_PYTHON"]
    folder = Path(os.environ["THIMBLE_BUILD"], "clients")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = ["-m", "pip", "install", "--quiet", "-r", HERE / "client_requirements.txt"]
    subprocess.run([folder / "bin/python", *install], check=True)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def download(python):
    def path_of(*file):
        program = "import huggingface_hub as hub, sys; print(hub.hf_hub_download(*sys.argv[1:]))"
        return subprocess.check_output([python, "-c", program, *file], text=True).strip()

    return path_of


@pytest.fixture(scope="module")
def export(python):
    def folder_of(repository, task):
        folder = FOLDER / repository.split("/")[1]
        if not folder.exists():
            options = ["--model", repository, "--task", f"{task}-with-past", f"{folder}.part"]
            subprocess.run([python, "-m", "optimum.exporters.onnx", *options], check=True)
            os.rename(f"{folder}.part", folder)
        return folder

    return folder_of


@pytest.fixture(scope="module")
def run(python, tmp_path_factory):
    """The stand-in is too slow for these models, so only a real GPU is left in sight."""

    def results_of(through, name, *paths):
        output = tmp_path_factory.mktemp(name) / "results.npz"
        command = [python, *through, HERE / "client_programs.py", name, output, *paths]
        subprocess.run(command, check=True, env={**os.environ, "THIMBLE_STANDIN_DEVICES": "0"})
        return dict(np.load(output))

    return results_of


@pytest.fixture(scope="module")
def compare(run):
    """Numbers agree to a share of their norm, and all else exactly. Returns Thimble's results."""

    def check(name, *paths, tolerance=1e-4, measure=np.asarray):
        ours, real = run(["-m", "thimble.onnxruntime"], name, *paths), run([], name, *paths)
        assert (ours.pop("runtime"), real.pop("runtime")) == ("thimble.onnxruntime", "onnxruntime")
        for key, expected in real.items():
            assert ours[key].shape == expected.shape, key
            assert expected.size > 0, key
            if expected.dtype.kind == "f":
                error = np.linalg.norm(measure(ours[key]) - measure(expected))
                error /= np.linalg.norm(measure(expected))
                print(f"{name}, {key}: {error:.1e}")
                assert error <= tolerance, key
            else:
                np.testing.assert_array_equal(ours[key], expected, key)
        return ours

    return check


@pytest.fixture(scope="module")
def voice(download):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download("rhasspy/piper-voices", f"{name}.json")
    return download("rhasspy/piper-voices", name)


@pytest.fixture(scope="module")
def whisper_and_speech(run, export, voice, tmp_path_factory):
    speech = tmp_path_factory.mktemp("speech") / "speech.wav"
    run([], "piper", voice, speech)
    return export("openai/whisper-tiny", "automatic-speech-recognition"), speech


@pytest.mark.parametrize("name", ["fastembed", "optimum_features", "sentence_transformers"])
def test_embeddings(compare, name):
    compare(name)


def test_optimum_generation(compare, export):
    compare("optimum_generation", export("distilbert/distilgpt2", "text-generation"))


@pytest.mark.parametrize("name", ["optimum_whisper", "onnx_asr"])
def test_transcribing(compare, whisper_and_speech, name):
    for texts in compare(name, *whisper_and_speech).values():
        assert "passengers" in texts[0]


def test_piper(compare, voice, tmp_path):
    compare("piper", voice, tmp_path / "speech.wav", tolerance=1e-3)


def test_kokoro(compare, download, tmp_path):
    """It takes the phases of rounding errors, so only the length and the bands' levels compare.

    Changing the voice by 1e-5 moves ONNX Runtime's own by 0.07. tests/models checks it exactly.
    """
    model = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    np.savez(tmp_path / "voices.npz", seeded=0.02 * randn(510, 1, 256))
    compare("kokoro", model, tmp_path / "voices.npz", tolerance=0.15, measure=band_levels)


def test_rapidocr(compare):
    assert SENTENCES[0] in compare("rapidocr")["texts"]


def test_rembg(compare, tmp_path, monkeypatch):
    monkeypatch.setenv("U2NET_HOME", str(tmp_path))
    (tmp_path / "matting.onnx").write_bytes(client_models.matting())
    compare("rembg", tmp_path / "matting.onnx", tolerance=1e-3)  # the mask is rounded to bytes


def test_insightface(compare, tmp_path):
    (tmp_path / "detector.onnx").write_bytes(client_models.face_detector())
    (tmp_path / "recognizer.onnx").write_bytes(client_models.face_recognizer())
    compare("insightface", tmp_path, tolerance=1e-3)  # so are the faces that it cuts out
